# %% [markdown] tags=["title"]
# # 00 · Start here
#
# **GPT-2 has 12 attention heads in each of its blocks. Why not one big one?**

# %% [markdown]
# This course answers that by experiment. You will build a head, find a small job that it cannot
# do however wide you make it, and fix it. At the end, GPT-2 writes text through your code.
#
# You need Python and matrix multiplication. You need to know nothing about transformers.
#
# *After this lesson (about 20 minutes) you can work an exercise, and read a tensor's shape as a
# sentence.*
#
# | Lesson | The question | What you build |
# |:--|:--|:--|
# | [01 One head](01_one_head.ipynb) | How does a word find the word it needs? | attention |
# | [02 Why widening fails](02_why_widening_fails.ipynb) | What if it needs three? | a task that one head cannot learn |
# | [03 Many heads](03_many_heads.ipynb) | What exactly is split? | the multi-head layer |
# | [04 Induction circuits](04_induction_circuits.ipynb) | What can two heads do in sequence? | a circuit, by hand and by training |
# | [05 The KV cache](05_kv_cache.ipynb) | Why redo old work for each new word? | cached generation |
# | [06 Grouped-query attention](06_grouped_query_attention.ipynb) | Can heads share? | a smaller cache |
# | [07 Your layer runs GPT-2](07_your_layer_runs_gpt2.ipynb) | Is this the real thing? | GPT-2's forward pass |
# | [08 What heads learn](08_what_heads_learn.ipynb) | What do GPT-2's 144 heads do? | detectors for kinds of head |
# | [09 Heads are uneven](09_heads_are_uneven.ipynb) | Which would it miss? | three ways to remove a head |
# | [10 Shrinking a real cache](10_shrinking_a_real_cache.ipynb) | What does saving memory cost? | SmolLM2's attention, and a latent cache |
# | [11 Capstone](11_capstone.ipynb) | Can you do it alone? | a bug hunt, a design and a study |
#
# Lessons 00 to 06 need no network. The later ones download two small models, once.
# Keep the [glossary](../docs/glossary.md) and the [sheet of shapes and formulas](../docs/shapes.md) to hand.
#
# ## Check your set-up
#
# Click the cell below and press **Shift+Enter**. That runs it and moves on to the next.

# %%
import math

import torch
from torch import Tensor

from course_utils import visuals as show
from course_utils.exercises import check, claim, report

# %%
claim("PyTorch can multiply matrices.", (torch.ones(2, 3) @ torch.ones(3, 2) == 3).all())

# %% [markdown]
# A green line means you are ready. (If you got `ModuleNotFoundError`, close JupyterLab and start it
# with `python start.py` in the course's folder.)
#
# If you have been here before, the next cell shows what you have passed, and links to where you left off.

# %% tags=["varies"]
report()

# %% [markdown]
# You will see many green lines. Whenever a lesson says that an experiment shows something,
# `claim` tests it against the run you just made. Change any number you like: a claim that stops
# holding tells you so, and nothing breaks.
#
# Before each experiment you will see **Predict**. Stop there and commit to an answer, before you read
# the code below it, which often gives the result away. The guesses you get wrong are the ones that stick.
#
# ## How exercises work
#
# PyTorch keeps numbers in a **tensor**: a row of numbers, a table of them, or a stack of tables.
# Arithmetic on tensors goes number by number, and methods such as `.sum()` do what they say.

# %%
row = torch.tensor([1.0, 2.0, 3.0])
row * row, row.sum()

# %% [markdown]
# ### Exercise: the dot product
#
# The **dot product** of two rows multiplies them number by number and adds up the results. For
# `[1, 2]` and `[3, 4]` it is 1×3 + 2×4 = 11.
#
# Get it wrong first, on purpose. Replace the `raise` line with `return a * b`, then run that cell
# and the `check` cell under it. Read what it says, and then put it right.

# %% tags=["exercise"]
from course_utils.core import dot

# %% [markdown] tags=["hints"]
# - `a * b` gives the products.
# - Put the products in brackets, and call `.sum()` on them.

# %% [markdown]
# When your answer is right, `check` hands it back, and the rest of the lesson runs on your code.
# Until then it hands back ours, the *reference*, and says so. You are never stuck. Later lessons
# fetch your answers from these notebooks, so save (**Ctrl+S**, or **⌘S**) before you move on.
#
# The rest of this lesson is a primer. If you know tokens, softmax and the residual stream, go
# straight to [lesson 01](01_one_head.ipynb).
#
# ## Tokens are not words
#
# A **language model** reads some text and guesses what comes next. It reads in **tokens**, pieces
# from a fixed list called the **vocabulary**. A common word is one token, together with the space
# before it. A rare word is several. GPT-2 has 50,257 tokens, and cuts these two sentences like so:
#
# | Words | Tokens | The pieces |
# |--:|--:|:--|
# | 7 | 7 | `The` `·hungry` `·cat` `·under` `·the` `·table` `·waited` |
# | 4 | 8 | `The` `·fam` `ished` `·o` `cel` `ot` `·p` `ounced` |
#
# The dot marks a space. The first sentence stays with us for the whole course.
#
# ## A row per token
#
# The model keeps a row of numbers for every token in its vocabulary, called the token's
# **embedding**. A text becomes a table, `x`, with one row per token, in order. A token's place in
# that order is its **position**, counted from 0, and the width of a row is called `d_model`.
#
# GPT-2's rows are 768 wide and were learned. Ours are 3 wide and made up.

# %%
embeddings = {
    "the": [0.0, 0.0, 0.0],
    "cat": [1.0, 0.9, 0.0],
    "dog": [1.0, 0.8, 0.0],
    "table": [-1.0, 0.0, 0.0],
    "waited": [0.0, 0.0, 1.0],
}
tokens = ["the", "cat", "waited"]
x = torch.tensor([embeddings[token] for token in tokens])
show.matrices(x, "One row per token", rows=tokens, columns=["alive", "furry", "action"])

# %% [markdown]
# ## A dot product measures agreement
#
# A row of two numbers can be drawn as an arrow. Below, `a` stays put and you can turn and stretch `b`.

# %% [markdown] tags=["predict"]
# > **Predict.** At what angle is the dot product largest? Where is it zero?


# %%
def two_arrows(angle: int, length: float) -> show.Picture:
    a = torch.tensor([2.0, 0.0])
    b = length * torch.tensor([math.cos(math.radians(angle)), math.sin(math.radians(angle))])
    return show.arrows({"a": a, "b": b}, f"The dot product is {float(dot(a, b)):z.2f}")


show.explore(two_arrows, angle=show.slider(0, 360, 45, 15), length=show.slider(0.5, 3, 2, 0.5))

# %% [markdown]
# It is largest when the arrows point the same way, zero at a right angle, and negative when they
# oppose each other. It also grows with their length. (No sliders? You are reading a saved copy.
# They appear when you run the cell in JupyterLab.)
#
# A matrix product is many dot products at once. In `rows @ rows.T`, where `.T` swaps rows with
# columns, entry (i, j) is the dot product of row i with row j.

# %%
nouns = ["cat", "dog", "table"]
rows = torch.tensor([embeddings[noun] for noun in nouns])
title = "Cat agrees with dog, and not with table"
show.matrices(rows @ rows.T, title, rows=nouns, columns=nouns)

# %% [markdown]
# ## Softmax turns scores into shares
#
# Dot products can be any size, and either sign. Often we want shares of a whole: all positive, and
# adding up to 1. **Softmax** gets there in two steps. It takes `exp` of each score, which makes it
# positive, and divides by the total.
#
# $$\text{softmax}(s)_i = \frac{e^{s_i}}{e^{s_1} + \dots + e^{s_n}}$$
#
# (Below, `torch.stack` piles rows into a table.)

# %% [markdown] tags=["predict"]
# > **Predict.** What happens to the shares if you add 10 to every score? If you triple every score?

# %%
scores = torch.tensor([2.0, 1.0, 0.0])
versions = {"2, 1, 0": scores, "12, 11, 10": scores + 10, "6, 3, 0": scores * 3}
shares = torch.stack([s.exp() / s.exp().sum() for s in versions.values()])
title = "Only the gaps between scores matter"
show.matrices(shares, title, rows=list(versions), columns=["1st", "2nd", "3rd"], y="scores")

# %% [markdown]
# Adding changes nothing. Multiplying widens the gaps, and the winner takes nearly everything.
#
# ### Exercise: softmax
#
# Write softmax for a tensor of any shape, so that each *row* adds up to 1. Three things will help.
#
# - A tensor's directions are its **axes**, which PyTorch calls `dim`. Rows run along the last, `dim=-1`.
# - `t.sum(dim=-1, keepdim=True)` gives each row's total, in a column. When you divide by that column,
#   PyTorch repeats it across the rows' width. This is called **broadcasting**.
# - `exp(200)` is too big for PyTorch's usual 32-bit numbers, and your function must cope with such scores. Use what you just
#   saw about adding. `t.amax(dim=-1, keepdim=True)` gives each row's largest number.

# %% tags=["exercise"]
from course_utils.core import softmax

# %% [markdown] tags=["hints"]
# - Start with `scores.exp()` divided by its row totals, and see what the check says.
# - Subtract each row's largest score before the `exp`. The shares stay the same, and nothing is above `exp(0)`.

# %% [markdown]
# Computers round, so we compare results with `torch.allclose`, which means "equal, apart from rounding".

# %%
table = torch.stack(list(versions.values()))
claim("This is PyTorch's own softmax.", torch.allclose(softmax(table), table.softmax(dim=-1)))

# %% [markdown]
# ## The residual stream
#
# A **transformer**, the kind of model that GPT-2 is, passes the table `x` through a stack of
# **blocks**. A block does not replace the table. It reads it, works something out, and *adds* the
# result, which we call its **write**. This running total is the **residual stream**.
#
# Here is a write that tells "waited" about the cat.

# %%
write = torch.zeros(3, 3)
write[2] = 0.5 * x[1]
show.matrices(
    {"x": x, "the write": write, "x + write": x + write},
    "A block adds to a row, and what was there stays",
    rows=tokens,
    columns=["alive", "furry", "action"],
)

# %% [markdown]
# We chose by hand which row to copy from. **Attention** is the part of a block that makes that
# choice, and it is the only part that moves anything between rows. After the last block, each row
# is used to guess the token that follows it.
#
# ## Reading shapes
#
# A tensor's **shape** lists the length of each axis. Most bugs in attention are bugs of shape, so
# read each one as a sentence. `(batch, position, d_model)` = `(2, 7, 3)` says: a **batch** of 2
# texts, each of 7 tokens, each a row of 3 numbers.
#
# `@` multiplies the last two axes, and repeats that for every axis in front.

# %% [markdown] tags=["predict"]
# > **Predict** each line below. As with lists, −1 means the last and −2 the one before it.

# %%
texts = torch.zeros(2, 7, 3)
w = torch.zeros(3, 5)
print("texts @ w:          ", (texts @ w).shape)
print("last two swapped:   ", texts.transpose(-2, -1).shape)
print("each row with each: ", (texts @ texts.transpose(-2, -1)).shape)
print("a new axis in front:", texts[None].shape)
print("the last length:    ", texts.shape[-1])

# %% [markdown]
# The first gives every row a new width and leaves the rows apart, and is called a **projection**. The
# third compares every token with every other in the same text. Attention is made of those two moves
# and a softmax.
#
# The numbers in a matrix like `w` are a model's **weights**. They start out random. **Training** then
# nudges them, over and over, in whichever direction makes the model's guesses a little less wrong.
#
# We write `...` in a shape for "any axes, or none", as in `(..., position, d_model)`.
#
# ## Check yourself
#
# Click an answer to have it marked.

# %% [markdown] tags=["quiz"]
# **1.** Softmax is given the scores 0, 0 and 0. What comes out?
# - [ ] 0, 0 and 0
#   A score of 0 is not "nothing": exp(0) is 1. This will matter in the next lesson.
# - [x] A third each
#   Equal scores get equal shares, whatever their size.
# - [ ] An error, from dividing by zero
#   The total is taken after the exp, so it is 3.

# %% [markdown] tags=["quiz"]
# **2.** `x` has shape `(7, 768)` and `w` has shape `(768, 64)`. What does row 3 of `x @ w` depend on?
# - [ ] All seven tokens
#   Multiplying on the right never mixes rows. Moving things between rows takes attention.
# - [ ] The first 64 numbers of token 3
#   Each of the 64 results is a dot product with the whole row.
# - [x] All 768 numbers of token 3, and no other token
#   A projection reads a whole row, and only that row.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Text is a table with a row per token. Blocks add to it.
# - A dot product scores how well two rows agree.
# - Softmax turns scores into shares, and only the gaps between scores matter.

# %% [markdown]
# ## Sources
#
# - Elhage et al., [A Mathematical Framework for Transformer Circuits](https://transformer-circuits.pub/2021/framework/index.html) (2021), for the view of the residual stream as something that blocks read and write.
