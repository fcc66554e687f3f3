# %% [markdown] tags=["title"]
# # 09 · Heads are uneven
#
# **If you had to give up one of GPT-2's 144 heads, how much would it matter which?**

# %% [markdown]
# There is a direct way to find out: remove each in turn, and measure the perplexity. We will run that experiment, and then
# test the conclusions that people draw from it.
#
# *After this lesson (about 40 minutes, or with its optional parts 60 minutes) you can ablate a head in two ways, and say what each does and does not show. It builds on lessons 07 and 08.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import ablation_sweep
from course_utils.models import load_model, standard_passage

from collections.abc import Callable, Iterable
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

SEED = 0
merge_heads = recall("merge_heads")
perplexity = recall("perplexity")

# %% [markdown] tags=["slide"]
# We will run GPT-2 some hundreds of times, so we measure on only the first 128 tokens of lesson 07's passage. A second passage, of 512 tokens, is held out for checking.

# %% [markdown]
# `fused()` runs
# the model on PyTorch's own attention, for speed. <span class="in-jupyter">(GPT-2 is a **download of 548 MB** if you do not have it yet. The lesson needs about 2 GB of memory.)</span>

# %% tags=["varies"]
N_TOKENS = 128  # or up to 512, which gives steadier costs and makes the sweep take minutes

gpt2 = load_model("gpt2").fused()
first, second = gpt2.encode(standard_passage()[0])[:1024].split(512)
passage = first[:N_TOKENS]
baseline = perplexity(gpt2.logits(passage), passage)
print(f"With every head, the perplexity is {baseline:.2f}")

# %% [markdown]
# ## Remove one head

# %% [markdown]
# ### Exercise: remove a head
#
# An attention layer ends by combining its heads' outputs, `blends`, through `w_o`. Write that ending so that the listed heads contribute nothing. Decide at which point a head can still be picked out from the others.
#
# `heads` may be empty, and the tensor that you are given must be left as it was.

# %% tags=["exercise"]
from course_utils.core import zero_write

# %% [markdown] tags=["hints"]
# - After `w_o` the heads are added together, and no dimension belongs to any one of them. Before it, `blends[:, heads]` picks them out.
# - Clone, assign 0 to that part of the clone, merge the clone, and multiply by `w_o`.

# %% [markdown]
# `gpt2.logits(tokens, write)` calls `write` in each block in place of that ending.

# %% [markdown] tags=["slide"]
# Removing a head by setting its output to 0 is called **zero ablation**. We report a **cost**: by how many per cent the perplexity rose.


# %%
def logits_without(heads: Iterable, tokens: Tensor, how: Callable = zero_write) -> Tensor:
    def write(block: int, blends: Tensor, w_o: Tensor) -> Tensor:
        return how(blends, w_o, [h for b, h in heads if b == block])

    gpt2.without(heads)  # which refuses a head that does not exist
    return gpt2.logits(tokens, write)


def per_cent(value: float, before: float = baseline) -> float:
    return 100 * (value / before - 1)


def cost(heads: Iterable, how: Callable = zero_write) -> float:
    return per_cent(perplexity(logits_without(heads, passage, how), passage))


# %% [markdown] tags=["predict"]
# > **Predict.** Head 4.11 is the previous-token head, and 5.5 is an induction head. Head 0.10 (block 0, head 10) was not among the best at any job in lesson 08. Which will GPT-2 miss most?

# %%
tried = {head: cost([head]) for head in [(4, 11), (5, 5), (0, 10)]}

# %% tags=["result", "varies"]
named = {f"head {block}.{head}": value for (block, head), value in tried.items()}
display(show.bars(named, "Head 0.10 costs by far the most", x="cost, in per cent"))
claim(
    "Head 0.10 costs the most.",
    max(tried, key=tried.get) == (0, 10),
    about=[perplexity, zero_write],
)

# %% [markdown] tags=["explanation"]
# Head 0.10, by far. A tidy pattern says little about what a model will miss.

# %% [markdown]
# ## Remove each head
#
# Now for all 144. `ablation_sweep` does just what your `cost` does, but it computes the blocks before the missing head only once.
# <span class="in-jupyter">It takes about half a minute, and the map fills in as it goes. Results are saved as they come, so you can stop it and carry on later.</span>

# %% [markdown] tags=["predict"]
# > **Predict.** What does a typical head cost: under 1%, about 5%, or over 10%? Could any cost be *negative*?


# %%
def cost_map(results: dict, title: str = "Removing each head in turn ...") -> show.Picture:
    costs = {head: per_cent(value) for head, value in results.items()}
    return show.head_map(costs, title, unit="cost, in per cent", log=True, shape=(12, 12))


with show.live(cost_map) as watch:
    swept = ablation_sweep(gpt2, passage, watch=watch)
zeroed = {head: per_cent(value) for head, value in swept.items()}
cheapest_first = sorted(zeroed, key=zeroed.get)

# %% tags=["result", "varies"]
display(
    cost_map(
        swept, "Most heads cost under 1%, and two or three in block 0 cost enormously more"
    )
)
claim(
    "The sweep agrees with your code.",
    all(abs(zeroed[h] - tried[h]) < 0.1 for h in tried),
    about=[perplexity, zero_write],
)
claim("The median head costs under 1%.", zeroed[cheapest_first[72]], below=1)
claim("Some removals lower the perplexity.", zeroed[cheapest_first[0]], below=0)
claim("Head 0.10 more than quadruples the perplexity.", zeroed[0, 10], above=300)
claim("The two worst are 0.0 and 0.10.", set(cheapest_first[-2:]) == {(0, 0), (0, 10)})

# %% tags=["quoted"]
{
    "Under 1%, and yes": 0 < zeroed[cheapest_first[72]] < 1,
    "most heads cost under 1%": zeroed[cheapest_first[72]] < 1,
    "costs hundreds of per cent. What does it cost": 200 < zeroed[0, 10] < 1000,
    "costs hundreds of per cent. What cost does": 200 < zeroed[0, 10] < 1000,
}

# %% [markdown] tags=["explanation"]
# Under 1%, and yes, some removals even lower the perplexity. It is tempting to conclude that heads 0.0 and 0.10 are the most important in GPT-2. We test that next.

# %% [markdown] tags=["slide"]
# ## A second way to remove a head
#
# A head's output at position $i$ is its average over the sequence, plus a part that changes from token to token: $z_i = \bar z + (z_i - \bar z)$.
# Only the second part differs from token to token, but zero ablation removes both. **Mean ablation** removes only the second.
# Our mean includes later tokens, so it can leak a little of the future, and make a cost look slightly too low.

# %% [markdown]
# ### Exercise: replace a head by its mean
#
# `blends` has four axes. Average so that no sequence, head or dimension is mixed with another.

# %% tags=["exercise"]
from course_utils.core import mean_write

# %% [markdown] tags=["hints"]
# - Start from your `zero_write`, and assign something other than 0.
# - Positions are axis 2. With `keepdim=True` the mean is one vector, which is copied to every position when you assign it.

# %% [markdown] tags=["predict"]
# > **Predict.** Zeroing head 0.10 costs hundreds of per cent. What does it cost to replace the head by its mean?

# %%
averaged = {(0, head): cost([(0, head)], mean_write) for head in range(12)}

# %% tags=["result", "varies"]
title = "In block 0, zero and mean disagree about which heads matter"
axes = {
    "x": "cost when set to zero, in per cent",
    "y": "cost when set to its mean, in per cent",
}
display(show.head_scatter(zeroed, averaged, title, name=[(0, 0), (0, 1), (0, 10)], **axes))
claim(
    "Replaced by its mean, head 0.10 costs almost nothing.",
    averaged[0, 10],
    below=3,
    about=[perplexity, zero_write, mean_write],
)
claim("So does head 0.0.", averaged[0, 0], below=3)
claim("The worst in block 0 is now head 0.1.", max(averaged, key=averaged.get) == (0, 1))

# %% tags=["quoted"]
{"is now head 0.1": max(averaged, key=averaged.get) == (0, 1)}

# %% [markdown] tags=["explanation"]
# Almost nothing, so the "most important head" can be replaced by one constant vector, and so can head 0.0. The costliest in block 0 is now head 0.1 (head one, not head ten), a duplicate-token head whose
# cost had looked modest.

# %% [markdown] tags=["slide"]
# We try two more replacements for head 0.10. One is its mean on other text, which cannot leak this passage. The other is that vector shuffled, which keeps only its size.


# %%
def mean_blend_of_0_10(tokens: Tensor) -> Tensor:
    seen = []

    def spy(block: int, blends: Tensor, w_o: Tensor) -> Tensor:
        seen.append(blends[0, 10].mean(dim=0))
        return zero_write(blends, w_o, [])

    gpt2.logits(tokens, spy)
    return seen[0]


def cost_if_0_10_always_says(vector: Tensor) -> float:
    def fixed_write(blends: Tensor, w_o: Tensor, heads: list[int]) -> Tensor:
        blends = blends.clone()
        blends[:, heads] = vector
        return merge_heads(blends) @ w_o

    return cost([(0, 10)], fixed_write)


# %%
torch.manual_seed(SEED)
elsewhere = mean_blend_of_0_10(second)
from_elsewhere = cost_if_0_10_always_says(elsewhere)
shuffled = cost_if_0_10_always_says(elsewhere[torch.randperm(64)])

# %% tags=["result", "varies"]
ways = {"zeros": zeroed[0, 10], "its mean on this passage": averaged[0, 10]}
ways |= {"its mean on the second passage": from_elsewhere, "that vector, shuffled": shuffled}
display(show.bars(ways, "One particular vector will do for head 0.10", x="cost, in per cent"))
claim(
    "Its mean on other text does nearly as well.",
    from_elsewhere,
    below=5,
    about=[merge_heads, perplexity, zero_write],
)
claim("Another vector of the same length does not.", shuffled, above=50)

# %% [markdown] tags=["slide"]
# An ablation never measures a head by itself. It compares the head with a replacement, and the answer depends on the replacement. Later blocks were trained to expect head 0.10's average, just as they expect a bias,
# so zeros give them an input unlike any that they have seen. But a mean is not always the gentler replacement, as head 0.1 showed, since giving every token the same message can be worse than silence.
# And a constant may not do for head 0.10 on every task. On one about repeated names, Wang and colleagues count it among the duplicate-token heads.

# %% [markdown] tags=["slide"]
# This should worry you about lesson 08, where we only zeroed. So here is a shorter form of its copying test, the loss on repeated random tokens, both ways, with a single control of six heads from blocks 2 to 7. <span class="in-jupyter">(About 15 seconds.)</span>

# %%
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


by_zero = {name: loss_on_repeat(heads, zero_write) for name, heads in groups.items()}
by_mean = {name: loss_on_repeat(heads, mean_write) for name, heads in groups.items()}

# %% tags=["result", "varies"]
rows = {name: {"zero": by_zero[name], "mean": by_mean[name]} for name in groups}
display(show.table(rows, "loss on the repeat, without"))
rise = {name: by_mean[name] - by_mean["nothing"] for name in groups}
claim(
    "Two groups still matter.",
    min(rise["induction"], rise["previous token"]),
    above=1,
    about=[zero_write, mean_write],
)
claim("Six control heads do not.", rise["control"], below=0.4)
worse = by_mean["previous token"] / by_zero["previous token"]
claim("For the previous-token heads, means hurt more than zeros.", worse, above=1.5)
left = rise["duplicate token"] / (by_zero["duplicate token"] - by_zero["nothing"])
claim("With means, under half of the duplicate-token damage remains.", left, below=0.5)

# %% [markdown] tags=["slide"]
# Both halves of the induction circuit pass. For the previous-token heads, means hurt far more than zeros, perhaps because a false message in
# every key misleads more than a missing one. For the duplicate-token heads, it was mostly their averages that were missed.

# %% [markdown] tags=["slide"]
# ## Removing several
#
# Removing heads for good, to make a model smaller, is called **pruning**. The obvious plan is to remove the heads that cost least, and to add up their costs to see what that will do.

# %% [markdown] tags=["predict"]
# > **Predict.** Each of the 60 cheapest heads costs under 1%, and many have negative costs. We zero all 60 at once, on the same passage. Is the cost below the sum of theirs, close to it, or above it? <span class="in-jupyter">(About 15 seconds.)</span>

# %%
counts = [0, 20, 40, 60]
added_up = {n: sum(zeroed[head] for head in cheapest_first[:n]) for n in counts}
together = {n: cost(cheapest_first[:n]) for n in counts}

held_out = {"zeros": {}, "means": {}}
for name, how in [("zeros", zero_write), ("means", mean_write)]:
    for n in counts:
        held_out[name][n] = perplexity(logits_without(cheapest_first[:n], second, how), second)

# %% tags=["result", "varies"]
lines = {"zeroed together": together, "their single costs, added up": added_up}
title = "Heads that are harmless alone are not harmless together"
display(show.curves(lines, title, x="heads removed, cheapest first", y="cost, in per cent"))
by_count = {n: {name: curve[n] for name, curve in held_out.items()} for n in counts}
display(show.table(by_count, "perplexity on the second passage, by heads removed"))

claim(
    "Each of the 60 costs under 1% alone.",
    zeroed[cheapest_first[59]],
    below=1,
    about=[perplexity, zero_write, mean_write],
)
claim("Together, they cost far more than the sum.", together[60] - added_up[60], above=30)
gentler = min(per_cent(curve[60], curve[0]) for curve in held_out.values())
claim("On held-out text, they cost over 25% with either replacement.", gentler, above=25)

# %% tags=["quoted"]
{
    "Each of the 60 cheapest heads costs under 1%": zeroed[cheapest_first[59]] < 1,
    "a real cost for the 40 cheapest": held_out["means"][40] > 1.05 * held_out["means"][0],
}

# %% [markdown] tags=["explanation"]
# Far above it, and on the held-out text in the table too.

# %% [markdown]
# Other models have fared better. Voita and colleagues removed 38 of the 48 heads that read the source sentence in a translation model, and lost only 0.15
# BLEU, but they went on training as they pruned.

# %% [markdown] tags=["slide"]
# Two things set our joint costs apart from the single ones. With zeros, the heads' missing averages pile up, and the gap between the table's two columns shows that this is most of the harm.
# What is left with means fits lesson 08's redundancy: each single cost was measured with all the other heads there to cover.

# %% [markdown] tags=["slide"]
# ## Your turn
#
# Choose which heads to switch off, and a text. <span class="in-jupyter">Click a head to switch it, and type any text. Your functions do the ablating.</span> The five induction heads are off to begin with, and
# after "Mrs Okafor fed the hungry cat, and the cat thanked Mrs O" GPT-2 still guesses "ka", because lesson 08's map has many weaker ones. Switch off 5.0, 8.1, 9.6, 9.9, 10.1 and 10.7 as well, and watch that guess weaken. Then switch off head 0.10 alone, and try both replacements.


# %% tags=["explorer", "varies"]
@cache  # which remembers its result for each text
def with_all_on(text: str) -> float:
    return gpt2.perplexity(gpt2.encode(text))


def next_token(text: str, replace_with: Callable, off: list) -> show.Picture:
    tokens = gpt2.encode(text)
    if len(tokens) < 2:
        raise ValueError("A perplexity needs at least two tokens. Type a few words.")
    logits = logits_without(off, tokens, replace_with)
    now, usual = perplexity(logits, tokens), with_all_on(text)
    top = logits[-1].softmax(dim=-1).topk(5)
    return show.bars(
        [(gpt2.pieces(token[None])[0], share) for share, token in zip(*top)],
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

# %% [markdown] tags=["slide"]
# ## Optional: heads that seem to do harm
#
# You can skip from here to the quiz. Some removals *lowered* the perplexity, so we try those heads again, on as many tokens of the second passage. <span class="in-jupyter">(About 10 seconds.)</span>

# %%
helpful, other = [head for head in cheapest_first if zeroed[head] < 0], second[:N_TOKENS]
before = perplexity(gpt2.logits(other), other)
again = [per_cent(value, before) for value in ablation_sweep(gpt2, other, helpful).values()]
joint = {
    name: per_cent(perplexity(logits_without(helpful, other, how), other), before)
    for name, how in [("as zeros", zero_write), ("as means", mean_write)]
}

# %% tags=["result", "varies"]
n_again = sum(each < 0 for each in again)
title = f"Of {len(helpful)} removals that helped, {n_again} help again on new text"
bars = {"their single costs, added up": sum(again)}
bars |= {f"all together, {name}": value for name, value in joint.items()}
display(show.bars(bars, title, x="cost on the second passage, in per cent"))
claim(
    "Under two thirds of the removals help again.",
    n_again / len(helpful),
    below=2 / 3,
    about=[perplexity, zero_write, mean_write],
)
claim("Removed together, they help with neither replacement.", min(joint.values()), above=0)

# %% [markdown] tags=["slide"]
# We picked these heads out of 144 by their results, so much of their help was luck that did not carry over. Where the two lower bars differ, the cause is the trap that you have just met: zeros also remove the heads' averages, and those losses pile up.

# %% [markdown]
# Even a small cost with means, on one short text, would not make these heads safe to prune. On all 512 tokens, the table above found a real cost for the 40 cheapest.

# %% [markdown] tags=["slide"]
# ## Optional: all 144 in one pass
#
# A large model has thousands of heads, which is too many to sweep. Here is a short cut. Give each head a **gate**, a number that is
# 1 in normal use and 0 when the head is removed. The **gradient** of the loss says how fast the loss changes as a gate moves. It is what training follows, and one **backward pass** through the model gives it for every gate at once.

# %% [markdown]
# ### Exercise: gates
#
# A gate of 0 must do what `zero_write` does, and a gate of 0.5 must halve the head's write. The gradient has to be able to reach the gates, even one that is 0 or 1.

# %% tags=["exercise"]
from course_utils.core import gated_write

# %% [markdown] tags=["hints"]
# - Multiply, and do not assign. But `blends * gates` would line the gates up with the last axis, `d_head`.
# - `gates[:, None, None]` has shape `(n_heads, 1, 1)`, which lines up with the heads.

# %% [markdown] tags=["slide"]
# Removing a head moves its gate $g$ by −1. If the slope held all the way, the loss $L$ would change by minus the gate's gradient, which is written $-\partial L / \partial g$. Perplexity is $e^L$, so a rise of 0.01 in the loss
# raises it by about 1%. We therefore multiply by 100.

# %% [markdown] tags=["predict"]
# > **Predict.** Zeroing head 0.10 costs hundreds of per cent. What cost does the gradient estimate for it?


# %%
def gated_loss(gates: Tensor) -> Tensor:
    logits = gpt2.logits(passage, lambda b, blends, w_o: gated_write(blends, w_o, gates[b]))
    return cross_entropy(logits[:-1], passage[1:])


all_open = torch.ones(12, 12, requires_grad=True)
(slopes,) = torch.autograd.grad(gated_loss(all_open), all_open)
estimated = {head: -100 * float(slopes[head]) for head in zeroed}

dimmed, gates = {}, torch.ones(12, 12)
for gate in [0, 0.25, 0.5, 0.75, 1]:
    gates[0, 10] = gate
    dimmed[gate] = gated_loss(gates).exp()

# %% tags=["result", "varies"]
title = "The gradient follows the small costs, and misses the large ones"
axes = {"x": "true cost, in per cent", "y": "estimated cost, in per cent"}
display(show.head_scatter(zeroed, estimated, title, name=[(0, 0), (0, 10)], **axes))
title = "The gradient sees only the flat end of this curve"
display(show.curves({"head 0.10": dimmed}, title, x="the gate of head 0.10", y="perplexity"))

ranks = torch.tensor([[zeroed[h], estimated[h]] for h in zeroed]).argsort(0).argsort(0)
related = torch.corrcoef(ranks.T)[0, 1]  # 1 if the two orders agree, and 0 if unrelated
claim(
    "Ranked by cost and by estimate, the heads' orders are related.",
    related,
    above=0.45,
    about=[perplexity, gated_write],
)
worst = max(estimated[head] / zeroed[head] for head in cheapest_first[-2:])
claim("For the two costliest heads, it gives under a twentieth of the cost.", worst, below=0.05)

# %% [markdown] tags=["explanation"]
# A few per cent at most, and some heads that do cost something get negative estimates. A slope describes small changes, and removing a head is not a small change. So use the gradient to choose candidates,
# and ablate a head before you call it safe to remove.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** Zeroing a head multiplies the perplexity by five. Replacing it by its mean changes almost nothing. What could you put in its place, on this text?
# - [ ] A head with the same pattern and other values
#   The mean has no pattern at all, and the model did not mind. Other values would change the average, which it does mind.
# - [x] A bias, added after `w_o`
#   The head's mean, passed through its rows of `w_o`, is one constant vector.
# - [ ] Any vector of the same length
#   We shuffled the mean, which kept its length, and the cost was huge.

# %% [markdown] tags=["quiz"]
# **2.** Two heads do the same vital job, and either is enough. What does a sweep of single heads show?
# - [x] Both heads cost little
#   Whichever is removed, the other covers for it. Only removing both would show the job.
# - [ ] Both heads cost a great deal
#   That would be so if the job needed both, as with the two halves of a circuit.
# - [ ] Each costs half of the total
#   Costs do not add up like that. Each is measured with the other head still there.

# %% [markdown] tags=["quiz"]
# **3.** To remove head 3, a colleague zeroes dimensions 192 to 255 of the layer's output. What have they removed?
# - [ ] All of head 3, and nothing else
#   Head 3 does own those dimensions of the concatenated outputs, but only before `w_o`.
# - [ ] All of head 2, by counting from 1
#   Their counting is right. The trouble is where in the layer they are.
# - [x] A small part of every head's write
#   After `w_o`, every head has written to every dimension, so most of head 3 is still there.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Removed one at a time, most heads cost under 1%, and a few cost a great deal.
# - An ablation's result depends on what replaces the head, so try both zeros and means.
# - Choose heads to prune on one text, remove them together, and measure on another.

# %% [markdown]
# ## Sources
#
# - Michel et al., [Are Sixteen Heads Really Better than One?](https://arxiv.org/abs/1905.10650) (2019). Of the 96 heads that read the source sentence, only 8 changed the BLEU score significantly when removed alone. They too rank heads by gates and gradients.
# - Voita et al., [Analyzing Multi-Head Self-Attention](https://arxiv.org/abs/1905.09418) (2019).
# - Wang et al., [Interpretability in the Wild](https://arxiv.org/abs/2211.00593) (2022), which uses mean ablation on GPT-2.
