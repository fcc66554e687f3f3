"""Lesson 10: caching a short latent in place of the keys and values."""

import torch
from torch import Tensor

from course_utils.core._head import attention
from course_utils.core._many_heads import merge_heads, split_heads
from course_utils.core.checks import checked

__all__ = ["principal_directions", "latent_attention"]


def _has_two_rows(rows: Tensor) -> None:
    if len(rows) < 2:
        raise ValueError("One row does not vary. Pass at least two.")


def _width_is_keys_and_values(k: Tensor, w_down: Tensor, **_: object) -> None:
    if len(w_down) != (width := 2 * k.shape[1] * k.shape[3]):
        raise ValueError(
            f"The joined keys and values are {width} wide and w_down has {len(w_down)} rows. "
            "Make them equal."
        )


@checked(_has_two_rows)
def principal_directions(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The directions in which the rows vary about their mean, from most to least.

    rows: (n_rows, width)
    ->  variances (width,),  directions (width, width) with one direction in each column
    """
    centred = rows - rows.mean(dim=0)
    variances, directions = torch.linalg.eigh(centred.T @ centred / len(rows))
    return variances.flip(0), directions.flip(1)


@checked(_width_is_keys_and_values, lenient=True)
def latent_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cache: Tensor | None,
    mean: Tensor,
    w_down: Tensor,
    w_up: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Attention that caches only a latent, and rebuilds every key and value from it.

    q, k, v: (batch, n_heads, n_new, d_head),  cache: None or (batch, n_old, d_latent),
    mean: (width,),  w_down: (width, d_latent),  w_up: (d_latent, width)
    ->  blends,  pattern,  the extended cache
    """
    n_heads = q.shape[1]
    joined = torch.cat([merge_heads(k), merge_heads(v)], dim=-1)  # (batch, n_new, width)
    latent = (joined - mean) @ w_down
    if cache is not None:
        latent = torch.cat([cache, latent], dim=1)
    k, v = (latent @ w_up + mean).chunk(2, dim=-1)
    blends, pattern = attention(q, split_heads(k, n_heads), split_heads(v, n_heads))
    return blends, pattern, latent
