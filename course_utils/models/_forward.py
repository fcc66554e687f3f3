"""The forward pass of both models, from the functions that the learner wrote.

Lesson 07 shows these functions. Everything that runs a model runs `forward`.
"""

from collections.abc import Callable, Iterable
from functools import partial

from torch import Tensor

from course_utils.core import (
    extend_cache,
    gpt2_block,
    grouped_attention,
    merge_heads,
    rotary_attention,
    split_heads,
)
from course_utils.models._parts import Block
from course_utils.models._products import project


def forward(
    x: Tensor, blocks: Iterable[Block], cache: list, attend: Callable, write: Callable
) -> Tensor:
    """The stream, (batch, position, d_model), after the blocks. Each extends its cache."""
    for block in blocks:
        layer = partial(attention_layer, block, cache, attend, write)
        x = gpt2_block(x, block.norm_1, layer, block.norm_2, block.mlp)
    return x


def attention_layer(
    block: Block, cache: list, attend: Callable, write: Callable, x: Tensor
) -> Tensor:
    index, sizes = block.index, block.sizes
    q, k, v = project(x, block.w_qkv, block.b_qkv).split(sizes.qkv_widths, dim=-1)
    q = split_heads(q, sizes.n_heads)  # (batch, n_heads, n_new, d_head)
    k = split_heads(k, sizes.n_kv_heads).contiguous()  # a view would keep q in the cache too
    v = split_heads(v, sizes.n_kv_heads).contiguous()
    blends, _, cache[index] = attend(block, q, k, v, cache[index])
    return write(block, blends)


def attend(block: Block, q: Tensor, k: Tensor, v: Tensor, cache: tuple | None) -> tuple:
    if block.sizes.rotary:  # SmolLM2, in lesson 10
        return rotary_attention(q, k, v, cache)
    k, v = extend_cache(cache, k, v)
    blends, pattern = grouped_attention(q, k, v)
    return blends, pattern, (k, v)


def write(block: Block, blends: Tensor) -> Tensor:
    return project(merge_heads(blends), block.w_o, block.b_o)
