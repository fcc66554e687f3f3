# %% [markdown] tags=["title"]
# # 05 · The KV cache
#
# **To write its thousandth token, must a model work through the first 999 again?**

# %% [markdown]
# A model writes by guessing one token, adding it to the text, and running again. Done naively, nearly
# all of each run repeats the one before. You will find out exactly what can be kept, keep it, and then
# see the bill.
#
# *After this lesson (about 45 minutes) you can generate with a cache, show that it changes nothing but
# the cost, and work out how much memory a published model needs for it.*

# %% tags=["seed"]
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.experiments import PUBLISHED_MODELS, TinyModel, time_each

SEED = 0
attention = recall("attention")
split_heads = recall("split_heads")
merge_heads = recall("merge_heads")
multi_head_attention = recall("multi_head_attention")

# %% [markdown]
# ## The slow way
#
# Here is lesson 04's model, made larger, for one text at a time. It is untrained and will write
# nonsense, but it takes the same work to write nonsense as sense.

# %%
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
# The text that a model starts from is its **prompt**. We always take the top guess, which is called
# **greedy** generation. `argmax` gives its number as a tensor with no axes, and `reshape(1)` gives that
# an axis, so that it can be joined on.


# %% tags=["varies"]
def generate_slowly(prompt: Tensor, n_new: int) -> Tensor:
    tokens = prompt
    for _ in range(n_new):
        next_token = full_pass(tokens)[-1].argmax()
        tokens = torch.cat([tokens, next_token.reshape(1)])
    return tokens


prompt = torch.tensor([3, 1, 4])
generate_slowly(prompt, 12)

# %% [markdown]
# Each pass works out a row of logits for every token, and we use only the last.

# %% [markdown] tags=["predict"]
# > **Predict.** When an eighth token is added, which of the first seven rows change?

# %%
torch.manual_seed(SEED)
text = torch.randint(32, (1024,))
unchanged = torch.allclose(full_pass(text[:8])[:7], full_pass(text[:7]), atol=1e-5)
claim("None of them does.", unchanged)

# %% [markdown]
# That is the causal mask at work. An old row cannot read a new one, in any block, so everything about
# it is final. Only the new row needs computing, and what it needs from the old rows is their **keys**
# to match and their **values** to blend. We keep those, in the **KV cache**.
#
# We do not keep the old queries. A query is used once, to make its own row.

# %% [markdown] tags=["diagram"]
# ![One step with a cache. The new token makes one query, one key and one value. The key and value join the cache, the query reads the whole cache, and the query is then thrown away.](../images/kv_cache.svg)

# %% [markdown]
# ## Build the cache
#
# ### Exercise: add to the cache
#
# A layer's cache is a pair, `(keys, values)`, or `None` before the first token. Return a new pair, and
# leave the old one as it is.

# %% tags=["exercise"]
from course_utils.core import extend_cache

# %% [markdown] tags=["hints"]
# - Deal with `cache is None` first: then the new rows are all that there is.
# - Otherwise use `torch.cat` twice, with the old rows first. Count along the shape to find the position axis.

# %% [markdown]
# ### Exercise: a layer with a cache
#
# This is your multi-head layer with one more line. `x` holds only the new rows, and the cache is
# returned where the pattern was. There will be fewer queries than keys, which is the case that you
# prepared `causal_mask` for.

# %% tags=["exercise"]
from course_utils.core import cached_attention

# %% [markdown] tags=["hints"]
# - Make `q`, `k` and `v` from `x`, and split their heads, as in lesson 03.
# - Replace `k, v` with `extend_cache(cache, k, v)` before you call `attention`. Return that same pair.

# %% [markdown]
# Every block has keys and values of its own, so the model's cache is a list, with a pair for each. And
# since the model no longer sees the earlier tokens, it has to be told where the new ones `start`.


# %%
def step(new_tokens: Tensor, start: int, cache: list | None) -> tuple[Tensor, list]:
    x, extended = embed(new_tokens, start), []
    for weights, old in zip(model.blocks, cache or [None] * len(model.blocks)):
        write, new = cached_attention(x, *weights, model.n_heads, old)
        x = x + write
        extended.append(new)
    return x[0] @ model.w_logits, extended


# %% [markdown]
# Feed it eight tokens: first one at a time, then in chunks of 4, 3 and 1.

# %% [markdown] tags=["predict"]
# > **Predict.** Will the logits be close to those of the full pass, or the same? And what if we forget
# > to move `start` along?


# %% tags=["varies"]
def error_in_chunks(sizes: list[int], move_start: bool = True) -> float:
    rows, start, cache = [], 0, None
    for chunk in text[: sum(sizes)].split(sizes):
        logits, cache = step(chunk, start if move_start else 0, cache)
        rows.append(logits)
        start += len(chunk)
    return float((torch.cat(rows) - full_pass(text[:start])).abs().max())


claim("One at a time, the logits are the same.", error_in_chunks([1] * 8), below=1e-4)
claim("In chunks of 4, 3 and 1, they are the same.", error_in_chunks([4, 3, 1]), below=1e-4)
claim("With start stuck at 0, they are not.", error_in_chunks([4, 3, 1], False), above=0.1)

# %% [markdown]
# The first two differ from the full pass only by rounding. (`1e-07` is 0.0000001.) A cache is not an
# approximation. But it is easy to get wrong without any error being raised, so always test it like this.
#
# Chunks of several tokens are not just a test. A prompt goes in as one chunk, which is called the
# **prefill**. Each single token after that is a **decode step**.
#
# ### Exercise: generate
#
# Rewrite `generate_slowly` to use a `step` function. The first call feeds the whole prompt, and each
# later call feeds only the newest token.

# %% tags=["exercise"]
from course_utils.core import generate

# %% [markdown] tags=["hints"]
# - Keep three things from one turn of the loop to the next: `tokens`, `start` and `cache`. They begin as the prompt, 0 and `None`.
# - The tokens that have not been fed yet are `tokens[start:]`. After feeding them, and before adding the next, `start` becomes `len(tokens)`.

# %%
for opening in [prompt, text[:10]]:
    same = torch.equal(generate(step, opening, 40), generate_slowly(opening, 40))
    claim(f"From a prompt of {len(opening)} tokens, both ways write the same 40 more.", same)

# %% [markdown]
# ## What it saves

# %% [markdown] tags=["predict"]
# > **Predict.** Sketch the time for one more token against the length of the text, with and without
# > the cache. Is the cached line flat?

# %% tags=["varies"]
lengths = [64, 256, 512, 768, 1024]
caches = {n: step(text[: n - 1], 0, None)[1] for n in lengths}
slow = {n: lambda n=n: full_pass(text[:n]) for n in lengths}
fast = {n: lambda n=n: step(text[n - 1 : n], n - 1, caches[n]) for n in lengths}
show.curves(
    {"full pass": time_each(slow), "with the cache": time_each(fast)},
    "The longer the text, the more the cache saves",
    x="length of the text",
    y="milliseconds for one more token",
)

# %% [markdown]
# Next to the full pass it looks flat. A clock is noisy, so count the arithmetic instead.


# %%
def flops(work: dict, n: int) -> int:
    with FlopCounterMode(display=False) as counter:
        work[n]()
    return counter.get_total_flops()


counts = {
    n: {"FLOPs, full pass": flops(slow, n), "FLOPs, cached": flops(fast, n)} for n in lengths
}
show.table(counts, "length")

# %%
cached = {n: count["FLOPs, cached"] for n, count in counts.items()}
saving = counts[1024]["FLOPs, full pass"] / cached[1024]
claim("At 1,024 tokens, the cache saves 99.9% of the arithmetic.", saving > 1000)
claim(
    "A cached step still costs more as the text grows.", cached[64] < cached[512] < cached[1024]
)

# %% [markdown]
# A step computes one row instead of all of them. But that row's query still meets every key, and its
# blend still takes in every value. **Each new token reads the whole cache.**
#
# ## What it costs

# %% [markdown] tags=["predict"]
# > **Predict.** How many numbers does our model cache for one token? It has 4 blocks of 4 heads, each 64 wide.

# %%
_, cache = step(text, 0, None)
keys, values = cache[0]
print(
    f"{len(cache)} blocks, each with keys {tuple(keys.shape)} and values {tuple(values.shape)}"
)
print(f"{keys.element_size()} bytes a number")

# %% [markdown]
# ### Exercise: the size of a cache
#
# Write the formula. The model is described by a dict, which has one entry that is new: `n_kv_heads`, the
# number of heads that have keys and values of their own. So far that has been all of them. In some of the
# published models below it is fewer, and the next lesson shows how.

# %% tags=["exercise"]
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

# %% [markdown]
# That is 2 × 4 × 4 × 64 = 2,048 numbers a token, and eight megabytes in all, which is nothing. Now for some published models. `context` is the longest text that each was
# built for. The last column assumes 2 bytes a number, which is a common **precision** for running them.

# %%
sizes = {
    name: shape | {"bytes per token": cache_bytes(shape, 1, 1, 2)}
    for name, shape in PUBLISHED_MODELS.items()
}
show.table(sizes, "model")

# %% [markdown]
# A server writes for many people at once, and each needs a cache. All of it comes on top of the weights.

# %% [markdown] tags=["predict"]
# > **Predict.** With 16 GB to spare, how many texts of 4,096 tokens can Llama 2 7B hold? And the larger
# > Llama 3 8B?


# %%
def budget(
    model: str, tokens: int, batch: int, precision: int, budget_in_GB: int
) -> show.Picture:
    sizes = {
        name: cache_bytes(m, tokens, batch, precision) for name, m in PUBLISHED_MODELS.items()
    }
    return show.cache_budget(sizes, model, budget_in_GB * 1e9)


show.explore(
    budget,
    model=sorted(PUBLISHED_MODELS, key=lambda name: name != "Llama 2 7B"),
    tokens=show.slider(1024, 32768, 4096, 1024),
    batch=show.slider(1, 64, 8),
    precision={"2 bytes": 2, "4 bytes": 4, "1 byte": 1},
    budget_in_GB=show.slider(1, 80, 16),
)

# %%
room = {name: int(16e9 // cache_bytes(m, 4096, 1, 2)) for name, m in PUBLISHED_MODELS.items()}
claim(
    "Llama 2 7B holds 7, and Llama 3 8B 29.",
    (room["Llama 2 7B"], room["Llama 3 8B"]) == (7, 29),
)

# %% [markdown]
# (The explorer applies the formula at any length, even past a model's own context.)
#
# Those two models have the same blocks, the same heads and the same head width. One column of the table
# makes the difference, and it is the subject of the next lesson.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** Why are queries not cached?
# - [ ] They change whenever a token is added
#   They are as final as the keys. You saw that old rows do not change.
# - [x] No later token uses them
#   A query serves only its own row, and that row is finished.
# - [ ] They would take too much memory
#   They are the same size as the keys. They would just never be read.

# %% [markdown] tags=["quiz"]
# **2.** With a cache, how does the work for token 2,000 compare with that for token 1,000?
# - [ ] It is the same
#   The projections are the same, but the query meets twice as many keys.
# - [x] The attention part doubles, and the projections stay the same
#   There is one new row either way, and it reads the whole cache.
# - [ ] The attention part is four times as much
#   That is true of a full pass, where the queries double as well as the keys.

# %% [markdown] tags=["quiz"]
# **3.** You edit the fifth token of a long prompt. How much of the cache is still good?
# - [ ] All but the fifth token's rows
#   That holds only in the first block. After it, every later row has read the fifth, and so has changed too.
# - [x] The first four tokens' rows
#   They cannot read the fifth. This is why prompts that start alike can share a cache.
# - [ ] None of it
#   The mask protects everything before the edit.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Under a causal mask, old keys and values never change. Keep them, and compute only the new rows.
# - The result is the same as a full pass, provided that positions and the mask allow for the cached tokens.
# - The cache takes 2 × blocks × KV heads × `d_head` numbers for each token, and every step reads all of it.

# %% [markdown]
# ## Sources
#
# - Shazeer, [Fast Transformer Decoding](https://arxiv.org/abs/1911.02150) (2019), section 2.4, on the cost of reading the cache.
# - The table: [GPT-2's code](https://github.com/openai/gpt-2/blob/master/src/model.py); the papers on [GPT-3](https://arxiv.org/abs/2005.14165), [Llama 2](https://arxiv.org/abs/2307.09288) and [Llama 3](https://arxiv.org/abs/2407.21783), with [Meta's list of sizes](https://github.com/meta-llama/llama-models/blob/main/models/sku_list.py); and the model pages of [Falcon-7B](https://huggingface.co/tiiuae/falcon-7b) and [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M). Llama 3's context is that of its first release.
