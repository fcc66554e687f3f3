"""Tiny random models from transformers, and bugs to plant in their attention."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor, nn

WINDOW = 4
_SIZES = {"vocab_size": 8, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 1}
_GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
_SLIDING = {"sliding_window": WINDOW, "layer_types": ["sliding_attention"]}
_LATENT = {"num_attention_heads": 4, "num_key_value_heads": 4, "v_head_dim": 16}
_LATENT |= {"q_lora_rank": 32, "kv_lora_rank": 16, "qk_nope_head_dim": 16}
_YARN = {"rope_type": "yarn", "factor": 40.0, "mscale": 1.0, "mscale_all_dim": 1.0}
CONFIGS: dict[str, dict[str, Any]] = {
    "llama": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": WINDOW},
    "qwen3": _GROUPED,
    "gemma3_text": _GROUPED | _SLIDING | {"query_pre_attn_scalar": 16},
    "gemma2": _GROUPED | _SLIDING | {"query_pre_attn_scalar": 16},
    "gpt_oss": _GROUPED | _SLIDING | {"num_local_experts": 2, "num_experts_per_tok": 2},
    "deepseek_v3": _LATENT
    | {"qk_rope_head_dim": 8, "max_position_embeddings": 163840}
    | {"rope_parameters": _YARN | {"original_max_position_embeddings": 4096}},
}
_ONLY_EAGER = ("gpt_oss", "gemma2")  # the fused kernel has neither sinks nor a soft cap
LAYERS = [
    (family, kernel)
    for family in CONFIGS
    for kernel in ("eager", "sdpa")
    if kernel == "eager" or family not in _ONLY_EAGER
]


def tiny_model(family: str, kernel: str, seed: int) -> Any:
    """Return a model of one block, with the library's own initial weights."""
    no_tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
    config = transformers.AutoConfig.for_model(family, **_SIZES, **no_tokens, **CONFIGS[family])
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(config, attn_implementation=kernel)
    model.embed_tokens.requires_grad_(False)
    return model


@dataclass(frozen=True)
class Bug:
    """A bug is a change to the attention's arguments, the rotation, the model or its inputs.

    `stage` is where the layer should first part from a healthy one, on a whole text in eval.
    """

    stage: str | None
    arguments: Callable[[Any], dict] | None = None
    rotation: Callable | None = None
    model: Callable[[Any], Any] | None = None
    inputs: Callable[[Any], dict] | None = None
    only: tuple[str, ...] = ()  # the families or kernels that it fits, if not all

    def fits(self, family: str, kernel: str) -> bool:
        return not self.only or family in self.only or kernel in self.only


def _window(a: Any, width: int) -> dict:
    return {"allowed": a.real & (a.back >= 0) & (a.back < width)}


def _tiled(heads: Tensor) -> Tensor:
    return heads.repeat(1, 2, 1, 1)


def _zeroed_pads(a: Any) -> dict:
    allowed = a.allowed | ~a.real & (a.back >= 0)
    return {"k": a.k * a.real.mT, "v": a.v * a.real.mT, "allowed": allowed}


def _other_layout(turn: Callable, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple:
    order = torch.arange(q.shape[-1]).view(-1, 2).T.flatten()
    return tuple(t[..., order.argsort()] for t in turn(q[..., order], k[..., order], cos, sin))


def _keys_in_another_layout(turn: Callable, q: Tensor, k: Tensor, *angles: Tensor) -> tuple:
    return turn(q, k, *angles)[0], _other_layout(turn, q, k, *angles)[1]


def _angles_in_another_layout(turn: Callable, q: Tensor, k: Tensor, *angles: Tensor) -> tuple:
    interleaved = (each.chunk(2, dim=-1)[0].repeat_interleave(2, dim=-1) for each in angles)
    return turn(q, k, *interleaved)


def _queries_one_on(turn: Callable, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> tuple:
    q, k = turn(q, k, cos, sin)
    if cos.shape[1] > 1:  # the angles of position 1, without YaRN's gain
        gain = (cos**2 + sin**2).sqrt()
        q = turn(q, q, (cos / gain)[:, 1:2], (sin / gain)[:, 1:2])[0]
    return q, k


def _other_base(model: Any) -> None:
    for name, speeds in model.rotary_emb.named_buffers():
        if name.endswith("inv_freq"):
            speeds.pow_(1.25)


def _positions_restart(model: Any) -> None:
    turn = model.rotary_emb.forward

    def from_zero(x: Tensor, position_ids: Tensor, *more: Any, **named: Any) -> Any:
        return turn(x, position_ids - position_ids[:, :1], *more, **named)

    model.rotary_emb.forward = from_zero


def _pads_forgotten(a: Any) -> dict:
    return {"attention_mask": None} if a.n_cached else {}


def _pads_of_new_tokens(a: Any) -> dict:
    return {} if a.real is None else {"attention_mask": a.real[:, a.n_cached :]}


def _pads_counted_in_steps(a: Any) -> dict:
    return {"position_ids": None} if a.n_cached else {}


def _pads_counted_in_the_prompt(a: Any) -> dict:
    return {} if a.n_cached else {"position_ids": None}


def _no_cap_in_steps(a: Any) -> dict:
    return {"softcap": None} if len(a.back) < a.k.shape[2] else {}


def _no_qk_norm(model: Any) -> None:
    model.layers[0].self_attn.q_norm = model.layers[0].self_attn.k_norm = nn.Identity()


def _no_sinks(model: Any) -> None:
    model.layers[0].self_attn.sinks.data.fill_(-1e4)


def _in_a_plain_list(model: Any) -> None:
    attention = model.layers[0].self_attn
    attention.projections = [attention.o_proj]
    del attention.o_proj
    attention.o_proj = lambda blends: attention.projections[0](blends)


_SHARED = ("llama", "mistral", "qwen3", "gemma3_text", "gemma2", "gpt_oss")
_HALVES = ("llama", "mistral", "qwen3", "gemma3_text", "gemma2")  # with each angle twice
_WINDOWED = ("mistral", "gemma3_text", "gemma2", "gpt_oss")
BUGS = {
    "rotary layout": Bug("queries", rotation=_other_layout),
    "rotary absent": Bug("queries", rotation=lambda turn, q, k, *angles: (q, k)),
    "rotary on queries only": Bug("keys", rotation=lambda f, q, k, *a: (f(q, k, *a)[0], k)),
    "rotary backwards": Bug("queries", rotation=lambda f, q, k, cos, sin: f(q, k, cos, -sin)),
    "rotary base": Bug("queries", model=_other_base),
    "queries one position on": Bug("queries", rotation=_queries_one_on),
    "positions restart in the cache": Bug(None, model=_positions_restart),
    "keys in another rotary layout": Bug("keys", rotation=_keys_in_another_layout),
    "angles in another layout": Bug(
        "queries", rotation=_angles_in_another_layout, only=_HALVES
    ),
    "pad mask dropped after the prompt": Bug(None, inputs=_pads_forgotten),
    "pad mask cut to the new tokens": Bug(None, inputs=_pads_of_new_tokens),
    "pads counted after the prompt": Bug(None, inputs=_pads_counted_in_steps),
    "pads counted in the prompt": Bug(None, inputs=_pads_counted_in_the_prompt),
    "soft cap dropped": Bug(None, lambda a: {"softcap": None}, only=("gemma2",)),
    "soft cap dropped after the prompt": Bug(None, _no_cap_in_steps, only=("gemma2",)),
    "QK-norm skipped": Bug("queries", model=_no_qk_norm, only=("qwen3", "gemma3_text")),
    "KV heads tiled": Bug("keys", lambda a: {"share": _tiled}, only=_SHARED),
    "value heads reversed": Bug("values", lambda a: {"v": a.v.flip(1)}),
    "keys and values swapped": Bug("keys", lambda a: {"k": a.v, "v": a.k}, only=_SHARED),
    "keys of another text": Bug("keys", lambda a: {"k": a.k.roll(1, 0)}),
    "scale missing": Bug("scale", lambda a: {"scaling": 1.0}),
    "scale by d_model": Bug("scale", lambda a: {"scaling": 64**-0.5}),
    "scale twice": Bug("scale", lambda a: {"scaling": a.scaling**2}),
    "no causal mask": Bug("mask", lambda a: {"allowed": a.allowed | a.real & (a.back < 0)}),
    "next token seen": Bug("mask", lambda a: {"allowed": a.allowed | a.real & (a.back == -1)}),
    "diagonal hidden": Bug("mask", lambda a: {"allowed": a.allowed & (a.back != 0)}),
    "window one too wide": Bug("mask", lambda a: _window(a, WINDOW + 1), only=_WINDOWED),
    "window one too narrow": Bug("mask", lambda a: _window(a, WINDOW - 1), only=_WINDOWED),
    "window ignored": Bug("mask", lambda a: _window(a, 1000), only=_WINDOWED),
    "square mask on a chunk": Bug(None, lambda a: {"allowed": a.allowed.tril()}),
    "pads not masked": Bug(None, lambda a: {"allowed": a.allowed | ~a.real & (a.back >= 0)}),
    "pads zeroed, not masked": Bug(None, _zeroed_pads),
    "padding replaces the mask": Bug(
        None, lambda a: {} if a.real.all() else {"allowed": a.real}
    ),
    "no mask in training": Bug(None, lambda a: {"allowed": a.real} if a.training else {}),
    "mask of −∞": Bug(None, lambda a: {"hidden": -torch.inf}, only=("eager",)),
    "sinks dropped": Bug("pattern", model=_no_sinks, only=("gpt_oss",)),
    "dropout in eval": Bug("pattern", lambda a: {"dropout": 0.1}),
    "merged without the transpose": Bug(
        "output", lambda a: {"merge": lambda b: b.movedim(1, 2)}
    ),
    "values detached": Bug(None, lambda a: {"v": a.v.detach()}, only=_SHARED),
    "projection in a plain list": Bug(None, model=_in_a_plain_list),
}


def caller(model: Any, bug: Bug | None = None) -> Callable:
    """Return `call(x, cache, real)` for the model, with the bug planted if there is one."""
    bug = bug or Bug(None)
    library: Any = inspect.getmodule(model)
    if bug.model:
        bug.model(model)

    def call(x: Tensor, cache: Any = None, real: Tensor | None = None) -> tuple:
        patches: dict[str, Any] = {"torch": torch}  # patch.multiple needs at least one
        if bug.arguments:
            attend = _attention_with(bug.arguments, library, model.config, real)
            patches["ALL_ATTENTION_FUNCTIONS"] = mock.Mock(get_interface=lambda *_: attend)
        if change := bug.rotation:
            name = max((n for n in vars(library) if n.startswith("apply_rotary_pos")), key=len)
            turn = getattr(library, name)
            patches[name] = mock.Mock(side_effect=lambda *given: change(turn, *given))
        inputs = _inputs(x, cache, real, bug)
        with mock.patch.multiple(library, **patches):
            out = model(inputs_embeds=x, cache=cache, use_cache=True, **inputs)
        return out.last_hidden_state, out.cache

    return call


def _inputs(x: Tensor, cache: Any, real: Tensor | None, bug: Bug) -> dict:
    """Return the mask of pads, and positions that start at each text's first real token."""
    inputs = {"attention_mask": real}
    if real is not None:
        inputs["position_ids"] = (real.cumsum(1) - 1).clamp(min=0)[:, -x.shape[1] :]
    if bug.inputs:
        n_cached = 0 if cache is None else cache.get_seq_length()
        inputs |= bug.inputs(SimpleNamespace(real=real, n_cached=n_cached))
    return inputs


def _attention_with(change: Callable, library: Any, config: Any, real: Any) -> Callable:
    """Return the library's own attention function, with its arguments changed first."""
    kernel = config._attn_implementation
    own = library.ALL_ATTENTION_FUNCTIONS.get_interface(kernel, library.eager_attention_forward)

    def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Any, **more: Any) -> tuple:
        keys = torch.arange(k.shape[2])
        back = keys[-q.shape[2] :, None] - keys
        allowed = back >= 0 if mask is None else mask if mask.dtype == torch.bool else mask == 0
        is_real = (keys[None] >= 0 if real is None else real[:, -len(keys) :])[:, None, None]
        a = SimpleNamespace(k=k, v=v, allowed=allowed, real=is_real, back=back, **more)
        a.training, a.hidden = module.training, torch.finfo(q.dtype).min
        a.share = lambda heads: heads.repeat_interleave(q.shape[1] // heads.shape[1], 1)
        a.merge = lambda blends: blends
        vars(a).update(change(a))
        added = torch.where(a.allowed, 0, a.hidden).expand(len(q), 1, *back.shape)
        more = {name: getattr(a, name) for name in more}
        shared = SimpleNamespace(num_key_value_groups=1, training=True)
        shared.sinks = getattr(module, "sinks", None)
        blends, pattern = own(shared, q, a.share(a.k), a.share(a.v), added, **more)
        return a.merge(blends), pattern

    return attend
