# %% [markdown] tags=["title"]
# # 06 · Grouped-query attention
#
# **Can we keep many heads without caching many heads?**

# %% [markdown] tags=["3h", "slide"]
# Lesson 02 showed that a token can need many *patterns*. Lesson 05 showed that the cache holds only *keys and
# values*. So far every new pattern has come with keys and values of its own. Does it have to?

# %% [markdown]
# *After this lesson (about 45 minutes) you can write grouped-query attention, make it fast, and convert
# a trained layer to it. It builds on lessons 01 to 03 and 05.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import Lookup, random_matrix, time_each

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

SEED = 0
attention_scores = recall("attention_scores")
causal_mask = recall("causal_mask")
attention = recall("attention")
split_heads = recall("split_heads")
merge_heads = recall("merge_heads")
extend_cache = recall("extend_cache")

# %% [markdown] tags=["3h", "slide"]
# ## One new number
#
# Until now each head had its own queries, keys and values. From here on we count them apart. There are
# `n_heads` **query heads**, and `n_kv_heads` **KV heads**, each a set of keys and values. The query heads
# are divided into equal groups of neighbours, and each group reads one KV head.

# %% [markdown] tags=["diagram"]
# ![Eight query heads over eight, two and one KV heads: multi-head, grouped-query and multi-query attention. Only the KV heads are cached.](../images/grouped_query.svg)

# %% [markdown] tags=["slide"]
# With a KV head for every query head, this is the multi-head attention (MHA) that you know. With a single
# KV head it is **multi-query** attention (MQA), and anything between is **grouped-query** attention (GQA).

# %% [markdown]
# ### Exercise: copy the KV heads
#
# The simplest way gives every query head a copy of its group's keys and values. With `t = torch.tensor([0, 1])`, compare `t.repeat(4)` and
# `t.repeat_interleave(4)`, and use the one that matches the picture. The other gives the right shape, and can pair query heads with the wrong KV heads.

# %% tags=["exercise"]
from course_utils.core import repeat_kv

# %% [markdown] tags=["hints"]
# - With eight query heads and two KV heads, the picture reads KV heads 0 0 0 0 1 1 1 1.
# - The number of KV heads is `kv.shape[1]`. Use `repeat_interleave` on that axis, with the size of a group.

# %% [markdown] tags=["predict"]
# > **Predict.** Eight query heads all share one KV head: the same keys and the same values. Can they still make eight different patterns?

# %%
torch.manual_seed(SEED)
queries, keys, values = torch.randn(3, 1, 8, 5, 16)  # three of (batch, head, position, d_head)
queries = 2 * queries  # for sharper patterns


def patterns_with(n_kv_heads: int) -> Tensor:
    k, v = keys[:, :n_kv_heads], values[:, :n_kv_heads]
    return attention(queries, repeat_kv(k, 8), repeat_kv(v, 8))[1]


# %% tags=["explorer", "varies"]
def share(n_kv_heads: int) -> show.Picture:
    reads = [head // (8 // n_kv_heads) for head in range(8)]
    title = f"Eight different patterns, from {n_kv_heads / 8:.1%} of the cache"
    return show.head_groups(reads, patterns_with(n_kv_heads)[0, :, -1], title)


claim("One KV head gives eight patterns.", len(patterns_with(1)[0].unique(dim=0)) == 8)
kinds = {"1: multi-query": 1, "2: grouped": 2, "4: grouped": 4, "8: multi-head": 8}
show.explore(share, n_kv_heads=kinds)

# %% [markdown] tags=["explanation"]
# Yes. A pattern comes from keys *and queries*, and each head still has its own queries. Readers who share a library still borrow different books.

# %% [markdown] tags=["slide"]
# ## Without the copies
#
# Copying gives the right answer, but at every step it rebuilds the very tensors that we wanted to be rid
# of. Instead, we can stack each group's queries as extra *rows*, and score them all against their one KV head.
#
# | | Shape | In our example |
# |:--|:--|:--|
# | queries | `(batch, n_heads, n_query, d_head)` | `(1, 8, 5, 16)` |
# | stacked | `(batch, n_kv_heads, group_size * n_query, d_head)` | `(1, 2, 20, 16)` |
#
# A plain `reshape` is safe here, because no axes change their order. It only cuts the head axis into groups, and joins each group's heads to the position axis beside them.

# %%
two_keys = keys[:, :2]
stacked = attention_scores(queries.reshape(1, 2, 20, 16), two_keys).reshape(1, 8, 5, 5)
copied = attention_scores(queries, repeat_kv(two_keys, 8))
claim("Stacking gives the same scores as copying.", torch.allclose(stacked, copied, atol=1e-5))

# %% [markdown]
# ### Exercise: grouped attention
#
# Write it with `repeat_kv` first, if you like: that passes. Then do it without copies. Work out which of the steps can be done while the queries are stacked, and which cannot.

# %% tags=["exercise"]
from course_utils.core import grouped_attention

# %% [markdown] tags=["hints"]
# - Name all the sizes first: `batch, n_heads, n_query, d_head = q.shape`, and the others from `v.shape`.
# - The mask needs to know each row's position, so reshape the scores to `(batch, n_heads, n_query, n_key)` before it.
# - Stack the pattern again to multiply by `v`, and reshape the result to have `n_heads`.

# %% [markdown] tags=["slide"]
# Here is lesson 03's formula, with $X$ for all three inputs, $h$ query heads and $h_\text{kv}$ KV heads. Head $i$, counted from 0, now takes its keys and values from group $g(i)$, where ⌊ ⌋ rounds down:
#
# $$\text{head}_i = \text{Attention}(X W_i^Q,\; X W_{g(i)}^K,\; X W_{g(i)}^V), \qquad g(i) = \left\lfloor \frac{i}{h / h_\text{kv}} \right\rfloor$$
#
# The two counts now do separate jobs. Every query head still has its own $W_i^Q$, and so its own pattern, while the cache holds only $h_\text{kv}$ sets of keys and values.
# What a group gives up is room: all that its heads match on must fit in one key, and all that they fetch in one value.

# %% [markdown] tags=["slide"]
# PyTorch's attention takes fewer KV heads too, if you pass `enable_gqa=True`.

# %%
for n_kv_heads in [8, 2, 1]:
    k, v = keys[:, :n_kv_heads], values[:, :n_kv_heads]
    theirs = scaled_dot_product_attention(queries, k, v, is_causal=True, enable_gqa=True)
    same = torch.allclose(grouped_attention(queries, k, v)[0], theirs, atol=1e-5)
    claim(f"With n_kv_heads={n_kv_heads}, it equals PyTorch's enable_gqa.", same)

# %% [markdown] tags=["slide"]
# Now time one decode step, in a layer the shape of Llama 3 8B's: 32 query heads, 8 KV heads, width 128.
# There are 16,384 tokens in the cache.

# %% [markdown] tags=["predict"]
# > **Predict.** Copying the KV heads and stacking the queries do the very same multiplications. Is copying about as fast, half as fast, or many times slower?

# %%
q, k, v = torch.randn(1, 32, 1, 128), *torch.randn(2, 1, 8, 16384, 128)
ways = {
    "copying": lambda: attention(q, repeat_kv(k, 32), repeat_kv(v, 32)),
    "PyTorch's enable_gqa": lambda: scaled_dot_product_attention(q, k, v, enable_gqa=True),
    "grouped_attention": lambda: grouped_attention(q, k, v),
}
milliseconds = time_each(ways, rounds=3)

# %% tags=["result", "varies"]
show.bars(milliseconds, "The same arithmetic takes very different times", x="milliseconds")

# %% [markdown] tags=["explanation"]
# Many times slower, though the factor depends on your machine, as does the speed of PyTorch's own. The cache here is 134 MB. Copying writes out four times that, and then reads
# it back. Stacking reads it once. <span class="in-jupyter">(If your bar is as long as the first, your version still copies.)</span>

# %% [markdown] tags=["3h"]
# ## The layer

# %% [markdown]
# ### Exercise: a grouped layer
#
# Adapt `cached_attention` from lesson 05. Now `w_k` and `w_v` are narrower than `w_q`. What should go in the cache?

# %% tags=["exercise", "not-3h"]
from course_utils.core import grouped_layer

# %% [markdown] tags=["hints"]
# - Split the queries into `n_heads`, and the keys and values into `n_kv_heads`.
# - `grouped_attention` takes the cache's keys and values as they are. Nothing needs repeating.

# %% [markdown] tags=["slide"]
# We train a grouped layer to fetch lesson 02's payloads, with three query heads of width 16.

# %%
task = Lookup(n_requests=3)


def new_weights(n_kv_heads: int) -> list[Tensor]:
    torch.manual_seed(SEED)
    widths = [48, 16 * n_kv_heads, 16 * n_kv_heads]
    return [random_matrix(task.d_model, w) for w in widths] + [random_matrix(48, task.d_out)]


def train_and_score(weights: list[Tensor], steps: int) -> float:
    def layer(x: Tensor) -> Tensor:
        return grouped_layer(x, *weights, 3, weights[1].shape[1] // 16)[0]

    if steps:
        task.train(layer, weights, steps)
    return task.score(layer)


# %% [markdown] tags=["predict"]
# > **Predict.** On three requests, one head explained a third of the variance, and three heads explained it all. What do three query heads score when they share one KV head?

# %%
trained = {n_kv_heads: new_weights(n_kv_heads) for n_kv_heads in [3, 1]}
scores = {n: train_and_score(weights, steps=600) for n, weights in trained.items()}

# %% tags=["result", "varies"]
caches = {n: grouped_layer(task.batch(1)[0], *trained[n], 3, n)[1] for n in trained}
sizes = {n: sum(tensor.nbytes for tensor in cache) for n, cache in caches.items()}
rows = {n: {"bytes in the cache": sizes[n], "variance explained": scores[n]} for n in trained}
display(show.table(rows, "KV heads"))
claim("The cache is a third of the size.", sizes[3] / sizes[1] == 3)
claim("Three query heads on one KV head still fetch everything.", scores[1], above=0.97)

# %% [markdown] tags=["explanation"]
# Nearly 1, with a third of the cache. So it was the patterns that one head lacked all along. This task is kind to sharing, though.
# All three heads match on addresses and fetch payloads, so they want the same keys and values.

# %% [markdown] tags=["slide"]
# ## Converting a trained layer
#
# Suppose that you have already paid to train a multi-head model. The usual recipe is **mean-pooling**:
# replace each group's key matrices by their average, and do the same for the values.

# %% [markdown]
# ### Exercise: pool the heads
#
# With four heads of width 2 pooled into two, the row `[1, 2, 3, 4, 5, 6, 7, 8]` of `w` becomes `[2, 3, 6, 7]`. Work out which numbers were averaged, and do that for any sizes.

# %% tags=["exercise"]
from course_utils.core import pool_heads

# %% [markdown] tags=["hints"]
# - `d_head` is `w.shape[1] // n_heads`, and `group_size` is `n_heads // n_kv_heads`.
# - Reshape to `(d_model, n_kv_heads, group_size, d_head)`, take `.mean(dim=2)`, and join the last two axes.

# %% [markdown] tags=["predict"]
# > **Predict.** A trained layer scores 1. We average its three KV heads into one. What does it score now? And after 30 more steps of training, which is 5% of the original 600?

# %%
w_q, w_k, w_v, w_o = trained[3]
pooled = [w_q.clone(), pool_heads(w_k, 3, 1), pool_heads(w_v, 3, 1), w_o.clone()]
story = {
    "trained, 3 KV heads": scores[3],
    "pooled to 1": train_and_score(pooled, steps=0),
    "pooled, then 30 steps": train_and_score(pooled, steps=30),
    "from scratch, 30 steps": train_and_score(new_weights(1), steps=30),
}

# %% tags=["result", "varies"]
title, others = "Pooling breaks the layer, and a little training mends it", list(story)[::3]
display(show.bars(story, title, x="variance explained", limit=1, grey=others))
claim("Pooling alone loses most of the score.", story["pooled to 1"], below=0.5)
claim("5% more training wins most of it back.", story["pooled, then 30 steps"], above=0.85)
claim("Those steps alone would not be enough.", story["from scratch, 30 steps"], below=0.4)

# %% [markdown] tags=["explanation"]
# About a quarter, and then over 0.9. Nothing ever asked the three heads to agree. One may keep an address in its
# keys' first dimension and another in its fifth, and no query was trained to read the average. Still, enough survives that 30 steps do far more than they would from scratch.

# %% [markdown] tags=["slide"]
# ## What it costs in real models
#
# A decode step uses each cached number only a few times, so fetching the numbers takes longer than multiplying them. Decoding is **memory-bound**, which is why fewer KV heads make it faster.

# %% [markdown] tags=["slide"]
# The paper that named grouped-query attention converted a large model, T5-XXL, by mean-pooling and 5% more
# training, which it calls **uptraining**. A later study trained models of about 7 billion parameters from scratch, and gave them MMLU, a multiple-choice exam.
#
# | | Multi-head | 8 KV heads | 1 KV head |
# |:--|--:|--:|--:|
# | T5-XXL, mean score on several tasks | 47.2 | 47.1 | 46.6 |
# | T5-XXL, seconds per example | 1.51 | 0.28 | 0.24 |
# | 7B models, MMLU | 45.2 | 41.2 | 37.9 |
#
# With 8 KV heads, T5-XXL ran over five times as fast and lost 0.1 points, but the 7B models lost 4. Sharing was free on our toy task only because all three heads
# wanted the same keys and values. In general it is a trade, and worth measuring each time.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A layer has 32 query heads and 8 KV heads. Which KV head does query head 13 read, counting from 0?
# - [ ] KV head 5
#   That is 13 modulo 8, which is what `repeat` would give. Neighbours form a group.
# - [x] KV head 3
#   The groups are 4 heads each, and heads 12 to 15 are group 3.
# - [ ] KV head 1
#   That would be so with groups of 8. There are 8 groups, so each has 32 / 8 = 4 heads.

# %% [markdown] tags=["quiz"]
# **2.** You go from 32 KV heads to 8, and keep 32 query heads. What falls to a quarter?
# - [x] The memory that a decode step's attention reads
#   That is the cache, which holds only keys and values.
# - [ ] The arithmetic for the attention scores
#   Each of the 32 query heads still scores every position.
# - [ ] The number of parameters in the layer
#   `w_k` and `w_v` shrink to a quarter, but `w_q` and `w_o` do not shrink at all.

# %% [markdown] tags=["quiz"]
# **3.** Someone used `repeat` in place of `repeat_interleave`. With 8 query heads, which test would show it?
# - [ ] One KV head
#   Both give 0 0 0 0 0 0 0 0.
# - [ ] Eight KV heads
#   Nothing is repeated, so both give 0 1 2 3 4 5 6 7.
# - [x] Two KV heads
#   One gives 0 1 0 1 0 1 0 1 and the other 0 0 0 0 1 1 1 1. The bug hides at both ends of the range.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - `n_kv_heads` runs from multi-head attention, through grouped-query, to multi-query.
# - Keep the KV heads as they are, and stack each group's queries instead of copying the keys.
# - Trained heads cannot simply be averaged. They need some more training afterwards.

# %% [markdown]
# ## Sources
#
# - Shazeer, [Fast Transformer Decoding: One Write-Head is All You Need](https://arxiv.org/abs/1911.02150) (2019): multi-query attention.
# - Ainslie et al., [GQA](https://arxiv.org/abs/2305.13245) (2023): groups, mean-pooling, and table 1 for T5-XXL.
# - DeepSeek-AI, [DeepSeek-V2](https://arxiv.org/abs/2405.04434) (2024), table 8, for the 7B models.
