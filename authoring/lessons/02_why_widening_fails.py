# %% [markdown] tags=["title"]
# # 02 · Why widening fails
#
# > The **hungry** **cat** under the **table** waited
#
# **If one head is not enough, why not make it wider?**

# %% [markdown]
# To guess what follows "waited", it helps to know who waited (a cat), in what state (hungry), and
# where (under the table). "For scraps" needs all three, and all three must arrive in one row.
#
# The obvious plan is to give our head more room. In this lesson you will make it 768 wide, and find
# out exactly what that buys.
#
# *After this lesson (about 45 minutes) you can say what limits a single head, predict its score
# before you train it, and name the case where the limit does not apply.*

# %% tags=["seed"]
import torch
from torch import Tensor

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.experiments import Lookup, random_matrix

SEED = 0
one_head = recall("one_head")

# %% [markdown]
# ## One weight per token
#
# A pattern gives each token *one* weight, and that weight multiplies the token's whole value. It
# cannot take the first half of the value from "cat" and the second half from "hungry".
#
# (It is no trouble if "waited" wants one thing and "table" wants another, since each row has its own
# weights. The trouble is one row wanting two things.)
#
# The natural compromise is to read half of each. Call what a token has to tell us its **payload**.

# %% [markdown] tags=["predict"]
# > **Predict.** In "dog bites man", a row reads half of the biter and half of the bitten. Can it
# > tell that from "man bites dog"?

# %%
dog, man = torch.tensor([8.0, 0.0, 6.0, 2.0]), torch.tensor([0.0, 4.0, 2.0, 8.0])
half_each = torch.tensor([0.5, 0.5])
blends = [half_each @ torch.stack(biter_first) for biter_first in [(dog, man), (man, dog)]]
show.matrices(
    torch.stack([dog, man, *blends]),
    "A blend forgets which part came from whom",
    rows=["dog's payload", "man's payload", "blend: dog bites man", "blend: man bites dog"],
)

# %% [markdown]
# The blends are equal, so nothing that comes afterwards can tell them apart. Longer payloads would
# give longer blends, just as equal.
#
# Perhaps uneven weights would do better? To find out, we need a way to mark a partly right answer.
#
# ### Exercise: a score
#
# The **variance** of the target is its mean squared distance from its own mean: the error you would
# make by always guessing the mean. The share of it that a prediction removes is the **variance explained**.
#
# $$\text{variance explained} = 1 - \frac{\text{mean of } (\text{prediction} - \text{target})^2}{\text{variance of the target}}$$
#
# It is 1 for a perfect prediction, and 0 for one that knows nothing. `t.mean()` averages a whole tensor.

# %% tags=["exercise"]
from course_utils.core import variance_explained

# %% [markdown] tags=["hints"]
# - The top of the fraction is `((prediction - target) ** 2).mean()`.
# - The bottom is the same, with `target.mean()` as the prediction.

# %% [markdown]
# ## Be the head
#
# Imagine 4,000 sentences built like ours, each with its own adjective, subject and place. We stand
# in for them with random payloads. You choose the pattern. Then `lstsq` (least squares) finds the
# best possible matrix for turning your blend into each answer.

# %% [markdown] tags=["predict"]
# > **Predict.** Is there a setting that answers both questions? Try to reach the star.

# %% tags=["varies"]
torch.manual_seed(SEED)
payloads = torch.randn(4000, 3, 8)  # (sentence, [hungry, cat, table], 8 numbers)


def recovered(weights: Tensor, wanted: int) -> float:
    blend, answer = weights @ payloads, payloads[:, wanted]
    return variance_explained(blend @ torch.linalg.lstsq(blend, answer).solution, answer)


def be_the_head(hungry_score: float, cat_score: float, table_score: float) -> show.Picture:
    weights = torch.tensor([hungry_score, cat_score, table_score]).softmax(dim=-1)
    shares = {"Who waited?": recovered(weights, 1), "In what state?": recovered(weights, 0)}
    return show.two_questions(dict(zip(["hungry", "cat", "table"], weights)), shares)


show.explore(
    be_the_head,
    hungry_score=show.slider(-3, 3, 1, 0.25),
    cat_score=show.slider(-3, 3, 1.5, 0.25),
    table_score=show.slider(-3, 3, -3, 0.25),
)

# %% [markdown]
# Whatever one question gains, the other loses. In case you were just unlucky, here are 200 more tries.

# %% tags=["varies"]
torch.manual_seed(SEED)
tries = (2 * torch.randn(200, 3)).softmax(dim=-1)
best = max(recovered(weights, 0) + recovered(weights, 1) for weights in tries)
claim("No pattern recovers more than one answer's worth in all.", best, below=1.03)

# %% [markdown]
# ## Let training try
#
# A trained head might find something that we missed. So let us strip the problem down to a task
# that we can train on in seconds.
#
# There are 8 **source** rows. Each has an **address**, which is a 1 in a column of its own (a
# **one-hot** code), and a payload of 8 random numbers. A last row makes 3 **requests**, each naming a
# different address. Its target is those three payloads, side by side and in order.

# %% tags=["varies"]
torch.manual_seed(SEED)
task = Lookup(n_requests=3)
x, target = task.batch(1)
names = ["address", "payload", "request 0", "request 1", "request 2"]
asked = task.requested(x)[0].tolist()
show.matrices(
    dict(zip(names, x[0].clamp(-1.5, 1.5).split(8, dim=-1))),
    f"One example: the last row asks for the payloads of sources {asked}",
    rows=[f"source {i}" for i in range(8)] + ["last row"],
)

# %% [markdown]
# The model is your head, followed by an **output matrix**, `w_o`, that turns the blend into the 24
# numbers of the answer. **Training** nudges the four matrices, 600 times, in the direction that
# lowers the squared error. Every step has 128 new examples, so there is nothing to memorise.


# %%
def score_one_head(task: Lookup, width: int, steps: int = 600) -> float:
    torch.manual_seed(SEED)
    w_q, w_k, w_v = (random_matrix(task.d_model, width) for _ in range(3))
    w_o = random_matrix(width, task.d_out)

    def layer(x: Tensor) -> Tensor:
        return one_head(x, w_q, w_k, w_v)[0] @ w_o

    task.train(layer, [w_q, w_k, w_v, w_o], steps, label=f"One head of width {width}")
    return task.score(layer, variance_explained)


# %% [markdown]
# First make sure that the head can learn at all, by asking for just one payload.

# %% [markdown] tags=["predict"]
# > **Predict.** A payload is 8 numbers. What will heads of width 2, 4 and 8 score?

# %% tags=["varies"]
one_request = {width: score_one_head(Lookup(n_requests=1), width) for width in [2, 4, 8, 16]}
show.bars(
    {f"width {width}": score for width, score in one_request.items()},
    "With one request, width helps until the payload fits",
    x="variance explained",
    limit=1,
)

# %% [markdown]
# A head of width 2 carries 2 of the 8 numbers, and a head of width 8 carries them all. So width is
# worth something, and our training works.
#
# Now three requests. The answer is 24 numbers.

# %% [markdown] tags=["predict"]
# > **Predict.** Write down a score for width 8, for width 64 and for width 768. (The runs take about 15 seconds.)

# %% tags=["varies"]
three_requests = {width: score_one_head(task, width) for width in [2, 4, 8, 64, 768]}
show.curves(
    {"one request": one_request, "three requests": three_requests},
    "With three requests, one head stops at a third, however wide it is",
    x="width of the head",
    y="variance explained",
    guides={"one third": 1 / 3},
    log_x=True,
    y_range=(0, 1.05),
)

# %% [markdown]
# At width 768 the head has room for the answer 32 times over, and it does no better than at width 8.

# %% [markdown] tags=["predict"]
# > **Predict.** Perhaps it only needs longer. Will ten times the training help? (About 15 seconds.)

# %% tags=["varies"]
patient = score_one_head(task, width=32, steps=6000)
gap = max(abs(three_requests[width] - 1 / 3) for width in [8, 64, 768])
claim("With one request, width 8 is enough.", one_request[8], above=0.97)
claim("With three, widths 8, 64 and 768 all land within 0.03 of a third.", gap, below=0.03)
claim("Ten times the training ends at a third too.", patient, above=0.303, below=0.363)

# %% [markdown]
# ## Why a third
#
# Write the pattern's weights as $a_0, \dots, a_7$ and the payloads as $p_0, \dots, p_7$. Every source
# goes through the same `w_v`, so we can take that matrix outside the sum:
#
# $$a_0\,(p_0 W_v) + \dots + a_7\,(p_7 W_v) \;=\; \underbrace{(a_0\,p_0 + \dots + a_7\,p_7)}_{\text{8 numbers}}\;W_v$$
#
# (The addresses come along as well, but they say nothing about the payloads.) However many columns
# `w_v` has, it is only spreading out the same 8 numbers.
#
# The number of independent directions in a table is its **rank**. Fix a pattern, and collect the
# head's outputs for 1,000 sets of payloads.

# %% [markdown] tags=["predict"]
# > **Predict.** The table has 768 columns. What is its rank?

# %%
torch.manual_seed(SEED)
many_payloads = torch.randn(1000, 8, 8)  # (example, source, 8 numbers)
wide_values = many_payloads @ torch.randn(8, 768)
fixed_patterns = torch.randn(3, 8).softmax(dim=-1)

ranks = {}
for n_patterns in [1, 2, 3]:
    outputs = (fixed_patterns[:n_patterns] @ wide_values).flatten(1)
    ranks[n_patterns] = {"columns": outputs.shape[1], "rank": torch.linalg.matrix_rank(outputs)}
show.table(ranks, "patterns")

# %%
claim("Each pattern adds 8 to the rank.", all(ranks[n]["rank"] == 8 * n for n in ranks))

# %% [markdown]
# The target is 24 independent numbers, each with the same variance. A linear read-out of 8 numbers
# can account for at most 8 of them, and 8 / 24 is a third.
#
# This assumes that the pattern depends on the addresses alone. A head could in principle let the
# payloads sway its weights too, but in the runs above training gained nothing by it.
#
# The table also shows the way out. More width adds columns. More *patterns* add rank.
#
# ### Exercise: the ceiling
#
# Suppose there are `n_heads` heads, each with its own pattern and each wide enough, and `n_requests`
# payloads to fetch. Repeat the argument. What is the best possible score?

# %% tags=["exercise"]
from course_utils.core import ceiling

# %% [markdown] tags=["hints"]
# - How many independent numbers do the heads deliver? How many does the target hold?
# - The 8s cancel. And no number of heads can explain more than everything.

# %% [markdown]
# ## More heads, no more width
#
# ### Exercise: heads side by side
#
# Give each head its own three matrices and run them all on the same `x`. Then join their outputs into
# one long row for `w_o` to read. `torch.cat(list_of_tensors, dim=-1)` joins along the last axis.

# %% tags=["exercise"]
from course_utils.core import side_by_side

# %% [markdown] tags=["hints"]
# - Loop with `for w_q, w_k, w_v in heads`, and collect the outputs in a list.
# - `one_head` returns the output and the pattern. Keep only `[0]`.

# %% [markdown]
# To keep the contest fair, we fix the total width at 48 and divide it: one head of 48, two of 24,
# three of 16, and so on. Every model then has the same number of **parameters**, the numbers that
# training can change.


# %%
def score_heads(task: Lookup, n_heads: int, width: int = 48) -> dict[str, float]:
    torch.manual_seed(SEED)
    d_head = width // n_heads
    heads = [[random_matrix(task.d_model, d_head) for _ in "qkv"] for _ in range(n_heads)]
    w_o = random_matrix(n_heads * d_head, task.d_out)
    weights = [w for head in heads for w in head] + [w_o]

    def layer(x: Tensor) -> Tensor:
        return side_by_side(x, heads, w_o)

    task.train(layer, weights, label=f"{n_heads} × width {d_head}")
    score = task.score(layer, variance_explained)
    return {"d_head": d_head, "parameters": sum(w.numel() for w in weights), "score": score}


# %% [markdown] tags=["predict"]
# > **Predict.** Your `ceiling` says what is possible. Will training get there? And what about 24 heads,
# > each only 2 wide? (The next two cells take about 15 seconds each.)

# %% tags=["varies"]
runs = {n_heads: score_heads(task, n_heads) for n_heads in [1, 2, 3, 12]}

# %% tags=["varies"]
runs[24] = score_heads(task, 24)
show.table(runs, "heads")

# %% tags=["varies", "readme-figure"]
show.curves(
    {"trained, total width 48": {n_heads: run["score"] for n_heads, run in runs.items()}},
    "Same width, same parameters: three heads do what one cannot",
    x="number of heads",
    y="variance explained",
    guides={
        "the ceiling": {n_heads: ceiling(n_heads, 3) for n_heads in runs},
        "one head of width 768": three_requests[768],
    },
    log_x=True,
    y_range=(0, 1.05),
)

# %% tags=["varies"]
gap = max(abs(run["score"] - ceiling(n_heads, 3)) for n_heads, run in runs.items())
sizes = {run["parameters"] for run in runs.values()}
claim("Every run lands within 0.03 of the ceiling.", gap, below=0.03)
claim("Every run has the same number of parameters.", len(sizes) == 1)

# %% [markdown]
# This is why attention has many heads. It costs no parameters, and each head brings a pattern of its
# own. Even heads that are too narrow for a whole payload do well, because several can read the same
# source and carry a part each.
#
# To test the formula further, try `score_heads(Lookup(n_requests=4), n_heads=2)` in a new cell.
#
# ## Where the limit stops
#
# It is tempting to conclude that blending destroys information. That goes too far. Our blend was
# hopeless because all the payloads used the *same columns*.
#
# Suppose that each source already knew its role, and kept its payload in a slot for that role, with
# zeros in the other two slots.

# %% tags=["varies"]
torch.manual_seed(SEED)
slotted = Lookup(n_requests=3, slots=True)
x, target = slotted.batch(1)
wanted = x[0, slotted.requested(x)[0], 8:32]
with_blend = torch.cat([wanted, wanted.mean(dim=0, keepdim=True)])
show.matrices(
    dict(zip(["slot 0", "slot 1", "slot 2"], with_blend.split(8, dim=-1))),
    "Payloads in separate slots do not land on each other",
    rows=["1st wanted", "2nd wanted", "3rd wanted", "their blend"],
)

# %% [markdown] tags=["predict"]
# > **Predict.** What does one head of width 48 score now?

# %% tags=["varies"]
claim("With slots, one head fetches all three.", score_one_head(slotted, 48), above=0.97)

# %% [markdown]
# It only has to read a third of each, and let `w_o` multiply by three. The slots need not even be columns. Any
# directions that are close to perpendicular can be added and later taken apart, an idea known as
# **superposition**. If nouns and adjectives are stored in different directions, one head can fetch
# one of each.
#
# So the limit is not the blending. It is the single pattern, and it bites when the *reader* decides
# which source plays which role.
#
# A deep model has more ways round it. An early block can sort things into slots, and a later one can
# fetch again. And words come from a fixed list, unlike our random payloads, so a cleverer read-out than
# one matrix can learn to recognise "0.7 dog and 0.3 man". So there, one wide head is worse, not useless. The paper that introduced the
# transformer tried it on English-to-German translation, with the total width held at 512. (BLEU
# measures agreement with human translations, and higher is better.)
#
# | Heads | 1 | 4 | 8 | 16 | 32 |
# |:--|--:|--:|--:|--:|--:|
# | BLEU | 24.9 | 25.5 | 25.8 | 25.8 | 25.4 |
#
# One head is the worst, and very many narrow ones start to slip too.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** The task has 4 requests. You train 2 heads, each 512 wide. What score do you expect?
# - [ ] About 1, since there is plenty of room
#   Room was never the problem. Each head delivers one blend of the payloads, however wide it is.
# - [x] About 0.5
#   Two patterns deliver 16 independent numbers, out of the 32 that are wanted.
# - [ ] About 0.25, since the two heads will learn the same thing
#   They start from different random weights, and a copy would not lower the error. Two heads doubled the score above.

# %% [markdown] tags=["quiz"]
# **2.** Which of these is beyond a single head?
# - [ ] "waited" reads "cat", while "table" reads "under"
#   Those are different rows, and each row has its own weights.
# - [ ] "waited" reads two tokens that keep their payloads in different columns
#   That is the task with slots, which one head solved.
# - [x] "waited" reads two tokens that use the same columns, and `w_o` must recover both in full
#   One row of weights gives one blend, and the blend forgets which part came from whom.

# %% [markdown] tags=["quiz"]
# **3.** Why did three heads of width 16 beat one head of width 48?
# - [ ] They have three times the parameters
#   You counted them, and they are equal.
# - [ ] Small heads are easier to train
#   The single head trained perfectly well. It reached its ceiling, and ten times the training left it there.
# - [x] They have three softmaxes
#   Three sets of weights mean three different blends, kept apart until `w_o` reads them.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - A head gives each source one weight, which applies to everything that source offers.
# - Width sets how much a head can carry. The number of heads sets how many different blends a row can get.
# - On this task, H patterns chosen by address explain at most min(H, R) / R of R requests, and training gets there.
# - If the sources keep their payloads apart, one head is enough.

# %% [markdown]
# ## Sources
#
# - Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017): section 3.2.2 for the argument from averaging, and table 3 for the BLEU scores, which are on the development set.
# - Elhage et al., [Toy Models of Superposition](https://transformer-circuits.pub/2022/toy_model/index.html) (2022), on storing more features than there are columns.
