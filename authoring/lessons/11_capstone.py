# %% [markdown] tags=["title"]
# # 11 · Capstone
#
# **Can you do it with nobody telling you where to look?**

# %% [markdown]
# Until now each experiment was laid out for you. Here are three jobs as they come in real life: some layers are broken, a
# design has a budget, and a head needs explaining. Then one last part finishes the block, and a short test covers the course.
# Parts 1 to 3 stand alone, and part 4 needs 1 and 3 to have run.
#
# *After this lesson (about 75 minutes) you can debug, design and study an attention layer on your own.*

# %% tags=["seed"]
from collections.abc import Callable

import torch
from torch import Tensor

from course_utils import visuals as show
from course_utils.exercises import check, claim, diagnose, mark_design, mystery_layers, recall
from course_utils.experiments import Lookup, random_matrix
from course_utils.models import SAMPLE_FILE, load_model, read_text

SEED = 0
grouped_layer = recall("grouped_layer")
zero_write, mean_write = recall("zero_write"), recall("mean_write")

# %% [markdown]
# ## 1. The bug hunt
#
# Here are nine layers with the same weights. Each has 4 query heads, 2 KV heads and rotary positions, and takes rows of width 20. One is healthy.
# The others, A to H, have **one fault each**, and each of these faults occurs once.
#
# | Fault | What goes wrong | See lesson |
# |:--|:--|--:|
# | `no mask` | Every query may read every key | 01 |
# | `diagonal masked` | A token after the first may not read itself | 01 |
# | `scale missing` | Scores are not divided by the root of `d_head` | 01 |
# | `merged without the transpose` | The heads are joined by a plain reshape | 03 |
# | `square mask on a later chunk` | New queries are masked as if they were the first positions | 05 |
# | `wrong KV heads` | The query heads read KV heads 0 1 0 1, and not 0 0 1 1 | 06 |
# | `expanded heads cached` | The copies made by `repeat_kv` are cached | 06 |
# | `position restarts at 0` | Every chunk is rotated as if it began the text | 10 |
#
# You cannot read their code, but you can call them.

# %%
layers = mystery_layers(case=0)
torch.manual_seed(SEED)
probe = torch.randn(1, 6, 20)
output, pattern, cache = layers["A"](probe, None)
print(layers["A"], "gives", tuple(output.shape), "and a pattern of", tuple(pattern.shape))

# %% [markdown]
# Start with two tests that need no healthy layer to compare with. They are worth running on any attention that you ever write.
#
# ### Exercise: does it read the future?
#
# Run the layer on `x`, and on a copy whose last row you have changed, both with no cache. A causal layer's earlier rows cannot notice. Return the size of
# the largest change in them, whether up or down.
#
# Change the row by adding random numbers: `torch.randn_like(t)` makes some in the shape of `t`. Adding the same number to the whole row would not do.
# Many layers start with a norm, which subtracts each row's mean, so the attention would never see that change.

# %% tags=["exercise"]
from course_utils.core import future_leak

# %% [markdown] tags=["hints"]
# - Make the copy with `.clone()`. Its last row is `[:, -1]`.
# - Subtract the two outputs, keep `[:, :-1]`, and take `.abs().max()`.

# %% [markdown]
# ### Exercise: does the cache change anything?
#
# `x.split(chunk, dim=1)` cuts the text into chunks. Feed them in turn, passing the cache along. Return the size of the largest difference from feeding the text whole.

# %% tags=["exercise"]
from course_utils.core import cache_gap

# %% [markdown] tags=["hints"]
# - Start with `cache = None` and an empty list. In a loop, `output, _, cache = layer(rows, cache)`.
# - Join the outputs with `torch.cat(outputs, dim=1)`, and compare as you did above.

# %% [markdown] tags=["predict"]
# > **Predict.** Go down the list of faults. Which will each test catch? Which will neither?

# %% tags=["varies"]
evidence = {
    name: {"future leak": future_leak(layer, probe), "cache gap": cache_gap(layer, probe, 1)}
    for name, layer in layers.items()
}
passes = [name for name, row in evidence.items() if max(row.values()) < 1e-4]
claim(
    "The healthy layer passes both tests, and so do four faulty ones.",
    "healthy" in passes and len(passes) == 5,
)
show.table(evidence, "layer")

# %% [markdown]
# (A number such as 2e-07, which is 0.0000002, is only rounding.) A layer can be causal, and agree with itself, and still be wrong. For those you need the healthy one beside it. Here is a viewer. It will not be enough for
# every layer, so add cells and try experiments of your own.


# %% tags=["varies"]
def pattern_of(name: str, chunk: int) -> Tensor:
    """(head, query, key), put together from chunks of the probe."""
    whole, cache = torch.zeros(4, 6, 6), None
    for start in range(0, 6, chunk):
        _, part, cache = layers[name](probe[:, start : start + chunk], cache)
        whole[:, start : start + chunk, : start + chunk] = part[0]
    return whole


def compare(layer: str, head: int, fed: int) -> show.Picture:
    pair = {name: pattern_of(name, fed)[head] for name in ["healthy", layer]}
    verdict = "the same as" if torch.allclose(*pair.values(), atol=1e-5) else "not the same as"
    how = "whole" if fed == 6 else "a row at a time"
    title = f"Fed {how}, head {head} of layer {layer} is {verdict} the healthy one"
    return show.patterns(pair, None, title)


show.explore(
    compare,
    layer=list("ABCDEFGH"),
    head=show.slider(0, 3, 1),
    fed={"whole": 6, "a row at a time": 1},
)

# %% [markdown]
# ### Exercise: name the faults
#
# Give each layer its fault, in quotes, spelt as in the table. You can fill in a few at a time.

# %% tags=["answer"]
faults = {
    "A": "wrong KV heads",
    "B": "expanded heads cached",
    "C": "square mask on a later chunk",
    "D": "scale missing",
    "E": "merged without the transpose",
    "F": "diagonal masked",
    "G": "position restarts at 0",
    "H": "no mask",
}
diagnose(layers, faults)

# %% [markdown] tags=["hints"]
# - Sort them with the table first. Two leak the future: do their patterns show it? Two more go wrong only with a cache: view them a row at a time.
# - Of the four that pass both tests, three differ in their patterns, if you try every head. For the last, print the shapes of all that it returns.

# %% [markdown]
# For a new deal, change `case` in the first cell of this part.
#
# ## 2. The design
#
# Lesson 02's task is back, with **5 requests**. Each fetches a payload of 8 numbers. Design a layer for it, within these limits.
#
# - It scores at least **0.95**.
# - Its cache takes at most **96 bytes a token**, at 4 bytes a number.
# - `n_heads * d_head` is at most 96, and `n_kv_heads` divides `n_heads`.
#
# You are marked by measurement: this function trains your design, which takes about 3 seconds, and weighs its cache.

# %%
task = Lookup(n_requests=5)


def measure(n_heads: int, n_kv_heads: int, d_head: int) -> dict:
    torch.manual_seed(SEED)
    weights = [
        random_matrix(task.d_model, n * d_head) for n in (n_heads, n_kv_heads, n_kv_heads)
    ]
    weights.append(random_matrix(n_heads * d_head, task.d_out))

    def layer(x: Tensor) -> Tensor:
        return grouped_layer(x, *weights, n_heads, n_kv_heads)[0]

    task.train(layer, weights)
    _, (k, v) = grouped_layer(task.batch(1)[0][:, :1], *weights, n_heads, n_kv_heads)
    return {"bytes a token": k.nbytes + v.nbytes, "score": task.score(layer)}


# %% [markdown]
# ### Exercise: choose three numbers
#
# Work it out on paper first, and see whether you can pass at the first try. Several designs do. Then see how few bytes you can pass with.

# %% tags=["answer"]
design = {
    "n_heads": 5,
    "n_kv_heads": 1,
    "d_head": 8,
}
design = mark_design(design, measure)

# %% [markdown] tags=["hints"]
# - A token caches `2 * n_kv_heads * d_head` numbers. How many patterns do 5 requests need, and do patterns cost any cache?
# - Whatever a head hands over must first have fitted in the cached values.

# %% [markdown]
# A design is defended by showing that its neighbours are worse. Here are three. Add any rival that you think could beat yours.

# %% [markdown] tags=["predict"]
# > **Predict.** Give each a score before you run it. Lesson 02's ceiling will give you one of them exactly. (About 10 seconds.)

# %% tags=["varies"]
rivals = {
    "one head too few": {"n_heads": 4, "n_kv_heads": 1, "d_head": 12},
    "values too narrow": {"n_heads": 5, "n_kv_heads": 1, "d_head": 6},
    "no sharing": {"n_heads": 6, "n_kv_heads": 6, "d_head": 2},
}
trials = {
    name: sizes | measure(**sizes) for name, sizes in ({"yours": design} | rivals).items()
}
claim("All three rivals fail.", max(trials[name]["score"] for name in rivals), below=0.85)
show.table(trials)

# %% [markdown]
# Heads buy patterns, and cost no cache. KV width buys room for what is handed over, and is all that the cache pays for.
#
# ## 3. An open study
#
# Choose a head, and find out what it does on a text of your own. Put a plain text file next to this notebook, and write its name below in place of
# `SAMPLE_FILE`. A page or two is enough. Until then, the worked example runs: head 5.1, on a story about a ferry.
#
# (GPT-2 is a **download of 548 MB** if you do not have it yet.)

# %%
path = SAMPLE_FILE  # or "my_text.txt"
studied, control = (5, 1), (5, 2)

gpt2 = load_model("gpt2")
text = read_text(path)
tokens = gpt2.encode(text[:10_000])[:512]
if len(tokens) < 20:
    raise ValueError(f"The file has only {len(tokens)} tokens. Choose one with a page or more.")
pieces = gpt2.pieces(tokens)
print(f"The file has {len(text):,} characters. We study its first {len(tokens)} tokens.")

# %% [markdown]
# **Look.** A head is idle most of the time, so go to where it is busiest: the queries that put the most weight on one key, other than the sink.


# %% tags=["varies"]
def around(position: int) -> str:
    before, after = pieces[max(0, position - 3) : position], pieces[position + 1 : position + 2]
    return "".join([*before, f"⟦{pieces[position]}⟧", *after])


weight, key = gpt2.patterns(tokens)[studied][:, 1:].max(dim=1)
busiest = weight.argsort(descending=True)[:8].tolist()
show.table(
    {
        q: {"query": around(q), "reads": around(int(key[q]) + 1), "weight": weight[q]}
        for q in busiest
    },
    "position",
)

# %% [markdown]
# **Guess, in a form that could be wrong.** In the example, the key usually follows an earlier copy of the query, or a similar word. So our guess is that *5.1 helps to predict a token when
# that token and the one before it have already appeared as a pair, and not otherwise.*
#
# For your own head, change `should_matter`. It says whether the head should help to predict the token at position `i`.


# %%
def should_matter(ids: list[int], i: int) -> bool:
    return (ids[i - 1], ids[i]) in zip(ids[: i - 1], ids[1:i])


def losses(off: list, how: Callable) -> Tensor:
    def write(block: int, blends: Tensor, w_o: Tensor) -> Tensor:
        return how(blends, w_o, [h for b, h in off if b == block])

    logits = gpt2.logits(tokens, write)
    return torch.nn.functional.cross_entropy(logits[:-1], tokens[1:], reduction="none")


# %% [markdown]
# **Intervene, both ways, with a control.**

# %% [markdown] tags=["predict"]
# > **Predict.** If the guess is right, which numbers will be large? (About 10 seconds.)

# %% tags=["varies"]
where = torch.tensor([should_matter(tokens.tolist(), i) for i in range(1, len(tokens))])
usual, harm = losses([], zero_write), {}
for block, head in [studied, control]:
    for name, how in [("zero", zero_write), ("mean", mean_write)]:
        rise = losses([(block, head)], how) - usual
        harm[f"{block}.{head}, {name}"] = {
            "where it should matter": rise[where].mean(),
            "elsewhere": rise[~where].mean(),
        }
print(f"The guess covers {int(where.sum())} of {len(where)} tokens.")
show.table(harm, "rise in the loss")

# %% tags=["varies"]
by_zero, by_mean, *_ = harm.values()
claim(
    "In the example, the head is not missed where it should be.",
    by_mean["where it should matter"],
    below=0.02,
)
claim("There, zeroing hurts in the wrong place.", by_zero["elsewhere"], above=0.2)

# %% [markdown]
# **Report** what you found, how you tested it, and what you have not shown. The test did not support our guess, and the report says so:
#
# > Head 5.1 reads the token after an earlier copy of the current one. But on this story, its mean can stand in for it at no cost, even on repeated pairs. Zeroing it even helps a little on
# > those pairs, and hurts elsewhere, which suggests a lost bias. We tried one short text and one head at a time, so other induction heads may be covering for it.
#
# Now yours. Lesson 08's hunt left heads 3.5, 4.3 and 5.2 untested by ablation, and lesson 09 left 0.1 unexplained. (The two checks above are about
# the example. With your own head or text, "Not this time" may be good news.)
#
# ## 4. Finish the block
#
# One part of GPT-2's block is still ours: the MLP. It widens each row to 3,072 numbers, bends each number with a curve called **GELU**, and projects back. GELU
# lets large positive numbers through, and turns negative ones to almost 0. GPT-2's version is `torch.nn.functional.gelu(t, approximate="tanh")`.
#
# ### Exercise: the MLP

# %% tags=["exercise"]
from course_utils.core import mlp

# %% [markdown] tags=["hints"]
# - A projection with a bias is `x @ w + b`. There are two, with the curve between them.
# - Do not add `x` to the result. The block does that.

# %% [markdown] tags=["predict"]
# > **Predict.** What will `future_leak` say about an MLP, which has no mask?

# %%
real = gpt2.blocks[0].mlp
its_weights = real.w_in, real.b_in, real.w_out, real.b_out
rows = gpt2.blocks[0].norm_2(gpt2.embed(tokens[:8]))
claim("This is GPT-2's MLP.", torch.allclose(mlp(rows, *its_weights), real(rows), atol=1e-3))

leak = future_leak(lambda x, cache: (mlp(x, *its_weights), None, None), rows)
claim("It leaks nothing, because it never looks at another row.", leak < 1e-4)

# %% [markdown]
# Attention is the only place in a transformer where tokens meet. You have now written it, and the MLP, and the block that holds them.
#
# ## Check yourself
#
# This time the questions cover the whole course. Each wrong answer points to the lesson to revisit.

# %% [markdown] tags=["quiz"]
# **1.** Why are scores divided by the root of `d_head`?
# - [ ] To make the weights add up to 1
#   The softmax does that. See [lesson 01](01_one_head.ipynb).
# - [x] To stop wide heads from starting with all their weight on one key
#   A dot product's typical size grows as the root of the width.
# - [ ] To hide the future
#   That is the mask. See [lesson 01](01_one_head.ipynb).

# %% [markdown] tags=["quiz"]
# **2.** One head must fetch three things that share the same columns. You make it ten times as wide. What happens?
# - [ ] It can now fetch all three
#   It still has one pattern, so the three arrive mixed. See [lesson 02](02_why_widening_fails.ipynb).
# - [ ] It fetches all three, after longer training
#   The ceiling does not move with training. See [lesson 02](02_why_widening_fails.ipynb).
# - [x] Almost nothing
#   The limit is the number of patterns.

# %% [markdown] tags=["quiz"]
# **3.** In a layer of 12 heads with `d_model` of 768, how many of the input's columns can head 3 read?
# - [x] All 768
#   It is the projection's output that is split.
# - [ ] Its own 64
#   That is the "sliced input" mistake. See [lesson 03](03_many_heads.ipynb).
# - [ ] Those that heads 0 to 2 have not used
#   The heads of a block run side by side, on the same input. See [lesson 03](03_many_heads.ipynb).

# %% [markdown] tags=["quiz"]
# **4.** Why does the induction circuit take two blocks?
# - [ ] One block has too few parameters
#   More heads side by side do not help. See [lesson 04](04_induction_circuits.ipynb).
# - [x] One head's keys are made from what another has written
#   A row must learn its previous token before it can be found by it.
# - [ ] The mask hides the earlier copy
#   The earlier copy is in the past, and can be read. See [lesson 04](04_induction_circuits.ipynb).

# %% [markdown] tags=["quiz"]
# **5.** Why are queries left out of the cache?
# - [ ] They are too large
#   A query is the same size as a key. See [lesson 05](05_kv_cache.ipynb).
# - [ ] They change when a new token arrives
#   Under the mask, nothing about an old row changes. See [lesson 05](05_kv_cache.ipynb).
# - [x] An old query is never used again
#   Only the new rows ask. The old ones only answer.

# %% [markdown] tags=["quiz"]
# **6.** A layer goes from 32 KV heads to 8, and keeps its 32 query heads. What is now a quarter of what it was?
# - [ ] The number of patterns
#   Each query head still has its own. See [lesson 06](06_grouped_query_attention.ipynb).
# - [x] The cache
#   It holds keys and values only.
# - [ ] The width of the output
#   There are still 32 blends to merge. See [lesson 06](06_grouped_query_attention.ipynb).

# %% [markdown] tags=["quiz"]
# **7.** A head's pattern goes neatly from each verb to its subject. What shows that the model *uses* it for that?
# - [ ] The weight is over 0.9
#   So is the weight on the sink, which brings back almost nothing. See [lesson 07](07_your_layer_runs_gpt2.ipynb).
# - [ ] It does so on held-out sentences too
#   That shows where it looks, and no more. See [lesson 08](08_what_heads_learn.ipynb).
# - [ ] Zeroing it raises the perplexity
#   It might be supplying only a bias. See [lesson 09](09_heads_are_uneven.ipynb).
# - [x] Replacing it by its mean hurts on those sentences, and replacing a control head does not
#   That removes what it says and keeps its average.

# %% [markdown] tags=["quiz"]
# **8.** You must halve a finished multi-head model's cache, and cannot train it. What do you try first?
# - [ ] Average neighbouring KV heads
#   That wrecked GPT-2. See [lesson 10](10_shrinking_a_real_cache.ipynb).
# - [ ] Remove the half of the heads that cost least alone
#   Together they cost a great deal. See [lesson 09](09_heads_are_uneven.ipynb).
# - [x] Cache a latent, and rebuild the keys and values from it
#   In GPT-2, that much was free.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Test any attention for a leak from the future and for a gap with the cache. Then compare it with a reference.
# - Query heads buy patterns. The cache pays only for KV width.
# - To explain a head: look, make a guess that could be wrong, and intervene with a control.

# %% [markdown]
# ## Where next
#
# - **Train one.** Put your block in lesson 04's training loop, on the characters of a book, and watch for the induction score to rise.
# - **Trace a circuit.** Wang and colleagues follow one task through GPT-2, head by head, with mean ablation and one new tool, path patching.
# - **Use the fast version.** `torch.nn.functional.scaled_dot_product_attention` gives your output without storing the pattern. Check it with your two tests: its causal mask takes the queries to be the *first* positions.
#
# ## Sources
#
# - OpenAI's [GPT-2 code](https://github.com/openai/gpt-2/blob/master/src/model.py) (2019), for the MLP.
# - Wang et al., [Interpretability in the Wild](https://arxiv.org/abs/2211.00593) (2022).
