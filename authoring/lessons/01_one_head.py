# %% [markdown] tags=["title"]
# # 01 · One head
#
# > The hungry cat under the table **waited**
#
# **Who waited, and how could a model find out?**

# %% [markdown] tags=["90m", "3h", "slide"]
# The vector for "waited" knows nothing about cats. The answer is four tokens back, and the nearest noun
# is the wrong one. In another sentence it would be somewhere else, so no fixed rule of distance
# will do. The token has to search by *content*, and the device that does this is an **attention head**.

# %% [markdown]
# *After this lesson (about 40 minutes) you can work out attention by hand, write it in five lines,
# and say what each line is for. It builds on lesson 00.*

# %% tags=["seed"]
from course_utils.exercises import check, claim
from course_utils import visuals as show

import torch
from torch import Tensor

SEED = 0

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Three tokens, by hand
#
# Cut the sentence down to "hungry cat waited". Each token gets three short vectors:
#
# - a **query**, which says what it is looking for;
# - a **key**, which says what it can be found by;
# - a **value**, which is what it hands over when it is found.
#
# In a library, the query is what you ask for, the key is the label on a spine, and the value is
# what is inside the book.
#
# Our keys say whether a token is a noun and whether it is an adjective, with 1 for yes and −1 for no.
# Our values say how furry it is and how much it wants food. The query of "waited", (1, 0), asks for a noun.

# %%
words = ["hungry", "cat", "waited"]
query = torch.tensor([1.0, 0.0])
keys = torch.tensor([[-1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]])
values = torch.tensor([[2.0, 9.0], [9.0, 3.0], [0.0, 0.0]])

show.matrices(
    {"keys": keys, "values": values},
    "Each token offers a key and a value",
    rows=words,
    columns={"keys": ["noun", "adjective"], "values": ["furry", "wants food"]},
)

# %% [markdown]
# **Step 1: compare.** The dot product of the query with a key is that token's **score**. Work out all three in your head first: (1, 0) with (−1, 1), (1, −1) and (−1, −1).

# %% tags=["slide"]
scores = keys @ query
scores

# %% [markdown] tags=["slide"]
# **Step 2: normalise.** Softmax turns the scores into **attention weights**, which add up to 1. By hand, the three
# exps are 0.368 + 2.718 + 0.368 = 3.454, so "cat" gets 2.718 / 3.454.

# %%
weights = scores.softmax(dim=-1)
show.bars(
    zip(words, weights), '"waited" gives most of its weight to "cat"', x="weight", limit=1
)

# %% [markdown] tags=["slide"]
# **Step 3: sum.** Multiply each value by its weight, and add them up. For "furry",
# 0.11 × 2 + 0.79 × 9 + 0.11 × 0 is about 7.3.

# %%
blend = weights @ values
print(f"furry {blend[0]:.1f}, wants food {blend[1]:.1f}")

# %% [markdown] tags=["slide"]
# This **weighted sum** of the values is the head's output, which our code calls a **blend**. It is close to the cat's own value, (9, 3), so "waited" has found something furry without
# being told where to look.

# %% [markdown] tags=["predict"]
# > **Predict.** You may multiply the query by any number. What is the most "furry" that it can bring back: about 7, about 9, or any amount?


# %% tags=["explorer"]
def move_the_query(noun: float, adjective: float) -> show.Picture:
    query = torch.tensor([noun, adjective])
    weights = (keys @ query).softmax(dim=-1)
    return show.query_and_blend(words, query, keys, weights, values, weights @ values)


show.explore(
    move_the_query, noun=show.slider(-3, 3, 1, 0.25), adjective=show.slider(-3, 3, 0, 0.25)
)

# %% [markdown] tags=["explanation"]
# About 9, the cat's own. The weights are positive and add up to 1, so the output never leaves the grey triangle: a head can only mix what is on offer.
# The query's direction picks a token, and its length sets how firmly.

# %% [markdown] tags=["3h", "90m", "slide"]
# ## Wider vectors
#
# Our queries and keys have 2 dimensions. That number is called `d_head`, and in GPT-2 it is 64.

# %% [markdown]
# To try other widths we use
# `torch.randn`, which draws random numbers of typical size 1, as in a model that is not yet trained. `manual_seed` makes them the same on every run.

# %% [markdown] tags=["predict"]
# > **Predict.** A random query meets 8 random keys, so no key deserves to win. At width 2, the luckiest gets about 0.4 of the weight. How much does it get at width 1,024?

# %%
torch.manual_seed(SEED)
luck = {}
for d_head in [2, 4, 16, 64, 256, 1024]:  # 1,000 tries each, with 8 scores a try
    luck[d_head] = torch.randn(1000, 1, d_head) @ torch.randn(1000, d_head, 8)

# %% tags=["result", "varies"]
plain = {d: scores.softmax(-1).amax(-1).mean() for d, scores in luck.items()}
scaled = {d: (scores / d**0.5).softmax(-1).amax(-1).mean() for d, scores in luck.items()}
lines = {"plain dot products": plain, "divided by √d_head": scaled}
title = "Without a scale, one lucky key takes nearly all the weight"
y = "largest of the 8 weights"
display(show.curves(lines, title, x="d_head", y=y, log_x=True, y_range=(0, 1.05)))

worst = max(abs(scores.std() / d**0.5 - 1) for d, scores in luck.items())
claim("At every width, the scores' spread is within 10% of √d_head.", worst, below=0.1)
claim("Unscaled, at width 1,024, one key takes nearly everything.", plain[1024], above=0.9)
claim("Scaled, it does not.", scaled[1024], below=0.45)

nudge, moves = 0.01 * torch.randn(1000, 1, 8), []
for wide in (luck[1024], luck[1024] / 1024**0.5):
    moves.append(((wide + nudge).softmax(-1) - wide.softmax(-1)).abs().sum(-1).median())
statement = "Nudge the scores: unscaled weights typically move under 1% as far as scaled ones."
claim(statement, moves[0] / moves[1], below=0.01)

# %% [markdown] tags=["explanation"]
# Nearly all of it. The scores' typical size is √`d_head`, and gaps that wide give the winner almost everything. Dividing the scores by √`d_head` undoes the growth.

# %% [markdown]
# ### Exercise: the scores
#
# Every token has a query, so stack the queries as the rows of `q` and the keys as the rows of `k`.
# Make the whole matrix of scores, scaled so that random inputs give scores of typical size 1 at any width.
# There may be batch axes in front, so work from the last axis backwards.

# %% tags=["exercise", "not-90m"]
from course_utils.core import attention_scores

# %% [markdown] tags=["hints"]
# - You want `(n_query, d_head) @ (d_head, n_key)`. Which of the two has to be turned round?
# - `k.transpose(-2, -1)` swaps the last two axes, `q.shape[-1]` is `d_head`, and `** 0.5` takes a root.

# %% [markdown] tags=["not-90m", "not-3h", "slide"]
# A score adds up `d_head` terms with random signs. They mostly cancel, so its typical size is only √`d_head`, but that is enough to make a softmax **saturate**, with one key taking nearly all the weight.
# Your division prevents that, and gives the method its full name, **scaled dot-product attention**.

# %% [markdown] tags=["not-90m", "not-3h"]
# The scale matters because of how models learn. Training changes the parameters by small steps, and keeps going in whichever direction changes the output for the better.
# A saturated softmax hardly responds to a small step, as we measured by nudging the scores above, so it gives training little to go on.
# With the scale, a head of any width starts with its weight spread out. It can still become sharp later, by learning longer queries and keys.

# %% [markdown] tags=["90m", "3h", "slide"]
# ## No reading ahead
#
# A language model learns by guessing the next token at every position at once. If "hungry" could
# read "cat", it would not have to guess. So a token may read itself and what came before,
# and nothing later. A table of who may read whom is a **mask**, and this one is the **causal mask**.
#
# A model that is writing needs queries only for its newest tokens. So if there are fewer queries than keys, they are the **last** positions:
#
# ```text
#  4 queries, 4 keys        2 queries, 4 keys
#  position 0   ✓ · · ·
#  position 1   ✓ ✓ · ·
#  position 2   ✓ ✓ ✓ ·     position 2   ✓ ✓ ✓ ·
#  position 3   ✓ ✓ ✓ ✓     position 3   ✓ ✓ ✓ ✓
# ```

# %% [markdown]
# ### Exercise: the mask
#
# Return that table, with `True` for ✓. You may want `torch.arange(start, stop)`, which counts like
# `range`. For a vector `t`, `t[:, None]` is a column, and comparing a row with a column broadcasts to a whole matrix.

# %% tags=["exercise", "not-90m"]
from course_utils.core import causal_mask

# %% [markdown] tags=["hints"]
# - The keys are at positions 0 to `n_key - 1`. At which position is the first query?
# - Make the key positions a row and the query positions a column. A key is allowed if its position is `<=` the query's.

# %% [markdown] tags=["slide"]
# To hide a key, we overwrite its score before the softmax. `scores.masked_fill(where, number)` returns
# a copy with `number` wherever `where` is `True`, and `~` swaps `True` with `False`.

# %% [markdown] tags=["predict"]
# > **Predict.** In "hungry cat waited" every score is 1, and we overwrite each score for a later token with 0. How much of the first token's weight goes to the two later ones?

# %%
allowed = causal_mask(3, 3)
with_zero = torch.ones(3, 3).masked_fill(~allowed, 0).softmax(dim=-1)

# %% tags=["result"]
with_infinity = torch.ones(3, 3).masked_fill(~allowed, -torch.inf).softmax(dim=-1)
both = {"hidden with 0": with_zero, "hidden with −∞": with_infinity}
display(show.patterns(both, words, "A score of 0 lets the future leak in"))
claim("With 0, the first token reads the future.", with_zero[0, 1:].sum(), above=0.4)

# %% [markdown] tags=["explanation"]
# 42% of it. exp(0) is 1, so a score of 0 still gets weight. The only score that gets none is −∞, written `-torch.inf`.

# %% [markdown] tags=["slide"]
# A matrix of attention weights is called an attention **pattern**. Each row belongs to one query, the reader.
# Go along the row to see which keys it reads. Each row adds up to 1, and grey squares are the hidden future.

# %% [markdown] tags=["90m", "3h"]
# ## Put it together

# %% [markdown]
# ### Exercise: attention
#
# Do for every query at once what you did by hand for "waited", using `attention_scores` and `causal_mask`. A hidden key must get
# no weight at all, which takes a score of `-torch.inf`. Return the pattern as well as the output. Values may have a width of their own, `d_value`.

# %% tags=["exercise"]
from course_utils.core import attention

# %% [markdown] tags=["hints"]
# - There are four steps: scores, mask (only if `causal`), softmax, weighted sum.
# - `n_query` is `q.shape[-2]`. The mask says what is allowed, so fill where `~allowed`.
# - Each query's weights add up to 1, so the softmax takes `dim=-1`. The output is `pattern @ v`.

# %% [markdown] tags=["slide"]
# You have just written the best-known formula in the field. Papers use capitals for the matrices `q`, `k` and `v`, and $d_k$ for `d_head`.
#
# $$\text{Attention}(Q, K, V) = \text{softmax}\left(\frac{Q K^\top}{\sqrt{d_k}} + M\right) V$$
#
# The mask $M$, which they often leave unwritten, is 0 where a key is allowed and −∞ where it is hidden.

# %% [markdown] tags=["not-90m", "not-3h"]
# PyTorch has it built in. Compare the two, and then test what the mask promises, by replacing the last token's key and value.

# %% tags=["not-90m", "not-3h"]
torch.manual_seed(SEED)
q, k, v = torch.randn(7, 64), torch.randn(7, 64), torch.randn(7, 64)
output, _ = attention(q, k, v)
built_in = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
claim("This is PyTorch's attention.", torch.allclose(output, built_in, atol=1e-5))

k[-1], v[-1] = torch.randn(64), torch.randn(64)
moved = (attention(q, k, v)[0] - output).abs().amax(dim=-1) > 1e-6
claim(
    "Changing the last token moves only the last output.",
    moved.tolist() == [False] * 6 + [True],
)

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Where queries, keys and values come from
#
# So far we typed them in. In a model, all three are projections of the same tokens' vectors, `x`, so this is called **self-attention**.
# The three matrices `w_q`, `w_k` and `w_v` are the head's parameters. (People call parameters "weights" too. They are learned once, whereas attention weights are worked out afresh for every sequence.)

# %% [markdown]
# ### Exercise: one head
#
# A token's query, key and value must each depend on that token alone. Work out from the shapes how the matrices are applied, and use your `attention` for the rest.

# %% tags=["exercise", "not-90m", "not-3h"]
from course_utils.core import one_head

# %% [markdown] tags=["hints"]
# - The queries are `x @ w_q`.
# - Make the keys and values in the same way, and pass all three to `attention`.

# %% [markdown] tags=["diagram"]
# ![One head. The rows of x are projected to queries, keys and values. Queries and keys give scores, which are masked and turned by softmax into a pattern. The pattern weights a sum of the values.](../images/one_head.svg)

# %% [markdown] tags=["not-90m", "not-3h"]
# In the papers' notation, $Q = X W^Q$, $K = X W^K$ and $V = X W^V$. The first two decide *whom* a token reads, and the third decides *what* comes back.
# They are separate matrices because what a token looks for is seldom what it is: a verb looks for a noun.

# %% [markdown] tags=["not-90m", "slide"]
# Now for the whole sentence. A real model's dimensions have no names, but we can give ours some, and
# set the matrices by hand.

# %% tags=["not-90m"]
features = ["article", "adjective", "noun", "place word", "verb", "alive", "furniture"]
meanings = {
    "the": ["article"],
    "hungry": ["adjective"],
    "cat": ["noun", "alive"],
    "under": ["place word"],
    "table": ["noun", "furniture"],
    "waited": ["verb"],
}


def embed(tokens: list[str]) -> Tensor:
    known = [meanings.get(token.lower(), []) for token in tokens]  # a new word has no features
    return torch.tensor([[float(f in its) for f in features] for its in known])


sentence = "The hungry cat under the table waited".split()
x = embed(sentence)
show.matrices(x, "x: seven tokens, seven named features", rows=sentence, columns=features)

# %% [markdown] tags=["not-90m", "slide"]
# Each matrix has a row for each feature, which says what a token with that feature contributes.
# We want keys that say "noun" and "alive", a verb's query that asks for both, and values that say
# what kind of thing was found. We put 4s in `w_q` to make the query long, so that the best match wins clearly.


# %% tags=["not-90m"]
def matrix(rows: dict[str, list[float]]) -> Tensor:
    return torch.tensor([rows.get(feature, [0.0, 0.0]) for feature in features])


w_q = matrix({"verb": [4.0, 4.0]})
w_k = matrix({"noun": [1.0, 0.0], "alive": [0.0, 1.0]})
w_v = matrix({"alive": [1.0, 0.0], "furniture": [0.0, 1.0]})
title = "A verb's query asks for a noun that is alive"
columns = {"w_q": ["noun", "alive"], "w_k": ["noun", "alive"], "w_v": ["alive", "furniture"]}
show.matrices({"w_q": w_q, "w_k": w_k, "w_v": w_v}, title, rows=features, columns=columns)

# %% [markdown] tags=["predict", "not-90m"]
# > **Predict.** Only "waited" is a verb, so every other token's query is (0, 0). Whom does such a token read: nobody, everyone that it may, or only itself?

# %% tags=["not-90m"]
output, pattern = one_head(x, w_q, w_k, w_v)

# %% tags=["result", "not-90m"]
display(show.patterns(pattern, sentence, '"waited" finds "cat", and the rest take an average'))
print(f'"waited" gets back: alive {output[-1, 0]:.2f}, furniture {output[-1, 1]:.2f}')
claim('"waited" puts most of its weight on "cat".', pattern[-1, 2], above=0.9)

# %% [markdown] tags=["explanation", "not-90m"]
# Everyone that it may, equally. Its scores are all 0, yet its weights must add up to 1. A head cannot abstain.
#
# For "waited", "table" matches half of the query and "cat" matches all of it. Softmax turns that lead into a landslide.

# %% [markdown] tags=["predict", "not-90m", "not-3h"]
# > **Predict.** We keep the matrices, and reorder the words to "under the table the hungry cat waited". Does the output for "waited" change a lot, a little, or not at all?

# %% tags=["not-90m", "not-3h"]
reordered = "under the table the hungry cat waited".split()
new_output, new_pattern = one_head(embed(reordered), w_q, w_k, w_v)

# %% tags=["result", "not-90m", "not-3h"]
display(show.patterns(new_pattern, reordered, 'The weight follows "cat" to its new place'))
claim('"waited" gets exactly the same output.', torch.allclose(new_output[-1], output[-1]))

# %% [markdown] tags=["explanation", "not-90m", "not-3h"]
# Not at all. The last token reads the same set of keys and values, and a sum does not depend on the order of its terms.

# %% [markdown] tags=["not-90m", "not-3h", "slide"]
# A model that needs word order has to be given it. GPT-2 learns a vector for each position, and adds that to the token's embedding, as you will in lesson 04.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** You change one token's value, and leave the queries and keys alone. What can change?
# - [ ] The pattern, and every output that is made from it
#   The pattern is made from queries and keys only. Values come in afterwards.
# - [x] That token's output, and later ones
#   The same weights now multiply a different value, for every token that is allowed to read it.
# - [ ] Only that token's own output
#   A value is what a token hands to *others*. Any later token may read it.

# %% [markdown] tags=["quiz"]
# **2.** An untrained head has `d_head` of 256, and its author forgot the scale. What does a row of its pattern look like?
# - [ ] Its weights add up to about 16
#   Softmax makes them add up to 1, with or without a scale.
# - [ ] Its weights are spread almost evenly over the keys
#   That takes scores that are close together, and these are typically 16 apart or more.
# - [x] One key has almost all the weight
#   The scores have a typical size of √256 = 16, so the softmax saturates on whichever key was lucky.

# %% [markdown] tags=["quiz"]
# **3.** A trained head is given a new sentence. What stays the same?
# - [x] `w_q`, `w_k` and `w_v`
#   They are what it learned. Everything else is computed from them and the text.
# - [ ] The pattern
#   It is easy to confuse attention weights with learned weights. The pattern is made afresh from each text.
# - [ ] The keys and values, but not the queries
#   All three are projections of the text, so all three change with it.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - A head scores each query against every key, turns the scores into weights by softmax, and returns a weighted sum of the values.
# - The weights add up to 1, so a head cannot abstain: every query reads some token. Apart from the mask, a head knows nothing of word order.
# - The scores are divided by √`d_head`, and the causal mask sets the future's scores to −∞.

# %% [markdown]
# ## Sources
#
# - Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017), section 3.2.1: this formula, and the argument for the scale.
# - PyTorch's [`scaled_dot_product_attention`](https://docs.pytorch.org/docs/stable/generated/torch.nn.functional.scaled_dot_product_attention.html). With fewer queries than keys, its `is_causal` takes the queries to be the *first* positions, where ours takes the last.
