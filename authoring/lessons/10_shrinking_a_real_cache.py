# %% [markdown] tags=["title"]
# # 10 · Shrinking a real cache
#
# **A smaller cache lets a server write for more people. What does it cost in quality?**

# %% [markdown]
# In lesson 06 that depended on what the heads wanted, and those were toy tasks. Now we try real models. First you add the way of marking positions that most of them use, and run one that was *trained* with grouped queries.
# Then you shrink the cache of GPT-2, which was not, without any more training.
#
# *After this lesson (about 55 minutes, or with its optional part 80 minutes) you can run a model of Llama's design, and trade a cache's size against its quality. It builds on lessons 05 to 07.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.models import Model, calibration_text, load_model, standard_passage

import torch
from torch import Tensor

SEED = 0
attention, grouped_attention = recall("attention"), recall("grouped_attention")
split_heads, merge_heads = recall("split_heads"), recall("merge_heads")
extend_cache = recall("extend_cache")

# %% [markdown] tags=["slide"]
# ## Rotary positions
#
# A head has no idea of order, so GPT-2 adds an embedding of each position to the residual stream. That tells a head where a token is, but a head more often wants to know how far *back* it is.
# Most newer models add nothing to the stream. They use **rotary positions** (**RoPE**), which act inside each head, on the queries and keys alone.
#
# Take two dimensions of a query, and draw them as an arrow, like a hand on a clock. RoPE turns that arrow by an angle of `position * speed`, and does the same to the keys.

# %% [markdown] tags=["slide"]
# One pair would not be enough, because its hand comes round again every few tokens. So, like a clock, a head has fast hands and slow ones. A head of width 64 has 32 pairs, in which dimension `i` goes with dimension `i + 32`.
# Pair `i` has the speed `base ** (-i / 32)`, where `base` is a large constant. Pair 0 turns one radian a token, so it tells neighbours apart. The slowest pairs hardly move in a thousand tokens, so they can match on content at almost any distance.

# %% [markdown]
# ### Exercise: rotate
#
# Turning by θ takes the hand (1, 0) to (cos θ, sin θ), and the hand (0, 1) to (−sin θ, cos θ). Where does it take (a, b)? Do that to every pair of every vector.
# `x.chunk(2, dim=-1)` gives all the `a`s and all the `b`s, and `t.cos()` works on each number of a tensor.

# %% tags=["exercise"]
from course_utils.core import rotate

# %% [markdown] tags=["hints"]
# - (a, b) is `a` times the first hand plus `b` times the second, before the turn and after it.
# - The positions are `torch.arange(start, start + n_rows)`, and the values of `i` are `torch.arange(half)`. The angles are `positions[:, None] * speeds`.
# - Work out the new `a` and the new `b` from the old ones, and join them with `torch.cat([...], dim=-1)`.

# %% [markdown] tags=["predict"]
# > **Predict.** A key is at position 0 and a query at position 3. We move both 40 tokens further into the text, so every hand turns. Is their score still the same?

# %%
ones = torch.ones(1, 8)  # as both query and key: four pairs, whose hands start together


def turned(position: int) -> Tensor:
    return rotate(ones, position, base=100)[0]  # a small base, so that all the hands move


# %% tags=["explorer"]
def slide(key_position: int, distance: int) -> show.Picture:
    query, key = turned(key_position + distance), turned(key_position)
    title = f"Key at {key_position}, query at {key_position + distance}"
    return show.clocks(query, key, f"{title}: the dot product is {query @ key:z.2f}")


near_start, far_in = turned(3) @ turned(0), turned(43) @ turned(40)
claim(
    "Moving both changes no score.", torch.allclose(near_start, far_in, atol=1e-4), about=rotate
)
show.explore(slide, key_position=show.slider(0, 40, 0), distance=show.slider(0, 20, 3))

# %% [markdown] tags=["explanation"]
# Yes. A dot product depends on the angle *between* two hands, and both turn together.

# %% [markdown]
# ### Exercise: rotary attention, with a cache
#
# Use `rotate`, with its default `base`, and `grouped_attention`. Position should affect whom a token reads, and not what it fetches. You are not told where the new
# tokens start, so work that out, and decide whether keys are rotated before they are cached or after.

# %% tags=["exercise"]
from course_utils.core import rotary_attention

# %% [markdown] tags=["hints"]
# - `start` is 0 with no cache, and otherwise the number of positions in the cached keys, `cache[0].shape[2]`.
# - Rotate the new keys *before* `extend_cache`. The old ones were rotated when they were new.

# %% [markdown] tags=["slide"]
# Papers write the rotation for position $m$ as a matrix $R_m$. Turning a query by $m$ steps and a key by $n$ leaves the same angle between them as turning only the key, by $n - m$:
#
# $$(R_m\, q) \cdot (R_n\, k) = q \cdot (R_{n-m}\, k)$$
#
# So each vector is rotated by its own *absolute* position, and yet position affects a score only through the *relative* position, the distance between the two tokens. That is what makes RoPE suit a cache: a key is rotated once, when it is new, and stays right for every later query.

# %% [markdown]
# ## SmolLM2 on your code
#
# <span class="in-jupyter">SmolLM2 is a **download of 269 MB**, needed only once. Later the lesson loads GPT-2 too (548 MB), and it needs about 2.5 GB of memory.</span>

# %% [markdown]
# SmolLM2 is a small model of the same design as Llama. `model.using(f)` is the same model with `f` in charge of the attention and the cache, in every block.

# %% tags=["slide"]
smol = load_model("smollm2").using(
    lambda block, q, k, v, cache: rotary_attention(q, k, v, cache)
)
print(smol)
prompt = smol.encode("The hungry cat under the table waited")
print(smol.decode(smol.generate(prompt, 20)))

# %% tags=["varies"]
text, is_wikitext = standard_passage()
measured, expected = smol.perplexity(smol.encode(text)[:512]), 14.61 if is_wikitext else 16.86
claim(
    f"Its perplexity is {expected}, as in Hugging Face's transformers.",
    abs(measured - expected) < 0.01,
    about=rotary_attention,
)

# %% [markdown]
# Do not compare that with GPT-2's perplexity: the two models cut text into different tokens. Now we measure its cache.


# %%
def bytes_per_token(model: Model) -> int:
    """Counted from the tensors that the model really keeps."""
    _, cache = model.step(torch.arange(10), 0, None)
    tensors = [t for kept in cache for t in ([kept] if isinstance(kept, Tensor) else kept)]
    return sum(t.nbytes for t in tensors) // 10


print(f"{bytes_per_token(smol):,} bytes a token")
claim(
    "That is a third of what 9 KV heads would take.",
    3 * bytes_per_token(smol) == 2 * 30 * 9 * 64 * 4,
    about=rotary_attention,
)

# %% [markdown] tags=["predict"]
# > **Predict.** In SmolLM2, heads 19.3, 19.4 and 19.5 read the very same keys. Head 19.3 mostly reads the previous token. How many of the other two do the same?

# %%
words = smol.encode("So red fox ran, and red fox ran")
patterns = smol.patterns(words)
one_back = [patterns[19, head].diagonal(-1).mean() for head in [3, 4, 5]]


# %% tags=["explorer", "varies"]
def one_group(block: int, group: int) -> show.Picture:
    trio = {f"head {block}.{h}": patterns[block, h] for h in range(3 * group, 3 * group + 3)}
    title = f"Three patterns from the same keys, in block {block}"
    return show.patterns(trio, smol.pieces(words), title, heads=range(3))


claim(
    "Only 19.3 favours the previous token.",
    one_back[0] - max(one_back[1:]),
    above=0.25,
    about=rotary_attention,
)
show.explore(one_group, block=show.slider(0, 29, 19), group=show.slider(0, 2, 1))

# %% [markdown] tags=["explanation"]
# Neither. A key says many things about its token, and each query can ask about a different one. We picked a lively group: in many others, the
# members look alike. <span class="in-jupyter">To see them all, try `show.atlas(smol, "your text")`.</span>

# %% [markdown] tags=["slide"]
# ## Fewer bits
#
# A cache's size is a count of numbers, times the bytes that each takes. The simplest saving is in the second factor, and is called **quantization**. GPT-2's numbers are 32-bit floats. In their place we can keep, for each vector,
# its least entry, the size of a step, and a small whole number for each entry that says how many steps up it is.

# %% [markdown]
# ### Exercise: quantize
#
# With 2 bits, the vector `[-1.0, 0.2, 1.4, 2.0]` has the codes `[0, 1, 2, 3]`, and comes back as `[-1, 0, 1, 2]`. Work out the step for any number of bits.
# Your codes may be floats, so long as they are whole. `t.amin` and `t.amax` take `dim` and `keepdim`.

# %% tags=["exercise"]
from course_utils.core import quantize

# %% [markdown] tags=["hints"]
# - `n_bits` bits give `2**n_bits` levels. How many steps lie between the lowest and the highest?
# - Solve `x = low + codes * step` for the codes, and `.round()` them. If the step is 0, divide by 1 instead, with `torch.where`.

# %% [markdown] tags=["slide"]
# Now every key and value of GPT-2 goes through your function. A real server would pack the codes into bytes. We only round the numbers, which gives the same results,
# and count the bytes that packing would take, including 4 each for every vector's `low` and `step`.

# %% tags=["varies"]
gpt2 = load_model("gpt2")
passage = gpt2.encode(text)[:512]
baseline = gpt2.perplexity(passage)


def rounded(x: Tensor, n_bits: int) -> Tensor:
    codes, low, step = quantize(x, n_bits)
    return low + codes * step


def with_bits(n_bits: int) -> dict[str, float]:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        return attention(q, rounded(k, n_bits), rounded(v, n_bits))

    n_vectors = 2 * 12 * 12  # a key and a value, for each head of each block
    perplexity = load_model("gpt2", attention=attend).perplexity(passage)
    return {"bytes a token": n_vectors * (64 * n_bits // 8 + 8), "perplexity": perplexity}


print(f"In 32 bits: {bytes_per_token(gpt2):,} bytes a token, perplexity {baseline:.2f}")

# %% [markdown] tags=["predict"]
# > **Predict.** We try 8, 6, 4, 3 and 2 bits. What is the fewest that keeps GPT-2's perplexity within 10% of what it was?

# %%
by_bits = {n_bits: with_bits(n_bits) for n_bits in [8, 6, 4, 3, 2]}

# %% tags=["result", "varies"]
unrounded = {"bytes a token": bytes_per_token(gpt2), "perplexity": baseline}
display(show.table({32: unrounded} | by_bits, "bits"))
rise = {n_bits: run["perplexity"] / baseline - 1 for n_bits, run in by_bits.items()}
claim(
    "8 bits change the perplexity by under 1%.",
    abs(rise[8]),
    below=0.01,
    about=[attention, quantize],
)
claim("4 bits raise it by under 10%.", rise[4], below=0.1)
claim("3 bits raise it by more than that.", rise[3], above=0.1)

# %% tags=["quoted"]
{
    "Four, which is only 16 levels": min(n for n in rise if rise[n] < 0.1) == 4,
    "takes under a sixth of the memory": 6 * by_bits[4]["bytes a token"]
    < unrounded["bytes a token"],
    "perplexity is in the twenties": 20 <= baseline < 30,
    "take 56% of the memory": by_bits[8]["bytes a token"] / (unrounded["bytes a token"] / 2),
}

# %% [markdown] tags=["explanation"]
# Four, which is only 16 levels, and takes under a sixth of the memory. Each bit less doubles the step, and so the error, which is why the damage then comes quickly.

# %% [markdown] tags=["slide"]
# ## Fewer KV heads
#
# The other factor is the count of numbers. SmolLM2 was trained to share its KV heads. To make GPT-2 share, we average the keys and values of neighbouring heads, as `pool_heads` did in lesson 06.


# %%
def pooled_to(n_kv_heads: int) -> Model:
    if n_kv_heads not in [1, 2, 3, 4, 6, 12]:
        raise ValueError("The groups must be equal, so choose 1, 2, 3, 4, 6 or 12 KV heads.")

    def attend(block: int, q: Tensor, k: Tensor, v: Tensor, cache: tuple | None) -> tuple:
        k, v = (t.reshape(1, n_kv_heads, -1, *t.shape[2:]).mean(dim=2) for t in (k, v))
        k, v = extend_cache(cache, k, v)
        return *grouped_attention(q, k, v), (k, v)

    return gpt2.using(attend)


def measure(model: Model) -> dict[str, float]:
    return {"bytes a token": bytes_per_token(model), "perplexity": model.perplexity(passage)}


# %% [markdown] tags=["predict"]
# > **Predict.** GPT-2's perplexity is in the twenties. What is it with 6 KV heads in place of 12, and no more training: about 30, 60, or hundreds?

# %%
pooled = {n_kv_heads: measure(pooled_to(n_kv_heads)) for n_kv_heads in [6, 3]}

# %% tags=["result", "varies"]
display(show.table(pooled, "KV heads"))
damage = pooled[6]["perplexity"] / baseline
claim(
    "Halving the cache this way multiplies the perplexity by over 5.",
    damage,
    above=5,
    about=[extend_cache, grouped_attention],
)

# %% tags=["quoted"]
{"Hundreds. Neighbouring heads": 100 < pooled[6]["perplexity"] < 1000}

# %% [markdown] tags=["explanation"]
# Hundreds. Neighbouring heads were never asked to agree, so dimension 7 of one head's keys has nothing to do with dimension 7 of the next. That is why
# lesson 06 had to train again after pooling.

# %% [markdown]
# Take care over what this measures. It is the cost of pooling a model whose heads were never trained to agree, and says nothing about grouped queries that are trained in, as SmolLM2's were.

# %% [markdown] tags=["slide"]
# ## Optional: a latent cache
#
# You can skip from here to the quiz. There is a better way to keep fewer numbers. Concatenate a token's 12 keys and 12 values, and you have one vector of 1,536 dimensions.
# Project that down to a shorter vector, the **latent**, cache only that, and project it back up when the keys and values are needed.
#
# To choose the projection, we collect such vectors while GPT-2 reads some text, which is called **calibration**. That text must not be the one that we score on. <span class="in-jupyter">(About 10 seconds.)</span>

# %% tags=["varies"]
samples = [[] for _ in range(12)]
for chunk in gpt2.encode(calibration_text(is_wikitext))[:4096].split(512):
    for block, (k, v) in enumerate(gpt2.step(chunk, 0, None)[1]):
        samples[block].append(torch.cat([merge_heads(k), merge_heads(v)], dim=-1)[0])
samples = [torch.cat(rows) for rows in samples]
print("For each block:", tuple(samples[0].shape))

# %% [markdown] tags=["slide"]
# Picture those vectors as a cloud of points. If a cloud in three dimensions is flat, like a pancake, then two numbers place a point almost as well as three. You keep the
# directions in which the cloud is wide, and drop those in which it is thin. These are its **principal directions**, and finding them is called principal component analysis (PCA).

# %% [markdown]
# ### Exercise: principal directions
#
# The **covariance** of dimensions i and j is the mean, over the rows, of the product of their deviations from their own means. Find the whole covariance matrix with one matrix product.
# `torch.linalg.eigh(matrix)` then returns the variances along the principal directions, and those directions. Try it on a small diagonal matrix, to see how it orders them and lays them out.

# %% tags=["exercise"]
from course_utils.core import principal_directions

# %% [markdown] tags=["hints"]
# - With `centred = rows - rows.mean(dim=0)`, you want a product of shape `(width, width)`, divided by the number of rows.
# - `eigh` puts the smallest first, and `t.flip(axis)` reverses an axis. The directions are the matrix's columns, so flip its axis 1.

# %% [markdown] tags=["predict"]
# > **Predict.** A block's keys and values are 1,536 numbers a token. In how many of those 1,536 directions do they vary at all?

# %%
fits = [principal_directions(rows) for rows in samples]
variances = torch.stack([fit[0] for fit in fits])  # (block, direction)

# %% tags=["result", "varies"]
lines = {f"block {b}": dict(enumerate(variances[b].clamp(min=1e-5))) for b in [1, 6, 11]}
title = "After 768 directions, nothing is left but rounding error"
axes = {
    "x": "direction, from most variance to least",
    "y": "variance (drawn no lower than 0.00001)",
}
display(show.curves(lines, title, log_y=True, **axes))
share = variances.cumsum(dim=1) / variances.sum(dim=1, keepdim=True)  # a running total
claim(
    "In every block, 768 directions hold it all.",
    share[:, 767].min(),
    above=0.9999,
    about=[merge_heads, principal_directions],
)
claim("In every block, 384 hold most of it.", share[:, 383].min(), above=0.85)

# %% tags=["quoted"]
{"Only 768": (share[:, 767] > 0.9999) & (variances[:, 750] > 10 * variances[:, 800])}

# %% [markdown] tags=["explanation"]
# Only 768. All 1,536 numbers are projections of one vector of the residual stream, which has only 768 dimensions. So half of the cache is free to go, with no loss at all.

# %% [markdown]
# ### Exercise: latent attention
#
# A token's joined vector is its merged keys followed by its merged values, so `width` is `2 * n_heads * d_head`, and `mean` is the average of such vectors.
# The columns of `w_down` are the first few principal directions, so it turns a vector's *deviation from `mean`* into a latent. `w_up` turns a latent back into a deviation.
# Write causal attention that caches as little as it can. A sequence must give the same output whole as in chunks, so decide which keys and values the new tokens should read.

# %% tags=["exercise"]
from course_utils.core import latent_attention

# %% [markdown] tags=["hints"]
# - `joined = torch.cat([merge_heads(k), merge_heads(v)], dim=-1)`. The latents have no head axis, so the cache grows along `dim=1`.
# - Rebuild every key and value from its latent, the new ones too. Take the mean off on the way down, and put it back on the way up. `rebuilt.chunk(2, dim=-1)` undoes the join, and the number of heads is `q.shape[1]`.

# %% [markdown]
# The principal directions are at right angles and have length 1, so `w_up` is just the transpose of `w_down`.


# %%
def with_latents(widths: list[int]) -> Model:
    means = [rows.mean(dim=0) for rows in samples]
    w_down = [directions[:, :n].clone() for (_, directions), n in zip(fits, widths)]

    def attend(b: int, q: Tensor, k: Tensor, v: Tensor, cache: Tensor | None) -> tuple:
        return latent_attention(q, k, v, cache, means[b], w_down[b], w_down[b].T)

    return gpt2.using(attend)


# %% [markdown] tags=["predict"]
# > **Predict.** A latent of 384 takes a quarter of the memory, which is about what 8 bits took. Which of the two gives the lower perplexity? <span class="in-jupyter">(About 15 seconds.)</span>

# %%
latent = {width: measure(with_latents([width] * 12)) for width in [768, 512, 384, 256, 192]}

# %% tags=["result", "varies"]
lines = {
    name: {round(run["bytes a token"] / 1000): run["perplexity"] for run in runs}
    for name, runs in {
        "3, 4, 6 and 8 bits": [by_bits[n_bits] for n_bits in [8, 6, 4, 3]],
        "a latent of 192, 256, 384, 512 and 768": latent.values(),
    }.items()
}
title = "For the same memory, fewer bits do less harm than a latent"
axes = {"x": "kilobytes of cache a token", "y": "perplexity (lower is better)"}
display(show.curves(lines, title, guides={"all 74 kB": baseline}, **axes))
ratios = {width: run["perplexity"] / baseline for width, run in latent.items()}
claim(
    "A latent of 768 reproduces the baseline.",
    abs(ratios[768] - 1),
    below=0.002,
    about=[attention, merge_heads, quantize, principal_directions, latent_attention],
)
claim("A latent of 384 is within 15% of it.", ratios[384], below=1.15)
gap = latent[384]["perplexity"] - by_bits[6]["perplexity"]
claim("Even 6 bits, which take less memory, do better than that.", gap, above=0.5)

# %% tags=["quoted"]
{
    "takes a quarter of the memory": 4 * latent[384]["bytes a token"]
    == unrounded["bytes a token"]
}

# %% [markdown] tags=["explanation"]
# Fewer bits do. Rounding keeps every direction, a little blurred, while a latent drops some directions altogether. Both are far better than pooling, which averages unrelated dimensions.

# %% [markdown] tags=["slide"]
# The two methods shrink different factors, so they can be combined. Here we quantize the latent itself.

# %% [markdown]
# `latent_attention` has no step for rounding, so this cell projects down, rounds, and projects up by itself.


# %%
def latent_in_bits(width: int, n_bits: int) -> dict[str, float]:
    def attend(b: int, q: Tensor, k: Tensor, v: Tensor, cache: tuple | None) -> tuple:
        mean, w_down = samples[b].mean(dim=0), fits[b][1][:, :width]
        joined = torch.cat([merge_heads(k), merge_heads(v)], dim=-1)
        rebuilt = rounded((joined - mean) @ w_down, n_bits) @ w_down.T + mean
        k, v = split_heads(rebuilt, 24).chunk(2, dim=1)  # 12 of keys, and 12 of values
        k, v = extend_cache(cache, k, v)
        return *attention(q, k, v), (k, v)

    size = 12 * (width * n_bits // 8 + 8)
    return {"bytes a token": size, "perplexity": gpt2.using(attend).perplexity(passage)}


results = {"8 bits": by_bits[8], "a latent of 768, in 8 bits": latent_in_bits(768, 8)}
results |= {"3 bits": by_bits[3], "a latent of 384, in 8 bits": latent_in_bits(384, 8)}

# %% tags=["result", "varies"]
display(show.table(results))
both, alone = results["a latent of 384, in 8 bits"], results["3 bits"]
same = abs(results["a latent of 768, in 8 bits"]["perplexity"] / baseline - 1)
claim(
    "An eighth of the cache changes the perplexity by under 3%.",
    same,
    below=0.03,
    about=[attention, split_heads, merge_heads, extend_cache, quantize, principal_directions],
)
claim(
    "Together they beat 3 bits on memory and on quality.", all(both[m] < alone[m] for m in both)
)

# %% tags=["quoted"]
{
    "At about 9 kB a token": results["a latent of 768, in 8 bits"]["bytes a token"] / 1000,
    "an eighth of the cache": round(
        unrounded["bytes a token"] / results["a latent of 768, in 8 bits"]["bytes a token"]
    )
    == 8,
}

# %% [markdown] tags=["slide"]
# At about 9 kB a token, an eighth of the cache, the combination keeps the perplexity that either method alone has lost. A latent of 768 is free because all 1,536 numbers are projections of one vector of 768.
# A model with few KV heads may already cache fewer numbers than its stream has, and then it has no such free half.

# %% [markdown] tags=["slide"]
# A cached latent is the idea behind **multi-head latent attention** (MLA). DeepSeek-V3 has 128 heads, and caches only 576 numbers a token in each block. It is trained with the latent in place, so it learns what to keep, whereas we kept what varies most.

# %% [markdown]
# Rebuilding every old key at every step costs time, but it can be avoided. If $c$ is a token's latent and $W^{UK}$ is the matrix that rebuilds one head's key from it, the score is
#
# $$q \cdot (c\, W^{UK}) = \big(q\, (W^{UK})^\top\big) \cdot c$$
#
# On the right, the matrix is applied to the one new query, which is then scored against the cached latents as they are. Some serving engines decode in this way, though the code in the transformers library simply rebuilds the keys.
# RoPE would prevent the short cut, since it puts a different rotation between the query and each key. So DeepSeek's 576 numbers are a latent of 512 and a separate, rotated key of 64.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A rotary model is right on a whole sequence, but writes nonsense when it generates with a cache. What do you suspect first?
# - [ ] The pairs are turning at the wrong speeds
#   That would spoil the whole sequence as well.
# - [x] Every new token is given position 0
#   With a whole sequence, `start` really is 0, so the fault stays hidden.
# - [ ] The values are not being rotated
#   They should not be. Position affects only the scores.

# %% [markdown] tags=["quiz"]
# **2.** Pooling GPT-2 to 6 KV heads wrecks it. Which experiment would tell you what grouped-query attention really costs?
# - [ ] Pool fewer of the heads, and draw the curve
#   Every point on it would still average heads that were never trained to agree.
# - [ ] Compare SmolLM2's perplexity with GPT-2's
#   They differ in their tokens, their data and their depth as well.
# - [x] Train one model with it and one without
#   Then sharing is the only difference. Lesson 13 does this on a small scale.

# %% [markdown] tags=["quiz"]
# **3.** One entry of a key is 100, and the rest lie between −1 and 1. You quantize it to 4 bits. What happens to the rest?
# - [x] They all get the same code
#   The step is 101 / 15, or about 7, so everything between −1 and 1 rounds to the lowest level. Such outliers are the main difficulty in quantization.
# - [ ] They share the 15 codes that are left
#   The levels are evenly spaced between the least entry and the greatest, so most of them go unused.
# - [ ] They are kept, and the 100 is clipped
#   The greatest entry gets the largest code, and comes back exactly.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Rotary positions turn the queries and keys, so that a score depends on their distance.
# - To shrink a finished model's cache, try fewer bits first. Models are often served in 16 bits, and against that our 8 bits take 56% of the memory.
# - Sharing KV heads has to be trained in.
# - Report memory and quality together, and count everything that is stored.

# %% [markdown]
# ## Sources
#
# - Su et al., [RoFormer](https://arxiv.org/abs/2104.09864) (2021), for rotary positions.
# - The weights and configuration of [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M).
# - Liu et al., [KIVI](https://github.com/jy-yuan/KIVI) (2024), which reaches 2 bits by giving each *dimension* of the keys a range, in place of each token.
# - DeepSeek-AI, [DeepSeek-V2](https://arxiv.org/abs/2405.04434) (2024), for multi-head latent attention, and [DeepSeek-V3](https://arxiv.org/abs/2412.19437) (2024).
