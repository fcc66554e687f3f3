# %% [markdown] tags=["title"]
# # 07 · Your layer runs GPT-2
#
# > The hungry cat under the table waited ...
#
# **Is the layer that you wrote the real thing?**

# %% [markdown]
# There is a hard test. We take GPT-2 small, which OpenAI released in 2019, and put your function from
# lesson 03 in all 12 of its blocks, unchanged. If it is right, GPT-2 will finish our sentence. Then we
# put some bugs back, and see what each one does to it.
#
# *After this lesson (about 45 minutes) you can write GPT-2's forward pass, measure a language model, and
# read a real head's pattern.*

# %% tags=["seed"]
from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.models import load_model, standard_passage

SEED = 0
attention = recall("attention")
multi_head_attention = recall("multi_head_attention")
generate = recall("generate")

# %% [markdown]
# ## The weights
#
# **The next cell downloads 548 MB** from huggingface.co, the first time you run it. After that it needs no
# network. The lesson uses about 1.5 GB of memory.

# %%
gpt2 = load_model("gpt2", attention=attention)
gpt2

# %% [markdown]
# Its **tokenizer** turns text into token numbers, and back.

# %%
prompt = gpt2.encode("The hungry cat under the table waited")
print(prompt)
print(gpt2.pieces(prompt))
print(gpt2.pieces(gpt2.encode("The famished ocelot pounced")))

# %% [markdown] tags=["predict"]
# > **Predict.** GPT-2's rows are 768 wide, and it has 12 heads of 64. What shapes do you expect for a
# > block's attention matrices?

# %%
first = gpt2.blocks[0]
for name in ["w_qkv", "b_qkv", "w_o", "b_o"]:
    print(f"{name:6}", tuple(getattr(first, name).shape))

# %% [markdown]
# There are two small differences from your layer. First, `w_q`, `w_k` and `w_v` are stored side by side,
# in that order, as one matrix. Second, each projection has a **bias**, a learned row that is added
# afterwards: `x @ w + b`.
#
# Your layer has no biases, and it needs none. Give every row of `x` one more number, always 1, and put `b`
# under `w` as one more row. The product then adds 1 × `b` by itself.


# %%
def with_ones(x: Tensor) -> Tensor:
    return torch.cat([x, torch.ones(*x.shape[:-1], 1)], dim=-1)


# %% [markdown]
# ### Exercise: unpack the weights
#
# Remember that `bias[None]` is the bias as a table of one row. `t.chunk(3, dim=...)` cuts a tensor into three equal parts.

# %% tags=["exercise"]
from course_utils.core import unpack_qkv

# %% [markdown] tags=["hints"]
# - Join `weight` and `bias[None]` along the rows, which is `dim=0`.
# - Cut the result along the columns, which is `dim=1`.

# %%
qkv = [unpack_qkv(block.w_qkv, block.b_qkv) for block in gpt2.blocks]

rows = first.norm_1(gpt2.embed(prompt))
with_bias = (rows @ first.w_qkv + first.b_qkv)[..., :768]
same = torch.allclose(with_ones(rows) @ qkv[0][0], with_bias, atol=1e-4)
claim("The column of ones does the work of the bias.", same)

# %% [markdown]
# ## The rest of a block
#
# GPT-2 is lesson 04's model with two additions. Both treat each row alone, and we supply both.
#
# - A **norm** (layer normalisation) rescales a row to a standard size. The stream grows as writes pile
#   up, so whatever reads it, reads it through a norm. The stream itself is left as it is.
# - An **MLP** is a small network of two projections, with a simple curve applied to each number
#   in between. It works on what attention
#   has gathered into the row.
#
# ### Exercise: a block
#
# Attention reads the stream through `norm_1`, and its write is added. Then the MLP reads the updated stream
# through `norm_2`, and its write is added too.

# %% tags=["exercise"]
from course_utils.core import gpt2_block

# %% [markdown] tags=["hints"]
# - There are two lines of the same form, `x = x + something`.
# - The first something is `attend(norm_1(x))`.

# %% [markdown]
# Here is the whole of GPT-2. `embed` adds a token's embedding to its position's, and `unembed` applies one
# last norm and one last matrix to get the logits.


# %%
def run_block(x: Tensor, index: int, layer: Callable) -> Tensor:
    block = gpt2.blocks[index]

    def attend(rows: Tensor) -> Tensor:
        write, _ = layer(with_ones(rows), *qkv[index], block.w_o, 12)
        return write + block.b_o

    return gpt2_block(x, block.norm_1, attend, block.norm_2, block.mlp)


def forward(tokens: Tensor, layer: Callable = multi_head_attention) -> Tensor:
    x = gpt2.embed(tokens)  # (1, position, 768)
    for index in range(12):
        x = run_block(x, index, layer)
    return gpt2.unembed(x[0])  # (position, 50257)


# %% [markdown]
# ## Let it speak

# %% [markdown] tags=["predict"]
# > **Predict.** What is the most likely token after "waited"? (`topk(6)` finds the six largest numbers, and their places.)

# %% tags=["varies"]
top = forward(prompt)[-1].softmax(dim=-1).topk(6)
show.bars(
    zip(gpt2.pieces(top.indices), top.values),
    'What follows "The hungry cat under the table waited", by your layer',
    x="probability",
)


# %%
def write_on(tokens: Tensor, n_new: int, layer: Callable = multi_head_attention) -> Tensor:
    for _ in range(n_new):
        tokens = torch.cat([tokens, forward(tokens, layer)[-1].argmax().reshape(1)])
    return tokens


story = write_on(prompt, 20)
print(gpt2.decode(story))

# %% [markdown]
# That is GPT-2, and every token of it passed through your layer twelve times. For a prompt of your own, try
# `print(gpt2.decode(write_on(gpt2.encode("Once upon a time"), 20)))` in a new cell.
#
# The `gpt2` object runs the same forward pass with a cache, for this lesson and all that follow. Between
# `embed` and `unembed`, this is all of it. `project(x, w, b)` is `x @ w + b`, and `partial` fills in a
# function's first arguments. Every other call is to one of the course's exercises.

# %% tags=["listing"]
from course_utils.models._forward import forward, attention_layer, attend, write

# %% [markdown]
# `attend` and `write` are arguments so that an experiment can replace them. We loaded the model with
# `attention=attention`, so here your function takes the place of `grouped_attention`.
#
# `gpt2.step` is like the `step` in lesson 05, so your `generate` can drive it.

# %%
same = torch.allclose(forward(prompt), gpt2.logits(prompt), atol=1e-3)
claim("The two forward passes give the same logits.", same)
claim(
    "With the cache, it writes the same text.",
    torch.equal(generate(gpt2.step, prompt, 20), story),
)

# %% [markdown]
# ## How good is it?
#
# One nice sentence proves little. To measure a model, we give it real text, and look at the probability
# that it gave to each token that really came next.
#
# The cell below picks those out with `t[rows, columns]`, which takes one number for each pair:
# `t[[0, 1], [5, 2]]` is `t[0, 5]` and `t[1, 2]`.

# %% [markdown] tags=["predict"]
# > **Predict.** Which token of our sentence was the hardest to guess? Which was the easiest?

# %% tags=["varies"]
probabilities = forward(prompt)[:-1].softmax(dim=-1)[range(len(prompt) - 1), prompt[1:]]
show.bars(
    zip(gpt2.pieces(prompt[1:]), (1 / probabilities).round()),
    "Some tokens are thousands of times harder to guess than others",
    x="GPT-2 gave the token 1 chance in ... (each tick is 10 times the last)",
    log=True,
)

# %% [markdown]
# A plain average of those would be all about the worst. So we average their logarithms, and then undo the
# logarithm. The result is the **perplexity**:
#
# $$\text{perplexity} = \exp\big(\text{mean of} -\log p(\text{true next token})\big)$$
#
# A perplexity of 30 means that the model is, typically, as unsure as if it were picking among 30 equally
# likely tokens. A perfect model scores 1, and blind guessing scores 50,257. (The mean inside is the
# cross-entropy that you trained on in lesson 04.)
#
# ### Exercise: perplexity
#
# Pick out the probabilities as above. `log_softmax` gives the log of a softmax in one safe step.

# %% tags=["exercise"]
from course_utils.core import perplexity

# %% [markdown] tags=["hints"]
# - The last row of logits has no answer to be marked against, and the first token has no prediction. Pair `logits[:-1]` with `tokens[1:]`.
# - Pick out one log-probability from each row. Then negate, take the mean, and take `exp`.

# %% [markdown]
# We measure on 512 tokens of WikiText-2, a standard collection of Wikipedia articles, which is a download
# of a few megabytes. If that cannot be had, the cell says so, and uses a passage written for this course.

# %% tags=["varies"]
text, is_wikitext = standard_passage()
passage = gpt2.encode(text)[:512]
baseline = perplexity(forward(passage), passage)
print(f"Perplexity: {baseline:.2f}")

expected = 26.96 if is_wikitext else 22.55
claim(f"Hugging Face's transformers gets {expected} too.", abs(baseline - expected) < 0.01)

# %% [markdown]
# ## Put the bugs back
#
# You have met most of these mistakes already, and none of them raises an error. Most can be made by
# handing your layer the wrong weights.


# %%
def no_scale(x: Tensor, w_q: Tensor, *rest: Tensor) -> tuple:
    return multi_head_attention(x, 8 * w_q, *rest)  # 8 cancels the root of 64


def scale_by_d_model(x: Tensor, w_q: Tensor, *rest: Tensor) -> tuple:
    return multi_head_attention(x, w_q * (64 / 768) ** 0.5, *rest)


def one_wide_head(x: Tensor, *rest: Tensor) -> tuple:
    return multi_head_attention(x, *rest[:4], 1)


def sliced_input(x: Tensor, w_q: Tensor, w_k: Tensor, w_v: Tensor, *rest: Tensor) -> tuple:
    keep = torch.cat([torch.block_diag(*[torch.ones(64, 64)] * 12), torch.ones(1, 768)])
    return multi_head_attention(x, w_q * keep, w_k * keep, w_v * keep, *rest)


def plain_reshape(x: Tensor, *rest: Tensor) -> tuple:
    q, k, v = ((x @ w).reshape(1, 12, -1, 64) for w in rest[:3])
    blends, pattern = attention(q, k, v)
    return blends.reshape(1, -1, 768) @ rest[3], pattern


# %% [markdown] tags=["predict"]
# > **Predict.** Rank them from mildest to worst. Which could you spot just by reading the text? (The next
# > two cells take about 10 seconds each. ↵ marks a new line.)

# %% tags=["varies"]
layers = {
    "no bug": multi_head_attention,
    "scale missing": no_scale,
    "scaled by d_model": scale_by_d_model,
    "one wide head": one_wide_head,
    "sliced input": sliced_input,
    "plain reshape": plain_reshape,
}
endings = {
    name: gpt2.decode(write_on(prompt, 12, f)[len(prompt) :]) for name, f in layers.items()
}
show.table({name: {gpt2.decode(prompt) + " ...": ending} for name, ending in endings.items()})

# %% tags=["varies"]
damage = {name: perplexity(forward(passage, layer), passage) for name, layer in layers.items()}
show.bars(damage, "Every bug makes GPT-2 more than ten times as perplexed", x="perplexity")

# %% tags=["varies"]
mildest = min(value for name, value in damage.items() if name != "no bug")
claim("Even the mildest multiplies the perplexity by over 10.", mildest / baseline, above=10)

# %% [markdown]
# With the scale missing, GPT-2 still writes something like English, and you might never suspect a bug. The perplexity
# is not fooled. Test a model with a number.
#
# "Sliced input" shows that GPT-2's heads do use the columns outside "their" slice. But take care over
# what the figure shows. GPT-2 was *trained* with the right layer, and any change after the fact will hurt it.
# A model trained with one wide head would do far better than this one, as the BLEU scores in lesson 02 showed.
#
# ## Real patterns
#
# In lesson 01 you built a head that takes "waited" to "cat". GPT-2 has 144 heads, and nobody built any of them.

# %% [markdown] tags=["predict"]
# > **Predict.** Does one of them do the same?

# %%
to_cat = gpt2.patterns(prompt)[:, :, 6, 2]  # (block, head): the weight from token 6 to token 2
best_block, best_head = divmod(int(to_cat.argmax()), 12)
print(
    f'Head {best_block}.{best_head} puts {to_cat.max():.0%} of the weight of "waited" on "cat".'
)

# %% [markdown]
# One sentence does not make it a "subject head": search 144 of anything and you will find something. So put it
# to the test: type a sentence of your own, and press Enter. Then visit head 4.11, and try head 5.5 on
# `Mrs Okafor fed the cat and it thanked Mrs O`. Do you recognise them?

# %%
patterns_of = lru_cache(maxsize=1)(lambda text: gpt2.patterns(gpt2.encode(text)))


def look(text: str, block: int, head: int) -> show.Picture:
    pieces = gpt2.pieces(gpt2.encode(text))
    if len(pieces) > 32:
        raise ValueError(f"That is {len(pieces)} tokens, and the picture holds 32. Shorten it.")
    pattern = patterns_of(text)[block, head]
    reader, read = pieces[-1].strip(), pieces[pattern[-1].argmax()].strip()
    return show.patterns(pattern, pieces, f'In {block}.{head}, "{reader}" reads "{read}" most')


show.explore(
    look,
    text="The hungry cat under the table waited",
    block=show.slider(0, 11, best_block),
    head=show.slider(0, 11, best_head),
)

# %%
name_twice = gpt2.encode("Mrs Okafor fed the cat and it thanked Mrs O")
seen = gpt2.patterns(name_twice)
claim("Head 4.11 reads the previous token.", seen[4, 11].diagonal(-1).mean() > 0.9)
read = gpt2.decode(name_twice[seen[5, 5, -1].argmax()][None])
claim('In head 5.5, the last "O" reads the "ka" that followed the first.', read == "ka")

# %% [markdown]
# They are the two kinds of head that you wired by hand in lesson 04, grown from nothing but text.
#
# ## Why is everyone reading the first token?
#
# In the later blocks, head after head has a dark first column. Is "The" so important?

# %% [markdown] tags=["predict"]
# > **Predict.** Will the first token still get that weight in a text of random tokens? We try four texts of
# > each kind, and leave out the first 16 queries, which have little else to read.

# %% tags=["varies"]
torch.manual_seed(SEED)
samples = {
    "real text": passage.reshape(8, 64)[:4],
    "random tokens": torch.randint(50257, (4, 64)),
}
on_first = {}
for name, texts in samples.items():
    patterns = torch.stack([gpt2.patterns(tokens) for tokens in texts])
    on_first[name] = patterns[..., 16:, 0].mean(dim=(0, 2, 3))  # over texts, heads and queries
show.curves(
    {name: dict(enumerate(weights)) for name, weights in on_first.items()},
    "Later blocks pour weight on the first token, whatever it is",
    x="block",
    y="mean weight on position 0",
    guides={"an even share": float((1 / torch.arange(17, 65)).mean())},
    y_range=(0, 1),
)

# %% [markdown]
# So it is the place that matters, and not the word. Recall that a head cannot abstain: its weights must add up
# to 1 even when it has nothing to fetch. Position 0 is the one place that every query can read.

# %% [markdown] tags=["predict"]
# > **Predict.** If heads go there in order to fetch nothing, what should its *values* look like? They are in the cache.

# %% tags=["varies"]
_, cache = gpt2.step(passage[:64], 0, None)
values = torch.cat([v for _, v in cache])  # (block, head, position, d_head)
lengths = (values**2).sum(dim=-1).sqrt()  # each value's length, as an arrow
relative = lengths[:, :, 0].mean(dim=1) / lengths[:, :, 1:].mean(dim=(1, 2))
show.curves(
    {"position 0": dict(enumerate(relative))},
    "In most later blocks, the first token has almost nothing to hand over",
    x="block",
    y="size of its values, against the rest",
    guides={"the other tokens": 1},
    y_range=(0, 1.1),
)

# %% tags=["varies"]
for name, weights in on_first.items():
    claim(f"On {name}, blocks 5 to 10 favour position 0.", weights[5:11].mean(), above=0.35)
claim(
    "Its values there are a small fraction of the usual size.",
    relative[5:11].mean(),
    below=0.25,
)

# %% [markdown]
# The first token serves as a place to put unwanted weight, and is called an **attention sink**. A dark first
# column mostly means "this head has little to say here". A large weight on a small value moves very little.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A model has a perplexity of 27. What does that mean?
# - [ ] It gets 27% of the tokens wrong
#   Perplexity is not a count of errors, and it can be in the thousands. It measures the probability given to the truth.
# - [x] It typically gives the true token about 1 chance in 27
#   That is the average after taking logarithms. Single tokens are far easier or far harder.
# - [ ] The true token is always among its top 27
#   It is an average. "hungry" was far less likely than that.

# %% [markdown] tags=["quiz"]
# **2.** A head puts 0.9 of a row's weight on the first token. What is the likeliest reason?
# - [ ] The first word sets the topic
#   A random token in that place gets the weight too.
# - [ ] The mask is wrong
#   The mask hides the future. Position 0 is allowed to everyone, which is what makes it useful.
# - [x] The head has nothing to fetch for this row
#   The weight has to go somewhere, and there it brings back very little.

# %% [markdown] tags=["quiz"]
# **3.** You have rewritten a model's attention, and it writes a sensible sentence. What do you know?
# - [ ] It is right, since a bug would raise an error
#   None of the five bugs did. All their shapes fit.
# - [ ] It is right, since a bug would give nonsense
#   With the scale missing, the text looked passable, and the perplexity was over ten times too high.
# - [x] Very little, until you compare logits or perplexity with the original
#   Those numbers catch what reading does not.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - GPT-2 is embeddings, 12 blocks and a read-out. Its attention is exactly the layer that you wrote.
# - Perplexity is exp of the mean loss on the next token. Lower is better.
# - Bugs in attention are quiet. Catch them with a number.
# - Real heads park spare weight on the first token, so a large weight need not be an important one.

# %% [markdown]
# ## Sources
#
# - OpenAI's [GPT-2 code](https://github.com/openai/gpt-2/blob/master/src/model.py) (2019). The weights are from [openai-community/gpt2](https://huggingface.co/openai-community/gpt2).
# - Merity et al., [Pointer Sentinel Mixture Models](https://arxiv.org/abs/1609.07843) (2016), for WikiText-2. Its text is by Wikipedia's contributors, under CC BY-SA.
# - Xiao et al., [Efficient Streaming Language Models with Attention Sinks](https://arxiv.org/abs/2309.17453) (2023).
