# %% [markdown] tags=["title"]
# # 05 · The KV cache
#
# **To write its thousandth token, must a model work through the first 999 again?**

# %% [markdown]
# A model writes by guessing one token, adding it to the sequence, and running again, which is called **autoregressive** generation. You will make that far cheaper in arithmetic, and then see what it costs in memory.
#
# *After this lesson (about 45 minutes) you can generate with a cache, test it, and work out how much memory a published model needs for it. It builds on lessons 01 to 03.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import PUBLISHED_MODELS, TinyModel, time_each

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

SEED = 0
attention = recall("attention")
split_heads = recall("split_heads")
merge_heads = recall("merge_heads")
multi_head_attention = recall("multi_head_attention")

# %% [markdown] tags=["3h"]
# ## The slow way
#
# Here is a model made of four of your layers. Each vector starts as the token's embedding plus an embedding of its position. It is untrained, but nonsense takes as much work as sense.

# %% tags=["slide"]
torch.manual_seed(SEED)
model = TinyModel(n_blocks=4, n_heads=4, d_model=256, n_positions=1024)


def embed(tokens: Tensor, start: int) -> Tensor:
    return (model.w_token[tokens] + model.w_position[start : start + len(tokens)])[None]


def full_pass(tokens: Tensor) -> Tensor:
    x = embed(tokens, start=0)  # (1, position, d_model)
    for weights in model.blocks:
        x = x + multi_head_attention(x, *weights, model.n_heads)[0]
    return x[0] @ model.w_logits  # (position, vocabulary)


# %% [markdown]
# The sequence that a model starts from is its **prompt**. We always take the top guess, which is called
# **greedy** generation. `argmax` gives its number as a tensor with no axes, and `reshape(1)` gives that
# an axis, so that it can be joined on.


# %% tags=["varies", "slide"]
def generate_slowly(prompt: Tensor, n_new: int) -> Tensor:
    tokens = prompt
    for _ in range(n_new):
        next_token = full_pass(tokens)[-1].argmax()
        tokens = torch.cat([tokens, next_token.reshape(1)])
    return tokens


prompt = torch.tensor([3, 1, 4])
generate_slowly(prompt, 12)

# %% [markdown]
# Each pass works out logits at every position, and we use only the last. To see how much of that work is new, we compare the first seven positions before and after adding an eighth token.

# %%
torch.manual_seed(SEED)
text = torch.randint(32, (1024,))
unchanged = torch.allclose(full_pass(text[:8])[:7], full_pass(text[:7]), atol=1e-5)
claim("Adding a token changes nothing at the earlier positions.", unchanged)

# %% [markdown] tags=["slide"]
# Under the causal mask, an old token cannot read a new one, in any block, so everything about
# it is final. Only the new token's vectors need computing. What it needs from the old tokens is their keys, to score against, and their values, to sum. We keep those in the **KV cache**.

# %% [markdown] tags=["diagram"]
# ![One step with a cache. The new token makes one query, one key and one value. The key and value join the cache, the query reads the whole cache, and the query is then thrown away.](../images/kv_cache.svg)

# %% [markdown] tags=["3h"]
# ## Build the cache

# %% [markdown]
# ### Exercise: add to the cache
#
# A layer's cache is a pair, `(keys, values)`, or `None` before the first token. Return a new pair, and
# leave the old one as it is.

# %% tags=["exercise"]
from course_utils.core import extend_cache

# %% [markdown] tags=["hints"]
# - Deal with `cache is None` first: then the new keys and values are all that there is.
# - Otherwise use `torch.cat` twice, with the old ones first. Count along the shape to find the position axis.

# %% [markdown]
# ### Exercise: a layer with a cache
#
# Adapt your multi-head layer. `x` holds only the new tokens, and you return the extended cache in place of the pattern.
# Once the cache holds tokens there are fewer queries than keys, which is the case that you prepared `causal_mask` for.

# %% tags=["exercise", "not-3h"]
from course_utils.core import cached_attention

# %% [markdown] tags=["hints"]
# - Make `q`, `k` and `v` from `x`, and split their heads, as in lesson 03.
# - Replace `k, v` with `extend_cache(cache, k, v)` before you call `attention`. Return that same pair.

# %% [markdown] tags=["slide", "not-3h"]
# For the new token at position $t$, with vector $x_t$, each head extends its keys $K$ and values $V$, and computes its output $o_t$. The $W$s are its three matrices, and $d_k$ is `d_head`. The semicolon stacks a new row under the old ones.
#
# $$K_t = [K_{t-1};\; x_t W^K], \qquad V_t = [V_{t-1};\; x_t W^V], \qquad o_t = \text{softmax}\left(\frac{x_t W^Q K_t^\top}{\sqrt{d_k}}\right) V_t$$

# %% [markdown]
# Every block has keys and values of its own, so the model's cache is a list, with a pair for each. Since the model no longer sees the earlier tokens, it must be told where the new ones `start`.


# %% tags=["slide"]
def step(new_tokens: Tensor, start: int, cache: list | None) -> tuple[Tensor, list]:
    x, extended = embed(new_tokens, start), []
    for weights, old in zip(model.blocks, cache or [None] * len(model.blocks)):
        write, new = cached_attention(x, *weights, model.n_heads, old)
        x = x + write
        extended.append(new)
    return x[0] @ model.w_logits, extended


# %% [markdown] tags=["not-3h", "slide"]
# A prompt goes in as one chunk, which is called the **prefill**. Each single token after that is a **decode step**. To test a cache, feed a text in chunks, and compare with the full pass.

# %% [markdown] tags=["predict", "not-3h"]
# > **Predict.** We feed eight tokens through the cache in chunks. How far are the logits from those of the full pass: about 0.1, 0.001 or 0.0000001? And if every chunk is told that it starts at position 0, is there an error message?


# %% tags=["not-3h"]
def error_in_chunks(sizes: list[int], move_start: bool = True) -> float:
    rows, start, cache = [], 0, None
    for size in sizes:
        logits, cache = step(text[start : start + size], start if move_start else 0, cache)
        rows.append(logits)
        start += size
    return float((torch.cat(rows) - full_pass(text[:start])).abs().max())


# %% tags=["result", "varies", "not-3h"]
claim("One at a time, the logits are the same.", error_in_chunks([1] * 8), below=1e-4)
claim("In chunks of 4, 3 and 1, they are the same.", error_in_chunks([4, 3, 1]), below=1e-4)
claim("With start stuck at 0, they are not.", error_in_chunks([4, 3, 1], False), above=0.1)

# %% [markdown] tags=["explanation", "not-3h"]
# About 0.0000001, which is only rounding, because a cache is not an approximation. With `start` stuck at 0 there is no error message, only wrong numbers, so always test a cache like this.

# %% [markdown]
# ### Exercise: generate
#
# Rewrite `generate_slowly` to use a `step` function, so that no token is fed twice.

# %% tags=["exercise", "not-3h"]
from course_utils.core import generate

# %% [markdown] tags=["hints"]
# - Keep three things from one turn of the loop to the next: `tokens`, `start` and `cache`. They begin as the prompt, 0 and `None`.
# - The tokens that have not been fed yet are `tokens[start:]`. After feeding them, and before adding the next, `start` becomes `len(tokens)`.

# %% tags=["not-3h"]
for opening in [prompt, text[:10]]:
    same = torch.equal(generate(step, opening, 40), generate_slowly(opening, 40))
    claim(f"From a prompt of {len(opening)} tokens, both ways write the same 40 more.", same)

# %% [markdown] tags=["predict", "not-3h"]
# > **Predict.** You edit the fifth token of eight, and fill the cache again. Which tokens' keys change in the first block? Which in the second?

# %% tags=["not-3h"]
edited = text[:8].clone()
edited[4] = (edited[4] + 1) % 32
before, after = step(text[:8], 0, None)[1], step(edited, 0, None)[1]

# %% tags=["result", "varies", "not-3h"]
change = torch.stack([(a[0] - b[0]).abs().amax(dim=(0, 1, 3)) for a, b in zip(before, after)])
moved, blocks = change > 1e-5, [f"block {block}" for block in range(4)]
title = "After the first block, an edit spoils every later key"
kinds = ["same", "new"]
display(show.matrices(moved, title, rows=blocks, x="position", categories=kinds))
claim("In block 0, only that token's key changes.", moved[0].nonzero().tolist() == [[4]])
claim("In the others, so do all after it.", (moved[1:] == (torch.arange(8) >= 4)).all())

# %% [markdown] tags=["explanation", "not-3h"]
# In the first block, only the fifth token's. In the second, the fifth and all after it, since those tokens have now read it. So a cache is good up to the first difference.

# %% [markdown]
# ## What it saves
#
# We time one more token both ways. `partial` fixes a function's arguments, for calling later.

# %% [markdown] tags=["predict"]
# > **Predict.** With a cache, the model computes only one new token. From token 64 to token 1,024, does the arithmetic of that step stay the same, roughly triple, or grow 16 times?

# %%
slow, fast = {}, {}
for n in [64, 256, 512, 1024]:
    _, so_far = step(text[: n - 1], 0, None)
    slow[n] = partial(full_pass, text[:n])
    fast[n] = partial(step, text[n - 1 : n], n - 1, so_far)
times = {"full pass": time_each(slow, rounds=3), "with the cache": time_each(fast, rounds=3)}


# %% tags=["result", "varies"]
def flops(work: Callable) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


title = "The longer the sequence, the more the cache saves"
display(
    show.curves(times, title, x="length of the sequence", y="milliseconds for one more token")
)
full, cached = ({n: flops(work[n]) for n in work} for work in (slow, fast))
counts = {n: {"FLOPs, full pass": full[n], "FLOPs, cached": cached[n]} for n in full}
display(show.table(counts, "length"))
saving = full[1024] / cached[1024]
claim("At 1,024 tokens, the cache saves 99.9% of the arithmetic.", saving > 1000)
claim(
    "A cached step's arithmetic roughly triples.", cached[1024] / cached[64], above=2, below=4
)

# %% [markdown] tags=["explanation"]
# It roughly triples, as the table shows. The projections cost the same at any length, but the new query meets 16 times as many keys and values. In a wider model the projections count for more, so the factor is smaller.

# %% [markdown] tags=["3h"]
# ## What it costs
#
# Here is what our model keeps for `text`, of 1,024 tokens.

# %% tags=["slide"]
_, cache = step(text, 0, None)
keys, values = cache[0]
print(f"{len(cache)} blocks, with keys {tuple(keys.shape)} and values {tuple(values.shape)}")
print(f"The axes are (batch, head, position, d_head), at {keys.element_size()} bytes a number")

# %% [markdown] tags=["slide"]
# We describe a model by a dict of its sizes, and one entry is new: `n_kv_heads`, the
# number of heads that have keys and values of their own. So far that has been all of them. In some published models it is fewer.

# %% [markdown]
# ### Exercise: the size of a cache
#
# Work out the formula from the shapes of the keys and values. Not every size in the dict belongs in it.

# %% tags=["exercise", "not-3h"]
from course_utils.core import cache_bytes

# %% [markdown] tags=["hints"]
# - Start with the shape printed above: `(batch, n_kv_heads, n_tokens, d_head)`.
# - How many such tensors are there in a block, and how many blocks? Then turn numbers into bytes.

# %%
ours = {"n_blocks": 4, "n_heads": 4, "n_kv_heads": 4, "d_head": 64}
real_size = sum(keys.nbytes + values.nbytes for keys, values in cache)
claim(
    f"The formula gives the real size, {real_size:,} bytes.",
    cache_bytes(ours, 1024, 1, 4) == real_size,
)

# %% [markdown] tags=["slide"]
# With $L$ blocks, $h_\text{kv}$ KV heads of width $d_k$, and a batch of $b$ sequences of $n$ tokens, the cache holds
#
# $$2 \cdot L \cdot h_\text{kv} \cdot d_k \cdot n \cdot b \;\;\text{numbers}$$
#
# and each new token reads every key and value of its sequence. So the cache trades arithmetic for memory, and for the time that it takes to read that memory.

# %% [markdown] tags=["slide"]
# A server writes for many people at once, and each needs a cache.
# We take 2 bytes a number, a common **precision** for large models.

# %% [markdown] tags=["not-3h"]
# One saving comes from the causal mask. A key depends only on its own token and earlier ones, so prompts that start alike can share that part of a cache, which servers call **prefix caching**.
#
# In the table below, `context` is the longest sequence that a model was built for. The bars ignore that limit, so as to compare all the models at one length.

# %% [markdown] tags=["predict"]
# > **Predict.** With 16 GB to spare, Llama 2 7B (which has 7 billion parameters) can hold the caches of 7 sequences of 4,096 tokens. Does Llama 3 8B hold fewer, about as many, or several times as many?


# %% tags=["explorer"]
def budget(
    model: str, tokens: int, batch: int, precision: int, budget_in_GB: int
) -> show.Picture:
    sizes = {
        name: cache_bytes(m, tokens, batch, precision) for name, m in PUBLISHED_MODELS.items()
    }
    return show.cache_budget(sizes, model, budget_in_GB * 1e9)


display(show.table(PUBLISHED_MODELS, "model"))
room = {name: int(16e9 // cache_bytes(m, 4096, 1, 2)) for name, m in PUBLISHED_MODELS.items()}
held = room["Llama 2 7B"], room["Llama 3 8B"]
claim("Llama 2 7B holds 7, and Llama 3 8B 29.", held == (7, 29))
show.explore(
    budget,
    model=sorted(PUBLISHED_MODELS, key=lambda name: name != "Llama 2 7B"),
    tokens=show.slider(1024, 32768, 4096, 1024),
    batch=show.slider(1, 64, 7),
    precision={"2 bytes": 2, "4 bytes": 4, "1 byte": 1},
    budget_in_GB=show.slider(1, 80, 16),
)

# %% [markdown] tags=["explanation"]
# 29, four times as many. The two have the same blocks, heads and head width. Only `n_kv_heads` differs, and it is the subject of the next lesson.

# %% [markdown] tags=["3h"]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** Why are queries not cached?
# - [ ] They change whenever a token is added
#   They are as final as the keys. You saw that nothing changes at the old positions.
# - [x] No later token ever uses them
#   A query serves only its own token's output, and that is finished.
# - [ ] They take too much memory
#   They are the same size as the keys. They would just never be read.

# %% [markdown] tags=["quiz", "not-3h"]
# **2.** With a cache, how does the work of attending for token 2,000 compare with that for token 1,000? Leave the projections aside.
# - [x] It is twice as much
#   There is one new query either way, and it reads the whole cache.
# - [ ] It is just the same
#   The projections are the same, but the query meets twice as many keys.
# - [ ] It is four times as much
#   That is true of a full pass, where the queries double as well as the keys.

# %% [markdown] tags=["quiz", "not-3h"]
# **3.** A model with no causal mask lets every token read every other. When a token is added, which of its cached keys are still right?
# - [ ] Those of every block
#   The old tokens read the new one, so their vectors change from the first block's output onwards.
# - [ ] Those of no block at all
#   The first block's keys are made straight from the embeddings, before any token has read another.
# - [x] Those of the first block alone
#   After that, a key depends on all that its token has read. Caching rests on the causal mask.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - While it generates, a model keeps each block's keys and values, and computes only the new tokens.
# - The result equals a full pass, provided that the new tokens get their true positions, and the mask takes them to be the last.
# - The cache grows with the sequence and with the batch, and it limits how many people a server can write for.

# %% [markdown]
# ## Sources
#
# - Shazeer, [Fast Transformer Decoding](https://arxiv.org/abs/1911.02150) (2019), section 2.4, on the cost of reading the cache.
# - The table: [GPT-2's code](https://github.com/openai/gpt-2/blob/master/src/model.py); the papers on [GPT-3](https://arxiv.org/abs/2005.14165), [Llama 2](https://arxiv.org/abs/2307.09288) and [Llama 3](https://arxiv.org/abs/2407.21783), with [Meta's list of sizes](https://github.com/meta-llama/llama-models/blob/main/models/sku_list.py); and the model pages of [Falcon-7B](https://huggingface.co/tiiuae/falcon-7b) and [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M). Llama 3's context is that of its first release.
