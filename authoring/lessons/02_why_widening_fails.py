# %% [markdown] tags=["title"]
# # 02 · Why widening fails
#
# > The **hungry** **cat** under the **table** waited
#
# **If one head is not enough, why not make it wider?**

# %% [markdown] tags=["90m", "3h", "slide"]
# To guess what follows "waited", it helps to know who waited (a cat), in what state (hungry), and
# where (under the table). All three must arrive in one token's vector.
#
# The obvious plan is to give our head more room, so you will make it 768 wide.

# %% [markdown]
# *After this lesson (about 40 minutes) you can say what limits a single head, and when that limit applies. It builds on lesson 01.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import Lookup, random_matrix

import torch
from torch import Tensor

SEED = 0
one_head = recall("one_head")

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Two things at once, by hand
#
# In "dog bites man", a later token wants to know both the biter and the bitten. A head has one attention weight for
# each token, so the natural plan is to read half of each.

# %% [markdown] tags=["predict"]
# > **Predict.** The dog's value is (8, 2) and the man's is (0, 6). One head reads half of the biter and half of the bitten. What does it output for "dog bites man", and what for "man bites dog"?

# %%
dog, man = [8.0, 2.0], [0.0, 6.0]
news = torch.tensor([[dog, man], [man, dog]])  # two sentences, each with the biter first
half_each = torch.tensor([0.5, 0.5]) @ news

# %% tags=["result"]
headlines = ["dog bites man", "man bites dog"]
display(
    show.matrices(half_each, "An even sum forgets which part came from whom", rows=headlines)
)
claim("The two outputs are equal.", torch.equal(half_each[0], half_each[1]))

# %% [markdown] tags=["explanation"]
# Both are (4, 4), so nothing that comes afterwards can tell them apart. Uneven weights would separate these two sentences, but many other pairs of values would still give the same output.

# %% [markdown] tags=["slide"]
# Now try two heads, each with its own attention weights. `torch.cat` **concatenates** their outputs, which means laying them end to end.

# %%
reads_biter = torch.tensor([1.0, 0.0]) @ news
reads_bitten = torch.tensor([0.0, 1.0]) @ news
two_heads = torch.cat([reads_biter, reads_bitten], dim=-1)

# %% tags=["result"]
columns = ["head 0", "head 0", "head 1", "head 1"]
title = "Two heads bring back both, and keep them apart"
display(show.matrices(two_heads, title, rows=headlines, columns=columns))
claim("Each sentence arrives whole, and in order.", torch.equal(two_heads, news.reshape(2, 4)))

# %% [markdown] tags=["slide"]
# That is **multi-head attention**. One last projection, the **output matrix** `w_o`, turns the concatenated outputs into whatever is wanted.

# %% [markdown]
# ### Exercise: heads side by side
#
# Do the same with real heads. Each has its own three matrices, and they all read the same `x`. The shape of `w_o` tells you how their outputs must be combined.

# %% tags=["exercise", "not-90m", "not-3h"]
from course_utils.core import side_by_side

# %% [markdown] tags=["hints"]
# - Loop with `for w_q, w_k, w_v in heads`, and collect the outputs in a list.
# - `one_head` returns the output and the pattern. Keep only `[0]`, and join along the last axis.

# %% [markdown] tags=["3h", "90m", "slide"]
# ## How close can one head get?
#
# To score a partly right answer we use **variance explained**, which is 1 for a perfect prediction and 0 for a useless one.

# %% [markdown]
# ### Exercise: variance explained
#
# The **mean squared error** is the average of (prediction − target)². Compare a prediction's error with the error of the laziest guess, the target's own mean.
# Find the formula that gives these scores when the target is `[1, 5]`.
#
# | Prediction | Mean squared error | Variance explained |
# |:--|--:|--:|
# | `[1, 5]` | 0 | 1 |
# | `[2, 4]` | 1 | 0.75 |
# | `[3, 3]` | 4 | 0 |

# %% tags=["exercise", "not-90m", "not-3h"]
from course_utils.core import variance_explained

# %% [markdown] tags=["hints"]
# - You need two errors: the prediction's, and that of guessing `target.mean()` everywhere. The second is the target's **variance**.
# - Their ratio is 0, 0.25 and 1 in the table.

# %% [markdown] tags=["not-90m", "slide"]
# Now you choose the attention weights for "waited". In each of 8,000 trials, "hungry", "cat" and "table" get new random values. "Who waited?" asks for the value of "cat", and "In what state?" for that of "hungry".
# We read each answer out of your weighted sum with the best possible `w_o`.

# %% [markdown] tags=["predict", "not-90m"]
# > **Predict.** Reading only "cat" explains all the variance of the first answer, and none of the second. With the best attention weights, how large can the sum of the two be?

# %% tags=["explorer", "varies", "not-90m"]
torch.manual_seed(SEED)
studied, unseen = torch.randn(2, 8000, 3, 8)  # (sentence, [hungry, cat, table], dimension)


def recovered(weights: Tensor, wanted: int) -> float:
    """Find the best matrix on some sentences, by least squares, and test it on others."""
    best = torch.linalg.lstsq(weights @ studied, studied[:, wanted]).solution
    return variance_explained(weights @ unseen @ best, unseen[:, wanted])


def be_the_head(hungry: float, cat: float, table: float) -> show.Picture:
    weights = torch.tensor([hungry, cat, table]).softmax(dim=-1)
    scores = {"Who waited?": recovered(weights, 1), "In what state?": recovered(weights, 0)}
    return show.two_questions(dict(zip(["hungry", "cat", "table"], weights)), scores)


tries = (2 * torch.randn(100, 3)).softmax(dim=-1)
most = max(recovered(weights, 0) + recovered(weights, 1) for weights in tries)
claim("Of 100 random patterns, none beats 1 by more than noise.", most, below=1.03)
starts = {"hungry": 1, "cat": 1.5, "table": -3}
show.explore(be_the_head, **{word: show.slider(-3, 3, at, 0.25) for word, at in starts.items()})

# %% [markdown] tags=["explanation", "not-90m"]
# 1, and no more. Whatever one question gains, the other gives up, because an attention weight multiplies a token's whole value.

# %% [markdown] tags=["90m", "3h"]
# ## Let training try
#
# A **loss** says how wrong a model is, and its
# **gradient** says how fast the loss rises with each parameter. Training moves every parameter a small step the other way, and repeats.

# %% tags=["slide"]
w = torch.tensor(0.0, requires_grad=True)  # one parameter, which PyTorch is to keep track of
for _ in range(5):
    loss = (2 * w - 6) ** 2  # we want 2 * w to be 6
    (gradient,) = torch.autograd.grad(loss, w)
    print(f"w {w:.2f}   loss {loss:5.2f}   gradient {gradient:6.2f}")
    w = w - 0.1 * gradient

# %% [markdown] tags=["slide"]
# We do that for whole matrices, on a task called `Lookup`.
# Each of 8 tokens holds an **address**, which is a 1 in a dimension of its own, and a **payload** of 8 random numbers.
# A ninth token requests some addresses, and must output their payloads in order.

# %% tags=["result", "varies"]
torch.manual_seed(SEED)
example, _ = Lookup(n_requests=3).batch(1)
names = ["address", "payload", "request 0", "request 1", "request 2"]
asked = Lookup(n_requests=3).requested(example)[0].tolist()
show.matrices(
    dict(zip(names, example[0].clamp(-1.5, 1.5).split(8, dim=-1))),
    f"One example: the last token asks for the payloads of tokens {asked}",
    rows=[f"token {i}" for i in range(8)] + ["last token"],
)

# %% [markdown]
# This function trains `side_by_side` from random parameters, and gives its variance explained on new examples.


# %%
def trained_score(task: Lookup, n_heads: int, d_head: int, steps: int = 200) -> float:
    torch.manual_seed(SEED)
    heads = [[random_matrix(task.d_model, d_head) for _ in "qkv"] for _ in range(n_heads)]
    w_o = random_matrix(n_heads * d_head, task.d_out)

    def layer(x: Tensor) -> Tensor:
        return side_by_side(x, heads, w_o)

    task.train(layer, [w for head in heads for w in head] + [w_o], steps)
    return task.score(layer, variance_explained)


# %% [markdown] tags=["predict"]
# > **Predict.** With one request, a head of width 8 scores 1. With three requests, the answer is 24 numbers. What does one head score at widths 8, 64 and 768? <span class="in-jupyter">(About 20 seconds.)</span>

# %%
one, three = Lookup(n_requests=1), Lookup(n_requests=3)
one_request = {width: trained_score(one, 1, width) for width in [2, 4, 8]}
three_requests = {width: trained_score(three, 1, width) for width in [2, 8, 64, 768]}
patient = trained_score(three, 1, 24, steps=2000)  # ten times the training

# %% tags=["result", "varies"]
lines = {"one request": one_request, "three requests": three_requests}
title = "With three requests, one head stops at a third, however wide it is"
axes = {"x": "width of the head", "y": "variance explained", "y_range": (0, 1.05)}
display(show.curves(lines, title, guides={"one third": 1 / 3}, log_x=True, **axes))

gap = max(abs(three_requests[width] - 1 / 3) for width in [8, 64, 768])
claim("With one request, width 8 is enough.", one_request[8], above=0.97)
claim("With three, widths 8, 64 and 768 all land within 0.03 of a third.", gap, below=0.03)
claim("Ten times the training ends at a third too.", patient, above=0.303, below=0.363)

# %% [markdown] tags=["explanation"]
# A third, at all three widths. Width helps until one payload fits, and then buys nothing, even with room for the answer 32 times over, because a head makes only one weighted sum.

# %% [markdown] tags=["90m", "3h", "slide"]
# ## Dividing the width
#
# To compare numbers of heads fairly, we fix the total width at 48 and divide it: one head of 48, two of 24, and so on.
# Every layer then has the same number of parameters.

# %% [markdown]
# ### Exercise: the ceiling
#
# From what you have seen, what is the best score for `n_heads` wide heads on `n_requests` requests, if the payloads do not affect the attention weights?

# %% tags=["exercise", "not-90m", "not-3h"]
from course_utils.core import ceiling

# %% [markdown] tags=["hints"]
# - How many payloads' worth does one pattern bring back? How many are wanted?
# - No number of heads can explain more than everything.

# %% [markdown] tags=["predict"]
# > **Predict.** Twelve heads are each only 4 wide, which is half a payload. On three requests, do they score near 1, near 0.5, or near a third?

# %%
by_heads = {n: trained_score(three, n, 48 // n) for n in [1, 2, 3, 12]}

# %% tags=["result", "varies", "readme-figure"]
title = "Same width, same parameters: three heads do what one cannot"
limits = {n_heads: ceiling(n_heads, 3) for n_heads in by_heads}
guides = {"the best possible": limits, "one head of width 768": three_requests[768]}
axes = {"x": "number of heads", "y": "variance explained", "y_range": (0, 1.05)}
lines = {"trained, total width 48": by_heads}
display(show.curves(lines, title, guides=guides, log_x=True, **axes))

gap = max(abs(by_heads[n_heads] - limits[n_heads]) for n_heads in by_heads)
claim("Every run lands within 0.03 of the best possible.", gap, below=0.03)

# %% [markdown] tags=["explanation"]
# Near 1. Two narrow heads can read the same token, and carry half of its payload each.

# %% [markdown] tags=["slide"]
# ## What the limit rests on
#
# A head computes one weighted sum for each query. With attention weights $a_j$, token vectors $x_j$ and the value matrix $W^V$, its output is
#
# $$\sum_j a_j \,(x_j W^V) = \Big(\sum_j a_j\, x_j\Big) W^V$$
#
# So the tokens are mixed *before* the head's width comes into it, and no width can return more than the mixture holds. Our payloads share the same 8 dimensions, so their mixture holds 8 of the 24 numbers that are wanted.
# Each extra head makes another mixture, and at a fixed total width it costs no parameters. That is why attention has many heads.

# %% [markdown] tags=["slide"]
# Two things kept our mixture from being taken apart. The payloads were **arbitrary real numbers**, so that many triples give the same sum, and the **read-out was linear**: just the matrix `w_o`.
#
# Now we change both. One head mixes three words from a vocabulary of 1,000, with weights 4/7, 2/7 and 1/7. Each word's value is a fixed random vector, as wide as the head.
# We pick the word that best matches the sum, subtract its part, and repeat. No matrix can pick a best, so this read-out is **nonlinear**.


# %%
def all_three_recovered(width: int) -> Tensor:
    torch.manual_seed(SEED)
    vocabulary = torch.nn.functional.normalize(torch.randn(1000, width))  # each of length 1
    words, weights = torch.randint(1000, (2000, 3)), torch.tensor([4, 2, 1]) / 7
    remainder, found = weights @ vocabulary[words], []
    for weight in weights:
        found.append((remainder @ vocabulary.T).argmax(dim=-1))  # the nonlinear step
        remainder = remainder - weight * vocabulary[found[-1]]
    return (torch.stack(found, dim=1) == words).all(dim=1).float().mean()


# %% [markdown] tags=["predict"]
# > **Predict.** At width 8, all three words come back in order about one time in five. What width gets nine in ten: 16, 64 or 1,000?

# %%
by_width = {width: all_three_recovered(width) for width in [4, 8, 16, 64]}

# %% tags=["result", "varies"]
title = "For words from a vocabulary, a wider head does help"
axes = {"x": "width of the head", "y": "share of sums read correctly", "y_range": (0, 1.05)}
display(show.curves({"one head": by_width}, title, log_x=True, **axes))
claim("At width 8, most sums are misread.", by_width[8], below=0.35)
claim("At width 16, one head delivers all three words.", by_width[16], above=0.9)

# %% [markdown] tags=["explanation"]
# 16 is enough, and the unequal weights record the order.

# %% [markdown] tags=["slide"]
# With more dimensions, random vectors are more nearly perpendicular, so they disturb each other less in a sum. Storing things that way is called **superposition**. Real models lie between our two tasks, and lessons 03 and 13 test heads on those.

# %% [markdown] tags=["slide"]
# ## Optional: the limit, measured by rank
#
# The number of independent directions among some vectors is their **rank**.
# We fix some patterns, and measure the rank of their outputs on 1,000 sets of payloads.

# %%
torch.manual_seed(SEED)
wide_values = torch.randn(1000, 8, 8) @ torch.randn(8, 768)  # (example, token, 768)
fixed_patterns = torch.randn(3, 8).softmax(dim=-1)

ranks = {}
for n_patterns in [1, 2, 3]:
    outputs = (fixed_patterns[:n_patterns] @ wide_values).reshape(1000, -1)
    ranks[n_patterns] = {
        "dimensions": outputs.shape[1],
        "rank": torch.linalg.matrix_rank(outputs),
    }
claim("Each pattern adds 8 to the rank.", all(ranks[n]["rank"] == 8 * n for n in ranks))
show.table(ranks, "patterns")

# %% [markdown]
# Multiplying by `w_o` cannot raise the rank. But if each payload has dimensions of its own, as in `Lookup(slots=True)`, the parts of the sum never overlap.

# %% tags=["varies"]
with_slots = trained_score(Lookup(n_requests=3, slots=True), n_heads=1, d_head=48)
claim("With separate dimensions, one head fetches all three.", with_slots, above=0.97)

# %% [markdown] tags=["90m", "3h"]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** `Lookup` has 4 requests. You train 2 heads, each 512 wide. What score do you expect?
# - [ ] About 1, as there is plenty of room
#   Each head delivers one weighted sum of the payloads, however wide it is.
# - [x] About 0.5, as each head fetches one
#   Two patterns bring back two payloads' worth, of the four that are wanted.
# - [ ] About 0.25, as both heads learn the same
#   They start from different random parameters, and a copy would not lower the loss.

# %% [markdown] tags=["quiz", "not-90m", "not-3h"]
# **2.** Which of these is beyond a single head, however wide, whose output is read by a matrix?
# - [ ] "waited" fetches the value of "cat", while "table" fetches the value of "under"
#   Those are different queries, and each query has its own row of attention weights.
# - [ ] "waited" fetches two values that use different dimensions
#   They do not overlap in the sum, so a matrix can take them apart again.
# - [x] "waited" fetches two arbitrary values that use the same dimensions
#   Many different pairs give the same weighted sum, so no read-out can tell which pair it was.

# %% [markdown] tags=["quiz", "not-90m", "not-3h"]
# **3.** Why did three heads of width 16 beat one head of width 48?
# - [x] They compute three softmaxes
#   Three patterns make three different sums, which are kept apart until `w_o` reads them.
# - [ ] They have more parameters
#   Both have a total width of 48, so their matrices hold equally many numbers.
# - [ ] They are easier to train
#   The single head reached its ceiling, and ten times the training got no further.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - A head gives each token one attention weight, which applies to the token's whole value.
# - If values are arbitrary, share their dimensions, and are read by a matrix, a head fetches one value's worth at any width.
# - Width does help when the values come from a vocabulary, and a nonlinear step reads the sum.

# %% [markdown]
# ## Sources
#
# - Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017): section 3.2.2, for the argument from averaging.
# - Elhage et al., [Toy Models of Superposition](https://transformer-circuits.pub/2022/toy_model/index.html) (2022), on storing more features than there are dimensions.
