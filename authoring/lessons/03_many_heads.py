# %% [markdown] tags=["title"]
# # 03 · Many heads
#
# **GPT-2's vectors have 768 dimensions, and its 12 heads are 64 wide. What exactly is split?**

# %% [markdown]
# You will answer that by measurement. On the way, you will turn your loop over heads into the layer that real models use.
#
# *After this lesson (about 45 minutes) you can write a multi-head layer, say what an extra head costs, and read section 3.2 of the transformer paper. It builds on lessons 01 and 02.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import Lookup, random_matrix, time_each

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

SEED = 0
attention = recall("attention")
side_by_side = recall("side_by_side")

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Heads as a loop
#
# You already have multi-head attention: it is `side_by_side`, from lesson 02. It loops over the heads, concatenates their outputs,
# and applies `w_o`. We run it on seven
# random vectors of width 12, with 3 heads of width 4.

# %%
torch.manual_seed(SEED)
sentence = "The hungry cat under the table waited".split()
x = torch.randn(1, 7, 12)  # (batch, position, d_model)
heads = [[torch.randn(12, 4) / 3 for _ in "qkv"] for _ in range(3)]
w_o = torch.randn(12, 12) / 3

from_the_loop = side_by_side(x, heads, w_o)
from_the_loop.shape

# %% [markdown] tags=["slide"]
# The loop makes nine small projections. Computers prefer large ones, so lay the three heads'
# query matrices side by side as one matrix, and do the same for keys and values.

# %%
w_q = torch.cat([head[0] for head in heads], dim=1)  # (12, 12)
w_k = torch.cat([head[1] for head in heads], dim=1)
w_v = torch.cat([head[2] for head in heads], dim=1)
same = torch.allclose((x @ w_q)[..., 4:8], x @ heads[1][0], atol=1e-5)
claim("Head 1's queries are columns 4 to 7 of x @ w_q.", same)

# %% [markdown] tags=["slide"]
# So one product makes every head's queries, and all that is left is to deal out its columns. Your
# `attention` accepts any axes in front of the last two, so if we give the heads an axis of their own, one call will run them all.

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Dealing out the columns
#
# We have `(batch, position, 12)` and want `(batch, 3, position, 4)`. The method `reshape` will turn a
# tensor into any shape with as many numbers. To see where they go, we draw each as its token and its dimension.

# %% [markdown] tags=["predict"]
# > **Predict.** The four tokens "The cat sat up" have 12 dimensions each. We reshape `(1, 4, 12)` to `(1, 3, 4, 4)`, for 3 heads. Which tokens do head 0's four rows come from?

# %%
labels = torch.arange(48).reshape(1, 12, 4).transpose(1, 2)  # 48 labels, as (1, 4, 12)
reshaped = labels.reshape(1, 3, 4, 4)


# %% tags=["result"]
def show_heads(split: Tensor, title: str) -> show.Picture:
    names = [f"{token} {n}" for n in range(12) for token in ["The", "cat", "sat", "up"]]
    tables = {f"head {h}": split[0, h] for h in range(3)}
    return show.matrices(tables, title, categories=names, columns=[""] * 4, y="position")


show_heads(reshaped, "Right shape, scrambled tokens")

# %% [markdown] tags=["explanation"]
# "The", "The", "The" and "cat". Head 0 has three pieces of one token, posing as three tokens, and no error is raised.
# `reshape` reads the numbers off in order, last axis fastest, and only changes where the breaks fall.

# %% [markdown]
# ### Exercise: split
#
# Give each head its own columns of a projection such as `x @ w_q`. You may use `reshape`, and `transpose(i, j)`, which swaps axes `i` and `j`.

# %% tags=["exercise"]
from course_utils.core import split_heads

# %% [markdown] tags=["hints"]
# - `batch, position, width = x.shape`, and `d_head` is `width // n_heads`.
# - Reshape to `(batch, position, n_heads, d_head)`. Which two axes are then in the wrong order?

# %% tags=["result"]
show_heads(split_heads(labels, 3), "Every head has its own four columns of every token's query")

# %% [markdown] tags=["not-90m"]
# The rule to remember is that `reshape` keeps the numbers in order, and changes only where the breaks fall. Use it to cut one axis into two, or to join two neighbours. To change the *order* of the axes, use `transpose`.

# %% [markdown]
# ### Exercise: merge
#
# After attention, each token's outputs from all the heads are concatenated again. Decide which of your two steps has to be undone first.

# %% tags=["exercise", "not-90m"]
from course_utils.core import merge_heads

# %% [markdown] tags=["hints"]
# - `reshape` can only join neighbours, and `n_heads` is not next to `d_head` yet.
# - Swap axes 1 and 2, then reshape to `(batch, position, n_heads * d_head)`.

# %% [markdown] tags=["predict", "not-90m", "not-3h"]
# > **Predict.** An obvious test is that merging undoes splitting, and your pair passes it. Someone else writes both functions as a plain `reshape`. Does the test catch them?

# %% tags=["not-90m", "not-3h"]
queries = x @ w_q
right = merge_heads(split_heads(queries, 3))
wrong = queries.reshape(1, 3, 7, 4).reshape(1, 7, 12)

# %% tags=["result", "not-90m", "not-3h"]
claim("The right pair passes that test.", torch.equal(right, queries))
claim("So does the wrong pair.", torch.equal(wrong, queries))

# %% [markdown] tags=["explanation", "not-90m", "not-3h"]
# No. The two faults cancel, with all the damage done in between. That is why each of your functions was checked alone.

# %% [markdown] tags=["90m", "3h", "slide"]
# ## The layer
#
# All of one block's heads, with `w_o`, make an **attention layer**.

# %% [markdown]
# ### Exercise: multi-head attention
#
# Give the same output as `side_by_side`, from the joined matrices and with no loop. This is the function that will run GPT-2 in lesson 07. Inside a model `d_out`
# equals `d_model`, so that the output can be added to the residual stream, but do not rely on that.

# %% tags=["exercise"]
from course_utils.core import multi_head_attention

# %% [markdown] tags=["hints"]
# - Project first and split second: `q = split_heads(x @ w_q, n_heads)`.
# - One call to `attention` runs every head. It finds `d_head` from the last axis, so the scale is already right.
# - Merge the heads' outputs, multiply by `w_o`, and return that with the pattern.

# %% [markdown] tags=["slide"]
# Here is your function as *Attention Is All You Need* writes it, with $h$ for `n_heads`.
#
# $$\text{MultiHead}(Q, K, V) = \text{Concat}(\text{head}_1, \dots, \text{head}_h)\, W^O$$
#
# $$\text{head}_i = \text{Attention}(Q W_i^Q,\; K W_i^K,\; V W_i^V)$$
#
# Take care: here $Q$, $K$ and $V$ are the layer's *inputs*, before any projection, and in self-attention all three are our `x`. $W_i^Q$ is head $i$'s columns of `w_q`, and Concat is `merge_heads`.

# %% [markdown] tags=["not-90m", "not-3h"]
# It should agree with your loop, and with PyTorch's own layer. `load_state_dict` gives that layer our matrices, which it stores
# transposed. We switch off its **bias**, a learned vector that is added after each projection, and `batch_first` selects our order of axes. In its mask, `True` means *hidden*.

# %% tags=["not-90m", "not-3h"]
output, pattern = multi_head_attention(x, w_q, w_k, w_v, w_o, 3)

built_in = torch.nn.MultiheadAttention(12, 3, bias=False, batch_first=True)
built_in.load_state_dict(
    {"in_proj_weight": torch.cat([w_q.T, w_k.T, w_v.T]), "out_proj.weight": w_o.T}
)
is_future = torch.arange(7) > torch.arange(7)[:, None]
theirs, _ = built_in(x, x, x, attn_mask=is_future)

claim("The layer equals the loop.", torch.allclose(output, from_the_loop, atol=1e-5))
claim("It equals nn.MultiheadAttention.", torch.allclose(output, theirs, atol=1e-5))

# %% tags=["varies", "not-90m", "not-3h"]
by_head = {f"head {h}": pattern[0, h] for h in range(3)}
show.patterns(by_head, sentence, "One input, three patterns (untrained)", heads=[0, 1, 2])

# %% [markdown] tags=["slide", "90m", "3h"]
# ## What does a head read?
#
# To see the heads' own outputs, we replace `w_o` with `torch.eye`, the identity matrix, which changes nothing.
# Then we add 1 to one dimension of `x`, and measure how far each head's output moves.


# %%
def head_outputs(x: Tensor) -> Tensor:
    merged, _ = multi_head_attention(x, w_q, w_k, w_v, torch.eye(12), 3)
    return split_heads(merged, 3)[0]  # (n_heads, position, d_head)


# %% [markdown] tags=["predict"]
# > **Predict.** The vectors in `x` have 12 dimensions, and there are 3 heads of width 4. How many of those 12 dimensions can move head 0's output?

# %%
moves = torch.zeros(3, 12)  # (head, dimension of x)
for dimension in range(12):
    nudged = x.clone()
    nudged[..., dimension] += 1
    moves[:, dimension] = (head_outputs(nudged) - head_outputs(x)).abs().mean(dim=(1, 2))

# %% tags=["result", "varies"]
names, title = (
    ["head 0", "head 1", "head 2"],
    "Every head responds to every dimension of the input",
)
display(show.matrices(moves, title, rows=names, x="dimension of x that was nudged"))
claim("All 12 dimensions move all 3 heads.", (moves > 1e-3).all())

# %% [markdown] tags=["explanation"]
# All 12. What gets split is the *output* of the projections, so each head's 4 numbers are its own summary of all 12.

# %% [markdown] tags=["not-90m", "not-3h", "slide"]
# Next we follow the heads' outputs through `w_o`. Head 0's output multiplies its rows 0 to 3, head 1's its rows 4 to 7, and so on.
# Call head $i$'s rows $W_i^O$, counting heads from 1 as the paper does. Then concatenating and multiplying is the same as multiplying each head's output and adding:
#
# $$\text{Concat}(\text{head}_1, \dots, \text{head}_h)\, W^O = \sum_i \text{head}_i\, W_i^O$$

# %% tags=["not-90m", "not-3h"]
writes = head_outputs(x) @ w_o.reshape(3, 4, 12)  # (n_heads, position, d_model)

# %% tags=["result", "varies", "not-90m", "not-3h"]
rows = ["head 0", "+ head 1", "+ head 2", "= the output"]
title = 'The write to "waited" is the sum of three full-width writes'
last = torch.cat([writes[:, -1], output[:, -1]])
display(show.matrices(last, title, rows=rows, x="dimension of the residual stream"))

claim("The output is the writes' sum.", torch.allclose(writes.sum(0), output[0], atol=1e-5))
claim("Each head writes to all 12 dimensions.", (writes.abs().amax(dim=1) > 1e-3).all())

# %% [markdown] tags=["not-90m", "not-3h"]
# The heads meet only in that final addition, so heads in one block never read each other. To check that, we give head 0 completely new matrices.

# %% tags=["not-90m", "not-3h"]
rewired = [torch.cat([torch.randn(12, 4), w[:, 4:]], dim=1) for w in (w_q, w_k, w_v)]
after = split_heads(multi_head_attention(x, *rewired, torch.eye(12), 3)[0], 3)[0]
moved = (after - head_outputs(x)).abs().amax(dim=(1, 2)) > 1e-5
claim("Head 0's output moves, and no other's does.", moved.tolist() == [True, False, False])

# %% [markdown] tags=["not-90m", "not-3h", "slide"]
# Many explanations say that each head gets a slice of the token's vector, and you have now seen that this is wrong at both ends. Each head reads the whole vector, projects it down to `d_head` dimensions,
# attends there, and projects its result back up to the whole vector. Only the width in between is divided: the columns of `x @ w_q`, `x @ w_k` and `x @ w_v`. The heads of a block work independently, so for one head to use another's result, it has to sit in a later block.
#
# Here is the whole layer, at GPT-2's size.

# %% [markdown] tags=["diagram"]
# ![Twelve heads each read the whole residual stream. Their outputs are joined and multiplied by w_o, and one write is added back to the stream.](../images/many_heads.svg)

# %% [markdown] tags=["slide"]
# ## What does a head cost?
#
# Take a layer 768 wide, on 512 tokens. We measure the arithmetic in its matrix products (in **FLOPs**, single multiplications and
# additions), the memory that its patterns take, and its time.

# %%
long_text, big = torch.randn(1, 512, 768), [random_matrix(768, 768) for _ in range(4)]


def costs_of(n_heads: int) -> dict[str, float]:
    def run() -> tuple:
        return multi_head_attention(long_text, *big, n_heads)

    with FlopCounterMode(display=False) as counter:  # counts whatever runs inside it
        _, pattern = run()
    sizes = {"FLOPs": counter.get_total_flops(), "bytes of pattern": pattern.nbytes}
    return sizes | time_each({"milliseconds": run}, rounds=3)


# %% [markdown] tags=["predict"]
# > **Predict.** The width stays at 768, and the heads go from 1 to 96. Which of these grow: the FLOPs, the memory for patterns, the time?

# %%
costs = {n_heads: costs_of(n_heads) for n_heads in [1, 12, 96]}

# %% tags=["result", "varies"]
display(show.table(costs, "heads"))
same = costs[1]["FLOPs"] == costs[96]["FLOPs"]
claim("The matrix products' FLOPs do not depend on the head count.", same)
ratio = costs[96]["bytes of pattern"] / costs[1]["bytes of pattern"]
claim("96 heads have 96 times as much pattern.", ratio == 96)

# %% [markdown] tags=["explanation"]
# The memory and the time, but not the FLOPs, and not the parameters. Twice the heads means twice as many dot products, each half as long. But every head has a whole
# pattern to store and to put through a softmax, and that shows up on the clock.

# %% [markdown] tags=["slide"]
# How many heads should a layer have? The transformer paper tried several on English-to-German translation, with the total width held at 512. **BLEU**
# measures agreement with human translations, and higher is better.
#
# | Heads | 1 | 4 | 8 | 16 | 32 |
# |:--|--:|--:|--:|--:|--:|
# | Width of each | 512 | 128 | 64 | 32 | 16 |
# | BLEU | 24.9 | 25.5 | 25.8 | 25.8 | 25.4 |
#
# One head is the worst, but it is far from useless, and very narrow heads lose a little too. GPT-2 small has 12 heads of 64, and the largest GPT-3 has 96 heads of
# 128. In both, the heads' widths add up to `d_model`, which is a convention and not a law.

# %% [markdown]
# Under that convention, more heads add no parameters and no arithmetic in the matrix products, because each dot product gets shorter as their number grows. What each head does add is a pattern to store, and a softmax to compute.

# %% [markdown] tags=["slide"]
# ## Who gives the heads their jobs?
#
# We train your layer five times, from different random parameters, on lesson 02's task with three requests for payloads. Then we measure how much attention each head pays to the token that each request names.

# %%
task = Lookup(n_requests=3)


def trained_weights(seed: int) -> list[Tensor]:
    torch.manual_seed(seed)
    weights = [random_matrix(task.d_model, 48) for _ in "qkv"] + [random_matrix(48, task.d_out)]
    task.train(lambda x: multi_head_attention(x, *weights, 3)[0], weights, steps=200)
    return weights


# %% [markdown] tags=["predict"]
# > **Predict.** Nothing in the loss tells the heads what to do. In most of the five runs, do they end up with one request each? If so, which head takes which?

# %%
runs = [trained_weights(5 * SEED + run) for run in range(5)]


# %% tags=["explorer", "varies"]
def jobs_of(weights: list[Tensor]) -> Tensor:
    examples, _ = task.batch(500)
    last_row = multi_head_attention(examples, *weights, 3)[1][:, :, -1]  # (batch, head, key)
    is_requested = torch.eye(9)[task.requested(examples)]  # (batch, request, key)
    return (last_row @ is_requested.transpose(1, 2)).mean(dim=0)  # (head, request)


def show_jobs(run: int) -> show.Picture:
    return show.matrices(
        jobs[run].round(decimals=2),
        f"Run {run}: heads 0, 1 and 2 favour requests {list(orders[run])}",
        rows=["head 0", "head 1", "head 2"],
        columns=["request 0", "request 1", "request 2"],
        x="each square is the mean weight on the token requested",
    )


jobs = [jobs_of(weights) for weights in runs]
orders = [tuple(job.argmax(dim=1).tolist()) for job in jobs]
n_tidy = sum(len(set(order)) == 3 for order in orders)
claim("In most runs, each head has its own request.", n_tidy >= 3)
claim("Which head takes which changes from run to run.", len(set(orders)) > 1)
show.explore(show_jobs, run=show.slider(0, 4, 0))

# %% [markdown] tags=["explanation"]
# Yes, they divide the work, because that lowers the loss, but chance decides which head gets which request. Sometimes
# a head mixes two requests. That works too, as long as the three weighted sums differ enough for `w_o` to
# take them apart. A head's number tells you nothing about its job: you have to look.

# %% [markdown]
# ## Read the paper
#
# You can now read section 3.2 of [Attention Is All You Need](https://arxiv.org/abs/1706.03762), which is about two pages long. This table translates it.
#
# | The paper says | You know it as |
# |:--|:--|
# | compatibility function | the score of a query and a key |
# | $d_k$, $d_v$ | `d_head`, and the width of the values. Both are 64 there. |
# | $W_i^Q \in \mathbb{R}^{d_\text{model} \times d_k}$ | a matrix of shape `(d_model, d_head)` |
# | layer | block |
# | variance $d_k$ | a typical size of $\sqrt{d_k}$, since the variance is the mean squared distance from the mean |
# | extremely small gradients | a saturated softmax, which hardly responds to a training step |
# | averaging inhibits this | lesson 02's limit: one head makes one weighted sum |
# | representation subspaces | each head's own projection of the tokens' vectors |
# | additive attention | an older way to score, by a small neural network in place of a dot product |
# | auto-regressive | writing one token at a time, which needs the causal mask |
# | leftward information flow | reading later tokens |
# | encoder, decoder | blocks that read the source sentence with no causal mask, and blocks that write the translation with one |
# | encoder-decoder attention, memory | the decoder's queries, on keys and values made from the encoder's output (lesson 12) |

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A colleague makes head 3's queries, keys and values from `x[..., 192:256]`, with three 64 by 64 matrices. How does that compare with GPT-2's head 3?
# - [ ] It is the same, as those are its dimensions
#   They are its dimensions of `x @ w_q`, *after* the projection. Each is made from the token's whole vector.
# - [x] It reads less of each token
#   In the real layer the split comes after the projection, so every head reads all 768.
# - [ ] Its scores need another scale
#   The scale depends on the width of the queries, which is still 64.

# %% [markdown] tags=["quiz"]
# **2.** You go from 12 heads to 24, with the same total width. What doubles?
# - [ ] The number of parameters
#   The four matrices keep their shapes. Only the dealing out of their columns changes.
# - [ ] The arithmetic in the matrix products
#   There are twice as many dot products, but each is half as long.
# - [x] The memory for the patterns
#   Every head has a full matrix of attention weights, however narrow it is.

# %% [markdown] tags=["quiz"]
# **3.** Head 2 of a block has found the subject of the sentence. Which heads can use that to choose whom to read?
# - [x] Any head in a later block
#   Head 2's write reaches the residual stream, and later blocks read the stream.
# - [ ] Heads 3 and up, in the same block
#   The numbers are only labels. All the heads read the same `x`, at the same time.
# - [ ] Every head in its block, through `w_o`
#   `w_o` does combine the heads, but only after every pattern has been made and used.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - The layer projects, splits, attends, concatenates and projects again. Splitting is a reshape *and* a transpose.
# - Each head works in its own projection of the tokens' vectors, and the layer's output is the sum of the heads' writes.
# - Heads divide the work in training, and chance decides which takes which job.
# - The number of heads is a trade between how many patterns a token gets and how wide each head is.

# %% [markdown]
# ## Sources
#
# - Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017), section 3.2.2 for the layer, and table 3 for the BLEU scores, which are on the development set.
# - Elhage et al., [A Mathematical Framework for Transformer Circuits](https://transformer-circuits.pub/2021/framework/index.html) (2021): heads as independent and additive.
# - The sizes are from [GPT-2's code](https://github.com/openai/gpt-2/blob/master/src/model.py) and from Brown et al., [Language Models are Few-Shot Learners](https://arxiv.org/abs/2005.14165) (2020), table 2.1.
