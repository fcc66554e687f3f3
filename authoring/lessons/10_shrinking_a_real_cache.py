# %% [markdown] tags=["title"]
# # 10 · Shrinking a real cache
#
# **Grouping saves memory. What does it cost?**

# %% [markdown]
# In lesson 06 it cost nothing, on a toy task. Now we try real weights, in two ways. First we run a model that
# was *trained* with grouped queries, on your code. Then we take GPT-2, which was not, and see how far its cache can be
# squeezed before it stops making sense.
#
# *After this lesson (about 60 minutes) you can run a model with rotary positions and grouped queries, and trade a cache's size against its quality.*

# %% tags=["seed"]
from collections.abc import Callable

import torch
from torch import Tensor

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.models import Model, calibration_text, load_model, standard_passage

SEED = 0
attention, grouped_attention = recall("attention"), recall("grouped_attention")
split_heads, merge_heads = recall("split_heads"), recall("merge_heads")
extend_cache, previous_token_score = recall("extend_cache"), recall("previous_token_score")

# %% [markdown]
# ## Position, by turning
#
# SmolLM2 is a small model of the same design as Llama. Its attention is your `grouped_attention`, with one new step.
#
# GPT-2 adds a position's embedding to the stream. SmolLM2 has no such table. It uses **rotary positions**: take two columns of a query,
# `a` and `b`, as an arrow on a clock face, and turn the arrow by an angle that grows with the position.
#
# $$(a,\ b) \;\to\; (a\,\cos\,\theta - b\,\sin\,\theta,\ \ a\,\sin\,\theta + b\,\cos\,\theta) \qquad \theta = \text{position} \times \text{speed}$$
#
# Do the same to the keys. A dot product depends on the angle *between* two arrows, so position now enters a score only as the distance from
# query to key.
#
# A head of width 64 has 32 pairs: column `i` goes with column `i + 32`. Like the hands of a clock, each pair has its own speed,
# `base ** (-i / 32)`. Pair 0 turns one radian a token, and `base` sets how slow the last pair is. The fast ones tell neighbours apart, and the slow ones tell near from far.
#
# ### Exercise: rotate
#
# Make a table of angles, with a row for each position and a column for each pair. `x.chunk(2, dim=-1)` gives all the `a`s and all the `b`s.
# `t.cos()` and `t.sin()` work on each number of a tensor.

# %% tags=["exercise"]
from course_utils.core import rotate

# %% [markdown] tags=["hints"]
# - The positions are `torch.arange(start, start + n_rows)`, and the values of `i` are `torch.arange(half)`. The angles are `positions[:, None] * speeds`.
# - Work out the new `a` and the new `b` from the old ones, and join them with `torch.cat([...], dim=-1)`.

# %% [markdown]
# Take one query and one key, and put a copy of each at five positions in a row.

# %% [markdown] tags=["predict"]
# > **Predict.** Slide all five further into the text. Will the rotated queries change? Will their scores?

# %% tags=["varies"]
torch.manual_seed(SEED)
same_q, same_k = torch.randn(2, 1, 4).expand(2, 5, 4)


def scores_from(start: int) -> Tensor:
    return rotate(same_q, start) @ rotate(same_k, start).T


def slide(start: int) -> show.Picture:
    tables = {"the queries, rotated": rotate(same_q, start), "their scores": scores_from(start)}
    places = range(start, start + 5)
    return show.matrices(
        tables,
        "The queries turn, but a score depends only on the distance",
        rows=places,
        columns={"their scores": places},
        y="position",
    )


claim("Sliding changes no score.", torch.allclose(scores_from(0), scores_from(40), atol=1e-4))
show.explore(slide, start=show.slider(0, 40, 0))

# %% [markdown]
# ### Exercise: rotary attention, with a cache
#
# Rotate the new queries and keys, with the default `base`. Values are not rotated. Extend the cache, and call `grouped_attention`. You are not told where the new
# rows start, but the cache knows.

# %% tags=["exercise"]
from course_utils.core import rotary_attention

# %% [markdown] tags=["hints"]
# - `start` is 0 with no cache, and otherwise the number of positions in the cached keys, `cache[0].shape[2]`.
# - Rotate the new keys *before* `extend_cache`. The old ones were rotated when they were new.

# %% [markdown]
# ## SmolLM2 on your code
#
# **The next cell downloads 269 MB**, the first time. Later the lesson loads GPT-2 too (548 MB), and it needs about 2.5 GB of memory.
#
# `model.using(f)` is the same model with `f` in charge of the attention and the cache, in every block. (About 15 seconds.)

# %%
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
)

# %% [markdown]
# Do not compare that with GPT-2's perplexity: the two models cut text into different tokens, and were trained on different text.

# %% [markdown] tags=["predict"]
# > **Predict.** There are 30 blocks, heads are 64 wide, and a number takes 4 bytes. How many bytes does each token add to the cache?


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
)

# %% [markdown]
# Three query heads share each KV head. They read the very same keys.

# %% [markdown] tags=["predict"]
# > **Predict.** Head 19.3 is a previous-token head. Must 19.4 and 19.5, which share its keys, be previous-token heads too?

# %% tags=["varies"]
words = smol.encode("So red fox ran, and red fox ran")
grouped = smol.patterns(words).unflatten(1, (3, 3))  # (block, group, head in group, query, key)


def one_group(block: int, group: int) -> show.Picture:
    trio = {f"head {block}.{3 * group + i}": grouped[block, group, i] for i in range(3)}
    title = f"Three patterns from the same keys, in block {block}"
    return show.patterns(trio, smol.pieces(words), title, heads=range(3))


one_back = [previous_token_score(pattern, words) for pattern in grouped[19, 1]]
claim("Only 19.3 favours the previous token.", one_back[0] - max(one_back[1:]), above=0.25)
show.explore(one_group, block=show.slider(0, 29, 19), group=show.slider(0, 2, 1))

# %% [markdown]
# A key says many things about its token, and each query can ask about a different one. We picked a lively group: browse, and you will find many whose
# members look alike. All of lessons 08 and 09 work on this model too:
# try `show.atlas(smol, "your text")`.
#
# ## Group GPT-2 after the fact
#
# SmolLM2 learned to share. Can we make GPT-2 share, with no training? In lesson 06 you averaged the weights of neighbouring KV heads. Averaging the keys and
# values that they make comes to the same thing. (`unflatten` is a reshape that cuts one axis in two.)

# %% [markdown] tags=["predict"]
# > **Predict.** GPT-2's perplexity is in the twenties. What will it be with 6 KV heads in place of 12? (About 10 seconds.)

# %% tags=["varies"]
gpt2 = load_model("gpt2")
passage, second = gpt2.encode(text)[:1024].split(512)
baseline = gpt2.perplexity(passage)


def pooled_to(n_kv_heads: int) -> Model:
    def attend(block: int, q: Tensor, k: Tensor, v: Tensor, cache: tuple | None) -> tuple:
        k, v = (t.unflatten(1, (n_kv_heads, -1)).mean(dim=2) for t in (k, v))
        k, v = extend_cache(cache, k, v)
        return *grouped_attention(q, k, v), (k, v)

    return gpt2.using(attend)


def quality(make: Callable, sizes: list[int]) -> dict[int, float]:
    """{kilobytes a token: perplexity}"""
    return {round(bytes_per_token(make(n)) / 1000): make(n).perplexity(passage) for n in sizes}


pooled = quality(pooled_to, [12, 6, 3, 2])
rows = [{"kilobytes a token": kb, "perplexity": value} for kb, value in pooled.items()]
show.table(dict(zip([12, 6, 3, 2], rows)), "KV heads")

# %% tags=["varies"]
claim(
    "Halving the cache this way multiplies the perplexity by over 5.",
    pooled[37] / baseline,
    above=5,
)

# %% [markdown]
# Half the cache, 37 kilobytes a token, and it is a wreck. Neighbouring heads were never asked to agree, so column 7 of one head's keys has nothing to do with column 7 of the next. That is why
# lesson 06 had to train again after pooling.
#
# ## Cache a latent instead
#
# Yet there *is* something to save. Lay a token's 12 keys and 12 values side by side, and you have a row of 1,536 numbers. They are far from independent.
# So squeeze the row into a shorter one, the **latent**, cache only that, and rebuild the keys and values when they are needed:
#
# ```
# latent  = (joined - mean) @ w_down      1,536 numbers -> d_latent, and this is cached
# rebuilt = latent @ w_up + mean          d_latent -> 1,536 numbers
# ```
#
# To choose `w_down`, we watch GPT-2 at work on some other text, which is called **calibration**. It must not be the text that we score on. (About 10 seconds.)

# %% tags=["varies"]
samples = [[] for _ in range(12)]
for chunk in gpt2.encode(calibration_text(is_wikitext))[:4096].split(512):
    for block, (k, v) in enumerate(gpt2.step(chunk, 0, None)[1]):
        samples[block].append(torch.cat([merge_heads(k), merge_heads(v)], dim=-1)[0])
samples = [torch.cat(rows) for rows in samples]
print("For each block:", tuple(samples[0].shape))

# %% [markdown]
# Picture those rows as a cloud of points. If the cloud is flat, like a pancake, then two numbers place a point almost as well as three. You keep the
# directions in which the cloud is wide, and drop those in which it is thin. Those are its **principal directions**, and the **variance** along each
# is the mean squared distance from the centre.
#
# ### Exercise: principal directions
#
# Subtract the mean row, to get `centred`. Then `torch.linalg.eigh(centred.T @ centred / n_rows)` does the hard part. It returns the variances, and a matrix with
# their directions in its columns. But it puts the *smallest* first. `t.flip(axis)` reverses an axis.

# %% tags=["exercise"]
from course_utils.core import principal_directions

# %% [markdown] tags=["hints"]
# - The mean row is `rows.mean(dim=0)`.
# - The variances have one axis to flip. In the matrix, flip the order of the columns, which is axis 1.

# %% [markdown] tags=["predict"]
# > **Predict.** How many of the 1,536 directions will have any variance at all? Think about where keys and values come from. (About 5 seconds.)

# %% tags=["varies"]
fits = [principal_directions(rows) for rows in samples]
variances = torch.stack([fit[0] for fit in fits])  # (block, direction)
share = variances.cumsum(dim=1) / variances.sum(dim=1, keepdim=True)  # a running total
show.curves(
    {f"block {b}": dict(enumerate(variances[b].clamp(min=1e-5))) for b in [1, 6, 11]},
    "After 768 directions, nothing is left but rounding error",
    x="direction, from most variance to least",
    y="variance (0.00001 or less at the foot)",
    log_y=True,
)

# %% tags=["varies"]
claim("In every block, 768 directions hold it all.", share[:, 767].min(), above=0.9999)
claim("In every block, 384 hold most of it.", share[:, 383].min(), above=0.85)

# %% [markdown]
# All 1,536 numbers are projections of one row of the stream, which has only 768. So half of the cache is free to go, with no loss at all. Beyond that we have to pay.
#
# The first `d_latent` directions make `w_down`. They are at right angles to each other and have length 1, so `w_up` is just its transpose.
#
# ### Exercise: latent attention
#
# Join the merged keys and the merged values, keys first. Make their latents, and join those on to the cache, along the positions. The cache is one tensor here, and `width` is `2 * n_heads * d_head`. Then rebuild
# **every** row, old and new, from the latents. Cut the result into keys and values, split their heads, and call `attention`.

# %% tags=["exercise"]
from course_utils.core import latent_attention

# %% [markdown] tags=["hints"]
# - `joined = torch.cat([merge_heads(k), merge_heads(v)], dim=-1)`. The latents have no head axis, so the cache grows along `dim=1`.
# - `rebuilt.chunk(2, dim=-1)` undoes the join. The number of heads is `q.shape[1]`.

# %% [markdown]
# Every block need not have the same width. Some clouds are flatter than others, so we try a second plan with the same total: put
# all the blocks' directions in one list, and keep those with the most variance, wherever they are.


# %%
def with_latents(widths: list[int]) -> Model:
    means = [rows.mean(dim=0) for rows in samples]
    w_down = [directions[:, :n].clone() for (_, directions), n in zip(fits, widths)]

    def attend(b: int, q: Tensor, k: Tensor, v: Tensor, cache: Tensor | None) -> tuple:
        return latent_attention(q, k, v, cache, means[b], w_down[b], w_down[b].T)

    return gpt2.using(attend)


def same_width(d_latent: int) -> Model:
    return with_latents([d_latent] * 12)


def block_by_block(d_latent: int) -> Model:
    kept = variances.flatten().topk(12 * d_latent).indices
    return with_latents([int((kept // 1536 == block).sum()) for block in range(12)])


# %% [markdown] tags=["predict"]
# > **Predict.** A latent of 384 is a quarter of the cache, the same as 3 KV heads. What will its perplexity be? (About 20 seconds.)

# %% tags=["varies"]
even = quality(same_width, [768, 512, 384, 256, 192])
uneven = quality(block_by_block, [512, 384, 256, 192])
show.curves(
    {
        "pooled KV heads": pooled,
        "a latent, of one width": even,
        "a latent, block by block": uneven,
    },
    "At a quarter of the cache, a latent costs little and pooling is ruin",
    x="kilobytes of cache a token",
    y="perplexity (lower is better)",
    guides={"full multi-head, at 74 kilobytes": baseline},
    log_y=True,
)

# %% tags=["varies"]
quarter = {
    "full cache": gpt2,
    "384 in every block": same_width(384),
    "384 on average": block_by_block(384),
}
on_second = {name: model.perplexity(second) for name, model in quarter.items()}
show.table(
    {
        name: {
            "bytes a token": bytes_per_token(model),
            "perplexity": first,
            "on a second passage": on_second[name],
        }
        for (name, model), first in zip(quarter.items(), [baseline, even[18], uneven[18]])
    }
)

# %% tags=["varies"]
# Half of the cache is 37 kilobytes a token, and a quarter is 18.
claim("A latent of 768 reproduces the baseline.", abs(even[37] / baseline - 1), below=0.002)
claim("A latent of 384 is within 15% of it.", even[18] / baseline, below=1.15)
claim("Widths chosen block by block do better.", uneven[18] < even[18])
claim(
    "They do on the second passage too.",
    on_second["384 on average"] < on_second["384 in every block"],
)

# %% [markdown]
# A point can fall a little *below* the baseline. After lesson 09 you will not take that for an improvement.
#
# Now let the squeezed models write. Their caches hold latents and nothing else. (About 10 seconds.)

# %% tags=["varies"]
opening = gpt2.encode("The hungry cat under the table waited")
writers = quarter | {"3 pooled KV heads": pooled_to(3)}
print(
    "Block 0 caches", tuple(same_width(384).step(opening, 0, None)[1][0].shape), "for 7 tokens"
)
show.table(
    {
        name: {
            "The hungry cat under the table waited ...": gpt2.decode(
                model.generate(opening, 20)[7:]
            )
        }
        for name, model in writers.items()
    }
)

# %% [markdown]
# ## What we have not shown
#
# A cached latent is the idea behind **multi-head latent attention**. DeepSeek-V3 has 128 heads, and caches only 576 numbers a token in each block.
# But it is not made the way ours was.
#
# - **It is trained with the latent in place**, so the model learns what to put there. We squeezed a finished model, and kept what varies most, which is not always what matters most.
# - **It need not rebuild the keys and values at each decode step.** `w_up` can be folded into the queries and into `w_o`. Ours rebuilds them all at each step, so it saves memory and costs time.
# - **It has rotary positions**, which get in the way of that folding. So 64 of its 576 numbers are a separate, rotated key. GPT-2 spared us the problem.
#
# Nor does our figure show that a latent beats grouping. It shows which of them survives being added *afterwards*. SmolLM2 shows that trained grouping works. To measure
# its price we would need an ungrouped twin, as in the studies at the end of lesson 06.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A rotary model is right on a whole text, but writes nonsense when it generates. What do you suspect first?
# - [ ] The speeds are wrong
#   That would spoil the whole text as well.
# - [x] Each new token is rotated as if it were at position 0
#   With a whole text, `start` really is 0, so the fault stays hidden.
# - [ ] The values are not rotated
#   They should not be. Position affects only the scores.

# %% [markdown] tags=["quiz"]
# **2.** Why does a latent of 768 lose nothing in GPT-2?
# - [ ] Keys and values are copies of each other
#   They come from different matrices, and hold different numbers.
# - [ ] The calibration text was long enough to contain every key
#   The passage that we scored was not in it.
# - [x] Keys and values are both projections of one row of 768
#   A projection can make a row longer, but cannot add anything to it.

# %% [markdown] tags=["quiz"]
# **3.** Pooling GPT-2 to 6 KV heads wrecks it. What does that say about grouped-query attention?
# - [ ] It costs too much quality to be useful
#   SmolLM2 shares three ways, and runs well.
# - [x] Averaged heads need training before they can share
#   Either from the start, or for a while after pooling, as in lesson 06.
# - [ ] It needs rotary positions
#   The two are separate ideas. Lesson 06 grouped heads with no rotation.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Rotary positions turn queries and keys, so that a score depends on distance. Rotate each key once, at its true position.
# - A model trained with grouped queries keeps varied patterns on a fraction of the cache.
# - Pooling a finished model's heads ruins it. A latent halves GPT-2's cache for nothing, and quarters it for a little.
# - Report memory and quality together, and calibrate apart from where you score.

# %% [markdown]
# ## Sources
#
# - Su et al., [RoFormer](https://arxiv.org/abs/2104.09864) (2021), for rotary positions.
# - The weights and configuration of [SmolLM2-135M](https://huggingface.co/HuggingFaceTB/SmolLM2-135M).
# - DeepSeek-AI, [DeepSeek-V2](https://arxiv.org/abs/2405.04434) (2024), for multi-head latent attention, and [DeepSeek-V3](https://arxiv.org/abs/2412.19437) (2024).
