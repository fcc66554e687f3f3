# %% [markdown] tags=["title"]
# # 12 · Masks and cross-attention
#
# > The hungry cat under the table waited
# >
# > It slept ▫ ▫ ▫ ▫ ▫
#
# **What if the sequences differ in length, or one has to read another?**

# %% [markdown]
# Real batches hold sequences of different lengths, and many models read one sequence while they write another. One idea covers all of it:
# a mask that says who may read whom. This lesson opens Part III, and needs no download.
#
# *After this lesson (about 50 minutes) you can write attention under any mask, test a padding mask, and say how an encoder differs from a decoder. It builds on lessons 01 to 03.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import random_matrix, train

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

SEED = 0
attention_scores, causal_mask = recall("attention_scores"), recall("causal_mask")
attention = recall("attention")
split_heads, merge_heads = recall("split_heads"), recall("merge_heads")

# %% [markdown] tags=["slide"]
# ## Padding
#
# A batch is one tensor, so its sequences must be equally long. The short ones are filled out with a **pad** token, which here is token 0.
# We give it an embedding of all zeros, to be as harmless as possible.
#
# Here tokens 1 to 7 stand for the cat's sentence, and 8 and 9 for "It slept". To keep things small, one function lets every token read every other, with no projections.

# %%
torch.manual_seed(SEED)
w_token = torch.randn(10, 8) / 2
w_token[0] = 0
tokens = torch.tensor([[1, 2, 3, 4, 5, 6, 7], [8, 9, 0, 0, 0, 0, 0]])


def unmasked(tokens: Tensor) -> Tensor:
    x = w_token[tokens][:, None]  # (batch, one head, position, d_head)
    return attention(x, x, x, causal=False)[0]


# %% [markdown] tags=["predict"]
# > **Predict.** "It slept" is followed by five pads, whose keys and values are all zeros. Compared with having no pads, is the output for "slept" larger, the same or smaller?

# %%
alone = unmasked(tokens[1:, :2])
in_a_batch = unmasked(tokens)[1:, :, :2]

# %% tags=["result", "varies"]
rows = torch.stack([alone[0, 0, 1], in_a_batch[0, 0, 1]])
title = 'Pads of zeros water down the output for "slept"'
display(show.matrices(rows, title, rows=["alone", "with five pads"]))
claim(
    "With the pads, the output is far smaller.",
    rows[1].norm() / rows[0].norm(),
    below=0.7,
    about=attention,
)

# %% [markdown] tags=["explanation"]
# Smaller. A key of zeros scores 0, and exp(0) is 1, so the pads take weight away from the real tokens.

# %% [markdown]
# ### Exercise: a padding mask
#
# A sequence's result should not depend on what else is in its batch. Scores have shape `(batch, n_heads, n_query, n_key)`. Return the smallest mask that broadcasts against them, and says which tokens may be *read*.

# %% tags=["exercise"]
from course_utils.core import padding_mask

# %% [markdown] tags=["hints"]
# - `tokens != pad` has the right values, in the shape `(batch, n_key)`. Which of the scores' four axes does each of its two belong on?
# - `None` in an index adds an axis of length 1, as in `t[:, None]`. You need two.

# %% [markdown] tags=["slide"]
# Masks combine with `&`: a key may be read if every mask allows it. Here are the five that you will meet most. "Both" is causal and padded. In "cross", four queries from another sequence read the six keys, as you will see later.


# %% tags=["explorer"]
def five_masks(length: int, pads: str) -> show.Picture:
    text = (torch.arange(6) < length).long()
    padded = padding_mask((text if pads == "right" else text.flip(0))[None], 0)[0, 0]
    masks = {"none": torch.ones(6, 6), "causal": causal_mask(6, 6)}
    masks |= {"padded": padded.expand(6, 6), "both": padded & causal_mask(6, 6)}
    masks["cross"] = padded.expand(4, 6)
    title = (
        f"Who may read whom (dark), with {length} of 6 tokens real and any pads on the {pads}"
    )
    return show.matrices(masks, title, x="key", y="query", categories=["", " "])


show.explore(five_masks, length=show.slider(1, 6, 4), pads=["right", "left"])

# %% [markdown] tags=["slide"]
# ## Attention under any mask
#
# Sequences that are about to be continued are padded on the left, so that they all end in the same place.

# %% [markdown]
# Try that in the explorer above, and look at the top rows of "both".

# %% [markdown] tags=["predict"]
# > **Predict.** In "▫ ▫ It slept", the first pad may read no key at all. We run two blocks twice, once hiding scores with −∞, and once with −10⁹. In how many of the two runs is the vector for "slept" still right?


# %%
def two_blocks(tokens: Tensor, hidden_score: float) -> dict[str, Tensor]:
    x, n = w_token[tokens][:, None], tokens.shape[1]
    allowed = padding_mask(tokens, 0) & causal_mask(n, n)
    patterns = []
    for _ in range(2):
        scores = attention_scores(x, x).masked_fill(~allowed, hidden_score)
        patterns.append(scores.softmax(dim=-1))
        x = x + patterns[-1] @ x
    return {"first weights": patterns[0][0, 0, 0], "last vector": x[0, 0, -1]}


# %%
with_no_pads = two_blocks(torch.tensor([[8, 9]]), -torch.inf)
with_infinity = two_blocks(torch.tensor([[0, 0, 8, 9]]), -torch.inf)
with_a_number = two_blocks(torch.tensor([[0, 0, 8, 9]]), -1e9)

# %% tags=["result"]
print("The first pad's weights, with -inf:", with_infinity["first weights"])
print("The first pad's weights, with -1e9:", with_a_number["first weights"])
claim(
    'With −∞, "slept" ends up as NaN too.',
    with_infinity["last vector"].isnan().all(),
    about=[attention_scores, causal_mask, padding_mask],
)
unharmed = torch.allclose(with_a_number["last vector"], with_no_pads["last vector"], atol=1e-6)
claim('With −10⁹, "slept" is as it is with no pads.', unharmed)

# %% [markdown] tags=["explanation"]
# In one. With −∞ the pad's weights are 0 divided by 0, which is **NaN**, "not a number". In the next block, real tokens give the pad a weight of 0, but 0 × NaN is NaN, so it spreads.
# With −10⁹ the real tokens are safe. But the pad's scores are all equal, so it silently reads everything that it must not, the future included.

# %% [markdown]
# ### Exercise: masked attention
#
# Write attention that takes any mask, even one that leaves a query nothing to read. `t.any(dim=-1, keepdim=True)` says whether each row has a `True`.

# %% tags=["exercise"]
from course_utils.core import masked_attention

# %% [markdown] tags=["hints"]
# - Start from your `attention`, with `allowed` in place of the causal mask. Then see what the check says.
# - Leave the scores of an empty row unmasked, so that its softmax is harmless. Then multiply that row of the pattern by 0.

# %% [markdown] tags=["slide"]
# In the papers' notation nothing has changed from lesson 01 but the mask, which may now differ for each sequence in the batch:
#
# $$\text{softmax}\left(\frac{Q K^\top}{\sqrt{d_k}} + M\right) V, \qquad M_{ij} = 0 \text{ if query } i \text{ may read key } j, \text{ and } {-\infty} \text{ if not}$$
#
# Padding hides keys, which are the *columns* of $M$. The formula has no value for a row that is all −∞, so every library has to choose one, and ours is zeros.

# %% [markdown]
# The test of a padding mask is that a sequence's output is the same alone and in any batch. We try your mask, and the same mask laid along the queries by mistake.

# %%
x = w_token[tokens][:, None]
on_keys = padding_mask(tokens, 0)
with_columns_hidden = masked_attention(x, x, x, on_keys)[0][1:, :, :2]
with_rows_hidden = masked_attention(x, x, x, on_keys.transpose(-2, -1))[0][1:, :, :2]

# %%
claim(
    "Hiding the pads' columns passes.",
    torch.allclose(with_columns_hidden, alone, atol=1e-6),
    about=[attention, padding_mask, masked_attention],
)
claim("Hiding their rows is as bad as no mask.", torch.allclose(with_rows_hidden, in_a_batch))

# %% [markdown]
# A NaN can also hide in the **gradient**, which says how fast a result changes as each input moves, and so tells training which way to go. `torch.autograd.grad` works it out. Some layers add −∞ to every score of an empty row, and then replace its NaN weights by 0, with `nan_to_num`. That mends the weights but not the gradient, so never give softmax a row that is all −∞.

# %%
scores = torch.tensor([2.0, 0.0, 1.0, 3.0], requires_grad=True)
weights = (scores + torch.full((4,), -torch.inf)).softmax(dim=-1).nan_to_num()
(gradient,) = torch.autograd.grad(weights.sum(), scores)
claim("The weights look fine.", (weights == 0).all())
claim("But one step of training would fill the model with NaN.", gradient.isnan().all())

# %% [markdown] tags=["predict"]
# > **Predict.** A model adds an embedding of each position to its tokens. We put five pads to the left of a sequence, and mask them correctly. Can they still change its output?

# %%
w_position = torch.randn(7, 8) / 2


def last_output(tokens: Tensor, positions: Tensor) -> Tensor:
    x = (w_token[tokens] + w_position[positions])[:, None]
    return masked_attention(x, x, x, padding_mask(tokens, 0))[0][0, 0, -1]


short, on_the_left = torch.tensor([[8, 9]]), torch.tensor([[0, 0, 0, 0, 0, 8, 9]])
unpadded = last_output(short, torch.arange(2))
padded = last_output(on_the_left, torch.arange(7))

# %% tags=["result", "varies"]
claim(
    "The output changes.",
    (padded - unpadded).abs().max(),
    above=0.1,
    about=[padding_mask, masked_attention],
)

# %% tags=["quoted"]
{"to positions 5 and 6": on_the_left[0].nonzero()}

# %% [markdown] tags=["explanation"]
# Yes. Nobody reads the pads, but they have pushed the real tokens to positions 5 and 6.

# %% [markdown]
# Libraries take each token's position as an argument, `position_ids`. Here is the usual way to make them from the tokens, with a running total, so that the count starts at the first real one.

# %%
is_real = on_the_left != 0
position_ids = (is_real.cumsum(dim=1) - 1).clamp(min=0)
same = torch.allclose(last_output(on_the_left, position_ids), unpadded, atol=1e-6)
claim(
    "With these positions, the batch makes no difference.",
    same,
    about=[padding_mask, masked_attention],
)
position_ids

# %% [markdown] tags=["slide"]
# ## Other people's masks
#
# PyTorch has a function and a ready-made layer, or *module*, for attention, and each takes a mask of True and False.

# %% [markdown] tags=["predict"]
# > **Predict.** We pass a causal mask, True where a key may be read, as `attn_mask` to `scaled_dot_product_attention`, and to `nn.MultiheadAttention`. Which of them hide the future: both, one or neither?

# %%
x, past = torch.randn(1, 4, 8), causal_mask(4, 4)
values = torch.eye(4)[None]  # with these, the output is the pattern itself
by_function = scaled_dot_product_attention(x, x, values, attn_mask=past)
_, by_module = torch.nn.MultiheadAttention(8, 1, batch_first=True)(x, x, x, attn_mask=past)

# %% tags=["result", "varies"]
both = {"the function": by_function[0], "the module": by_module[0].detach()}
title = "The same mask hides the future from one, and the past from the other"
display(show.matrices(both, title, x="key", y="query"))
claim(
    "The function reads where the mask is True.",
    (by_function[0][~past] == 0).all(),
    about=causal_mask,
)
claim("The module reads where it is False.", (by_module[0, :3][past[:3]] == 0).all())
claim("Its last row, which may read nothing, is NaN.", by_module[0, 3].isnan().all())

# %% [markdown] tags=["explanation"]
# Only the function. To the module, True means hidden. (Its row of NaN is drawn in cream.) There is a table of conventions at the end of the lesson.

# %% [markdown] tags=["slide"]
# ## Reading another sequence
#
# So far a sequence has read itself, which is **self-attention**. With the causal mask it makes a **decoder**, such as GPT-2, which writes. With no causal mask it is
# **bidirectional**, and makes an **encoder**, such as BERT, which represents a text that is already there. A translator has both, and **cross-attention** joins them.

# %% [markdown] tags=["diagram"]
# ![An encoder reads an English text with bidirectional self-attention. A decoder reads its own German text with causal self-attention, and its queries then read the encoder's rows by cross-attention.](../../images/encoder_decoder.svg)

# %% [markdown]
# ### Exercise: cross-attention
#
# Adapt your multi-head layer so that the tokens of `x` read the tokens of `context`. The two may differ in length.

# %% tags=["exercise"]
from course_utils.core import cross_attention

# %% [markdown] tags=["hints"]
# - Each of the three projections reads one of the two sequences. A key and its value must belong to the same token.
# - `masked_attention` takes the place of `attention`. The rest is as in lesson 03.

# %% [markdown] tags=["slide"]
# This is why the paper's $\text{MultiHead}(Q, K, V)$ takes three inputs. With a context $C$, cross-attention is $\text{MultiHead}(X, C, C)$, where self-attention was $\text{MultiHead}(X, X, X)$.
# The context need not even be text: the same layer lets a caption read the patches of an image.

# %% [markdown] tags=["slide"]
# ## An encoder and a reader, trained
#
# The task is to reverse a string of 4 to 10 digits, from 1 to 9, padded with zeros to 10. To know which digit to fetch first, the model has to find out where the string ends.


# %% tags=["varies"]
def strings(size: int) -> tuple[Tensor, Tensor]:
    """Padded strings, and the same reversed."""
    length, place = torch.randint(4, 11, (size, 1)), torch.arange(10)
    digits = torch.randint(1, 10, (size, 10)) * (place < length)
    taken_from = (length - 1 - place) % 10  # past the end of the string, this lands on pads
    return digits, digits.gather(1, taken_from)


print(*strings(1), sep="\n")

# %% [markdown] tags=["slide"]
# The encoder is your `cross_attention` with the same sequence on both sides, which makes it self-attention. Then ten learned vectors, one for each place in the answer, read the encoder's output.


# %%
def new_model() -> dict[str, Tensor]:
    torch.manual_seed(SEED)
    tables = {"token": 10, "position": 20, "place": 10}
    model = {name: torch.randn(n_rows, 32) / 2 for name, n_rows in tables.items()}
    model |= {
        name: torch.stack([random_matrix(32, 32) for _ in "qkvo"]) for name in ["self", "cross"]
    }
    return model | {"logits": random_matrix(32, 10)}


def reverse(model: dict, digits: Tensor, causal: bool = False, pad: int = 0) -> tuple:
    n = digits.shape[1]
    is_real = padding_mask(digits, pad)
    x = model["token"][digits] + model["position"][:n]
    allowed = is_real & causal_mask(n, n) if causal else is_real
    x = x + cross_attention(x, x, *model["self"], 2, allowed)[0]

    places = model["place"].expand(len(digits), 10, 32)  # the same for every string
    fetched, pattern = cross_attention(places, x, *model["cross"], 2, is_real)
    return fetched @ model["logits"], pattern


# %% [markdown]
# The loss is the **cross-entropy**: the mean of −log(the probability given to the right digit). `train` steps the parameters against its gradient.


# %%
def trained(causal: bool) -> dict[str, Tensor]:
    model = new_model()

    def loss() -> Tensor:
        digits, answer = strings(64)
        is_marked = answer != 0  # leave the pads out of the loss, too
        return cross_entropy(reverse(model, digits, causal)[0][is_marked], answer[is_marked])

    train(loss, model.values(), steps=600, rate=0.01)
    return model


# %% [markdown] tags=["predict"]
# > **Predict.** One model's encoder is bidirectional. We give the other's a causal mask, but its cross-attention can still read every digit. Do they reverse equally well? We also test the first with more pads, and with no padding mask. <span class="in-jupyter">(About 15 seconds.)</span>

# %%
bidirectional, causal = trained(causal=False), trained(causal=True)


# %% tags=["result", "varies"]
def accuracy(model: dict, digits: Tensor, **options: int) -> float:
    is_right = reverse(model, digits, **options)[0].argmax(dim=-1) == answers
    return float(is_right[answers != 0].float().mean())


tests, answers = strings(1000)
longer = torch.cat([tests, torch.zeros_like(tests)], dim=1)
accuracies = {
    "bidirectional encoder": accuracy(bidirectional, tests),
    "the same, padded to 20": accuracy(bidirectional, longer),
    "the same, with no padding mask": accuracy(bidirectional, tests, pad=-1),  # no token is -1
    "encoder given a causal mask": accuracy(causal, tests, causal=True),
}
title = "It does worse with a causal mask, or without its padding mask"
display(show.bars(accuracies, title, x="share of digits right", limit=1))
best, with_more_pads, with_no_mask, when_causal = accuracies.values()
claim(
    "The bidirectional model learns the task.",
    best,
    above=0.95,
    about=[causal_mask, padding_mask, cross_attention],
)
claim("More padding changes nothing.", abs(with_more_pads - best), below=0.001)
claim("Without its padding mask it fails.", with_no_mask, below=0.6)
claim("With a causal mask, the encoder does worse.", best - when_causal, above=0.1)

# %% [markdown] tags=["explanation"]
# No. A digit's place in the answer depends on how many digits come *after* it, and under the causal mask its vector cannot find that out. When a text is all there from the start, an encoder can read it both ways.

# %% [markdown] tags=["slide"]
# In this cross pattern, each row is a place in the answer, labelled with the digit that is written there, and each column is a digit of the input. <span class="in-jupyter">Type 4 to 10 digits, and press Enter.</span> Where a row reads the wrong digit, see whether the other head makes up for it.


# %% tags=["explorer", "varies"]
def look_across(digits: str, head: int) -> show.Picture:
    if not (4 <= len(digits) <= 10 and set(digits) <= set("123456789")):
        raise ValueError("Type between 4 and 10 digits, each from 1 to 9.")
    logits, pattern = reverse(bidirectional, torch.tensor([[int(d) for d in digits]]))
    written = [str(digit) for digit in logits[0, : len(digits)].argmax(dim=-1).tolist()]
    title = f"From {digits} the model writes {''.join(written)}: head {head}"
    return show.patterns(pattern[0, head, : len(digits)], written, title, keys=list(digits))


show.explore(look_across, digits="3141592", head=show.slider(0, 1, 0))

# %% [markdown] tags=["slide"]
# ## Masks at a glance
#
# Here are the conventions that you will meet. Look yours up every time.
#
# | Where | What "may read" looks like |
# |:--|:--|
# | This course, and `scaled_dot_product_attention` | `True` |
# | `nn.MultiheadAttention`: `attn_mask` and `key_padding_mask` | `False` |
# | A tokenizer's `attention_mask`, in transformers | 1 |
# | A float mask, which transformers makes from that and adds to the scores | 0 |

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A causal model reads a batch that is padded on the *right*, with no padding mask. Which real tokens get a wrong output?
# - [ ] All of the real tokens
#   That is so in an encoder. Here the pads come after every real token.
# - [x] None of the real tokens
#   The causal mask already hides the pads. But they must be left out of the loss, and the next token must not be written after them.
# - [ ] Only the last real token
#   The last real token reads only itself and the past, like any other.

# %% [markdown] tags=["quiz"]
# **2.** A German text of 5 tokens reads an English text of 9, by cross-attention. What is one head's pattern, and how many vectors come out?
# - [x] 5 by 9, and 5 vectors
#   Each query has a row of the pattern, and an output.
# - [ ] 5 by 9, and 9 vectors
#   The 9 values are summed into one vector for each query.
# - [ ] 9 by 5, and 9 vectors
#   The reader makes the queries, and here the reader is the German text.

# %% [markdown] tags=["quiz"]
# **3.** A model trains well until a batch is padded on the left, and then its loss is NaN. What do you suspect first?
# - [ ] Training takes too large a step on that batch
#   That would not wait for a batch with pads on the left.
# - [ ] The pads have shifted the positions
#   They may be, but that gives wrong numbers, and not NaN.
# - [x] A pad's query may read nothing
#   The causal mask hides what is after it, and the padding mask hides the rest.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Any rule about who may read whom is a mask, and masks combine with `&`.
# - Test a padding mask by comparing a sequence alone and in a batch, with pads on each side.
# - Libraries disagree about what True means in a mask, so look it up.
# - Encoders, decoders and cross-attention are one layer, with different masks and inputs.

# %% [markdown]
# ## Sources
#
# - Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017), section 3.2.3, for the three uses of attention.
# - PyTorch's [`scaled_dot_product_attention`](https://docs.pytorch.org/docs/stable/generated/torch.nn.functional.scaled_dot_product_attention.html) and [`MultiheadAttention`](https://docs.pytorch.org/docs/stable/generated/torch.nn.MultiheadAttention.html), for their masks.
