# %% [markdown] tags=["title"]
# # 18 · Positions
#
# **What happens past the longest text that a model has seen?**

# %% [markdown]
# Training on long texts is costly, so models are trained mostly on short ones, and then asked to read long ones. Whether that works depends on how they mark positions. You will try four ways on one model, and see what can be done when one fails. There is no download.
#
# *After this lesson (about 50 minutes) you can say which kinds of position survive a longer text, and read the rotary settings in a model's configuration. It builds on lessons 10 and 13.*

# %% tags=["seed"]
from course_utils.exercises import check, claim, recall
from course_utils import visuals as show
from course_utils.experiments import CharacterModel

from collections.abc import Callable

import torch
import transformers
from torch import Tensor

SEED = 0
attention, attention_scores = recall("attention"), recall("attention_scores")

# %% [markdown] tags=["slide"]
# ## What attention knows of order
#
# We start with no positions at all, and blocks of bare causal attention.

# %% [markdown] tags=["predict"]
# > **Predict.** We keep the last of eight tokens in place, and reverse the other seven. Does the last token's vector change after one block? After two?

# %%
torch.manual_seed(SEED)
x = torch.randn(8, 16) / 2
both = torch.stack([x, x[[6, 5, 4, 3, 2, 1, 0, 7]]])
change = []
for _ in range(2):
    both = both + attention(both, both, both)[0]
    change.append((both[0, -1] - both[1, -1]).abs().max())

# %% tags=["result", "varies"]
claim("After one block, it is the same.", change[0], below=1e-5, about=attention)
claim("After two, it is not.", change[1], above=0.01)

# %% [markdown] tags=["explanation"]
# Only after two. In the first block it reads the same set of tokens. But under the causal mask each of *those* read a different set, so by the second block their vectors hold a trace of the order.

# %% [markdown] tags=["slide"]
# ## Four ways to mark a position
#
# | Way | What it does |
# |:--|:--|
# | None (**NoPE**) | Relies on the causal mask, under which each token reads a different set of tokens |
# | Learned | Adds a learned vector for each position to the stream, as GPT-2 does |
# | Rotary (RoPE) | Turns pairs of dimensions in each query and key, as in lesson 10 |
# | **ALiBi** | Subtracts from each score an amount that grows with the distance to the key |

# %% [markdown]
# ### Exercise: the ALiBi bias
#
# ALiBi stands for "attention with linear biases". Each head has a fixed slope, so that some heads see only what is near, and others see far. Make one tensor that does the work of both the bias and the causal mask. It must suit a cache, too.

# %% tags=["exercise"]
from course_utils.core import alibi_bias

# %% [markdown] tags=["hints"]
# - As in `causal_mask`, make the query positions a column and the key positions a row. Their difference is the distance.
# - Give the slopes the shape `(n_heads, 1, 1)`. A negative distance is in the future.

# %% [markdown] tags=["slide"]
# For a head with the slope $m$, the score of query $i$ for key $j$ is
#
# $$\frac{q_i \cdot k_j}{\sqrt{d_k}} - m\,(i - j)$$
#
# A softmax takes the exp of that, so each further token of distance multiplies a key's weight by $e^{-m}$, before the weights are normalised.

# %% [markdown]
# Here are the three kinds of attention that we need. `rotary` is lesson 10's rotation, but it takes each pair's speed as an argument, so that we can change the speeds later.

# %% [markdown] tags=["slide"]
# Our heads are 16 wide, which makes 8 rotary pairs. Each turns like a clock's hand, at its own speed. Pair 0 is the fastest, and a constant, the base, sets how much slower the others are.


# %%
def plain(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attention(q, k, v)[0]


def alibi(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    bias = alibi_bias(q.shape[1], q.shape[2], k.shape[2])
    return (attention_scores(q, k) + bias).softmax(dim=-1) @ v


def rotary(speeds: Tensor) -> Callable:
    def turned(x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[2])[:, None] * speeds
        (a, b), cos, sin = x.chunk(2, dim=-1), angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, a * sin + b * cos], dim=-1)

    return lambda q, k, v: plain(turned(q), turned(k), v)


def speeds_for(base: float, n_pairs: int = 8) -> Tensor:
    return base ** (-torch.arange(n_pairs) / n_pairs)


speeds = speeds_for(1000)

# %% [markdown] tags=["slide"]
# ## Past the trained length
#
# `CharacterModel` is lesson 13's small GPT, which guesses the next character, with two blocks, and with a function of yours in charge of its attention. We train one of each kind on passages of 32 characters. Then we give it held-out passages of 128, and measure the loss at each position.
# The learned model has vectors for all 128 positions, but training reaches only the first 32.


# %%
def trained(attend: Callable, n_positions: int = 0) -> CharacterModel:
    torch.manual_seed(SEED)
    return CharacterModel(attend, 4, n_positions).fit(steps=300, rate=0.01)


def near_and_far(losses: Tensor) -> dict[str, float]:
    return {"positions 16 to 31": losses[16:32].mean(), "96 to 127": losses[96:].mean()}


# %% [markdown] tags=["predict"]
# > **Predict.** Rotary positions and ALiBi both depend only on the distance between two tokens. At four times the trained length, which of them keep their loss: both, one or neither? <span class="in-jupyter">(About 20 seconds.)</span>

# %%
models = {"none": trained(plain), "learned": trained(plain, n_positions=128)}
models |= {"rotary": trained(rotary(speeds)), "ALiBi": trained(alibi)}
losses = {name: model.losses(128) for name, model in models.items()}


# %% tags=["result", "varies"]
def show_losses(losses: dict[str, Tensor], title: str) -> show.Picture:
    lines = {
        name: {end: each[end - 16 : end].mean() for end in range(16, 129, 16)}
        for name, each in losses.items()
    }
    x = "position (each point is the mean of the 16 before it)"
    return show.curves(lines, title, x=x, y="held-out loss", y_range=(1.7, 3.4))


display(
    show_losses(losses, "Learned positions fail at once, rotary ones later, and ALiBi holds")
)
near = {name: each[16:32].mean() for name, each in losses.items()}
rise = {name: each[96:].mean() - near[name] for name, each in losses.items()}
claim(
    "Within the trained length, rotary is the best.",
    min(near, key=near.get) == "rotary",
    about=[attention_scores, attention, alibi_bias],
)
claim("Having no positions is the worst.", max(near, key=near.get) == "none")
claim(
    "Beyond it, learned and rotary both fail.", min(rise["learned"], rise["rotary"]), above=0.4
)
claim("ALiBi hardly changes.", rise["ALiBi"], below=0.15)

# %% [markdown] tags=["explanation"]
# Only ALiBi. Learned positions fail because the later vectors were never trained. Rotary positions are the best of the four on short passages, and yet they fail too. With no positions, the loss starts highest and drifts up.

# %% [markdown] tags=["slide"]
# ## Distances and angles
#
# A longer text has longer distances in it, and training never met one above 31. To see what that means for a rotary pair, we count the turns that each makes in 32 tokens.

# %%
turns = speeds * 32 / (2 * torch.pi)
title = "Most pairs never complete a turn in training"
show.bars({f"pair {i}": n for i, n in enumerate(turns)}, title, x="turns in 32 tokens")

# %% [markdown] tags=["slide"]
# A fast pair has been all the way round, so no angle is new to it. A slow pair has swept only a narrow arc, and the model may rely on its staying there.
# Choose a pair. Suppose that the query's hand is (1, 0) and the key's is (−1, 0), which is a poor match. The line is what that pair adds to the score, and `slowed_by` divides its speed.


# %% tags=["explorer"]
def one_pair(pair: int, slowed_by: float) -> show.Picture:
    score = -(torch.arange(128) * speeds[pair] / slowed_by).cos()
    highest = float(-(torch.arange(32) * speeds[pair]).cos().min())
    title = f"Pair {pair} rose to {highest:z.2f} in training, and now to {score.max():z.2f}"
    line, guide = {f"pair {pair}": dict(enumerate(score))}, {"the highest in training": highest}
    axes = {"x": "distance to the key", "y": "its part of the score", "y_range": (-1.1, 1.1)}
    return show.curves(line, title, guides=guide, **axes)


show.explore(one_pair, pair=show.slider(0, 7, 4), slowed_by=show.slider(1, 4, 1, 0.5))

# %% [markdown] tags=["slide"]
# At a new distance, a poor match can become a perfect one. Distant keys therefore get scores that no training has shaped, and can take weight from the near keys that matter. ALiBi has no such trouble, because a new distance only lowers a score further.
# That has a price, since its steeper heads can hardly read a far key at all.

# %% [markdown]
# If the far keys are the cause, then hiding them should cure the rotary model.
# `last_32` attends within each query's last 32 tokens, and keeps only that query's output.


# %%
def losses_with(attend: Callable) -> Tensor:
    """The trained rotary model, with another attention and no more training."""
    models["rotary"].attend = attend
    return models["rotary"].losses(128)


def last_32(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    windows = [slice(max(0, end - 32), end) for end in range(1, q.shape[2] + 1)]
    outputs = [rotary(speeds)(q[:, :, w], k[:, :, w], v[:, :, w])[:, :, -1] for w in windows]
    return torch.stack(outputs, dim=2)


# %% tags=["varies"]
windowed = losses_with(last_32)
gap = windowed[96:].mean() - windowed[16:32].mean()
claim(
    "Reading only its last 32 keys, the model keeps its loss.",
    gap,
    below=0.15,
    about=[attention_scores, attention, alibi_bias],
)

# %% [markdown] tags=["slide"]
# ## Stretching the speeds
#
# Reading only a window of the last 32 keys keeps the loss low, but gives up on the far keys. To use them, we can slow the pairs down. Dividing every speed by 4 is called **position interpolation**, because it fits 128 positions into the angles that 32 used to take.

# %% [markdown] tags=["predict"]
# > **Predict.** After interpolation, each pair sweeps about the same arc as in training. With no more training, is the loss at far positions nearly mended, half mended, or hardly mended at all?

# %%
stretched = {"as trained": losses["rotary"], "every speed ÷ 4": losses_with(rotary(speeds / 4))}

# %% tags=["result", "varies"]
display(show.table({name: near_and_far(each) for name, each in stretched.items()}, "loss"))
change = stretched["every speed ÷ 4"] - losses["rotary"]
mended = -change[96:].mean() / rise["rotary"]
claim(
    "Under a third of the damage at the far positions is mended.",
    mended,
    below=1 / 3,
    about=[attention_scores, attention, alibi_bias],
)
claim("The near ones are now far worse.", change[16:32].mean(), above=0.5)

# %% [markdown] tags=["explanation"]
# Hardly at all, and often it makes things worse. The near positions are ruined as well. The fast pairs told the model which token was one back, and the token four back now has that angle. Interpolation is meant to be followed by more training.

# %% [markdown]
# ### Exercise: stretch some of the speeds
#
# Treat each pair by how many turns it made in training. The docstring has the rule that Llama 3.1 uses. `t.clamp(low, high)` keeps numbers within a range.

# %% tags=["exercise"]
from course_utils.core import stretch_speeds

# %% [markdown] tags=["hints"]
# - Work out each pair's turns, as above. Then find a share that is 0 at 1 turn and 1 at 4 turns, and clamp it.
# - The result is that share of `speeds`, and the rest of `speeds / factor`.

# %% [markdown] tags=["slide"]
# For a pair with the speed $\theta$ that made $r$ turns in training, and a text $s$ times as long, the new speed is
#
# $$\theta' = \gamma\, \theta + (1 - \gamma)\, \frac{\theta}{s}, \qquad \gamma = \text{clamp}\Big(\frac{r - 1}{4 - 1},\; 0,\; 1\Big)$$
#
# Slowing a fast pair would give the token four back the angle of the token one back, and it has already been all the way round, so it is left alone. The slow pairs are interpolated. **YaRN** does much the same, and also multiplies the scores by a number that grows slowly with the stretch (1.3 for 4 times, and 1.8 for 32), to keep a softmax over more keys sharp.

# %% [markdown] tags=["slide"]
# A simpler way to slow the slow pairs most is to raise the base, which is called **base scaling**. We try 20 times the base, which leaves pair 0 alone, slows pair 4 about 4 times, and slows pair 7 about 14 times.

# %% [markdown] tags=["predict"]
# > **Predict.** With no more training, which of your rule and base scaling lower the loss at the far positions? Which do it at no cost to the near ones?

# %%
stretched["stretch_speeds"] = losses_with(rotary(stretch_speeds(speeds, 4, 32)))
stretched["base × 20"] = losses_with(rotary(speeds_for(20 * 1000)))

# %% tags=["result", "varies"]
display(show_losses(stretched, "Sparing the fastest pairs helps far away, at some cost nearby"))
for name in ["stretch_speeds", "base × 20"]:
    change = stretched[name] - losses["rotary"]
    claim(
        f"With {name}, the far positions are better.",
        change[96:].mean(),
        below=-0.15,
        about=[attention_scores, attention, alibi_bias, stretch_speeds],
    )
    claim(f"With {name}, the near ones are worse.", change[16:32].mean(), above=0.03)

# %% tags=["quoted"]
{
    "slows pair 4 about 4 times": [4, (speeds / speeds_for(20 * 1000))[4]],
    "slows pair 7 about 14 times": [7, (speeds / speeds_for(20 * 1000))[7]],
}

# %% [markdown] tags=["explanation"]
# Both help, and neither is free. Our model has only one pair fast enough to be spared by your rule, so base scaling, which changes the next few pairs less, can do better here.

# %% [markdown] tags=["slide"]
# ## In a real configuration
#
# In transformers these choices are in a model's `rope_parameters`. The library's rule called "llama3" is your function, as we check on a head of width 128, stretched 8 times from 8,192 tokens.

# %%
settings = {"rope_type": "llama3", "rope_theta": 500_000.0, "factor": 8.0}
settings |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
settings |= {"original_max_position_embeddings": 8192}
config = transformers.LlamaConfig(
    head_dim=128, max_position_embeddings=65_536, rope_parameters=settings
)
theirs, _ = transformers.modeling_rope_utils.ROPE_INIT_FUNCTIONS["llama3"](config)
yours = stretch_speeds(speeds_for(500_000, n_pairs=64), 8, 8192)
claim(
    "Your speeds are the library's.",
    torch.allclose(yours, theirs, rtol=1e-3, atol=0),
    about=stretch_speeds,
)

# %% [markdown]
# Here are the library's default settings for two more families of model, with a table to read them by.
#
# | Setting | Meaning |
# |:--|:--|
# | `rope_theta` | The base. The library calls the speeds `inv_freq`. |
# | `rope_type` | Among others, "default" stretches nothing, "linear" is interpolation, "dynamic" raises the base once the text passes `max_position_embeddings`, and "llama3" and "yarn" go pair by pair |
# | `original_max_position_embeddings`, `factor` | The trained length, and how many times it is stretched |
# | `beta_slow`, `beta_fast` | For YaRN, the numbers of turns at which the mixing begins and ends, where yours were 1 and 4. For "llama3" they are `low_freq_factor` and `high_freq_factor`. |
# | `truncate` | Whether YaRN rounds those two ends to whole pairs |
# | `partial_rotary_factor` | The share of a head's dimensions that turn. With **partial rotation**, the rest have no position at all, and so can match on content at any distance. |

# %% tags=["varies"]
print("gpt-oss:   ", transformers.GptOssConfig().rope_parameters)
print("Qwen3-Next:", transformers.Qwen3NextConfig().rope_parameters)

# %% [markdown] tags=["slide"]
# Our loss says only that a model still writes sensibly far into a text, and a window of 32 was enough for that. Whether it can *use* a far token is another question, and needs a test like lesson 14's repeat.

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** A rotary model was trained on 4,096 tokens. Which of its pairs meet new angles on a text of 16,384?
# - [ ] Those that turn fastest of all
#   They go round hundreds of times in training, so they have met every angle.
# - [x] Those that never made a full turn
#   They swept only part of the circle, and now go further.
# - [ ] All of them, by the same amount
#   Every angle is four times as large, but a whole turn brings a hand back to where it was.

# %% [markdown] tags=["quiz"]
# **2.** A model keeps its loss at ten times its trained length. What have you learned about its use of the start of the text?
# - [ ] It uses it as well as it did before
#   Our model kept its loss when we hid everything but the last 32 keys.
# - [ ] It must be ignoring it
#   It may be, but a steady loss does not show that either.
# - [x] Very little, from that alone
#   Most tokens can be guessed from their neighbours. Ask it for something that only the start holds.

# %% [markdown] tags=["quiz"]
# **3.** A model was trained further with the "llama3" rule and a `factor` of 8, but you load it with no stretch. On which texts can its logits be wrong?
# - [x] Any text of two or more tokens
#   The stretch changes the angle at every distance but 0, and the model was trained further with it in place.
# - [ ] Only those past the original length
#   The speeds are the same at every position, so short texts are stretched too.
# - [ ] Only those that use a cache
#   A cache gives the same result as a full pass, with any speeds.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Rotary scores depend only on distance, but a longer text brings new distances, at which the slow pairs reach new angles.
# - To stretch a rotary model, slow its slow pairs and spare its fast ones. Expect to train it a little more.
# - ALiBi keeps its loss on longer texts by giving far keys little weight.

# %% [markdown]
# ## Sources
#
# - Press et al., [Train Short, Test Long](https://github.com/ofirpress/attention_with_linear_biases) (2022), for ALiBi.
# - The installed source of [transformers](https://github.com/huggingface/transformers): `modeling_rope_utils`, for interpolation, base scaling, YaRN and Llama 3's rule.
