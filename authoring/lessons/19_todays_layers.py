# %% [markdown] tags=["title"]
# # 19 · Today's layers
#
# **Can you read the attention of a recent model?**

# %% [markdown]
# The attention in Qwen3, gpt-oss and DeepSeek-V3 looks forbidding, but each is your layer with an idea or two more. You will add those ideas, and match the real classes in transformers. We give them tiny sizes and random weights, so there is no download.
#
# *After this lesson (about 60 minutes) you can read these models' attention line by line, and say what each addition is for. It builds on lessons 14, 15, 17 and 18.*

# %% tags=["seed"]
from course_utils.exercises import audit, check, claim, recall
from course_utils import visuals as show

import inspect
from collections import Counter

import torch
import transformers
from IPython.display import Code
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.utils.flop_counter import FlopCounterMode

SEED = 0
attention, attention_scores = recall("attention"), recall("attention_scores")
split_heads, merge_heads = recall("split_heads"), recall("merge_heads")
grouped_attention, repeat_kv = recall("grouped_attention"), recall("repeat_kv")
causal_mask = recall("causal_mask")
rotate, rms_norm, window_mask = recall("rotate"), recall("rms_norm"), recall("window_mask")

# %% [markdown]
# ## A real layer to compare with
#
# `tiny` builds a model of one block, and returns its attention layer, with a function that calls it as the model would. We draw every parameter at random, because a gain that is left at 1, or a bias at 0, would hide a mistake.
# The rotary positions are plain ones, with the base that your `rotate` has.


# %%
def tiny(family: str, window: int = 1000, **sizes: object) -> tuple:
    sizes |= {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 1}
    sizes |= {"intermediate_size": 8, "rms_norm_eps": 1e-6}
    sizes |= {"rope_parameters": {"rope_type": "default", "rope_theta": 100_000.0}}
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = transformers.AutoModel.from_config(config, attn_implementation="eager")
    layer = model.layers[0].self_attn.requires_grad_(False)
    torch.manual_seed(SEED)
    for weight in layer.parameters():
        weight.normal_(std=0.2 if weight.ndim == 2 else 1)

    def call(x: Tensor) -> Tensor:
        n = x.shape[1]
        added = torch.where(window_mask(n, n, window), 0, -torch.inf)
        angles = model.rotary_emb(x, torch.arange(n)[None])
        return layer(x, position_embeddings=angles, attention_mask=added)[0]

    return layer, call


def shapes_of(layer: nn.Module) -> dict:
    return {name: tuple(weight.shape) for name, weight in layer.named_parameters()}


torch.manual_seed(SEED)
probe = torch.randn(2, 8, 32)

# %% [markdown]
# ## Qwen3: a norm on queries and keys

# %%
qwen, real_qwen = tiny("qwen3", num_key_value_heads=2, head_dim=16)
shapes_of(qwen)

# %% [markdown] tags=["slide"]
# Two things are new in `qwen`, a tiny Qwen3 layer. The four heads of 16 add up to 64, in a stream of 32, since `head_dim` is a setting of its own. And there is lesson 17's QK-norm, with one gain of `d_head` numbers for all the query heads, and one for all the key heads.

# %% [markdown] tags=["predict"]
# > **Predict.** Rotary positions keep a vector's length, so RMSNorm divides by the same number before the rotation as after. Does the order of QK-norm and the rotation matter?


# %% tags=["slide"]
def my_qwen(x: Tensor, norm_first: bool = True) -> Tensor:
    def prepared(heads: Tensor, gain: Tensor) -> Tensor:
        if norm_first:
            return rotate(rms_norm(heads, gain), 0)
        return rms_norm(rotate(heads, 0), gain)

    q = prepared(split_heads(qwen.q_proj(x), 4), qwen.q_norm.weight)
    k = prepared(split_heads(qwen.k_proj(x), 2), qwen.k_norm.weight)
    blends, _ = grouped_attention(q, k, split_heads(qwen.v_proj(x), 2))
    return qwen.o_proj(merge_heads(blends))


# %% tags=["result", "varies"]
as_qwen = audit(my_qwen, probe, reference=real_qwen)
reordered = audit(lambda x: my_qwen(x, norm_first=False), probe, reference=real_qwen)
claim(
    "With the norm first, your layer is Qwen3's.",
    bool(as_qwen),
    about=[split_heads, merge_heads, grouped_attention, rotate, window_mask, rms_norm],
)
claim("With the rotation first, it is not.", "differs from the reference" in reordered.faults)
reordered

# %% [markdown] tags=["explanation"]
# Yes, because of the gain. It scales the two dimensions of a pair differently, which is not the same before a turn as after it. With every gain at 1, the two orders would agree.

# %% [markdown] tags=["slide"]
# ## gpt-oss: a head that can abstain
#
# A head's weights add up to 1, so GPT-2's heads park theirs on the first token, and in lesson 14 a window that hid that token wrecked the model. gpt-oss gives each head a **learned sink** instead. That is one more score in every softmax, which belongs to no token and fetches nothing.

# %% [markdown]
# ### Exercise: attention with a sink
#
# `t.expand(*shape)` repeats a tensor along its axes of length 1. Decide whether a query that may read nothing still needs the care that it did in lesson 12.

# %% tags=["exercise"]
from course_utils.core import sink_attention

# %% [markdown] tags=["hints"]
# - Scale and mask the scores as usual. Then join on one more column, which holds each head's sink.
# - Take the softmax, and drop that column again. No row is all −∞ now, so none can be NaN.

# %% [markdown] tags=["slide"]
# gpt-oss also alternates **local** blocks, which have a sliding window, with **global** ones, which read everything. Only the global blocks' caches grow with the text.

# %% [markdown]
# Here is a local block with a window of 4. Its projections have biases, which `nn.Linear` adds for us.

# %%
small_mlp = {"num_local_experts": 4}  # which has nothing to do with attention
oss, real_oss = tiny("gpt_oss", window=4, num_key_value_heads=2, head_dim=16, **small_mlp)


def my_oss(x: Tensor) -> Tensor:
    q = rotate(split_heads(oss.q_proj(x), 4), 0)
    k = repeat_kv(rotate(split_heads(oss.k_proj(x), 2), 0), 4)
    v = repeat_kv(split_heads(oss.v_proj(x), 2), 4)
    allowed = window_mask(x.shape[1], x.shape[1], 4)
    return oss.o_proj(merge_heads(sink_attention(q, k, v, allowed, oss.sinks)[0]))


claim(
    "Your layer is gpt-oss's.",
    bool(audit(my_oss, probe, reference=real_oss)),
    about=[split_heads, merge_heads, repeat_kv, rotate, window_mask, sink_attention],
)

# %% [markdown] tags=["predict"]
# > **Predict.** We raise a head's sink, and change nothing else. Does its output for a query change in length, in direction, or in both?

# %%
torch.manual_seed(SEED)
q, k, v = torch.randn(1, 1, 1, 8), torch.randn(1, 1, 4, 8), torch.randn(1, 1, 4, 8)


def with_sink(sink: float) -> tuple[Tensor, Tensor]:
    return sink_attention(q, k, v, torch.ones(1, 4, dtype=torch.bool), torch.tensor([sink]))


# %% tags=["explorer", "varies"]
def raise_the_sink(sink: float) -> show.Picture:
    weights = with_sink(float(sink))[1].flatten()
    bars = {f"key {j}": weight for j, weight in enumerate(weights)}
    bars["the sink"] = 1 - weights.sum()
    title = f"The keys keep their proportions, and share {weights.sum():.0%} of the weight"
    return show.bars(bars, title, x="weight", limit=1, grey=["the sink"])


gate = (attention_scores(q, k).logsumexp(dim=-1, keepdim=True) - 2).sigmoid()
same = torch.allclose(with_sink(2.0)[0], gate * attention(q, k, v)[0], atol=1e-5)
claim(
    "The output is plain attention's, times one number.",
    same,
    about=[attention_scores, attention, sink_attention],
)
show.explore(raise_the_sink, sink=show.slider(-4, 6, 2, 0.5))

# %% [markdown] tags=["explanation"]
# Only in length. The sink adds to the softmax's total, which divides every key's weight alike.

# %% [markdown] tags=["slide"]
# ## DeepSeek-V3: a latent in place of the cache
#
# **Multi-head latent attention** caches no keys and no values. It caches one short vector for each token, the **latent**, from which each head could make its own key and value by a projection.

# %% [markdown]
# The shapes of the layer's parameters show its parts.

# %%
widths = {"kv_lora_rank": 12, "q_lora_rank": 20, "qk_rope_head_dim": 4}
widths |= {"qk_nope_head_dim": 8, "v_head_dim": 6, "num_key_value_heads": 4}
deep, real_deep = tiny("deepseek_v3", **widths)
shapes_of(deep)

# %% [markdown] tags=["slide"]
# | Part | What it does |
# |:--|:--|
# | `kv_a_proj_with_mqa` | Makes the latent (12 numbers), and one small rotary key (4) that all the heads share, as in multi-query attention. These are the whole cache. |
# | `kv_a_layernorm` | An RMSNorm on the latent |
# | `kv_b_proj` | Turns the latent into each head's key (8) and value (6). This part of the key is not rotated, which the code calls "nope". |
# | `q_a_proj`, `q_a_layernorm`, `q_b_proj` | Make the queries through a narrow step of their own (20), which saves parameters at the real model's sizes, and does not affect the cache. Each head's query has 8 numbers for the plain key, and 4 for the rotary one. |

# %% [markdown] tags=["slide"]
# A score is therefore the sum of two dot products, one for content and one for position. The library rebuilds every key and value at every step, but there is another way.

# %% [markdown]
# ### Exercise: attend to the latents
#
# Call head `h`'s two slices of `kv_b_proj` `w_k[h]` and `w_v[h]`. A dot product is `q @ (latents @ w_k[h]).T`, and an output is `pattern @ (latents @ w_v[h])`. Move the parentheses, so that neither matrix is ever applied to all the latents. `rotary` will hold the other part of each dot product.

# %% tags=["exercise"]
from course_utils.core import folded_attention

# %% [markdown] tags=["hints"]
# - `(latents @ w_k[h]).T` is `w_k[h].T @ latents.T`, so the query can meet `w_k[h].T` first. `latents[:, None]` broadcasts over the heads.
# - Take the weighted sum of the latents themselves, and multiply that one vector by `w_v[h]`. For the mask you have `causal_mask`.

# %% [markdown]
# Here is the whole layer. DeepSeek's rotary pairs are interleaved, so we put the even dimensions first, as in lesson 15. The audit cannot follow the scale through our sum of two products. `expect` lists the checks to let pass, and the comparison with the reference still tests the scale.

# %%
w_k, w_v = deep.kv_b_proj.weight.reshape(4, 8 + 6, 12).transpose(1, 2).split([8, 6], dim=-1)
evens_first = [0, 2, 1, 3]


def my_deep(x: Tensor) -> Tensor:
    narrow = rms_norm(deep.q_a_proj(x), deep.q_a_layernorm.weight)
    q, q_rotary = split_heads(deep.q_b_proj(narrow), 4).split([8, 4], dim=-1)
    latents, k_rotary = deep.kv_a_proj_with_mqa(x).split([12, 4], dim=-1)
    latents = rms_norm(latents, deep.kv_a_layernorm.weight)

    q_rotary, k_rotary = (rotate(t[..., evens_first], 0) for t in (q_rotary, k_rotary[:, None]))
    rotary = q_rotary @ k_rotary.transpose(-2, -1)
    blends = folded_attention(q, latents, w_k, w_v, rotary, (8 + 4) ** -0.5)
    return deep.o_proj(merge_heads(blends))


as_deepseek = audit(my_deep, probe, reference=real_deep, expect=["wrong scale"])
claim(
    "Your layer is DeepSeek-V3's.",
    bool(as_deepseek),
    about=[split_heads, merge_heads, rotate, window_mask, rms_norm, folded_attention],
)

# %% [markdown] tags=["slide"]
# With $c_j$ for a token's latent, and $W^{UK}$ and $W^{UV}$ for one head's `w_k` and `w_v`, you have used two identities.
#
# $$q \cdot (c_j W^{UK}) = \big(q\, (W^{UK})^\top\big) \cdot c_j, \qquad \sum_j a_j\, (c_j W^{UV}) = \Big(\sum_j a_j\, c_j\Big) W^{UV}$$
#
# This is called **absorbing** the matrices. What is left is multi-query attention, in which the latent is both the key and the value. A rotation between $q$ and $W^{UK}$ would differ for each key and prevent it, which is why the rotary key is kept apart.

# %% [markdown] tags=["predict"]
# > **Predict.** In the real model a latent is 512 wide, and a head's key and value are 128 each. Absorbing saves arithmetic when one new token reads 4,096 old ones. When all 4,096 are new, as in a prompt, does it still?


# %%
def flops(n_query: int) -> dict[str, int]:
    with torch.device("meta"):  # tensors with shapes and no numbers, which is enough to count
        q, latents = torch.empty(1, 1, n_query, 128), torch.empty(1, 4096, 512)
        up = torch.empty(1, 512, 128)  # up.mT is up.transpose(-2, -1)
        with FlopCounterMode(display=False) as absorbed:
            (q @ up.mT @ latents.mT).softmax(dim=-1) @ latents @ up
        with FlopCounterMode(display=False) as rebuilt:
            (q @ (latents @ up).mT).softmax(dim=-1) @ (latents @ up)
    return {"absorbed": absorbed.get_total_flops(), "rebuilt": rebuilt.get_total_flops()}


# %% tags=["result"]
one, every = flops(1), flops(4096)
display(show.table({"1 new token": one, "4,096 new tokens": every}, "FLOPs for one head"))
claim("For one token, absorbing is far cheaper.", one["rebuilt"] / one["absorbed"], above=100)
claim("For a prompt, it is dearer.", every["absorbed"] / every["rebuilt"], above=3)

# %% [markdown] tags=["explanation"]
# No. Every dot product is now 512 wide in place of 128, and with many queries that outweighs rebuilding each key once.

# %% [markdown] tags=["slide"]
# ## Linear attention: a cache of one size
#
# Without a window, all of those caches still grow with the text, because a softmax has to meet each key separately. **Linear attention** drops the softmax, and uses the plain dot products as its weights. In parallel, that is `(q @ k.T).tril() @ v`.

# %% [markdown]
# ### Exercise: linear attention, a token at a time
#
# Move the parentheses once more. Find a matrix, the **state**, such that a token's output is `query @ state`, and work out what each token adds to it. `a[:, None] * b` is the **outer product** of two vectors, a matrix that holds every product of their entries.

# %% tags=["exercise"]
from course_utils.core import linear_attention

# %% [markdown] tags=["hints"]
# - With no mask, the output would be `q @ (k.T @ v)`. That matrix is a sum, with one outer product for each token.
# - Loop over the tokens. Add each one's outer product to the state, without `+=`, and then take its output.

# %%
torch.manual_seed(SEED)
queries, keys, values = torch.randn(3, 50, 8)
early, state = linear_attention(queries[:20], keys[:20], values[:20])
late, last_state = linear_attention(queries[20:], keys[20:], values[20:], state)
in_parallel = (queries @ keys.T).tril() @ values
claim(
    "The two forms agree.",
    torch.allclose(torch.cat([early, late]), in_parallel, atol=1e-3),
    about=linear_attention,
)
claim("The state is as small after 50 tokens as after 20.", last_state.shape == state.shape)

# %% [markdown] tags=["slide"]
# So one layer has two forms: a parallel one for training, and a **recurrent** one, which carries a state $S$ from token to token, for writing.
#
# $$S_t = S_{t-1} + k_t^\top v_t, \qquad o_t = q_t\, S_t$$
#
# The **delta rule** lets a new value replace an old one. With keys of length 1, it first reads what the state already holds for the new key, and writes only the correction, so $v_t$ becomes $v_t - k_t S_{t-1}$.

# %% [markdown] tags=["slide"]
# To test them, we store pairs of random keys and values, each 32 wide and of length 1, and then ask for every key again. An answer is right if it is nearer to that key's value than to any other.


# %%
def recalled(n_pairs: int) -> dict[str, Tensor]:
    keys, values = normalize(torch.randn(2, n_pairs, 32), dim=-1)
    corrected = torch.zeros(32, 32)
    for key, value in zip(keys, values):
        corrected = corrected + key[:, None] * (value - key @ corrected)
    answers = {
        "softmax": attention(200 * keys, keys, values, causal=False)[0],  # a sharp head
        "linear": keys @ linear_attention(keys, keys, values)[1],
        "delta rule": keys @ corrected,
    }
    nearest = {name: (each @ values.T).argmax(dim=1) for name, each in answers.items()}
    return {name: (each == torch.arange(n_pairs)).float() for name, each in nearest.items()}


# %% [markdown] tags=["predict"]
# > **Predict.** With 16 pairs, softmax attention, linear attention and the delta rule all get nearly everything right. With 256 pairs, which still do? Which get the *newest* eight right?

# %%
torch.manual_seed(SEED)
is_right = {n: [recalled(n) for _ in range(10)] for n in [16, 32, 64, 128, 256]}

# %% tags=["result", "varies"]
lines = {
    name: {n: torch.stack([t[name] for t in tries]).mean() for n, tries in is_right.items()}
    for name in ["softmax", "linear", "delta rule"]
}
newest = {name: torch.stack([t[name][-8:] for t in is_right[256]]).mean() for name in lines}
title = "The more pairs a state holds, the fewer it recalls"
axes = {"x": "pairs stored", "y": "share recalled", "y_range": (0, 1.05)}
display(show.curves(lines, title, log_x=True, **axes))
claim(
    "Softmax recalls all 256.",
    lines["softmax"][256],
    above=0.99,
    about=[attention, linear_attention],
)
claim("Neither state does.", max(lines["linear"][256], lines["delta rule"][256]), below=0.3)
claim("The delta rule keeps the newest eight.", newest["delta rule"], above=0.9)
claim("Plain linear attention does not.", newest["linear"], below=0.4)

# %% tags=["quoted"]
{
    "all get nearly everything right": min(line[16] for line in lines.values()) > 0.9,
    "Only softmax gets them all": [name for name in lines if lines[name][256] > 0.99]
    == ["softmax"],
}

# %% [markdown] tags=["explanation"]
# Only softmax gets them all, since it keeps every pair apart. In a state, 256 keys cannot be perpendicular in 32 dimensions, so they disturb each other. The delta rule gives up old pairs to keep the new ones.

# %% [markdown] tags=["slide"]
# ## The choices, side by side
#
# This table is read from the library's default configuration for each family. A released model may have other sizes, so read its own.

# %% tags=["varies"]
choices = {}
for family in ["llama", "qwen3", "gemma3_text", "gpt_oss", "deepseek_v3", "qwen3_next"]:
    config = transformers.AutoConfig.for_model(family).to_dict()
    kinds = Counter(config.get("layer_types") or ["full"] * config["num_hidden_layers"])
    choices[family] = {
        "blocks": ", ".join(f"{n} {kind.split('_')[0]}" for kind, n in kinds.items()),
        "window": config.get("sliding_window") or "none",
        "latent": config.get("kv_lora_rank") or "none",
    }
display(show.table(choices, "family"))

v3 = transformers.DeepseekV3Config()
size = v3.num_hidden_layers * (v3.kv_lora_rank + v3.qk_rope_head_dim) * 2
claim("In 16 bits, DeepSeek-V3 caches 70,272 bytes a token.", size == 70_272)

# %% [markdown] tags=["slide"]
# A state of width 32 cannot keep more than 32 keys perpendicular, so its pairs disturb each other, and the delta rule keeps new pairs only by giving up old ones. That is why Qwen3-Next is a **hybrid**. Most of its blocks carry a state by a form of the delta rule, and it keeps a few full blocks, which can still recall any token exactly.

# %% [markdown] tags=["slide"]
# Three more ideas are now within your reach.
#
# **Gated attention.** A learned sink multiplies a head's output by a number between 0 and 1, which is sigmoid(logsumexp(scores) − sink), where sigmoid(z) is 1 / (1 + exp(−z)). Qwen3-Next's full blocks make a gate directly, for every number of every head's output. It is the sigmoid of one more projection of the token's vector, and is applied before `w_o`.

# %% [markdown] tags=["slide"]
# **Top-k indexers.** DeepSeek-V3.2 first scores every key with a small, cheap set of heads, the indexer. The real attention then reads only each query's best 2,048 keys. That is a mask chosen by content, where a window is chosen by distance. A kernel that skips the other keys saves arithmetic, but every token is still cached, with one more small key for the indexer.

# %% [markdown] tags=["slide"]
# **Sharing a cache between blocks.** In Gemma 3n the last blocks make no keys or values of their own, and read those of the last earlier block of their kind, local or global. It is lesson 06's idea applied to the depth of the model, so it shrinks the number of blocks in the formula for the cache.

# %% [markdown]
# ## Read the source
#
# The three classes are the library's text, so we keep no copy: they are in the folders `qwen3`, `gpt_oss` and `deepseek_v3`, under `models/` in [transformers](https://github.com/huggingface/transformers). <span class="in-jupyter">The next cell shows them, as they are installed on your machine.</span> This table covers what your own versions left out.
#
# | In the source | What it is |
# |:--|:--|
# | `layer_idx`, `layer_type` | The block's number, which selects its part of the cache, and whether it is local or global |
# | `cos, sin`, `apply_rotary_pos_emb` | `rotate`, with the angles worked out once for all the blocks. Any stretch, as in lesson 18, is already in them. |
# | `cache.update` | `extend_cache`. DeepSeek passes it the latent and the rotary key in the places of keys and values. |
# | `num_key_value_groups` | The number of query heads to a KV head, for `repeat_kv` |
# | `attention_interface` | The function that you replaced in lesson 15, looked up by its name. Kernels that make their own mask use `sliding_window` (None in a global block) and the layer's `is_causal`. `s_aux` is the sinks, and `kwargs` holds any other options. |
# | `attn_weights`, `combined_logits`, `scores` | In gpt-oss's eager function the first two hold scores, and `scores` holds the *pattern*. It subtracts the largest score by hand, as you did in lesson 00, and does its softmax in the scores' own dtype. |
# | `attention_dropout`, `attention_bias` | Lesson 13's dropout on the pattern, and whether the projections have biases |
# | `mscale` | YaRN's factor on the scores, from lesson 18. gpt-oss has it inside `cos` and `sin`. |
# | `q_lora_rank`, `kv_lora_rank` | The widths of DeepSeek's narrow steps ("low rank"). If the first is None, there is one plain `q_proj`. |
# | `compressed_kv`, `kv_nope` | The latent with the rotary key, and the latent alone. An axis of length 1 makes each look like one KV head to the cache. |
# | `rope_interleave` | Our `evens_first` |
# | `q_pass`, `q_rot`, `expand_kv` | The plain and rotary parts of a query, and the rebuilding that you avoided. `new_empty` and `copy_` concatenate each key's two parts, so that one dot product of width `qk_head_dim` does the work of our two. |
# | Lines that start with `@` | They let the library swap in a faster kernel, or accept an argument's old name |

# %% tags=["varies", "unsaved"]
parts = [type(qwen), inspect.getmodule(oss).eager_attention_forward, type(oss), type(deep)]
Code("\n\n".join(map(inspect.getsource, parts)), language="python")

# %% [markdown]
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** You print a pattern from gpt-oss, in eval mode, and one row adds up to 0.2. What does that tell you?
# - [ ] The window has cut off the rest of the row
#   Hidden keys are left out before the softmax, so the others would still share all the weight.
# - [x] The head is fetching little for that token
#   The other 0.8 went to its sink, which has no value.
# - [ ] The scores were rounded in bfloat16
#   Rounding moves weight between the keys, and hardly changes the total.

# %% [markdown] tags=["quiz"]
# **2.** You double the number of heads in a DeepSeek-V3 layer, and leave every width alone. What happens to its cache?
# - [ ] It doubles, as each head has its own keys
#   Each has its own `w_k`, but they all apply it to the same latent.
# - [ ] Only the rotary part doubles
#   There is one rotary key, which all the heads share.
# - [x] It stays the same size
#   It holds one latent and one rotary key for each token, however many heads read them.

# %% [markdown] tags=["quiz"]
# **3.** A hybrid has 36 linear blocks and 12 full ones. The text grows from 100,000 tokens to 200,000. What happens to the memory that it keeps between steps?
# - [x] It nearly doubles
#   The full blocks' caches double, and at that length the states are tiny beside them. It is still only about a quarter of what 48 full blocks would keep.
# - [ ] It grows by a quarter
#   A quarter of the blocks grow, but they hold almost all of the memory.
# - [ ] It does not grow
#   That would need every block to be linear, or to have a window.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Most of today's layers are still projections, a softmax and a weighted sum. QK-norm bounds the scores, and comes before the rotation because of its gain. A sink or a gate lets a head abstain.
# - Most of the other changes shrink the cache: windows, latents, states, and sharing between blocks. With a latent, absorbing suits decode steps, and rebuilding suits the prefill.
# - A state of one size cannot recall everything, so hybrids keep some full attention.

# %% [markdown]
# ## Sources
#
# - The installed source of [transformers](https://github.com/huggingface/transformers): Qwen3, gpt-oss, DeepSeek-V3 and V3.2, Qwen3-Next and Gemma 3n.
# - DeepSeek-AI, [DeepSeek-V2](https://arxiv.org/abs/2405.04434) (2024), for multi-head latent attention.
