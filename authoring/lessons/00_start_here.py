# %% [markdown] tags=["title"]
# # 00 · Start here
#
# **GPT-2 has 12 attention heads in each of its blocks. Why not one big one?**

# %% [markdown]
# This course answers that by experiment. You will build a head, find a job that it cannot do, and fix it.
# Then GPT-2 writes text through your code. You need Python and matrix multiplication, and nothing about transformers.
#
# *After this lesson (about 20 minutes) you can work an exercise, and say what a tensor's shape means.*

# %% [markdown] tags=["contents"]
# | Lesson | The question |
# |:--|:--|
# | [01 One head](01_one_head.ipynb) | How does a word find the word it needs? |
# | [02 Why widening fails](02_why_widening_fails.ipynb) | What if it needs three? |
# | [03 Many heads](03_many_heads.ipynb) | What exactly is split? |
# | [04 Induction circuits](04_induction_circuits.ipynb) | What can two heads do in sequence? |
# | [05 The KV cache](05_kv_cache.ipynb) | Why redo old work for each new word? |
# | [06 Grouped-query attention](06_grouped_query_attention.ipynb) | Can heads share? |
# | [07 Your layer runs GPT-2](07_your_layer_runs_gpt2.ipynb) | Is this the real thing? |
# | [08 What heads learn](08_what_heads_learn.ipynb) | What do GPT-2's 144 heads do? |
# | [09 Heads are uneven](09_heads_are_uneven.ipynb) | Which would it miss? |
# | [10 Shrinking a real cache](10_shrinking_a_real_cache.ipynb) | What does saving memory cost? |
# | [11 Capstone of Part II](11_capstone.ipynb) | Can you use Parts I and II alone? |
# | [12 Masks and cross-attention](12_masks_and_cross_attention.ipynb) | What if texts differ in length? |
# | [13 Train your own](13_train_your_own.ipynb) | Does it hold on real text? |
# | [14 Long texts](14_long_texts.ipynb) | Must we keep all n² scores? |
# | [15 In the library](15_in_the_library.ipynb) | Can you replace the real thing? |
# | [16 What a head computes](16_what_a_head_computes.ipynb) | Can you find a circuit with no text? |
# | [17 Gradients](17_gradients.ipynb) | Why the square root? |
# | [18 Positions](18_positions.ipynb) | What if the text is longer than any in training? |
# | [19 Today's layers](19_todays_layers.ipynb) | Can you read this year's models? |
#
# Go in order, or take a short path.
#
# - **The core:** 00 to 06. This is Part I, in which you build attention.
# - **Inside real models:** 00 to 09. Part II, which studies GPT-2, runs from 07 to 11.
# - **For work and interviews:** 00 to 03, 05 to 07, 10, and 12 to 15. The last four are Part III.
#
# Lessons 16 to 19 are Part IV, under the hood. They are electives, and each says which lessons it needs.

# %% [markdown]
# Keep the [glossary](../docs/glossary.md) and the [sheet of shapes](../docs/shapes.md) to hand.

# %% [markdown] tags=["90m", "3h"]
# ## Check your set-up
#
# <span class="in-jupyter">Click the cell below and press **Shift+Enter**. That runs it and moves on to the next.</span>

# %%
from course_utils.exercises import check, claim, report
from course_utils import visuals as show

import math

import torch
from torch import Tensor

# %%
claim("PyTorch can multiply matrices.", (torch.ones(2, 3) @ torch.ones(3, 2) == 3).all())

# %% [markdown]
# <span class="in-jupyter">A green line means that you are ready.</span> Whenever a lesson says that an experiment shows something, `claim` tests that
# against the run itself. So in the notebook you can change whatever you like: if a claim stops holding, it will say so.

# %% [markdown] tags=["progress", "not-90m", "not-3h"]
# If you have been here before, the notebook's next cell links to where you left off.

# %% tags=["progress", "varies", "not-90m", "not-3h"]
report()

# %% [markdown] tags=["90m", "3h"]
# ## How exercises work

# %% [markdown] tags=["slide"]
# PyTorch keeps numbers in a **tensor**: a list of them (a **vector**), a table (a **matrix**), or a stack of matrices. A vector has one **axis** and a matrix has two.
# A vector of 3 numbers is said to have 3 **dimensions**, or to be 3 wide. (PyTorch's `dim=` means an axis.)

# %% [markdown]
# If you know NumPy, a tensor is an array. `@`, indexing, `.shape` and `.reshape` are the same, and these differ:
#
# | NumPy | PyTorch |
# |:--|:--|
# | `np.array([1.0, 2.0])`, `a.copy()` | `torch.tensor([1.0, 2.0])`, `t.clone()` |
# | `a.sum(axis=0, keepdims=True)` | `t.sum(dim=0, keepdim=True)` |
# | `a.max(axis=0)`, `a.size` | `t.amax(dim=0)`, `t.numel()` |
# | `a.swapaxes(0, 1)`, `np.concatenate` | `t.transpose(0, 1)`, `torch.cat` |

# %%
vector = torch.tensor([1.0, 2.0, 3.0])
vector * vector, vector.sum()

# %% [markdown]
# ### Exercise: the dot product
#
# The **dot product** of two vectors multiplies them entry by entry, and adds up the results. For
# `[1, 2]` and `[3, 4]` it is 1×3 + 2×4 = 11.
#
# <span class="in-jupyter">Get it wrong first, on purpose. Replace the `raise` line with `return a * b`, then run that cell
# and the `check` cell under it. Read what it says, and then put it right.</span>

# %% tags=["exercise"]
from course_utils.core import dot

# %% [markdown] tags=["hints"]
# - `a * b` gives the products.
# - Put the products in parentheses, and call `.sum()` on them.

# %% [markdown]
# In the notebook, once your answer is right, the rest of the lesson runs on it. Until then ours, the *reference*, stands in,
# so you are never stuck. <span class="in-jupyter">Later lessons fetch your answers, so save (**Ctrl+S**, or **⌘S**) before you move on.</span>
#
# At each **Predict**, commit to a guess before you go on. <span class="in-jupyter">A cell that would give the result away is
# collapsed, and runs with **Shift+Enter** like any other. Click it afterwards to read its code.</span>

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Tokens
#
# A **language model** reads some text and guesses what comes next. It reads in **tokens**, which are words or parts of words from a fixed list
# called the **vocabulary**. GPT-2 has 50,257.

# %% [markdown] tags=["predict", "not-90m", "not-3h"]
# > **Predict.** "The hungry cat under the table waited" is 7 words, and 7 tokens. How many tokens is "The famished ocelot pounced"?

# %% [markdown] tags=["explanation", "not-90m", "not-3h"]
# Eight: `The` `·fam` `ished` `·o` `cel` `ot` `·p` `ounced`, where the dot marks a space. A common word is one token, and a rare word is several.

# %% [markdown] tags=["slide"]
# The model keeps a vector for each token, called its **embedding**. So a **sequence** of tokens becomes a matrix, `x`, with one row for each token. A token's place in
# the sequence is its **position**, counted from 0. The vectors have `d_model` dimensions, which is 768 in GPT-2. Ours have 3, and are made up.

# %%
embeddings = {"the": [0.0, 0.0, 0.0], "cat": [1.0, 0.9, 0.0], "waited": [0.0, 0.0, 1.0]}
tokens, features = ["the", "cat", "waited"], ["alive", "furry", "action"]
x = torch.tensor([embeddings[token] for token in tokens])
show.matrices(x, "Each row is one token's vector", rows=tokens, columns=features)

# %% [markdown] tags=["90m", "3h", "slide"]
# ## The whole transformer
#
# A **transformer**, such as GPT-2, passes that matrix through a stack of **blocks**, which papers also call **layers**. In each, attention moves information between tokens, and then a small network, the **MLP**, works on each token alone.

# %% [markdown] tags=["diagram"]
# ![A whole transformer. Tokens become vectors. In each block, attention and then an MLP read the vectors and add to them. The last vector gives a score for every possible next token.](../images/transformer.svg)

# %% [markdown] tags=["slide"]
# A block does not replace a token's vector. It *adds* to it, and what it adds is its **write**. The running total is the **residual stream**. At the
# end, each vector is turned into a **score** for every token that might come next. Those scores are the **logits**.
#
# Here is a write that tells "waited" about the cat.

# %%
write = torch.zeros(3, 3)
write[2] = 0.5 * x[1]
tables = {"x": x, "the write": write, "x + write": x + write}
show.matrices(tables, "A block adds, and what was there stays", rows=tokens, columns=features)

# %% [markdown] tags=["slide"]
# Here we chose by hand which token to copy from. **Attention** makes that choice, with dot products and a softmax.

# %% [markdown] tags=["slide"]
# ## A dot product measures agreement
#
# A vector with two dimensions can be drawn as an arrow. The dot product, written $a \cdot b$, is greater the more nearly the arrows point the same way, and doubles if either arrow's length does. Turn `b`, and find where the dot product is largest, zero and negative.


# %% tags=["explorer"]
def two_arrows(angle: int, length: float) -> show.Picture:
    a = torch.tensor([2.0, 0.0])
    b = length * torch.tensor([math.cos(math.radians(angle)), math.sin(math.radians(angle))])
    return show.arrows({"a": a, "b": b}, f"The dot product is {float(dot(a, b)):z.2f}")


show.explore(two_arrows, angle=show.slider(0, 360, 45, 5), length=show.slider(0.5, 3, 2, 0.5))

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Softmax turns scores into weights
#
# Scores can be any size, but to divide something up we need weights that are positive and add up to 1, like probabilities. **Softmax** makes them, by taking `exp` of each score and dividing by the total.

# %% [markdown] tags=["predict"]
# > **Predict.** The scores 2, 1, 0 get the weights 0.67, 0.24, 0.09. What do 12, 11, 10 get? And 6, 3, 0?

# %%
scores = torch.tensor([[2.0, 1.0, 0.0], [12.0, 11.0, 10.0], [6.0, 3.0, 0.0]])
weights = [row.exp() / row.exp().sum() for row in scores]

# %% tags=["result"]
names, title = ["2, 1, 0", "12, 11, 10", "6, 3, 0"], "Only the gaps between scores matter"
show.matrices(
    torch.stack(weights), title, rows=names, columns=["1st", "2nd", "3rd"], y="scores"
)

# %% [markdown] tags=["explanation"]
# 12, 11, 10 get the very same weights. Adding 10 to every score multiplies every `exp` by the same factor, which the division cancels. Wider gaps, as in 6, 3, 0, give the winner nearly everything.

# %% [markdown] tags=["predict", "not-90m", "not-3h"]
# > **Predict.** We take `exp` of the scores 202, 201, 200, and divide by the total. What comes out?

# %% tags=["not-90m", "not-3h"]
large = torch.tensor([202.0, 201.0, 200.0])
large.exp() / large.exp().sum()

# %% [markdown] tags=["explanation", "not-90m", "not-3h"]
# `nan`, "not a number". `exp(200)` is too big for 32-bit numbers, so it becomes infinity, and infinity over infinity is undefined.

# %% [markdown] tags=["not-90m", "not-3h"]
# In a matrix, the entries of one row lie along the last axis, `dim=-1`. So `t.sum(dim=-1, keepdim=True)` gives each row's total, as a column. If you divide the matrix by that column, PyTorch repeats the column until the shapes fit.

# %% [markdown] tags=["not-90m", "slide"]
# Repeating a tensor along an axis of length 1, so that it fits another, is called **broadcasting**.

# %% [markdown]
# ### Exercise: softmax
#
# Write softmax so that each *row* adds up to 1, for any shape and any scores. In a shape, `...` stands for any axes, or none.

# %% tags=["exercise", "not-90m", "not-3h"]
from course_utils.core import softmax

# %% [markdown] tags=["hints"]
# - Start with `scores.exp()` divided by its row totals, and see what the check says.
# - Subtract each row's largest score, `amax`, before the `exp`. The weights stay the same.

# %% tags=["not-90m", "not-3h"]
same = torch.allclose(softmax(scores), scores.softmax(dim=-1))  # equal, apart from rounding
claim("This is PyTorch's own softmax.", same)

# %% [markdown] tags=["not-90m", "not-3h"]
# Papers write your function like this, for a vector of scores $s$.
#
# $$\text{softmax}(s)_i = \frac{e^{s_i}}{\sum_j e^{s_j}}$$
#
# Only the differences between the scores matter, so you may subtract any one number from all of them. Libraries subtract the largest, which keeps every `exp` at or below 1.

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Reading shapes
#
# Read a **shape** as a sentence. `(batch, position, d_model)` = `(2, 7, 3)` says: a **batch** of 2 sequences, each of 7 tokens,
# each a vector of 3 dimensions. `...` means any axes.
#
# `@` multiplies the last two axes, and repeats that for every axis in front.

# %% tags=["slide"]
batch, w = torch.zeros(2, 7, 3), torch.zeros(3, 5)
print("each vector projected: ", (batch @ w).shape)
print("each vector with each: ", (batch @ batch.transpose(-2, -1)).shape)
print("a new axis in front:   ", batch[None].shape)

# %% [markdown] tags=["slide"]
# `batch @ w` is a **projection**, or linear layer, which multiplies each token's vector by the same matrix. The numbers in `w` are **parameters**, which a model learns.
# The second product is the dot product of every token's vector with every other's.

# %% [markdown] tags=["predict", "not-90m", "not-3h"]
# > **Predict.** `None` in an index adds an axis of length 1, so `vector[:, None]` is a column, of shape `(3, 1)`. You add it to `vector`, of shape `(3,)`. Do you get three numbers, an error, or something else?

# %% tags=["not-90m", "not-3h"]
vector + vector[:, None]

# %% [markdown] tags=["explanation", "not-90m", "not-3h"]
# A 3 by 3 matrix. Shapes are lined up from the right, and a missing axis counts as length 1. So broadcasting repeats the vector downwards and the column across, with no warning.

# %% [markdown]
# ## Check yourself
#
# Click an answer to have it marked.

# %% [markdown] tags=["quiz"]
# **1.** Softmax is given the scores 0, 0 and 0. What comes out?
# - [ ] 0, 0 and 0
#   A score of 0 is not "nothing": exp(0) is 1. This will matter in the next lesson.
# - [x] A third each
#   Equal scores get equal weights, whatever their size.
# - [ ] An error, from dividing by zero
#   The total is taken after the exp, so it is 3.

# %% [markdown] tags=["quiz"]
# **2.** `x` has shape `(7, 768)` and `w` has shape `(768, 64)`. What does row 3 of `x @ w` depend on?
# - [ ] All 768 dimensions of all seven tokens
#   Multiplying on the right never mixes rows. Moving information between tokens takes attention.
# - [ ] The first 64 dimensions of token 3
#   Each of the 64 results is a dot product with the token's whole vector.
# - [x] All 768 dimensions of token 3
#   A projection reads one token's whole vector, and nothing from any other token.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - A sequence of tokens is a matrix with one vector for each token, and each block adds to those vectors.
# - A dot product scores how well two vectors agree.
# - Softmax turns scores into weights that are positive and add up to 1.
# - Broadcasting makes many wrong shapes fit, so a bug in attention often raises no error.

# %% [markdown]
# ## Sources
#
# - Elhage et al., [A Mathematical Framework for Transformer Circuits](https://transformer-circuits.pub/2021/framework/index.html) (2021), for the view of the residual stream as something that blocks read and write.
