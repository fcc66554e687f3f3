# %% [markdown] tags=["title"]
# # 16 · What a head computes
#
# **Can you find GPT-2's induction circuit without giving it any text?**

# %% [markdown]
# In lesson 04 you wired a circuit by hand, and in lesson 08 you found heads in GPT-2 that behave like it. But a pattern shows only where a head looked, on one text.
# Now you will read the wiring from the weights, and then cut a single wire to see whether you read it correctly. This lesson opens Part IV, whose lessons are electives.
#
# *After this lesson (about 50 minutes, or with its optional part 60 minutes) you can read a head from its weights, and test a link between two heads by patching. It builds on lessons 04, 07 and 08.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.models import load_model

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import layer_norm

SEED = 0
attention, one_head = recall("attention"), recall("one_head")
merge_heads, induction_score = recall("merge_heads"), recall("induction_score")

# %% [markdown] tags=["slide"]
# ## Reading a head's weights
#
# A head has four matrices, and it is tempting to ask what each column of `w_q` means. To see whether that is a good question, we scramble a random head.
# `mix` is a random square matrix, and `mix.inverse()` is the matrix that undoes it.

# %% [markdown] tags=["predict"]
# > **Predict.** We multiply `w_q` and `w_v` by `mix`, `w_k` by the transpose of its inverse, and `w_o`, from the left, by its inverse, so that every query, key and value changes. Which of these change too: the pattern, the write, both or neither?

# %%
torch.manual_seed(SEED)
x, mix = torch.randn(7, 12).double(), torch.randn(4, 4).double()  # in 64 bits, for accuracy
w_q, w_k, w_v = torch.randn(3, 12, 4).double() / 3
w_o = torch.randn(4, 12).double()

output, pattern = one_head(x, w_q, w_k, w_v)
mixed_output, mixed_pattern = one_head(x, w_q @ mix, w_k @ mix.inverse().T, w_v @ mix)
write, mixed_write = output @ w_o, mixed_output @ (mix.inverse() @ w_o)

# %% tags=["result"]
claim(
    "The queries are different.",
    not torch.allclose(x @ w_q, x @ w_q @ mix, atol=0.1),
    about=one_head,
)
claim("The pattern is the same.", torch.allclose(pattern, mixed_pattern, atol=1e-5))
claim("So is the write.", torch.allclose(write, mixed_write, atol=1e-5))

# %% [markdown] tags=["explanation"]
# Neither. A query is only ever multiplied by a key, and a value by `w_o`, so each `mix` meets its inverse. A single column of `w_q` therefore means nothing by itself.

# %% [markdown]
# ### Exercise: a head's two matrices
#
# Write out a head's scores, `(x @ w_q) @ (x @ w_k).T`, and move the parentheses so that the weights are multiplied together first. Do the same for its write. Then do that for every head of a layer.
# Decide which part of each matrix belongs to a head, and where the scale goes.

# %% tags=["exercise"]
from course_utils.core import head_circuits

# %% [markdown] tags=["hints"]
# - `(x @ w_k).T` is `w_k.T @ x.T`. A loop over the heads will do, with `torch.stack` at the end.
# - Head `h` has `d_head` columns of `w_q`, `w_k` and `w_v`, but `d_head` *rows* of `w_o`. Divide `qk` by the root of `d_head`.

# %% [markdown] tags=["slide"]
# Papers call these the head's **QK circuit** and **OV circuit**, though they usually leave the scale outside the first. With attention weights $a_{ij}$,
#
# $$W_{QK} = \frac{W^Q (W^K)^\top}{\sqrt{d_k}}, \qquad \text{score}_{ij} = x_i\, W_{QK}\, x_j^\top, \qquad W_{OV} = W^V W^O, \qquad \text{write}_i = \sum_j a_{ij}\, x_j\, W_{OV}$$
#
# QK says *where* the head reads, and OV says *what* it writes about whatever it read. Nothing else about the four matrices affects the model.
# Both go from the residual stream to the residual stream, so if you know what the stream's dimensions mean, you can read them.

# %% [markdown] tags=["slide"]
# In lesson 04 we did know. Here is that lesson's induction head again, in a stream with three tokens and no section for positions. We divide by the largest entry, since only the layout matters.

# %%
token, previous, guess = torch.eye(9).split(3, dim=1)
(qk,), (ov,) = head_circuits(100 * token, previous, token, guess.T, 1)

sections = [f"{section} {word}" for section in ["token", "previous", "guess"] for word in "ABC"]
show.matrices(
    {"QK: query (row), key (column)": qk / qk.max(), "OV: read (row), written (column)": ov},
    'QK matches "token A" with "previous A", and OV copies a token to the guess',
    rows=sections,
    columns=sections,
)

# %% [markdown] tags=["slide"]
# ## GPT-2's heads
#
# GPT-2's heads read the stream through a norm, which subtracts a vector's mean, divides by its standard deviation, and multiplies by a gain. The first and last of those are linear, so we can **fold** them into the weights.
# We also take the mean out of each write, since every later norm ignores it. The division and the biases are left out, so what we read from these matrices is approximate.

# %% [markdown]
# <span class="in-jupyter">(GPT-2 is a **download of 548 MB** if you do not have it yet. The lesson needs about 2 GB of memory.)</span>

# %%
gpt2 = load_model("gpt2")
QK, OV = {}, {}  # by (block, head)
for block in gpt2.blocks:
    reading = block.norm_1.gain[:, None] * block.w_qkv
    reading = reading - reading.mean(dim=0)
    writing = block.w_o - block.w_o.mean(dim=1, keepdim=True)
    for head, pair in enumerate(zip(*head_circuits(*reading.chunk(3, dim=1), writing, 12))):
        QK[block.index, head], OV[block.index, head] = pair

ranks = [torch.linalg.matrix_rank(matrix) for matrix in (QK[5, 1], OV[5, 1])]
claim(
    "Head 5.1's matrices are 768 by 768, but each has a rank of 64.",
    ranks == [64, 64],
    about=head_circuits,
)

# %% tags=["quoted"]
{"is 768 by 768 with a rank of 64": [*QK[5, 1].shape, ranks[0]]}

# %% [markdown] tags=["slide"]
# The **rank** is the number of independent directions that a matrix can pass on, and each of a head's two matrices is 768 by 768 with a rank of 64. So a head's queries, keys and values each read their own 64 of the stream's 768 directions, and it writes to only 64. One head can use another's write only as far as those overlap.

# %% [markdown]
# ## Who can hear whom?

# %% [markdown]
# ### Exercise: a composition score
#
# An earlier head reads a vector `y`, and writes `y @ ov`. A later head makes a *key* from that write, and scores it against a query from `x`. Find the one matrix `m` for which that score is `x @ m @ y`.
#
# Return the size of `m`, divided so that doubling either head's matrix would change nothing. For a size, use `m.norm()`, which is the root of the sum of the squared entries.

# %% tags=["exercise"]
from course_utils.core import composition_score

# %% [markdown] tags=["hints"]
# - The score is `x @ qk @ (y @ ov)`. For a vector `y`, `y @ ov` is the same as `ov.T @ y`.
# - Divide the norm of that product by the norm of `qk` and by the norm of `ov`.

# %% [markdown] tags=["slide"]
# This is the **K-composition score**, in which $\lVert \cdot \rVert_F$ is the size that you used, the **Frobenius norm**.
#
# $$\frac{\lVert W_{QK}\, W_{OV}^\top \rVert_F}{\lVert W_{QK} \rVert_F \; \lVert W_{OV} \rVert_F}$$
#
# Transposing $W_{QK}$ swaps queries with keys, and gives **Q-composition**.

# %% [markdown]
# We try both on the hand-wired circuit, whose first head copies `token` to `previous`.

# %%
first_ov = token @ previous.T
claim(
    "The first head reaches the second's keys.",
    composition_score(first_ov, qk),
    above=0.5,
    about=[head_circuits, composition_score],
)
claim("It does not reach its queries.", composition_score(first_ov, qk.T), below=1e-6)

# %% [markdown] tags=["predict"]
# > **Predict.** Sixty heads come before GPT-2's induction head 5.1. We score each against its keys. Does the previous-token head, 4.11, win by far, win narrowly, or lose?

# %%
heard = {head: composition_score(OV[head], QK[5, 1]) for head in OV if head[0] < 5}


# %% tags=["result", "varies"]
def name(head: tuple[int, int]) -> str:
    return f"{head[0]}.{head[1]}"


loudest = sorted(heard, key=heard.get, reverse=True)
torch.manual_seed(SEED)
by_chance = composition_score(torch.randn(768, 64) @ torch.randn(64, 768), QK[5, 1])
bars = {f"head {name(head)}": 100 * heard[head] for head in loudest[:5]}
others = {"the median head": 100 * heard[loudest[30]], "a random matrix": 100 * by_chance}
title = "Head 4.11 reaches 5.1's keys best, but 4.7 is close behind"
display(show.bars(bars | others, title, x="K-composition score, in per cent", grey=others))
claim(
    "Head 4.11 is first, and 4.7 is second.",
    loudest[:2] == [(4, 11), (4, 7)],
    about=[head_circuits, composition_score],
)
claim("Their scores are within a tenth.", heard[4, 7] / heard[4, 11], above=0.9)

# %% tags=["quoted"]
{"Sixty heads come before": len(heard) == 60}

# %% [markdown] tags=["explanation"]
# It wins narrowly, and even a random matrix overlaps a little.

# %% [markdown] tags=["slide"]
# ## Searching for the circuit
#
# A composition score shows that two heads share directions, but not what one tells the other. We know what that message should be, so we can ask a sharper question. In an induction circuit the first head reads a token A and writes "A" into the stream, and the second head's query for A matches that key best.
# With the embeddings as the rows of $E$, every such score is in one matrix:
#
# $$E\; W_{QK}\; (E\, W_{OV})^\top$$
#
# Its rows are the query's token, and its columns are the token that the first head read. A pair's **match** is the share of rows whose largest entry is on the diagonal.

# %% [markdown] tags=["slide"]
# We take 200 tokens at random, so a match by chance is 0.005. `w_token` holds the embeddings, and `layer_norm` standardises them, as the norm would before its gain.


# %%
def on_the_diagonal(scores: Tensor) -> float:
    return float((scores.argmax(dim=1) == torch.arange(len(scores))).float().mean())


torch.manual_seed(SEED)
raw = gpt2.w_token[1000 + torch.randperm(19_000)[:200]]  # ordinary words and pieces of words
embeddings = layer_norm(raw, [768])
asked = {head: embeddings @ QK[head] for head in QK}
written = {head: embeddings @ OV[head] for head in OV}
five = [(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)]  # the induction heads of lesson 08, to compare

# %% [markdown] tags=["predict"]
# > **Predict.** There are 9,504 pairs of an earlier head and a later one, and we try them all. Among the five best pairs, how many different heads play the *first* part? <span class="in-jupyter">(About 10 seconds.)</span>

# %%
match = {
    (first, second): on_the_diagonal(asked[second] @ written[first].T)
    for first in OV
    for second in QK
    if first[0] < second[0]
}
best_pairs = sorted(match, key=match.get, reverse=True)

# %% tags=["result", "varies"]
bars = {f"{name(a)} then {name(b)}": match[a, b] for a, b in best_pairs[:10]}
grey = [f"{name(a)} then {name(b)}" for a, b in best_pairs[:10] if b not in five]
title = "The weights alone point to 4.11, and to lesson 08's induction heads (dark)"
display(show.bars(bars, title, x="match", limit=1, grey=grey))
claim(
    "The five best pairs all start with 4.11.",
    {a for a, _ in best_pairs[:5]} == {(4, 11)},
    about=head_circuits,
)
last_place = max(best_pairs.index(((4, 11), head)) + 1 for head in five)
claim("Lesson 08's five are all in the best ten pairs.", last_place, below=11)
claim("Head 4.7 does not tell 5.1 which token it read.", match[(4, 7), (5, 1)], below=0.05)

# %% tags=["quoted"]
{
    "a match by chance is 0.005": 1 / len(raw),
    "There are 9,504 pairs": len(match),
    "One, head 4.11": {first for first, _ in best_pairs[:5]} == {(4, 11)},
}

# %% [markdown] tags=["explanation"]
# One, head 4.11. Its best partners include all five heads that lesson 08 found by running text. Head 4.7, which the composition score could hardly tell from it, fails this test altogether.

# %% [markdown]
# Choose a first head, and see who is listening. Try 4.7, and then 5.6, which was in lesson 08's group of previous-token heads. A high match is only a candidate: 5.8 has one, and lesson 08 gave it no induction score to speak of.


# %% tags=["explorer", "varies"]
def listeners(block: int, head: int) -> show.Picture:
    later = {second: match[(block, head), second] for second in QK if second[0] > block}
    best = max(later, key=later.get)
    title = f"After head {block}.{head}, the best match is {later[best]:.2f}, in {name(best)}"
    return show.head_map(later, title, unit="match", shape=(12, 12))


show.explore(listeners, block=show.slider(0, 10, 4), head=show.slider(0, 11, 11))

# %% [markdown]
# The weights have told us that these heads look for "the place where 4.11 read my token". That 4.11 reads the *previous* token is something that we still know only from its patterns.

# %% [markdown] tags=["slide"]
# ## What do they write?
#
# An induction head must also copy the token that it finds. GPT-2 makes its logits with the same matrix as its embeddings, so apart from the last norm, $E\, W_{OV}\, E^\top$ says how reading one token changes the logit of another.
# A head's **copying score** is the share of our 200 tokens for which reading the token raises its own logit more than any of the other 199.

# %% [markdown] tags=["predict"]
# > **Predict.** Lesson 08's five induction heads do much of GPT-2's copying. On the tokens' embeddings, is their mean copying score about 0.9, 0.5 or 0.1?

# %%
on_embeddings = {head: on_the_diagonal(written[head] @ raw.T) for head in five}

# %% tags=["result", "varies"]
display(show.table({f"head {name(h)}": {"copying score": on_embeddings[h]} for h in five}))
claim("Their mean is low.", sum(on_embeddings.values()) / 5, below=0.2, about=head_circuits)

# %% tags=["quoted"]
{"About 0.1": sum(on_embeddings.values()) / 5}

# %% [markdown] tags=["explanation"]
# About 0.1. Either these heads do not copy, or what they read is not the bare embedding.

# %% [markdown] tags=["slide"]
# A head in block 5 reads the sum of everything before it. One large part of that sum is the write of block 0's MLP, which works on each token alone, and so can act as a second stage of the embedding. We add it to each embedding, to see what difference it makes.

# %%
mlp_0 = gpt2.blocks[0].mlp(gpt2.blocks[0].norm_2(raw))
extended = layer_norm(raw + mlp_0, [768])
effect = {head: extended @ OV[head] @ raw.T for head in [*five, (10, 7)]}

# %% [markdown] tags=["predict"]
# > **Predict.** We also try head 10.7, whose pattern in lesson 08 had an induction score of 0.5. When it reads a token, does it raise that token's logit, lower it, or leave it alone?

# %% tags=["result", "varies"]
raised = {head: on_the_diagonal(logits) for head, logits in effect.items()}
lowered = {head: on_the_diagonal(-logits) for head, logits in effect.items()}
rows = {
    f"head {name(head)}": {"raises its own most": raised[head], "lowers it most": lowered[head]}
    for head in effect
}
display(show.table(rows, "share of tokens"))
claim(
    "With the MLP, the five mostly copy.",
    sum(raised[h] for h in five) / 5,
    above=0.7,
    about=head_circuits,
)
claim("Head 10.7 does the opposite.", lowered[10, 7], above=0.85)

# %% [markdown] tags=["explanation"]
# It lowers it, for nearly every token. The five do copy, once they are given what they really read, though 5.5 does so much less than the rest.

# %% [markdown] tags=["slide"]
# ## Cutting one wire
#
# Weights show what heads *could* say to each other, and we had to approximate to read them. To learn what happens in a real run, we intervene. An ablation is too blunt for that, because it takes a head's write away from every later reader at once.
#
# **Path patching** changes one link. The stream is a sum of writes, so we can swap one write for the write that the same head made on *another* sequence, and show the result to just one input of one later head.

# %% [markdown]
# ### Exercise: patch a path
#
# `to_q` and `to_k` each begin with the block's norm, so decide whether the swap comes before them or after. Your `attention` can make the pattern.

# %% tags=["exercise"]
from course_utils.core import patched_pattern

# %% [markdown] tags=["hints"]
# - Make the patched stream first. One of the two functions is given that, and the other is given `x`.
# - `attention` wants values too. They do not affect the pattern, so pass the keys again.

# %% [markdown] tags=["slide"]
# We make two sequences, each of 50 random tokens said twice. For each, we keep the stream as it enters block 5, and the writes of block 4's heads.

# %% [markdown]
# `gpt2.run` takes a stream through the chosen blocks, here 0 to 4, and hands each block's heads' outputs to our function.
# Nothing is approximate now, since `to_q` and `to_k` use the real norm and biases.


# %%
def up_to_block_5(tokens: Tensor) -> tuple[Tensor, Tensor]:
    outputs = []  # each block's, as (1, head, position, d_head)
    x = gpt2.run(gpt2.embed(tokens), slice(5), lambda block, blends, _: outputs.append(blends))
    return x[0], outputs[4][0] @ gpt2.blocks[4].w_o.reshape(12, 64, 768)


def side_of_5_1(part: int) -> Callable:
    block, start = gpt2.blocks[5], 768 * part + 64  # where head 1's columns begin
    return lambda x: (block.norm_1(x) @ block.w_qkv + block.b_qkv)[:, start : start + 64]


torch.manual_seed(SEED)
tokens, other_tokens = torch.randint(1000, 20000, (2, 50)).repeat(1, 2)
stream, writes = up_to_block_5(tokens)
_, other_writes = up_to_block_5(other_tokens)
to_q, to_k = side_of_5_1(0), side_of_5_1(1)

unpatched = patched_pattern(stream, writes[11], writes[11], to_q, to_k, "keys")
same = torch.allclose(unpatched, gpt2.patterns(tokens)[5, 1], atol=1e-4)
claim("Swapping a write for itself gives head 5.1's real pattern.", same, about=patched_pattern)

# %% tags=["quoted"]
{
    "had an induction score of 0.5": abs(
        induction_score(gpt2.patterns(tokens)[10, 7], tokens) - 0.5
    )
    < 0.1,
    "no induction score to speak of": induction_score(gpt2.patterns(tokens)[5, 8], tokens)
    < 0.1,
}

# %% [markdown] tags=["slide"]
# If this is lesson 04's circuit, three things follow. Patching 4.11's write into 5.1's keys should ruin its induction score. The same patch into its queries should not, and nor should a patch from any other head of block 4.

# %% tags=["varies"]
score = {"no patch": induction_score(unpatched, tokens)}
for head in range(12):
    for into in ["keys", "queries"]:
        pattern = patched_pattern(stream, writes[head], other_writes[head], to_q, to_k, into)
        score[f"4.{head} into the {into}"] = induction_score(pattern, tokens)

shown = ["no patch", "4.11 into the keys", "4.11 into the queries", "4.7 into the keys"]
bars = {path: score[path] for path in shown}
bars["the worst of the other 21"] = min(score[path] for path in score if path not in shown)
title = "One path of the 24 carries the circuit"
display(show.bars(bars, title, x="head 5.1's induction score", limit=1, grey=["no patch"]))
left = [value / score["no patch"] for value in bars.values()]
claim(
    "With 4.11 patched into its keys, most of the score is gone.",
    left[1],
    below=0.4,
    about=[one_head, induction_score, head_circuits, patched_pattern],
)
claim("Patching 4.7 into its keys raises the score.", left[3], above=1)
claim("Every other patch leaves most of it.", min(left[2:]), above=0.7)

# %% [markdown]
# Patching 4.7 even raises the score a little, so 5.1 does hear it, though it is not what carries the token.
#
# That is the whole method: read a guess from the weights, and test it on one path. It gives a sharper answer than lesson 08, where zeroing 4.11 did little harm. There we averaged over five induction heads, and here we
# look at one, with a false message in place of a missing one.

# %% [markdown] tags=["slide"]
# You needed both of a head's matrices on the way. On repeated text, head 10.7's pattern resembles an induction head's, but its OV circuit lowers the token that it reads. McDougall and colleagues found that it looks for the token which the model is about to predict, and they call this **copy suppression**.

# %% [markdown] tags=["slide"]
# ## Optional: patching with no guess
#
# You can skip from here to the quiz. With no guess to test, you can patch each head's output for *all* its readers, which is called **activation patching**.
# After "When John and Mary went to the shop, John gave a bag to", GPT-2 prefers Mary, and if Mary is the giver it prefers John. We run the sentence in which Mary gives, but take one head's output from the sentence in which John gives.
# A result of 0% means no change, and 100% that GPT-2 prefers Mary as strongly as when John gives.

# %% [markdown]
# `fused()` is the same model, made faster, and `write` replaces the step in each block that merges the heads and applies `w_o`.

# %%
pair = gpt2.encode(" John Mary")  # or two other names
if len(pair) != 2 or pair[0] == pair[1]:
    raise ValueError(f"Choose two different names of one token each, not {gpt2.pieces(pair)}.")
a, b = gpt2.pieces(pair)
first, second = (
    gpt2.encode(f"When{a} and{b} went to the shop,{giver} gave a bag to") for giver in (a, b)
)
kept, fast = [], gpt2.fused()
gpt2.run(gpt2.embed(first), look=lambda block, blends, _: kept.append(blends))


def preference(tokens: Tensor, patch: tuple[int, int] | None = None) -> float:
    """The second name's logit, less the first's."""

    def write(block: int, blends: Tensor, w_o: Tensor) -> Tensor:
        if patch and block == patch[0]:
            blends = blends.clone()
            blends[:, patch[1]] = kept[block][:, patch[1]]
        return merge_heads(blends) @ w_o

    logits = fast.logits(tokens, write)[-1]
    return float(logits[pair[1]] - logits[pair[0]])


# %%
start, goal = preference(second), preference(first)
restored = {head: 100 * (preference(second, head) - start) / (goal - start) for head in QK}

# %% tags=["result", "varies"]
title = "A few heads each carry part of the answer, and a few work against it"
display(show.head_map(restored, title, unit="per cent restored (log scale)", log=True))
claim(
    "GPT-2 prefers the name that is not the giver's.",
    start < 0 < goal,
    about=[merge_heads, head_circuits],
)
claim("No head restores even a third by itself.", max(restored.values()), below=33)
claim("Head 10.7 works against the answer most.", min(restored, key=restored.get) == (10, 7))

# %% [markdown]
# There is head 10.7 again, suppressing the name that the model is about to copy. A map like this is where the study of a circuit begins. Wang and colleagues went on from it by path patching, to find which of these heads talk to which.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** Two heads have the same pattern on every text. What can you say about their effects on the model?
# - [ ] They are the same, apart from a factor
#   The pattern comes from QK alone, and says nothing of OV.
# - [x] They may be quite unrelated
#   Each writes through its own OV circuit. One may copy a token, and the other suppress it.
# - [ ] Either head can cover for the other one
#   That takes the same write, as well as the same pattern.

# %% [markdown] tags=["quiz"]
# **2.** You double a head's `w_v`, and halve its rows of `w_o`. What happens to its composition score with a later head's keys?
# - [ ] It doubles, with the values
#   No later head sees the values. It sees only the write.
# - [ ] It is halved
#   The write is made from both matrices, and their product is as it was.
# - [x] It stays as it was
#   The OV circuit is unchanged, and the score would ignore its size in any case.

# %% [markdown] tags=["quiz"]
# **3.** Ablating head A changes head C's pattern. Patching A's write into C's queries does nothing, and nor does patching it into C's keys. What is the likeliest reason?
# - [x] A acts on C through a part in between
#   A path patch tests only the direct link. An ablation also changes every head and MLP between the two.
# - [ ] A's write reaches C through C's values
#   Values affect what C writes, but never its pattern.
# - [ ] C's write is feeding back into head A
#   Nothing flows backwards, from a later block to an earlier one.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - A head is two matrices of low rank. QK says where it reads, and OV says what it writes.
# - Products of those matrices suggest which heads work together, but they depend on what you assume is in the stream.
# - Path patching tests one link in a real run, by swapping one write for one reader.

# %% [markdown]
# ## Sources
#
# - Elhage et al., [A Mathematical Framework for Transformer Circuits](https://transformer-circuits.pub/2021/framework/index.html) (2021), for QK and OV circuits, and composition.
# - Wang et al., [Interpretability in the Wild](https://arxiv.org/abs/2211.00593) (2022), for path patching, and the task with two names.
# - McDougall et al., [Copy Suppression](https://arxiv.org/abs/2310.04625) (2023), on head 10.7.
