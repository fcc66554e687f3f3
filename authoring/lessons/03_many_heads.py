# %% [markdown] tags=["title"]
# # 03 · Many heads
#
# **GPT-2 splits 768 numbers among 12 heads. Which 768 numbers?**

# %% [markdown]
# Many explanations say that each head gets a twelfth of the token's row. You will test that by
# measurement. On the way, you will turn your loop over heads into the
# layer that real models use.
#
# *After this lesson (about 45 minutes) you can write a multi-head layer, spot a reshape that
# scrambles it, and say what an extra head costs.*

# %% tags=["seed"]
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.experiments import Lookup, random_matrix, time_each

SEED = 0
attention = recall("attention")
side_by_side = recall("side_by_side")

# %% [markdown]
# ## Heads as a loop
#
# You already have multi-head attention: it is `side_by_side`, from lesson 02. Here it is on seven
# random rows of width 12, with 3 heads of width 4.

# %%
torch.manual_seed(SEED)
sentence = "The hungry cat under the table waited".split()
x = torch.randn(1, 7, 12)  # (batch, position, d_model)
heads = [[torch.randn(12, 4) / 3 for _ in "qkv"] for _ in range(3)]
w_o = torch.randn(12, 12) / 3

from_the_loop = side_by_side(x, heads, w_o)
from_the_loop.shape

# %% [markdown]
# The loop makes nine small projections. Computers prefer a few large ones, so lay the three heads'
# query matrices side by side as one matrix, and do the same for keys and values.

# %% [markdown] tags=["predict"]
# > **Predict.** Where in `x @ w_q` will you find head 1's queries?

# %%
w_q = torch.cat([head[0] for head in heads], dim=1)  # (12, 12)
w_k = torch.cat([head[1] for head in heads], dim=1)
w_v = torch.cat([head[2] for head in heads], dim=1)
its_own = x @ heads[1][0]
claim("They are columns 4 to 7.", torch.allclose((x @ w_q)[..., 4:8], its_own, atol=1e-5))

# %% [markdown]
# So one product makes every head's queries, and all that is left is to deal out its columns. Your
# `attention` accepts any axes in front of the last two. Give each head its own table along a new
# axis, and one call will run them all.
#
# ## Dealing out the columns
#
# We have `(batch, position, 12)` and want `(batch, 3, position, 4)`. The method `reshape` will turn a
# tensor into any shape with as many numbers. To see where they go, we label each number with the
# token it belongs to.

# %% [markdown] tags=["predict"]
# > **Predict.** Each head should get one row from each token. Does it?

# %%
four_tokens = ["The", "cat", "sat", "up"]
owner = torch.arange(4)[None, :, None].expand(1, 4, 12)  # (batch, position, 12)


def show_heads(split: Tensor, title: str) -> show.Picture:
    tables = {f"head {h}": split[0, h] for h in range(3)}
    return show.matrices(tables, title, categories=four_tokens, y="position")


show_heads(owner.reshape(1, 3, 4, 4), "Right shape, scrambled tokens")

# %% [markdown]
# Head 0 has three pieces of "The", posing as three tokens, and has never heard of "sat". No error is
# raised.
#
# `reshape` never moves a number. It reads them off in order, last axis fastest, and only changes where
# the breaks fall. So it can cut one axis into two, or join two neighbours. To change the *order* of
# the axes you need `transpose(i, j)`, which swaps axes `i` and `j`.
#
# ### Exercise: split
#
# Cut first, and then swap.

# %% tags=["exercise"]
from course_utils.core import split_heads

# %% [markdown] tags=["hints"]
# - `batch, position, width = x.shape`, and `d_head` is `width // n_heads`.
# - Reshape to `(batch, position, n_heads, d_head)`. Which two axes are then in the wrong order?

# %%
show_heads(split_heads(owner, 3), "Cut, then swapped: every head has every token")

# %% [markdown]
# ### Exercise: merge
#
# After attention, the heads' outputs go back side by side. Undo the two steps, in reverse order.

# %% tags=["exercise"]
from course_utils.core import merge_heads

# %% [markdown] tags=["hints"]
# - `reshape` can only join neighbours, and `n_heads` is not next to `d_head` yet.
# - Swap axes 1 and 2, then reshape to `(batch, position, n_heads * d_head)`.

# %% [markdown] tags=["predict"]
# > **Predict.** An obvious test is that merging undoes splitting. Would it catch the plain `reshape`?

# %%
claim("The right pair passes that test.", torch.equal(merge_heads(split_heads(x, 3)), x))
claim("So does the wrong pair.", torch.equal(x.reshape(1, 3, 7, 4).reshape(1, 7, 12), x))

# %% [markdown]
# The two faults cancel, with all the damage done in between. That is why each was marked alone.
#
# ## The layer
#
# We say **layer** for the attention part of one block: all its heads, and `w_o`.

# %% [markdown] tags=["diagram"]
# ![Twelve heads each read the whole residual stream. Their outputs are joined and multiplied by w_o, and one write is added back to the stream.](../images/many_heads.svg)

# %% [markdown]
# ### Exercise: multi-head attention
#
# This is the function that will run GPT-2 in lesson 07. It needs no loop. Inside a model `d_out`
# equals `d_model`, so that the output can be added to the stream, but do not rely on that.

# %% tags=["exercise"]
from course_utils.core import multi_head_attention

# %% [markdown] tags=["hints"]
# - Project first and split second: `q = split_heads(x @ w_q, n_heads)`.
# - One call to `attention` runs every head. It finds `d_head` from the last axis, so the scale is already right.
# - Merge the blends, multiply by `w_o`, and return that with the pattern.

# %% [markdown]
# It should agree with your loop, and with PyTorch's own layer. PyTorch stores its matrices transposed,
# and in its mask `True` means *hidden*.

# %%
output, pattern = multi_head_attention(x, w_q, w_k, w_v, w_o, 3)

built_in = torch.nn.MultiheadAttention(12, 3, bias=False, batch_first=True)
built_in.load_state_dict(
    {"in_proj_weight": torch.cat([w_q.T, w_k.T, w_v.T]), "out_proj.weight": w_o.T}
)
theirs, _ = built_in(x, x, x, attn_mask=torch.ones(7, 7, dtype=torch.bool).triu(1))

claim("The layer equals the loop.", torch.allclose(output, from_the_loop, atol=1e-5))
claim("It equals nn.MultiheadAttention.", torch.allclose(output, theirs, atol=1e-5))

# %% tags=["varies"]
by_head = {f"head {h}": pattern[0, h] for h in range(3)}
show.patterns(by_head, sentence, "One input, three patterns (untrained)", heads=[0, 1, 2])

# %% [markdown]
# ## What does a head read?
#
# Back to the opening question. We can see the heads' own outputs by using the identity matrix,
# `torch.eye`, in place of `w_o`. Then we nudge one column of `x` at a time, and measure how far each
# head's output moves.
#
# For comparison we build a layer that really does give each head a slice of the input, by zeroing
# every weight that connects a head to the other slices.

# %% [markdown] tags=["predict"]
# > **Predict.** In your layer, how many of the 12 input columns can move head 0?


# %% tags=["varies"]
def head_outputs(x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor) -> Tensor:
    merged, _ = multi_head_attention(x, w_q, w_k, w_v, torch.eye(12), 3)
    return split_heads(merged, 3)[0]  # (n_heads, position, d_head)


def sensitivity(*weights: Tensor) -> Tensor:
    moves = [
        head_outputs(x + nudge, *weights) - head_outputs(x, *weights) for nudge in torch.eye(12)
    ]
    return torch.stack(moves).norm(dim=(2, 3)).T  # (n_heads, input column)


own_slice = torch.block_diag(*[torch.ones(4, 4)] * 3)  # three squares of 1s, and 0 elsewhere
real = sensitivity(w_q, w_k, w_v)
sliced = sensitivity(w_q * own_slice, w_k * own_slice, w_v * own_slice)
show.matrices(
    {"your layer": real, "a layer that slices its input": sliced},
    "In your layer, every head responds to every column of the input",
    rows=["head 0", "head 1", "head 2"],
    columns=range(12),
    x="column of x that was nudged",
)

# %%
claim("All 12 columns move all 3 heads.", (real > 1e-3).all())
claim("In the sliced layer, only 4 move each.", ((sliced > 1e-3).sum(dim=1) == 4).all())

# %% [markdown]
# So no head gets a slice of the row. What gets split is the *output* of the projections. Each head's 4 numbers are its own summary of all
# 12. In lesson 07 you will force the sliced version on GPT-2, and read the result.
#
# ## Where does a head write?
#
# Now the way out. Head 0's outputs meet only the first 4 rows of `w_o`, head 1's the
# next 4, and so on. So "join, then multiply" is the same as "multiply each, then add".

# %% [markdown] tags=["predict"]
# > **Predict.** How many of the 12 output columns does head 0 write to?

# %% tags=["varies"]
writes = head_outputs(x, w_q, w_k, w_v) @ w_o.reshape(3, 4, 12)  # (n_heads, position, d_model)
show.matrices(
    torch.cat([writes[:, -1], output[:, -1]]),
    'The write to "waited" is the sum of three full-width writes',
    rows=["head 0", "+ head 1", "+ head 2", "= the output"],
    x="column of the residual stream",
)

# %% [markdown]
# All of them. And that one sum is what gets added to the residual stream.

# %% [markdown] tags=["predict"]
# > **Predict.** If we give head 0 completely new weights, what happens to the outputs of heads 1 and 2?

# %%
torch.manual_seed(SEED + 1)
rewired = [torch.cat([torch.randn(12, 4), w[:, 4:]], dim=1) for w in (w_q, w_k, w_v)]
change = (head_outputs(x, *rewired) - head_outputs(x, w_q, w_k, w_v)).abs().amax(dim=(1, 2))

claim(
    "The output is the sum of the writes.", torch.allclose(writes.sum(0), output[0], atol=1e-5)
)
claim("Each head writes to all 12 columns.", (writes.abs().amax(dim=1) > 1e-3).all())
claim(
    "Head 0 changes, and the others stay put.", (change > 1e-5).tolist() == [True, False, False]
)

# %% [markdown]
# The heads meet only in the final addition, so heads in one block never read each other. For one head to use another's work, it has to sit in a
# later block, which is the subject of the next lesson.
#
# ## What does a head cost?
#
# Take a layer of GPT-2's size, 768 wide, on 512 tokens. We count its parameters, the arithmetic in
# its matrix products (in **FLOPs**, single multiplications and additions), and the memory that its
# patterns take. We also time it.

# %% [markdown] tags=["predict"]
# > **Predict.** Going from 1 head to 96, which of the four will grow?

# %% tags=["varies"]
long_text, big = torch.randn(1, 512, 768), [random_matrix(768, 768) for _ in range(4)]
# Three functions to time. "n=n" makes each keep its own n.
calls = {n: lambda n=n: multi_head_attention(long_text, *big, n) for n in [1, 12, 96]}
costs = {}
for n_heads, milliseconds in time_each(calls).items():
    with FlopCounterMode(display=False) as counter:
        pattern_bytes = calls[n_heads]()[1].nbytes
    costs[n_heads] = {
        "d_head": 768 // n_heads,
        "parameters": sum(w.numel() for w in big),
        "FLOPs": counter.get_total_flops(),
        "bytes of pattern": pattern_bytes,
        "milliseconds": milliseconds,
    }
show.table(costs, "heads")

# %%
claim("The FLOPs do not depend on the head count.", costs[1]["FLOPs"] == costs[96]["FLOPs"])
ratio = costs[96]["bytes of pattern"] / costs[1]["bytes of pattern"]
claim("96 heads have 96 times as much pattern.", ratio == 96)

# %% [markdown]
# Twice the heads means twice as many dot products, each half as long. But every head has a whole
# pattern to store and to put through a softmax, and that shows up on the clock.
#
# GPT-2 small has 12 heads of 64, which makes its `d_model` of 768. The largest GPT-3 has 96 heads of
# 128, which makes 12,288. That the heads add up to `d_model` is a convention, not a law. In lesson 02,
# rows of width 40 fed heads that were 48 wide in all.
#
# ## Who gives the heads their jobs?
#
# Nobody does. Train your layer on lesson 02's task five times, from different random weights. Each
# time, measure how much weight each head puts on the source named by each request.


# %%
def learn_jobs(seed: int) -> Tensor:
    torch.manual_seed(seed)
    task = Lookup(n_requests=3)
    weights = [random_matrix(task.d_model, 48) for _ in "qkv"] + [random_matrix(48, task.d_out)]
    task.train(lambda x: multi_head_attention(x, *weights, 3)[0], weights, label=f"Seed {seed}")

    x, _ = task.batch(500)
    last_row = multi_head_attention(x, *weights, 3)[1][:, :, -1]  # (batch, n_heads, n_key)
    is_requested = torch.eye(9)[task.requested(x)]  # (batch, request, n_key), one-hot
    return (last_row @ is_requested.transpose(1, 2)).mean(dim=0)  # (n_heads, request)


# %% [markdown] tags=["predict"]
# > **Predict.** Will head 0 always take request 0? (About 15 seconds. Then step through the runs.)

# %% tags=["varies"]
jobs = [learn_jobs(5 * SEED + run) for run in range(5)]


def show_jobs(run: int) -> show.Picture:
    return show.matrices(
        jobs[run],
        f"Run {run}: heads 0, 1 and 2 favour requests {jobs[run].argmax(dim=1).tolist()}",
        rows=["head 0", "head 1", "head 2"],
        columns=["request 0", "request 1", "request 2"],
        x="mean weight on the requested source",
    )


show.explore(show_jobs, run=show.slider(0, 4, 0))

# %% tags=["varies"]
orders = [tuple(job.argmax(dim=1).tolist()) for job in jobs]
print("The favourite requests of heads 0, 1 and 2, run by run:", *orders)
claim(
    "In most runs, each head has its own request.", sum(len(set(o)) == 3 for o in orders) >= 3
)
claim("Which head takes which changes from run to run.", len(set(orders)) > 1)

# %% [markdown]
# The heads divide the work because that lowers the error, and chance decides who gets what. Sometimes
# a head mixes two requests. That works too, as long as the three blends differ enough for `w_o` to
# take them apart. A head's number tells you nothing about its job: you have to look.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** In GPT-2 small, how many of a token's 768 numbers can affect head 3's query?
# - [ ] 64, in columns 192 to 255
#   Those are the columns of `x @ w_q` that head 3 *receives*. Each of them is made from the whole row.
# - [x] All 768
#   The split comes after the projection.
# - [ ] 64, chosen by training
#   Training chooses 64 *mixtures*, and each may draw on all 768 numbers.

# %% [markdown] tags=["quiz"]
# **2.** You go from 12 heads to 24, with the same total width. What doubles?
# - [ ] The parameters
#   The four matrices keep their shapes. Only the dealing out of their columns changes.
# - [ ] The arithmetic in the matrix products
#   There are twice as many dot products, but each is half as long.
# - [x] The memory for the patterns
#   Every head has a full table of weights, however narrow it is.

# %% [markdown] tags=["quiz"]
# **3.** Head 2 has found the subject of the sentence. Can head 5, in the same block, use that to choose whom to read?
# - [ ] Yes, because head 2 runs first
#   The numbers are only labels. All the heads read the same `x`, at the same time.
# - [ ] Yes, because `w_o` mixes the heads
#   It does, but only after every pattern has been made and used.
# - [x] No, but a head in the next block can
#   Head 2's write reaches the stream, and the next block reads the stream.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - The layer is: project, split, attend, merge, project. Splitting is a reshape *and* a transpose.
# - Each head reads the whole row and writes to the whole row. Only the width in between is divided.
# - Heads in a block work independently, and their writes add up.
# - More heads cost no parameters and no matrix arithmetic, but each one costs a pattern.

# %% [markdown]
# ## Sources
#
# - Vaswani et al., [Attention Is All You Need](https://arxiv.org/abs/1706.03762) (2017), section 3.2.2: the layer.
# - Elhage et al., [A Mathematical Framework for Transformer Circuits](https://transformer-circuits.pub/2021/framework/index.html) (2021): heads as independent and additive.
# - The sizes are from [GPT-2's code](https://github.com/openai/gpt-2/blob/master/src/model.py) and from Brown et al., [Language Models are Few-Shot Learners](https://arxiv.org/abs/2005.14165) (2020), table 2.1.
