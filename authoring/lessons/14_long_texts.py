# %% [markdown] tags=["title"]
# # 14 · Long texts
#
# **The pattern has n² entries. Must we keep them, and must we read them all?**

# %% [markdown]
# Those are two questions, with two different kinds of answer. You will try both on real models.
#
# *After this lesson (about 60 minutes) you can write the algorithm behind FlashAttention, and say what a sliding window saves and what it loses. It builds on lessons 05 to 07 and 12.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import time_each
from course_utils.models import Model, load_model, standard_passage

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

SEED = 0
attention_scores, causal_mask = recall("attention_scores"), recall("causal_mask")
attention, masked_attention = recall("attention"), recall("masked_attention")
repeat_kv, extend_cache = recall("repeat_kv"), recall("extend_cache")

# %% [markdown]
# ## The cost of the pattern

# %% [markdown] tags=["predict"]
# > **Predict.** At 1,024 tokens, one head's pattern takes 4 MB. How much do the 32 patterns of one block take at 131,072 tokens: megabytes, gigabytes or terabytes?

# %%
torch.manual_seed(SEED)
q, k, v = torch.randn(3, 1, 2, 8192, 64)  # two heads of width 64
sizes = {}
for n in [512, 1024, 2048, 4096]:
    output, pattern = attention(q[:, :1, :n], k[:, :1, :n], v[:, :1, :n])
    sizes[n] = {"bytes of output": output.nbytes, "bytes of pattern": pattern.nbytes}

# %% tags=["result"]
display(show.table(sizes, "tokens"))
growth = sizes[4096]["bytes of pattern"] / sizes[2048]["bytes of pattern"]
claim("Twice the tokens make four times the pattern.", growth == 4, about=attention)
at_full_length = 32 * sizes[4096]["bytes of pattern"] * (131_072 / 4096) ** 2
claim("At 131,072 tokens, 32 patterns take over 2 TB.", at_full_length > 2e12)

# %% tags=["quoted"]
{
    "pattern takes 4 MB": sizes[1024]["bytes of pattern"] / 1e6,
    "Terabytes: 2.2 of them": at_full_length / 1e12,
}

# %% [markdown] tags=["explanation"]
# Terabytes: 2.2 of them. The cost is **quadratic**, growing with the square of the length. Yet the pattern is only a means to the output, which is tiny beside it.

# %% [markdown] tags=["slide"]
# ## A softmax in pieces
#
# We would like to look at a few keys, sum up what they say, and throw their scores away. Try it with one query, four keys, and values that are single numbers.

# %% [markdown] tags=["predict"]
# > **Predict.** The scores are 1, 0, 3 and 2. We attend to the first two keys with a softmax of their own, and likewise to the last two. The true output is a mix of those two outputs. Is the second one's share about 50%, 70% or 90%?

# %%
scores, values = torch.tensor([1.0, 0.0, 3.0, 2.0]), torch.tensor([10.0, 20.0, 30.0, 40.0])
halves = [slice(0, 2), slice(2, 4)]
blends = torch.stack([scores[half].softmax(dim=0) @ values[half] for half in halves])
true_blend = scores.softmax(dim=0) @ values

# %% tags=["result"]
print(f"The halves give {blends[0]:.1f} and {blends[1]:.1f}. The truth is {true_blend:.1f}.")
share = (true_blend - blends[0]) / (blends[1] - blends[0])
claim("The second half's share is about 0.9.", share, above=0.85, below=0.95)

# %% tags=["quoted"]
{"About 90%": share.round(decimals=1)}

# %% [markdown] tags=["explanation"]
# About 90%, since it has the higher scores. But its own softmax divided that fact away, so the two outputs alone cannot tell you how to mix them.

# %% [markdown] tags=["slide"]
# Next we keep more from each half. The output is the sum of exp(score) × value, divided by the sum of exp(score). So we keep both sums, as `weighted` and `total`, and put off the division.

# %%
totals = [scores[half].exp().sum() for half in halves]
weighted = [scores[half].exp() @ values[half] for half in halves]
claim(
    "Divided at the end, it is exact.", torch.allclose(sum(weighted) / sum(totals), true_blend)
)

# %% [markdown] tags=["slide"]
# One snag is left. `exp` of a large score overflows. Subtracting the largest score prevents that, and leaves the weights as they were, but we do not know the largest until the last key. The cure is to subtract the
# largest *so far*, and to correct the sums when a larger one arrives. This is the **online softmax**.

# %% [markdown]
# ### Exercise: add a tile
#
# A **tile** is a piece of the matrix of scores. Say that the largest score so far is 1, so each term in your sums is exp(score − 1). Now a score of 3 arrives. What one factor turns every term into exp(score − 3)?
# Work that out, and write the update. `torch.maximum(a, b)` takes the larger of each pair of numbers.

# %% tags=["exercise"]
from course_utils.core import add_tile

# %% [markdown] tags=["hints"]
# - With no `running`, `largest` is `scores.amax(dim=-1, keepdim=True)`, and the two sums come from `(scores - largest).exp()`.
# - Otherwise the new largest is the larger of that and the old one. Multiply both old sums by `(old - new).exp()` before you add this tile's.

# %% [markdown]
# ## Attention in tiles

# %% [markdown] tags=["diagram"]
# ![The table of scores is cut into tiles, and those above the diagonal are skipped. A row of tiles is read from left to right. Each tile updates the largest score, the total and the weighted sum for its queries.](../../images/tiles.svg)

# %% [markdown]
# ### Exercise: tiled attention
#
# Write it with two loops, over tiles of queries and tiles of keys. Get it right with `causal=False` first. For the mask, work out the true position of each query and each key in the tile. Skip any tile that is wholly in the future.

# %% tags=["exercise"]
from course_utils.core import tiled_attention

# %% [markdown] tags=["hints"]
# - For each tile of queries, start from `running = None`, call `add_tile` for each tile of keys, and then divide. `range(0, n_key, tile)` gives the starts, and a slice may run past the end.
# - Query `i` is at position `n_key - n_query + i`. Hide a key whose position is greater. Every query may read key 0, so `largest` is never −∞ after the first tile.
# - For speed, stop at the last tile of keys that any of these queries may read.

# %% [markdown] tags=["slide"]
# Here is your `add_tile` in the notation of the FlashAttention paper, which calls the largest score $m$ and the total $\ell$. With $o$ for the weighted sum, a new tile of scores $s_j$ and values $v_j$ changes them like this:
#
# $$m' = \max(m, \max_j s_j), \qquad \ell' = e^{m - m'}\, \ell + \sum_j e^{s_j - m'}, \qquad o' = e^{m - m'}\, o + \sum_j e^{s_j - m'}\, v_j$$
#
# After the last tile the output is $o / \ell$. These three are all that a query needs to remember of the keys that it has seen, so a tile's scores can be thrown away as soon as they have been used.

# %% [markdown] tags=["slide"]
# We time `tiled_attention` beside PyTorch's **fused kernel**, one compiled routine that does all the steps.

# %% [markdown] tags=["predict"]
# > **Predict.** At 8,192 tokens, your tiles take over a hundred turns of a Python loop, where plain attention takes a few large operations. Does saving memory cost time? <span class="in-jupyter">(About 15 seconds.)</span>

# %%
ways = {
    "plain attention": lambda: attention(q, k, v),
    "tiled_attention": lambda: tiled_attention(q, k, v),
    "PyTorch's fused kernel": lambda: scaled_dot_product_attention(q, k, v, is_causal=True),
}
milliseconds = time_each(ways, rounds=1)

# %% tags=["result", "varies"]
display(show.bars(milliseconds, "Tiles save time as well as memory", x="milliseconds"))
same = torch.allclose(tiled_attention(q, k, v), ways["PyTorch's fused kernel"](), atol=1e-4)
claim(
    "The tiles give the same output: nothing is approximate.",
    same,
    about=[attention, tiled_attention],
)

# %% tags=["quoted"]
{"writes 537 MB of scores": (q.to("meta") @ k.to("meta").mT).nbytes / 1e6}

# %% [markdown] tags=["explanation"]
# No, the tiles are usually several times faster. The plain form writes 537 MB of scores to memory and reads them back, for the scale, for the mask and for the softmax. A tile is 2 MB, and stays close to the processor. Nearly half of the tiles are skipped, too. The fused kernel works in the same way.

# %% [markdown] tags=["slide"]
# Attention in tiles is the idea of **FlashAttention**. Its GPU kernel does all of a tile's steps in one program, inside the chip's small fast memory, and never writes the scores out.
# When training needs the scores for its gradients, in the **backward pass**, it works them out again. The arithmetic is still quadratic, and there is no pattern to look at afterwards.

# %% [markdown]
# Now run GPT-2 on your tiles. We measure its perplexity, as in lesson 07. <span class="in-jupyter">(**A download of 548 MB**, if you do not have it yet.)</span>

# %% tags=["varies"]
text, _ = standard_passage()
gpt2 = load_model("gpt2", attention=lambda q, k, v: (tiled_attention(q, k, v, tile=100), None))
passage = gpt2.encode(text)[:512]
gap = abs(gpt2.perplexity(passage) - load_model("gpt2").perplexity(passage))
claim("On your tiles, GPT-2's perplexity is unchanged.", gap, below=0.01, about=tiled_attention)

# %% [markdown] tags=["slide"]
# ## Reading less
#
# What tiles save is **memory traffic**, the moving of scores to and from the main memory, on which plain attention spends most of its time. But they still read every key, and the cache still grows with every token. A **sliding window** stops both, by letting each query read only the last few keys.

# %% [markdown]
# ### Exercise: a window
#
# Write its mask. For a later experiment, it can also allow the first `n_sinks` keys, though never one in the future.

# %% tags=["exercise"]
from course_utils.core import window_mask

# %% [markdown] tags=["hints"]
# - As in `causal_mask`, make the key positions a row and the query positions a column. Their difference is how far back a key is.
# - A key is allowed if it is not in the future, and is either near enough or early enough. `|` is "or", and `&` is "and".


# %% tags=["explorer"]
def draw_window(window: int, n_sinks: int) -> show.Picture:
    allowed = window_mask(16, 16, window, n_sinks)
    title = f"No query reads more than {int(allowed.sum(dim=1).max())} of the 16 keys (dark)"
    return show.matrices(allowed, title, x="key", y="query", categories=["", " "])


show.explore(draw_window, window=show.slider(1, 16, 4), n_sinks=show.slider(0, 4, 0))

# %% [markdown]
# The next function puts your mask in every block of a model. It shows what a window does to the result, but it still computes every score. The saving comes when tiles outside the window are skipped, or the cache is trimmed, as it will be below.

# %% [markdown] tags=["slide"]
# We try a window on GPT-2, and on SmolLM2<span class="in-jupyter"> (**269 MB**)</span>, which has grouped queries and [rotary positions](10_shrinking_a_real_cache.ipynb).


# %%
def windowed(name: str, window: int, n_sinks: int = 0) -> Model:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        allowed = window_mask(q.shape[2], k.shape[2], window, n_sinks)
        return masked_attention(q, repeat_kv(k, q.shape[1]), repeat_kv(v, q.shape[1]), allowed)

    return load_model(name, attention=attend)


def perplexities(window: int, n_sinks: int = 0) -> dict[str, float]:
    models = {name: windowed(name, window, n_sinks) for name in ["gpt2", "smollm2"]}
    return {name: model.perplexity(model.encode(text)[:512]) for name, model in models.items()}


# %% [markdown] tags=["predict"]
# > **Predict.** GPT-2's perplexity is in the twenties. Each token may now read only the last 64, which is about three sentences. Does the perplexity rise by a tenth, double, or go into the thousands? <span class="in-jupyter">(About 15 seconds.)</span>

# %%
results = {"every key": perplexities(512), "the last 64": perplexities(64)}
# For comparison: the same passage, cut into eight separate texts of 64 tokens.
short = [load_model("gpt2").perplexity(part) for part in passage.split(64)]

# %% tags=["result", "varies"]
display(show.table(results, "each token reads"))
rises = [results["the last 64"][n] / results["every key"][n] for n in ["gpt2", "smollm2"]]
claim(
    "GPT-2's perplexity goes into the thousands.",
    results["the last 64"]["gpt2"],
    above=1000,
    about=[repeat_kv, masked_attention, tiled_attention, window_mask],
)
claim("On separate texts of 64 tokens, its worst is under 500.", max(short), below=500)
claim("Both models get over five times worse.", min(rises), above=5)

# %% tags=["quoted"]
{
    "perplexity is in the twenties": 20 <= results["every key"]["gpt2"] < 30,
    "Into the thousands": 1000 < results["the last 64"]["gpt2"] < 10_000,
}

# %% [markdown] tags=["explanation"]
# Into the thousands. That is far worse than GPT-2 does on a text that is only 64 tokens long, so something more than the lost words is wrong.

# %% [markdown] tags=["predict"]
# > **Predict.** Each token still reads 64 keys, but we swap the oldest of them for one that is hundreds of tokens away: the first of the text. Does GPT-2's perplexity stay in the thousands, fall to hundreds, or fall to tens? <span class="in-jupyter">(About 15 seconds.)</span>

# %%
results["the first 1 and last 63"] = perplexities(63, n_sinks=1)
results["the first 4 and last 60"] = perplexities(60, n_sinks=4)

# %% tags=["result", "varies"]
display(show.table(results, "each token reads"))
for name in ["gpt2", "smollm2"]:
    mended = results["the last 64"][name] / results["the first 1 and last 63"][name]
    claim(
        f"One sink divides {name}'s perplexity by more than 3.",
        mended,
        above=3,
        about=[repeat_kv, masked_attention, window_mask],
    )

# %% tags=["quoted"]
{"It falls to tens": 20 < results["the first 1 and last 63"]["gpt2"] < 100}

# %% [markdown] tags=["explanation"]
# It falls to tens, though not all the way back. A head's weights must add up to 1, so a head with nothing to fetch parks them on the first token, the **attention sink** of
# [lesson 07](07_your_layer_runs_gpt2.ipynb). Take that away, and the weight lands on other tokens.

# %% [markdown] tags=["slide"]
# What does a window lose, even with those first keys? We give GPT-2 100 random tokens, and then the same 100 again. The only way to guess the second copy is to read the first, about 100 tokens back.
# Perfect copying has a cross-entropy of 0, and a blind guess about 11.

# %%
torch.manual_seed(SEED)
twice = torch.randint(1000, 20000, (100,)).repeat(2)
on_the_repeat = {}
for window in [200, 120, 60]:
    logits = windowed("gpt2", window, n_sinks=4).logits(twice)
    on_the_repeat[f"a window of {window}"] = cross_entropy(logits[100:-1], twice[101:])

# %% tags=["result", "varies"]
title = "GPT-2 does not copy from beyond its window"
display(show.bars(on_the_repeat, title, x="cross-entropy on the repeat, with 4 sinks"))
claim(
    "With the first copy in the window, GPT-2 copies it.",
    on_the_repeat["a window of 120"],
    below=2,
    about=[repeat_kv, masked_attention, window_mask],
)
claim("With the first copy beyond it, it cannot.", on_the_repeat["a window of 60"], above=8)

# %% tags=["quoted"]
{"a blind guess about 11": torch.tensor(logits.shape[-1]).log()}

# %% [markdown]
# A window added after training therefore does two kinds of harm. It hides the attention sink, whose values are near zero, so the weight that was parked there moves to tokens with large values, and the heads write those to the stream. That is cheap to mend, by keeping the first few keys.
# It also hides old tokens, and the more a text refers back to them, the more that costs. In principle each block can relay information one window further, but GPT-2's copying heads have to read the first copy directly.
# A model that is trained with a window can adapt to it, and often keeps full attention in some of its blocks.

# %% [markdown]
# ## A cache that stays one size

# %% [markdown]
# ### Exercise: trim the cache
#
# A key that has left the window will never be read again. Drop it, and its value. Take care while the sequence is still short.

# %% tags=["exercise"]
from course_utils.core import trim_cache

# %% [markdown] tags=["hints"]
# - You have a function that says which keys one query may read.
# - A row of True and False works as an index: `keys[:, :, is_kept]`.

# %%
cache, outputs, lengths = None, [], []
for n in range(200):  # a token at a time
    new = slice(n, n + 1)
    cache = trim_cache(extend_cache(cache, k[:, :, new], v[:, :, new]), window=12, n_sinks=4)
    outputs.append(attention(q[:, :, new], *cache)[0])
    lengths.append(cache[0].shape[2])

whole, _ = masked_attention(*(t[:, :, :200] for t in (q, k, v)), window_mask(200, 200, 12, 4))
claim(
    "The cache never passes 16 tokens.",
    max(lengths) == 16,
    about=[attention, extend_cache, repeat_kv, masked_attention, window_mask, trim_cache],
)
claim("It gives what the mask gives.", torch.allclose(torch.cat(outputs, 2), whole, atol=1e-5))

# %% [markdown]
# Once a cache is trimmed, its length no longer tells you the position of the next token. A real model has to count that separately.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A model uses FlashAttention, and you double the length of its prompt. What happens to the arithmetic of its attention?
# - [ ] It stays the same, one tile at a time
#   The memory for scores stays the same, but there are more tiles.
# - [ ] It doubles, as the output does
#   There are twice as many queries, and each meets twice as many keys.
# - [x] It grows four times
#   Every query still meets every earlier key. Tiles save memory and memory traffic, and not multiplications.

# %% [markdown] tags=["quiz"]
# **2.** A running softmax has a largest score of 5, and the next tile's largest is 2. What happens to the old sums?
# - [x] They are multiplied by 1
#   The largest is still 5, so the factor is exp(0).
# - [ ] They are multiplied by exp(3)
#   That would measure them from 2. The running maximum never falls, or an exp could overflow.
# - [ ] They are multiplied by exp(−3)
#   They would shrink only if a larger score had arrived.

# %% [markdown] tags=["quiz"]
# **3.** A model with one block has a window of 100 and 4 sinks. At position 1,000, which of these can affect its guess?
# - [ ] The token at position 500
#   That left the window long ago. With more blocks, news of it could be passed on, 99 positions a block.
# - [x] The token at position 2
#   Positions 0 to 3 are kept, although their main use is as somewhere to park weight.
# - [ ] The token at position 900
#   The window counts the query's own key, so it covers 901 to 1,000.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - The pattern need not be kept. A running maximum and two sums give the exact output, a tile at a time.
# - A window bounds the work and the cache, but it changes the result.
# - A model that was trained without a window needs its attention sink, and no head can read beyond the window.

# %% [markdown]
# ## Sources
#
# - Dao et al., [FlashAttention](https://arxiv.org/abs/2205.14135) (2022).
# - Xiao et al., [Efficient Streaming Language Models with Attention Sinks](https://arxiv.org/abs/2309.17453) (2023).
