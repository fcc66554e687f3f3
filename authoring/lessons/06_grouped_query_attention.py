# %% [markdown] tags=["title"]
# # 06 · Grouped-query attention
#
# **Can we keep many heads without caching many heads?**

# %% [markdown]
# Lesson 02 showed that a row needs many *patterns*. Lesson 05 showed that memory goes on *keys and
# values*. So far every new pattern has come with keys and values of its own. Does it have to?
#
# *After this lesson (about 45 minutes) you can write grouped-query attention, make it fast, and convert
# a trained layer to it.*

# %% tags=["seed"]
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.experiments import Lookup, random_matrix, time_each

SEED = 0
attention_scores = recall("attention_scores")
causal_mask = recall("causal_mask")
attention = recall("attention")
split_heads = recall("split_heads")
merge_heads = recall("merge_heads")
extend_cache = recall("extend_cache")

# %% [markdown]
# ## One new number
#
# Until now each head had its own queries, keys and values. From here on we count them apart. There are
# `n_heads` **query heads**, and `n_kv_heads` **KV heads**, each a set of keys and values. The query heads
# are divided into equal groups of neighbours, and each group reads one KV head.

# %% [markdown] tags=["diagram"]
# ![Eight query heads over eight, two and one KV heads: multi-head, grouped-query and multi-query attention. Only the KV heads are cached.](../images/grouped_query.svg)

# %% [markdown]
# With a KV head for every query head, this is the **multi-head** attention that you know. With a single
# KV head it is called **multi-query**, and anything between is **grouped-query** attention, or GQA.
#
# The quickest way to run it is to hand every query
# head a copy of its group's keys and values, and then call the `attention` that you already have.
# PyTorch has two ways to copy.

# %% [markdown] tags=["predict"]
# > **Predict.** Six query heads share KV heads 0 and 1. Which of these lines matches the picture?

# %%
kv_heads = torch.tensor([0, 1])
print("repeat:           ", kv_heads.repeat(3))
print("repeat_interleave:", kv_heads.repeat_interleave(3, dim=0))

# %% [markdown]
# Neighbours share, so it is the second. Either order would do for a model that you train yourself. But
# published weights expect this one, and the other runs on them without complaint and gives wrong answers.
#
# ### Exercise: copy the KV heads

# %% tags=["exercise"]
from course_utils.core import repeat_kv

# %% [markdown] tags=["hints"]
# - The number of KV heads is `kv.shape[1]`. How many query heads are there for each?
# - Use `repeat_interleave`, with that count, on the head axis.

# %% [markdown] tags=["predict"]
# > **Predict.** Two query heads share their keys *and* their values. Must they have the same pattern?

# %% tags=["varies"]
torch.manual_seed(SEED)
queries, keys, values = torch.randn(3, 1, 8, 5, 16)  # three of (batch, head, position, d_head)
queries = 2 * queries  # for sharper patterns


def share(n_kv_heads: int) -> show.Picture:
    k, v = keys[:, :n_kv_heads], values[:, :n_kv_heads]
    _, pattern = attention(queries, repeat_kv(k, 8), repeat_kv(v, 8))
    reads = [head // (8 // n_kv_heads) for head in range(8)]
    title = f"Eight different patterns, from {k.nbytes / keys.nbytes:.0%} of the cache"
    return show.head_groups(reads, pattern[0, :, -1], title)


show.explore(
    share,
    n_kv_heads={"2: grouped": 2, "8: multi-head": 8, "4: grouped": 4, "1: multi-query": 1},
)

# %% [markdown]
# A pattern comes from keys *and queries*, and each head still has its own queries. Even with a single KV
# head, there are eight patterns and eight blends. Readers who share a library still borrow different books.
#
# ## Without the copies
#
# Copying gives the right answer, but at every step it rebuilds the very tensors that we wanted to be rid
# of. There is a better way. When several heads read the same keys, they are no different from one head
# with more queries. So we can stack each group's queries as extra *rows*.
#
# | | Shape | In our example |
# |:--|:--|:--|
# | queries | `(batch, n_heads, n_query, d_head)` | `(1, 8, 5, 16)` |
# | stacked | `(batch, n_kv_heads, group_size * n_query, d_head)` | `(1, 2, 20, 16)` |
# | scores | `(batch, n_kv_heads, group_size * n_query, n_key)` | `(1, 2, 20, 5)` |
# | unstacked | `(batch, n_heads, n_query, n_key)` | `(1, 8, 5, 5)` |

# %% [markdown] tags=["predict"]
# > **Predict.** In lesson 03, a plain `reshape` scrambled the tokens. Is it safe here?

# %%
two_keys = keys[:, :2]
stacked = attention_scores(queries.reshape(1, 2, 20, 16), two_keys).reshape(1, 8, 5, 5)
copied = attention_scores(queries, repeat_kv(two_keys, 8))
claim("Stacking gives the same scores as copying.", torch.allclose(stacked, copied, atol=1e-5))

# %% [markdown]
# It is safe because no axis has to pass another. A group's heads are neighbours, and the head axis is
# next to the query axis.
#
# ### Exercise: grouped attention
#
# Write it with `repeat_kv` first, if you like: that passes. Then do it without copies. Take the scores
# stacked, unstack them for the mask and the softmax, and stack the pattern again to blend the values.

# %% tags=["exercise"]
from course_utils.core import grouped_attention

# %% [markdown] tags=["hints"]
# - Name all the sizes first: `batch, n_heads, n_query, d_head = q.shape`, and the others from `v.shape`.
# - Follow the table to get scores of shape `(batch, n_heads, n_query, n_key)`. Mask and softmax just as in `attention`.
# - Reshape the pattern to the table's third row, multiply by `v`, and reshape the result to have `n_heads` again.

# %%
for n_kv_heads in [8, 2, 1]:
    k, v = keys[:, :n_kv_heads], values[:, :n_kv_heads]
    theirs = scaled_dot_product_attention(queries, k, v, is_causal=True, enable_gqa=True)
    same = torch.allclose(grouped_attention(queries, k, v)[0], theirs, atol=1e-5)
    claim(f"With n_kv_heads={n_kv_heads}, it equals PyTorch's enable_gqa.", same)

# %% [markdown]
# Now time one decode step, in a layer the shape of Llama 3 8B's: 32 query heads, 8 KV heads, width 128.
# There are 16,384 tokens in the cache.

# %% [markdown] tags=["predict"]
# > **Predict.** All three do the same multiplications. How different can their times be?


# %% tags=["varies"]
def time_a_decode_step(n_key: int) -> dict[str, float]:
    q, k, v = torch.randn(1, 32, 1, 128), *torch.randn(2, 1, 8, n_key, 128)
    ways = {
        "copying": lambda: attention(q, repeat_kv(k, 32), repeat_kv(v, 32)),
        "PyTorch's enable_gqa": lambda: scaled_dot_product_attention(q, k, v, enable_gqa=True),
        "grouped_attention": lambda: grouped_attention(q, k, v),
    }
    return time_each(ways)


show.bars(
    time_a_decode_step(16384),
    "The same arithmetic takes very different times",
    x="milliseconds",
)

# %% [markdown]
# The cache here is 134 MB, and each number in it is used only a few times. So the time goes on fetching
# numbers from memory, not on multiplying them. Copying writes out four times the cache, and then reads
# it back. Stacking reads it once. (If your bar is as long as the first, your version still copies. The
# gap to PyTorch depends on the machine.)
#
# ## The layer
#
# ### Exercise: a grouped layer
#
# Adapt `cached_attention` from lesson 05: project and split, extend the cache, attend, merge, and multiply
# by `w_o`. Now `w_k` and `w_v` are narrower than `w_q`.

# %% tags=["exercise"]
from course_utils.core import grouped_layer

# %% [markdown] tags=["hints"]
# - Split the queries into `n_heads`, and the keys and values into `n_kv_heads`.
# - `grouped_attention` takes the cache's keys and values as they are. Nothing needs repeating.

# %% [markdown]
# We will try it on lesson 02's task, with three query heads of width 16.

# %% [markdown] tags=["predict"]
# > **Predict.** With one KV head instead of three, what happens to the cache? To the score?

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


# %% tags=["varies"]
trained, results = {}, {}
for n_kv_heads in [3, 1]:
    trained[n_kv_heads] = new_weights(n_kv_heads)
    score = train_and_score(trained[n_kv_heads], steps=600)
    _, (k, v) = grouped_layer(task.batch(1)[0], *trained[n_kv_heads], 3, n_kv_heads)
    results[n_kv_heads] = {"bytes in the cache": k.nbytes + v.nbytes, "score": score}
show.table(results, "KV heads")

# %% tags=["varies"]
shrink = results[3]["bytes in the cache"] / results[1]["bytes in the cache"]
claim("The cache is a third of the size.", shrink == 3)
claim(
    "Three query heads on one KV head still fetch everything.", results[1]["score"], above=0.97
)

# %% [markdown]
# In lesson 02, one head could not pass a third. Here one KV head is enough, so it was the patterns that
# were missing all along. This task is kind to sharing, though. All three heads match on addresses and
# fetch payloads, so they want the same keys and values.
#
# ## Converting a trained layer
#
# Suppose that you have already paid to train a multi-head model. The usual recipe is **mean-pooling**:
# replace each group's key matrices by their average, and do the same for the values.
#
# ### Exercise: pool the heads
#
# Head 0 owns the first `d_head` columns of `w`, head 1 the next, and so on. So `reshape` can cut the
# columns into three axes: group, member of the group, and `d_head`. `t.mean(dim=i)` averages axis `i` away.

# %% tags=["exercise"]
from course_utils.core import pool_heads

# %% [markdown] tags=["hints"]
# - `d_head` is `w.shape[1] // n_heads`, and `group_size` is `n_heads // n_kv_heads`.
# - Reshape to `(d_model, n_kv_heads, group_size, d_head)`, take `.mean(dim=2)`, and join the last two axes.

# %% [markdown] tags=["predict"]
# > **Predict.** We know that one KV head is enough. So what does the trained layer score when its three
# > are pooled into one? And after 30 more steps of training, 5% of the original 600?

# %% tags=["varies"]
w_q, w_k, w_v, w_o = trained[3]
pooled = [w_q.clone(), pool_heads(w_k, 3, 1), pool_heads(w_v, 3, 1), w_o.clone()]
story = {
    "trained, 3 KV heads": results[3]["score"],
    "pooled to 1": train_and_score(pooled, steps=0),
    "pooled, then 30 steps": train_and_score(pooled, steps=30),
    "from scratch, 30 steps": train_and_score(new_weights(1), steps=30),
}
show.bars(
    story,
    "Pooling breaks the layer, and a little training mends it",
    x="variance explained",
    limit=1,
)

# %% tags=["varies"]
claim("Pooling alone loses most of the score.", story["pooled to 1"], below=0.5)
claim("5% more training wins most of it back.", story["pooled, then 30 steps"], above=0.85)
claim("Those steps alone would not be enough.", story["from scratch, 30 steps"], below=0.4)

# %% [markdown]
# Why should averaging hurt? Nothing ever asked the three heads to agree. One may keep an address in its
# first key column and another in its fifth, or with the opposite sign, and no query was trained to read
# the average. Still, enough survives that converting beats starting again.
#
# ## What it costs in real models
#
# The paper that named grouped-query attention converted a large model, T5-XXL, in this way, with 5% more
# training. Its score is an average over several language tasks. A later study trained models of about 7
# billion parameters from scratch, and gave them MMLU, a multiple-choice exam.
#
# | | Multi-head | 8 KV heads | 1 KV head |
# |:--|--:|--:|--:|
# | T5-XXL, score | 47.2 | 47.1 | 46.6 |
# | T5-XXL, seconds per example | 1.51 | 0.28 | 0.24 |
# | 7B models, MMLU | 45.2 | 41.2 | 37.9 |
#
# In the first, a few groups gave nearly all the speed for nearly nothing. In the second, sharing had a
# real price. It is a trade, and worth measuring each time.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A layer has 32 query heads and 8 KV heads. How many patterns does it make?
# - [ ] 8
#   That is how many sets of keys there are. Four different queries on the same keys give four different patterns.
# - [x] 32
#   There is one for each query head, just as before.
# - [ ] 256
#   A query head reads only its own group's KV head, not all 8.

# %% [markdown] tags=["quiz"]
# **2.** You go from 32 KV heads to 8, and keep 32 query heads. What falls to a quarter?
# - [x] The size of the cache
#   And with it, the memory that each decode step has to read.
# - [ ] The arithmetic for the scores
#   Each of the 32 query heads still scores every position.
# - [ ] The layer's parameters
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
# - Query heads set the number of patterns. KV heads set the size of the cache.
# - Cache the KV heads as they are, and stack the queries instead of copying the keys.
# - Trained heads cannot simply be averaged. They need some more training afterwards.

# %% [markdown]
# You have now built all of it. Next, you will give it real weights.
#
# ## Sources
#
# - Shazeer, [Fast Transformer Decoding: One Write-Head is All You Need](https://arxiv.org/abs/1911.02150) (2019): multi-query attention.
# - Ainslie et al., [GQA](https://arxiv.org/abs/2305.13245) (2023): groups, mean-pooling, and table 1 for T5-XXL.
# - DeepSeek-AI, [DeepSeek-V2](https://arxiv.org/abs/2405.04434) (2024), table 8, for the 7B models.
