# %% [markdown] tags=["title"]
# # 09 · Heads are uneven
#
# **If you had to give up one of GPT-2's 144 heads, how much would it matter which?**

# %% [markdown]
# There is a direct way to find out: remove each in turn, and measure the perplexity. The result is striking, and
# it invites two conclusions. One is that the costliest head must know the most. The other is that the cheap ones could be thrown
# away. We will run the experiment, and then test both conclusions. Neither survives.
#
# *After this lesson (about 50 minutes) you can ablate a head in three ways, and say what each does and does not show.*

# %% tags=["seed"]
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.experiments import ablation_sweep
from course_utils.models import load_model, standard_passage

SEED = 0
merge_heads = recall("merge_heads")
perplexity = recall("perplexity")

# %% [markdown]
# We use the `perplexity` that you wrote in lesson 07, on the same 512 tokens. The next 512 are a second passage, which we keep
# back for checking. (GPT-2 is a **download of 548 MB** if you do not have it yet. The lesson needs about 2 GB of memory.)

# %% tags=["varies"]
gpt2 = load_model("gpt2")
text, is_wikitext = standard_passage()
passage, second = gpt2.encode(text)[:1024].split(512)
baseline = perplexity(gpt2.logits(passage), passage)
second_baseline = perplexity(gpt2.logits(second), second)
print(f"With every head: {baseline:.2f}, and {second_baseline:.2f} on the second passage")

# %% [markdown]
# ## Remove one head
#
# Recall the last line of your layer, `merge_heads(blends) @ w_o`. Before it, each head has a blend of its own. After it, the
# heads are added together, and no part of the result belongs to any one of them. So that line is the last chance to take a head out.
#
# ### Exercise: zero a head
#
# Set the blends of the listed heads to zero, and then finish the layer as usual. `heads` may be empty. Leave the tensor that you are given
# as it was: `.clone()` makes a copy. A list works as an index, so `t[:, [0, 2]]` is entries 0 and 2 of axis 1.

# %% tags=["exercise"]
from course_utils.core import zero_write

# %% [markdown] tags=["hints"]
# - Heads are on axis 1, so `blends[:, heads]` picks out the listed ones.
# - Clone, assign 0 to that part of the clone, merge the clone, and multiply by `w_o`.

# %% [markdown]
# `gpt2.logits(tokens, write)` calls `write` in each block in place of that last line. We report a **cost**: by how many per cent the perplexity rose.


# %%
def logits_without(heads: Iterable, tokens: Tensor, how: Callable = zero_write) -> Tensor:
    def write(block: int, blends: Tensor, w_o: Tensor) -> Tensor:
        return how(blends, w_o, [h for b, h in heads if b == block])

    return gpt2.logits(tokens, write)


def per_cent(value: float, before: float = baseline) -> float:
    return 100 * (value / before - 1)


def cost(heads: Iterable, how: Callable = zero_write) -> float:
    return per_cent(perplexity(logits_without(heads, passage, how), passage))


# %% [markdown] tags=["predict"]
# > **Predict.** Head 4.11 is the previous-token head, and 5.5 is an induction head. Head 0.10 scored almost nothing in lesson 08.
# > Which will GPT-2 miss most?

# %% tags=["varies"]
tried = {head: cost([head]) for head in [(4, 11), (5, 5), (0, 10)]}
show.bars(
    {f"head {b}.{h}": value for (b, h), value in tried.items()},
    "The head with no role costs by far the most",
    x="rise in perplexity, in per cent",
)

# %% [markdown]
# ## Remove each head
#
# Now for all 144. `ablation_sweep` does just what your `cost` does, but it computes the blocks before the missing head only once.
#
# **The next cell takes about 2 minutes**, and the map fills in as it goes. Results are saved as they come, so you can interrupt it and carry on
# later, and a second run is instant.

# %% [markdown] tags=["predict"]
# > **Predict.** What will a typical head cost: 0.1%, 1%, 10%? Could any cost be *negative*?


# %% tags=["varies"]
def cost_map(results: dict, title: str = "Removing each head in turn ...") -> show.Picture:
    costs = {head: per_cent(value) for head, value in results.items()}
    unit = "rise in perplexity, in per cent"
    return show.head_map(costs, title, unit=unit, log=True, shape=(12, 12))


with show.live(cost_map) as watch:
    swept = ablation_sweep(gpt2, passage, watch=watch)
cost_map(swept, "Most heads cost under 1%, and a few in block 0 cost enormously more")

# %% tags=["varies"]
zeroed = {head: per_cent(value) for head, value in swept.items()}
cheapest_first = sorted(zeroed, key=zeroed.get)
helpful = [head for head in cheapest_first if zeroed[head] < 0]
print(f"Without 0.10 the perplexity is {swept[0, 10]:.1f}. {len(helpful)} removals lower it.")

claim("The sweep agrees with your code.", all(abs(zeroed[h] - tried[h]) < 0.1 for h in tried))
claim("The median head costs under 1%.", zeroed[cheapest_first[72]], below=1)
claim("Head 0.10 more than quadruples the perplexity.", zeroed[0, 10], above=300)
claim("The four worst are all in block 0.", all(b == 0 for b, _ in cheapest_first[-4:]))

# %% [markdown]
# This is where the story often ends: head 0.10 is the most important head in GPT-2, and some heads are worse than useless.
# Let us take those one at a time.
#
# ## What was 0.10 doing?
#
# Zeroing a head does two things at once. It removes what the head *says*, which changes from token to token. It also removes
# the head's *average*, which does not, and which later blocks have been trained to expect. To separate them, replace the
# blend by its mean over the positions. The head then says the same thing everywhere. This is **mean ablation**.
#
# ### Exercise: replace a head by its mean

# %% tags=["exercise"]
from course_utils.core import mean_write

# %% [markdown] tags=["hints"]
# - Start from your `zero_write`, and assign something other than 0.
# - Positions are axis 2. With `keepdim=True` the mean has one row, which is copied to every position when you assign it.

# %% [markdown] tags=["predict"]
# > **Predict.** If 0.10 carries vital information, its mean cannot stand in for it. Will it still cost hundreds of per cent? (About 15 seconds.)

# %% tags=["varies"]
averaged = {(0, h): cost([(0, h)], mean_write) for h in range(12)}
show.head_scatter(
    zeroed,
    averaged,
    "In block 0, zero and mean disagree about which heads matter",
    x="cost when set to zero, in per cent",
    y="cost when set to its mean, in per cent",
    name=[(0, 0), (0, 1), (0, 5), (0, 9), (0, 10)],
)

# %% tags=["varies"]
claim("Replaced by its mean, 0.10 costs almost nothing.", averaged[0, 10], below=3)
claim("The worst in block 0 is now 0.1.", max(averaged, key=averaged.get) == (0, 1))

# %% [markdown]
# The "most important head" can be replaced by one row of numbers. And the new leader is 0.1, one of lesson 08's duplicate-token
# heads, whose cost had looked modest. So a mean is not always the gentler replacement: it gives every row the same
# message, which can be worse than silence.
#
# So what is 0.10 supplying? That mean came from the very passage that we scored, so there are three suspects.
#
# - **A summary** of this passage. Then its mean on a different passage will not do.
# - **Just bulk**, to keep the stream at its usual size. Then any row of that length will do.
# - **A bias**: one particular row, much the same for any text.

# %% [markdown] tags=["predict"]
# > **Predict.** Choose one. Then read the cell, and say which bars will be short if you are right.


# %%
def mean_blend_of_0_10(tokens: Tensor) -> Tensor:
    seen = []

    def spy(block: int, blends: Tensor, w_o: Tensor) -> Tensor:
        seen.append(blends[0, 10].mean(dim=0))
        return zero_write(blends, w_o, [])

    gpt2.logits(tokens, spy)
    return seen[0]


def cost_if_0_10_always_says(row: Tensor) -> float:
    def fixed_write(blends: Tensor, w_o: Tensor, heads: list[int]) -> Tensor:
        blends = blends.clone()
        blends[:, heads] = row
        return merge_heads(blends) @ w_o

    return cost([(0, 10)], fixed_write)


# %% tags=["varies"]
torch.manual_seed(SEED)
elsewhere = mean_blend_of_0_10(second)
stand_ins = {
    "zeros": zeroed[0, 10],
    "a row of the same length, shuffled": cost_if_0_10_always_says(
        elsewhere[torch.randperm(64)]
    ),
    "its mean on the second passage": cost_if_0_10_always_says(elsewhere),
    "its mean on this passage": averaged[0, 10],
}
show.bars(stand_ins, "One particular row will do for head 0.10", x="cost, in per cent")

# %% tags=["varies"]
_, shuffled, from_elsewhere, _ = stand_ins.values()
claim("Its mean on other text does nearly as well.", from_elsewhere, below=5)
claim("Another row of the same length does not.", shuffled, above=50)

# %% [markdown]
# On this text, it is a bias. The head may have other uses elsewhere, but zeroing it hurt because that pushed the stream to a place where the later blocks had never been.
# **An ablation compares a head with a replacement, and the answer depends on the replacement.**
#
# That should worry you about lesson 08, where we only zeroed. So here is its copying test again, both ways.

# %% [markdown] tags=["predict"]
# > **Predict.** Which of the three groups will still matter when their means stand in? (About 15 seconds.)

# %% tags=["varies"]
torch.manual_seed(SEED)
repeats = torch.randint(1000, 20000, (6, 50)).repeat(1, 2)
groups = {
    "nothing": [],
    "induction": [(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)],
    "previous token": [(4, 11), (2, 2), (3, 2), (3, 7), (5, 6), (6, 8)],
    "duplicate token": [(0, 1), (0, 5), (3, 0)],
    "control": [(4, 0), (2, 3), (3, 3), (5, 2), (6, 10), (7, 3)],
}


def loss_on_repeat(heads: list, how: Callable) -> float:
    losses = [cross_entropy(logits_without(heads, t, how)[50:-1], t[51:]) for t in repeats]
    return float(sum(losses) / len(losses))


retest = {
    name: {"zero": loss_on_repeat(heads, zero_write), "mean": loss_on_repeat(heads, mean_write)}
    for name, heads in groups.items()
}
show.table(retest, "loss on the repeat, without")

# %% tags=["varies"]
rise = {name: row["mean"] - retest["nothing"]["mean"] for name, row in retest.items()}
claim("Two groups still matter.", min(rise["induction"], rise["previous token"]), above=1)
claim("Six control heads do not.", rise["control"], below=0.4)
left = rise["duplicate token"] / (retest["duplicate token"]["zero"] - retest["nothing"]["zero"])
claim("Means undo over half of the duplicate-token damage.", left, below=0.5)

# %% [markdown]
# Both halves of the induction circuit pass the stricter test. The duplicate-token heads only scrape through: for copying, it was mostly their averages that were missed.
#
# ## Are some heads worse than useless?
#
# Some removals *lowered* the perplexity. But we picked those out of 144 by their results, and you know from lesson 08 what to do about that.

# %% [markdown] tags=["predict"]
# > **Predict.** What share of them will help on the second passage too? And if we remove them all at once, will the gains add up? (Up to 30 seconds.)

# %% tags=["varies"]
again = ablation_sweep(gpt2, second, helpful)
still_helpful = [head for head in helpful if again[head] < second_baseline]
print(
    f"Of {len(helpful)} helpful removals, {len(still_helpful)} also help on the second passage."
)

together = perplexity(logits_without(helpful, second), second)
joint = {
    "their single costs, added up": sum(zeroed[head] for head in helpful),
    "all removed together": cost(helpful),
    "together, on the second passage": per_cent(together, second_baseline),
}
show.bars(
    joint, "Removing the helpful heads makes GPT-2 worse on new text", x="cost, in per cent"
)

# %% tags=["varies"]
claim("Under half help again.", len(still_helpful) / len(helpful), below=0.5)
claim("Removed together, they hurt on new text.", together > second_baseline)

# %% [markdown]
# Most of that help was luck. On WikiText, removing all of those heads even doubles the perplexity of the passage that chose them. (The course's
# own passage finds far fewer of them, and the damage shows only on its second half.)
#
# Removing heads for good, to make a model smaller, is called **pruning**. Let us prune properly: cheapest first, chosen on the first passage, and scored on the second.

# %% [markdown] tags=["predict"]
# > **Predict.** The cheapest 60 heads cost under 1% each. What will they cost together? (About 15 seconds.)

# %% tags=["varies"]
pruned = {"set to zero": {}, "set to their means": {}, "first-passage costs, added up": {}}
for n in [0, 10, 20, 40, 60]:
    gone = cheapest_first[:n]
    for name, how in [("set to zero", zero_write), ("set to their means", mean_write)]:
        pruned[name][n] = perplexity(logits_without(gone, second, how), second)
    in_sum = sum(zeroed[head] for head in gone)
    pruned["first-passage costs, added up"][n] = second_baseline * (1 + in_sum / 100)
show.curves(
    pruned,
    "Heads that are harmless alone are not harmless together",
    x="heads removed, cheapest first",
    y="perplexity on the second passage",
)

# %% tags=["varies"]
by_zero, by_mean, by_adding = (curve[60] for curve in pruned.values())
claim("Each of the 60 costs under 1% alone.", zeroed[cheapest_first[59]], below=1)
gentler = min(by_zero, by_mean)
claim("Together, either way, they cost far more than the sum.", gentler / by_adding, above=1.3)

# %% [markdown]
# You saw one cause in lesson 08: heads cover for each other. Either of a pair can go, but not both. On WikiText there is a larger
# one: the missing averages pile up, so zeros do far worse than means. (The course's own passage picks other heads, and their means are no gentler.)
#
# Other models, and other ways of choosing, have fared better. Michel and colleagues found that a large share of their
# models' heads could go, at little cost. Voita and colleagues removed 38 of the 48 heads that read the source sentence in a translation model, and lost only 0.15
# BLEU, but they went on training as they pruned.
#
# ## All 144 in one pass
#
# The sweep took minutes, and a large model has thousands of heads. Here is a short cut. Multiply each head's blend by a number, its **gate**, which is
# 1 in normal use and 0 when the head is removed. The **gradient** of the loss says how fast the loss changes as each gate moves. It is what training
# follows, and one **backward pass** through the model gives it for every gate at once.
#
# ### Exercise: gates
#
# Use multiplication only, with no assignment, so that the gradient can be followed through it.

# %% tags=["exercise"]
from course_utils.core import gated_write

# %% [markdown] tags=["hints"]
# - `blends * gates` would line the gates up with the last axis, `d_head`.
# - `gates[:, None, None]` has shape `(n_heads, 1, 1)`, which lines up with the heads.

# %% [markdown]
# Removing a head moves its gate by −1. If the slope held all the way, the loss would change by minus the gradient. A small change in the loss, times 100, is
# the change in perplexity in per cent. In the code, `requires_grad=True` asks PyTorch to track the gates, and `autograd.grad` runs the backward pass.

# %% [markdown] tags=["predict"]
# > **Predict.** Will the estimate find head 0.10? (About 5 seconds.)


# %% tags=["varies"]
def gated_loss(gates: Tensor) -> Tensor:
    logits = gpt2.logits(passage, lambda b, blends, w_o: gated_write(blends, w_o, gates[b]))
    return cross_entropy(logits[:-1], passage[1:])


all_open = torch.ones(12, 12, requires_grad=True)
(slopes,) = torch.autograd.grad(gated_loss(all_open), all_open)
estimated = {head: -100 * float(slopes[head]) for head in zeroed}
show.head_scatter(
    zeroed,
    estimated,
    "The gradient ranks heads fairly, but misses the disasters",
    x="true cost, in per cent",
    y="estimated cost, in per cent",
    name=[(0, 0), (0, 5), (0, 9), (0, 10)],
)

# %% [markdown]
# To put a number on "roughly right", we rank the heads both ways and take the **correlation** of the ranks. It is 1 if the orders
# are the same, and 0 if they are unrelated. Then we turn 0.10's gate down in steps, to see why the estimate failed.

# %% tags=["varies"]
both = torch.tensor([[zeroed[h], estimated[h]] for h in zeroed])
ranks = both.argsort(dim=0).argsort(dim=0)  # each head's place in each order
claim("The two orders are related.", torch.corrcoef(ranks.T)[0, 1], above=0.45)
claim(
    "For 0.10 the estimate is over 50 times too low.",
    zeroed[0, 10] / estimated[0, 10],
    above=50,
)

dimmed = {}
for gate in [0, 0.25, 0.5, 0.75, 1]:
    some_open = torch.ones(12, 12)
    some_open[0, 10] = gate
    dimmed[gate] = gated_loss(some_open).exp()
show.curves(
    {"head 0.10": dimmed},
    "The gradient sees only the flat end of this curve",
    x="the gate of head 0.10",
    y="perplexity",
)

# %% [markdown]
# A slope describes small changes, and removing a head is not a small change. The gradient is a fair guide to the ordinary heads,
# but ablate a head before you call it safe to remove.
#
# ## Your turn
#
# Click heads to switch them off, and type a text of your own. Your functions do the ablating.
#
# - The five induction heads are off to begin with. GPT-2 still guesses "ka", since it has spares. How many more must go before it forgets? Lesson 08's induction map shows where to look.
# - Switch off 0.10 alone, and try both replacements.
# - How many heads can you remove and still keep the top guess?


# %% tags=["varies"]
def next_token(text: str, replace_with: Callable, off: list) -> show.Picture:
    tokens = gpt2.encode(text)
    logits = logits_without(off, tokens, replace_with)
    now, usual = perplexity(logits, tokens), perplexity(gpt2.logits(tokens), tokens)
    top = logits[-1].softmax(dim=-1).topk(5)
    return show.bars(
        zip(gpt2.pieces(top.indices), top.values),
        f"Heads off: {len(off)}. Perplexity {now:,.1f}, against {usual:,.1f} with all on",
        x="probability of being the next token",
        limit=1,
    )


show.explore(
    next_token,
    text="Mrs Okafor fed the hungry cat, and the cat thanked Mrs O",
    replace_with={"zeros": zero_write, "the mean": mean_write},
    off=show.head_switches(gpt2, off=groups["induction"]),
)

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** Zeroing a head multiplies the perplexity by five. Replacing it by its mean changes almost nothing. What does the model need from it?
# - [ ] The tokens that it chooses to read
#   The mean is the same at every position, so that choice is gone, and the model did not mind.
# - [x] A nearly constant row, like a bias
#   The constant is all that the mean keeps and that zeroing loses.
# - [ ] Nothing
#   Then zeroing it would have been harmless too.

# %% [markdown] tags=["quiz"]
# **2.** Sixty heads each cost under 1% when removed alone. What does it cost to remove them all?
# - [ ] Under 1%
#   That would need the costs not to build up at all.
# - [ ] The sum of their costs
#   Each was measured with all the others there to cover for it.
# - [x] There is no telling without running it
#   Here it was far more than the sum.

# %% [markdown] tags=["quiz"]
# **3.** To remove head 3, a colleague zeroes columns 192 to 255 of the layer's output. What is wrong?
# - [ ] They should be columns 128 to 191
#   Counting from 0, head 3 does own columns 192 to 255, but of the merged blends, before `w_o`.
# - [x] After `w_o`, every head has written to every column
#   They have removed a twelfth of every head, and left most of head 3.
# - [ ] Nothing: the shapes agree
#   The shapes do agree, which is why the mistake is common.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Removed one at a time, most heads cost under 1%, and a few cost a great deal.
# - Zeroing also removes a head's average. On these passages, nearly all of head 0.10's cost is that of a lost bias.
# - Harmless alone does not mean useless. Choose on one text, score on another, and remove heads together.
# - A gradient ranks all the heads in one pass, and can miss the largest effects.

# %% [markdown]
# ## Sources
#
# - Michel et al., [Are Sixteen Heads Really Better than One?](https://arxiv.org/abs/1905.10650) (2019). Of the 96 heads that read the source sentence, only 8 changed the BLEU score significantly when removed alone. They too rank heads by gates and gradients.
# - Voita et al., [Analyzing Multi-Head Self-Attention](https://arxiv.org/abs/1905.09418) (2019).
# - Wang et al., [Interpretability in the Wild](https://arxiv.org/abs/2211.00593) (2022), which uses mean ablation on GPT-2.
