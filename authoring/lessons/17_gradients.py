# %% [markdown] tags=["title"]
# # 17 · Gradients
#
# **Why the square root, and why is it not enough?**

# %% [markdown]
# So far PyTorch has found the gradients, and you have taken them on trust. Now you work out attention's by hand, which shows when a head can learn and when it cannot. Then you watch that happen in training. There is no download.
#
# *After this lesson (about 55 minutes) you can write attention's backward pass, and say what the scale, QK-norm and float32 each protect against. It builds on lessons 01 to 03 and 13.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import CharacterModel

from collections.abc import Callable

import torch
from torch import Tensor

SEED = 0
attention, attention_scores = recall("attention"), recall("attention_scores")
causal_mask = recall("causal_mask")

# %% [markdown] tags=["slide"]
# ## Going backward
#
# We write `d_x` for the loss's gradient for `x`. It has the shape of `x`, and says how fast the loss rises with each entry. A **backward pass** goes through a model's steps in reverse,
# and each step turns the gradient for its output into gradients for its inputs. It needs one rule, the **chain rule**: if an input moves several outputs, multiply each movement by that output's gradient, and add them up.
#
# For `c = a @ b`, the entry `a[i, j]` moves the whole of row `i` of `c`, by row `j` of `b`. That gives the two formulas below, which we compare with PyTorch's **autograd**.

# %% tags=["slide"]
torch.manual_seed(SEED)
a, b = torch.randn(2, 3, requires_grad=True), torch.randn(3, 4, requires_grad=True)
d_c = torch.randn(2, 4)  # as if it had come back from the loss
d_a, d_b = torch.autograd.grad(a @ b, [a, b], d_c)
claim("d_a is d_c @ b.T.", torch.allclose(d_a, d_c @ b.T, atol=1e-5))
claim("d_b is a.T @ d_c.", torch.allclose(d_b, a.T @ d_c, atol=1e-5))

# %% [markdown] tags=["slide"]
# Attention is two such products with a softmax between them, so the softmax is the only new step. To see how it responds, we nudge each score in turn.

# %% [markdown] tags=["predict"]
# > **Predict.** Three keys have the weights 0.5, 0.3 and 0.2. We raise the first key's score a little, and its weight goes up. Do the other two stay put, fall equally, or fall unequally?

# %%
weights = torch.tensor([0.5, 0.3, 0.2], dtype=torch.float64)  # since the nudge is tiny
nudged = (weights.log() + 1e-6 * torch.eye(3)).softmax(dim=-1)  # row j has score j raised
slopes = (nudged - weights) / 1e-6

# %% tags=["result"]
title = "What one weight gains, the others lose in proportion to their size"
rows, columns = ["score 0", "score 1", "score 2"], ["weight 0", "weight 1", "weight 2"]
axes = {"x": "the rate of change of", "y": "when we raise"}
display(show.matrices(slopes.round(decimals=2), title, rows=rows, columns=columns, **axes))
by_rule = weights.diag() - weights[:, None] * weights
claim(
    "Each is minus the product of two weights, plus one weight on the diagonal.",
    torch.allclose(slopes, by_rule, atol=1e-4),
)

# %% tags=["quoted"]
{"at the rates 0.5 × 0.3 and 0.5 × 0.2": weights[[0, 1, 0, 2]]}

# %% [markdown] tags=["explanation"]
# They fall unequally, at the rates 0.5 × 0.3 and 0.5 × 0.2. The weights must still add up to 1, so each row of the picture adds up to 0.

# %% [markdown]
# ### Exercise: back through a softmax
#
# From the picture, write down how fast each weight `p[i]` changes as score `j` rises. Apply the chain rule, and simplify until you need no `n_key` by `n_key` matrix. Do not use autograd.

# %% tags=["exercise"]
from course_utils.core import softmax_backward

# %% [markdown] tags=["hints"]
# - Raising score `j` changes every `p[i]` at the rate `-p[i] * p[j]`, and `p[j]` itself by a further `p[j]`.
# - So score `j`'s gradient is `p[j] * d_p[j]`, less the sum over `i` of `p[i] * p[j] * d_p[i]`.
# - Take `p[j]` out of that sum. What is left is the same for every `j`, so it is one number for each row.

# %% [markdown] tags=["slide"]
# With $S$ for the scores, $P$ for the pattern, and $\circ$ for multiplying entry by entry, papers write your function like this.
#
# $$dS = P \circ \big(dP - \text{rowsum}(P \circ dP)\big)$$
#
# The row sum is the average of $dP$ under the attention weights. Training steps against the gradient, so it raises the score of a key whose $dP$ is *below* that average, and it does so *in proportion to the weight that the key already has*.

# %% [markdown] tags=["slide"]
# ## A head that is sure, and wrong
#
# Here a query should read key 1, whose value is 1 where the others' are 0. The loss is (output − 1)². The query's scores for keys 0, 1 and 2 are 1, 0 and 0, times a sharpness, so it prefers the wrong key.

# %% [markdown] tags=["predict"]
# > **Predict.** From a sharpness of 1 to 10, the loss rises from 0.6 to nearly 1. Is the gradient for key 1's score then twice as large, a tenth as large, or under a thousandth as large?


# %%
def d_scores_at(sharpness: float) -> tuple[Tensor, Tensor]:
    pattern = (sharpness * torch.tensor([[1.0, 0.0, 0.0]])).softmax(dim=-1)
    values = torch.tensor([0.0, 1.0, 0.0])
    d_output = 2 * (pattern @ values - 1)
    return pattern[0], softmax_backward(pattern, d_output * values[None])[0]


# %% tags=["explorer"]
def sharpen(sharpness: float) -> show.Picture:
    pattern, d_scores = d_scores_at(sharpness)
    bars = {"weight on key 0 (wrong)": pattern[0], "weight on key 1 (right)": pattern[1]}
    bars |= {"loss": (pattern[1] - 1) ** 2, "gradient for score 1, negated": -d_scores[1]}
    return show.bars(bars, "The surer the head, the less it can learn", x="", limit=1)


left = d_scores_at(10)[1][1] / d_scores_at(1)[1][1]
claim("Under a thousandth of the gradient is left.", left, below=0.001, about=softmax_backward)
show.explore(sharpen, sharpness=show.slider(0, 10, 1, 0.5))

# %% tags=["quoted"]
{
    "the loss rises from 0.6": (d_scores_at(1)[0][1] - 1) ** 2,
    "to nearly 1": 0.99 < (d_scores_at(10)[0][1] - 1) ** 2 < 1,
    "Under a thousandth": left < 0.001,
}

# %% [markdown] tags=["explanation"]
# Under a thousandth. The right key has almost no weight, and its gradient is multiplied by that weight. The wrong key gets almost none either, since it alone makes up the average.

# %% [markdown]
# ## The whole backward pass

# %% [markdown]
# ### Exercise: back through attention
#
# Get the pattern from your `attention`, and go back through the weighted sum, the softmax, the scale (the division by √`d_head`) and the dot products. Decide whether the mask needs a step of its own. Do not use autograd.

# %% tags=["exercise"]
from course_utils.core import attention_backward

# %% [markdown] tags=["hints"]
# - `output = pattern @ v` is a product, so the two formulas at the top give `d_pattern` and `d_v`. A hidden key has no weight, so `softmax_backward` gives it no gradient.
# - Divide `d_scores` by the root of `d_head`. In `q @ k.T`, the formula gives the gradient for `k.T`, which you must transpose.

# %%
torch.manual_seed(SEED)
q, k, v, d_output = torch.randn(4, 2, 7, 16)
by_hand = attention_backward(q, k, v, d_output)

inputs = [each.clone().requires_grad_() for each in (q, k, v)]
built_in = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
by_autograd = torch.autograd.grad(built_in, inputs, d_output)
same = all(torch.allclose(*pair, atol=1e-4) for pair in zip(by_hand, by_autograd))
claim("Your three gradients are PyTorch's.", same, about=attention_backward)

# %% [markdown] tags=["slide"]
# With $O$ for the output, you have written these.
#
# $$dV = P^\top dO, \qquad dP = dO\, V^\top, \qquad dQ = \frac{dS\, K}{\sqrt{d_k}}, \qquad dK = \frac{dS^\top Q}{\sqrt{d_k}}$$
#
# The mask needs no step, since a hidden key's weight is 0, and so is its $dS$. Queries and keys learn only through $dS$. In a saturated row, with nearly all its weight on one key, the losers have no weight and the winner *is* the average, so that row teaches them almost nothing.
# The value that is read still learns, because its gradient does not pass through the softmax.

# %% [markdown]
# The backward pass needs the pattern, which is n² numbers. **FlashAttention** does not store it. For each query it keeps one number, the log of the softmax's total, which `logsumexp` gives.
# From that it can make any piece of the pattern again. It also needs rowsum(P ∘ dP), but since dP is dO Vᵀ and O is PV, that equals rowsum(O ∘ dO), which needs no pattern.

# %%
output, pattern = attention(q, k, v)
scores = attention_scores(q, k).masked_fill(~causal_mask(7, 7), -torch.inf)
kept = scores.logsumexp(dim=-1, keepdim=True)
piece = (scores[..., 2:4] - kept).exp()  # for keys 2 and 3 alone
claim(
    "Any piece can be made again.",
    torch.allclose(piece, pattern[..., 2:4], atol=1e-5),
    about=[attention_scores, causal_mask, attention],
)

row_sum = (pattern * (d_output @ v.transpose(-2, -1))).sum(dim=-1)
same = torch.allclose(row_sum, (output * d_output).sum(dim=-1), atol=1e-4)
claim("The row sum is the dot product of the output with its gradient.", same)

# %% [markdown] tags=["slide"]
# ## In training
#
# `CharacterModel` is lesson 13's small GPT, which guesses the next character, with two blocks, and with a function of yours in charge of its attention. We give it one head of width 64, and train it with a chosen peak learning rate. Then we measure its held-out loss, its largest score, and the share of rows in which one key has over 0.9 of the weight.


# %%
def outcome(prepare: Callable, rate: float) -> dict[str, float]:
    """Train a model whose queries and keys first go through `prepare(q, k)`."""
    largest, saturated = [], []

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        q, k = prepare(q, k)
        output, pattern = attention(q, k, v)
        if not torch.is_grad_enabled():  # so it is being measured, and not trained
            largest.append(float(attention_scores(q, k).tril().abs().max()))
            saturated.append(pattern[:, :, 1:].amax(dim=-1) > 0.9)  # row 0 has only one key
        return output

    torch.manual_seed(SEED)
    model = CharacterModel(attend, n_heads=1, n_positions=32).fit(steps=300, rate=rate)
    return {
        "held-out loss": float(model.losses().mean()),
        "largest score": max(largest),
        "saturated rows": float(torch.cat(saturated).float().mean()),
    }


# %% [markdown] tags=["predict"]
# > **Predict.** Multiplying the queries by 8 cancels the scale. Training could undo that, by learning queries 8 times smaller. After 300 steps, has the model caught up? <span class="in-jupyter">(About 10 seconds.)</span>

# %%
runs = {
    "no scale, rate 0.01": outcome(lambda q, k: (8 * q, k), rate=0.01),
    "scaled, rate 0.01": outcome(lambda q, k: (q, k), rate=0.01),
}

# %% tags=["result", "varies"]
display(show.table(runs))
unscaled, scaled = runs["no scale, rate 0.01"], runs["scaled, rate 0.01"]
behind = unscaled["held-out loss"] - scaled["held-out loss"]
claim(
    "With no scale, the loss is clearly higher.",
    behind,
    above=0.08,
    about=[attention_scores, attention],
)
more = unscaled["saturated rows"] - scaled["saturated rows"]
claim("More of its rows are saturated.", more, above=0.05)
ratio = unscaled["largest score"] / scaled["largest score"]
claim("Its largest score is larger.", ratio, above=1.5)

# %% [markdown] tags=["explanation"]
# No. Its scores start 8 times as large, and a change to the weights moves them 8 times as far. A row that saturates on the wrong key then tends to stay there.

# %% [markdown] tags=["predict"]
# > **Predict.** With the scale, the largest score ends in the tens. We make the learning rate ten times as high. Does the largest score shrink, stay in the tens, or pass 100?

# %%
runs["scaled, rate 0.1"] = outcome(lambda q, k: (q, k), rate=0.1)

# %% tags=["result", "varies"]
display(show.table(runs))
claim(
    "It passes 100.",
    runs["scaled, rate 0.1"]["largest score"],
    above=100,
    about=[attention_scores, attention],
)

# %% tags=["quoted"]
{
    "the largest score ends in the tens": 10 <= scaled["largest score"] < 100,
    "It passes 100": runs["scaled, rate 0.1"]["largest score"] > 100,
}

# %% [markdown] tags=["explanation"]
# It passes 100, and on some seeds 1,000. The scale is right for queries and keys whose entries have a typical size of 1, and nothing makes them stay that size.

# %% [markdown] tags=["slide"]
# ## Scores in 16 bits
#
# Large models are trained mostly in 16 bits, and there are two ways to spend them. So far you have used **float32**. **float16** keeps 11 significant binary digits, but holds nothing above 65,504. **bfloat16** has the range of float32, but keeps only 8.

# %% [markdown] tags=["predict"]
# > **Predict.** The scores 0 and 1 get the weights 0.27 and 0.73, and so do any two scores that are 1 apart. What weights do 300 and 301 get in bfloat16?

# %%
pairs = {"0 and 1": 0.0, "300 and 301": 300.0, "70,000 and 70,001": 70_000.0}
second_weight = {name: {} for name in pairs}
for name, low in pairs.items():
    for dtype in [torch.float32, torch.float16, torch.bfloat16]:
        rounded = torch.tensor([low, low + 1]).to(dtype)
        second_weight[name][str(dtype)] = float(rounded.softmax(dim=-1)[1])

# %% tags=["result"]
display(show.table(second_weight, "the second weight, for scores of"))
claim(
    "bfloat16 cannot tell 300 from 301.", second_weight["300 and 301"]["torch.bfloat16"] == 0.5
)
overflowed = torch.tensor(second_weight["70,000 and 70,001"]["torch.float16"])
claim("float16 overflows, and gives NaN.", overflowed.isnan())

# %% tags=["quoted"]
{
    "holds nothing above 65,504": torch.finfo(torch.float16).max,
    "get the weights 0.27 and 0.73": torch.tensor([0.0, 1.0]).softmax(dim=-1),
    "A half each": second_weight["300 and 301"]["torch.bfloat16"] == 0.5,
    "both scores become 300": torch.tensor([300.0, 301.0]).bfloat16().unique(),
}

# %% [markdown] tags=["explanation"]
# A half each. Above 256, bfloat16 holds only even numbers, so both scores become 300.

# %% [markdown]
# Sums suffer too, because a small term is rounded away when it is added to a large total. So fast attention routines add up a softmax's terms in float32, and so do norms, even when all the rest is in 16 bits.

# %%
total = torch.tensor(0, dtype=torch.bfloat16)
for _ in range(1000):  # the total of a softmax over 1,000 equal scores
    total += 1
claim("Added one at a time in bfloat16, a thousand ones make 256.", total == 256)

# %% [markdown] tags=["slide"]
# ## Bounding the scores
#
# The scale keeps the first scores small, but nothing stops training from growing the queries and keys. Then wide gaps between scores stop the gradient, and large scores are rounded badly. The direct cure is to put every query and key through a norm, which is called **QK-norm**. The usual choice is **RMSNorm**, which divides by the root mean square of the entries, and subtracts nothing.

# %% [markdown]
# ### Exercise: RMSNorm
#
# Work out which step would overflow in float16, and what to do about it. `x.float()` converts to float32, and `t.to(dtype)` to any type.

# %% tags=["exercise"]
from course_utils.core import rms_norm

# %% [markdown] tags=["hints"]
# - The mean square is taken along the last axis, with `keepdim=True`.
# - 300² is 90,000. Convert before you square, and convert the result back at the end.

# %% [markdown] tags=["slide"]
# With a gain of 1, a normed vector has the length $\sqrt{d_k}$. A dot product is at most the product of the two lengths, so however large the weights grow,
#
# $$\left| \frac{\text{RMSNorm}(q) \cdot \text{RMSNorm}(k)}{\sqrt{d_k}} \right| \le \sqrt{d_k}$$
#
# which is 8 for our head. Real models learn the gain, so their bound can move, but only as fast as those few parameters do. We fix it at 1, and train at both rates. <span class="in-jupyter">(About 10 seconds.)</span>

# %%
ones = torch.ones(64)
for rate in [0.01, 0.1]:
    normed = outcome(lambda q, k: (rms_norm(q, ones), rms_norm(k, ones)), rate)
    runs[f"QK-norm, rate {rate}"] = normed

# %% tags=["result", "varies"]
largest = {name: run["largest score"] for name, run in runs.items()}
title = "Only QK-norm keeps the scores small at a high learning rate"
display(show.bars(largest, title, x="largest score (log scale)", log=True), show.table(runs))
claim(
    "With QK-norm, no score passes 8.",
    largest["QK-norm, rate 0.1"],
    below=8.001,
    about=[attention_scores, attention, rms_norm],
)
loss = {name: run["held-out loss"] for name, run in runs.items()}
gap = abs(loss["QK-norm, rate 0.01"] - loss["scaled, rate 0.01"])
claim("At the lower rate, it makes little difference to the loss.", gap, below=0.1)
harm = loss["QK-norm, rate 0.1"] - loss["QK-norm, rate 0.01"]
claim("The high rate still does harm.", harm, above=0)

# %% tags=["quoted"]
{"which is 8 for our head": rms_norm(ones, ones).square().sum() / 64**0.5}

# %% [markdown] tags=["slide"]
# The scale sets the size of the scores at the start, and QK-norm holds it for the whole run. In a model this small that buys little in loss. Too high a rate still does harm in other ways, and there QK-norm wins on some seeds and loses on others.
# Its value is as insurance. In much larger models, growing scores have made whole training runs fail, and Wortsman and colleagues found that QK-norm lets a model train over a far wider range of rates.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** Every key in a row has the same value vector. What is the gradient for that row's scores?
# - [ ] It is largest for the key with the most weight
#   That key's gradient is its weight times its lead over the average, and it has no lead.
# - [x] It is zero for every key in the row
#   The output is the same whichever key is read, so every entry of dP equals the average.
# - [ ] It is equal for all, but not zero
#   A row's gradients add up to 0, since raising every score alike changes nothing.

# %% [markdown] tags=["quiz"]
# **2.** Every row of a head's pattern has all its weight on one key. Which of its matrices can still learn?
# - [ ] `w_q` and `w_k`
#   Their gradients pass through the softmax, which passes back almost nothing.
# - [ ] None of the four
#   The output still depends on the value that was read.
# - [x] `w_v` and `w_o`
#   The head can change what it fetches, though it can hardly change where from.

# %% [markdown] tags=["quiz"]
# **3.** A model's attention gives NaN in float16, and its largest score is 90,000. You switch to bfloat16, and the NaN goes. What is still wrong?
# - [x] Scores that differ by 100 may be rounded to the same
#   Near 90,000, bfloat16's numbers are 512 apart. The scores themselves need to be smaller.
# - [ ] The exp of so large a score will overflow in the softmax
#   A softmax subtracts the largest score first.
# - [ ] Nothing, since bfloat16 can hold a number of that size
#   It holds the size, but only the first two or three digits.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - In a saturated row the losing keys have almost no weight, and the winner has almost no lead over the average, so the row hardly learns where to look.
# - The scale keeps the scores small at the start of training, and QK-norm bounds them throughout, at a level set by its gains.
# - float16 overflows and bfloat16 rounds, so sums in softmaxes and norms are done in float32.

# %% [markdown]
# ## Sources
#
# - Dao et al., [FlashAttention](https://arxiv.org/abs/2205.14135) (2022), for the backward pass that stores no pattern.
# - Wortsman et al., [Small-scale proxies for large-scale Transformer training instabilities](https://arxiv.org/abs/2309.14322) (2023).
