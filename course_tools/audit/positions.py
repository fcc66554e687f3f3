"""On a text that repeats one vector, only their positions make queries or keys differ.

So such a text shows how a layer rotates them, and which position it has given to each token.
"""

import torch
from torch import Tensor

from course_tools.audit.subject import OutOfSight, Subject
from course_tools.audit.trace import Attention, Trace

_MOST_ROWS = 16  # later angles are larger, and so is their rounding
_LEAST_STRETCH = 0.03  # sines that are stored in bfloat16 change a length by less


def one_vector_repeated(x: Tensor) -> Tensor:
    return x[:1, :1].expand_as(x)


def rotation(s: Subject) -> str | None:
    """Look for a rotation under which a dot product depends on more than the distance."""
    trace = s.traced(one_vector_repeated(s.x))
    rounding = _rounding(s)
    is_explained = bool(trace.attentions)
    for product in trace.products if trace.attentions else []:
        if not _is_square(product, s.x.shape[1]):
            is_explained = False
            continue
        queries, keys = _first_rows(product, s.x.shape[1])
        if _drift(queries @ keys.mT) <= 10 * rounding:
            continue
        if cause := _wrong_rotation(queries, keys, trace, rounding):
            return (
                "On one vector repeated, two pairs of tokens at the same distance got "
                f"different scores. {cause}"
            )
        is_explained = False  # positions that are added to the tokens do this too
    if not is_explained:
        raise OutOfSight("whether any rotation depends on distance alone")
    return None


def _wrong_rotation(queries: Tensor, keys: Tensor, trace: Trace, rounding: float) -> str | None:
    """Say what is wrong with the rotation, or return None if it may not be to blame."""
    if _turns_steadily(queries, rounding) and _turns_steadily(keys, rounding):
        if _stands_still(keys, rounding):
            return "The queries are rotated and the keys are not. Rotate both alike."
        if _stands_still(queries, rounding):
            return "The keys are rotated and the queries are not. Rotate both alike."
        return (
            "Queries and keys are rotated differently. Give both the same layout, speeds and "
            "direction."
        )
    is_only_rotary = not trace.adds_positions and all(p.is_turned for p in trace.products)
    stretch = min(_stretch(queries), _stretch(keys))
    if is_only_rotary and stretch > max(_LEAST_STRETCH, 10 * rounding):
        return (
            "The rotation changes the lengths of queries and keys. The two columns of a pair "
            "need the same angle, and sines of opposite sign."
        )
    return None


def positions_given(s: Subject, calls: list[Attention], stage: str, n_pads: int) -> list[int]:
    """List the position of each real token of the last text, for as long as it can be told.

    `calls` holds the same attention from each call of `cached` on one vector repeated. A
    token's position is where `layer` has the same vector among its "queries" or "keys".
    """
    n_texts, n = s.x.shape[:2]
    whole = s.traced(one_vector_repeated(s.x)).attentions
    if not calls or not whole or not _is_square(whole[0], n):
        return []
    known = _by_token(getattr(whole[0], stage), n_texts, n)
    given = _new_tokens(calls, stage, n_texts, n_heads=_n_vectors(whole[0].queries) // n)
    positions = []
    for vector in given[n_pads:]:
        if vector.shape != known[0].shape:
            break
        is_it = (known - vector).norm(dim=1) <= _rounding(s) * vector.norm()
        if is_it.sum() != 1:
            break
        positions.append(int(is_it.nonzero()))
    return positions


def _new_tokens(calls: list[Attention], stage: str, n_texts: int, n_heads: int) -> list[Tensor]:
    """List each token's vector as it was in the call that fed it. n_heads counts all texts'."""
    tokens: list[Tensor] = []
    for call in calls:
        n_new = _n_vectors(call.queries) // n_heads
        n_rows = n_new if stage == "queries" else len(tokens) + n_new
        vectors = getattr(call, stage)
        if not n_new or _n_vectors(vectors) % (n_texts * n_rows):
            break
        if stage == "keys" and vectors.shape[-2] != n_rows:  # as in a cache of a fixed size
            break
        tokens += _by_token(vectors, n_texts, n_rows)[-n_new:]
    return tokens


def _rounding(s: Subject) -> float:
    """Return the share of a vector's length that rounding could explain."""
    return max(1e-4, 4 * s.eps)


def _n_vectors(vectors: Tensor) -> int:
    return vectors.shape[:-1].numel()


def _by_token(vectors: Tensor, n_texts: int, n_rows: int) -> Tensor:
    """Return the last text's vectors as (position, all heads side by side)."""
    heads = vectors.detach().float().reshape(n_texts, -1, n_rows, vectors.shape[-1])[-1]
    return heads.transpose(0, 1).flatten(1)


def _is_square(product: Attention, n: int) -> bool:
    """Tell whether all n queries meet all n keys at once. Heads may share the queries' axis."""
    return product.queries.shape[-2] % n == 0 and product.keys.shape[-2] == n


def _first_rows(product: Attention, n: int) -> tuple[Tensor, Tensor]:
    """Return queries and keys as (head, position, width), with a longest row of 1 in each."""
    queries, keys = (
        vectors.detach().double().reshape(-1, n, vectors.shape[-1])[:, :_MOST_ROWS]
        for vectors in (product.queries, product.keys)
    )
    keys = keys.repeat_interleave(len(queries) // len(keys), dim=0)
    return _shrunk(queries), _shrunk(keys)


def _shrunk(heads: Tensor) -> Tensor:
    longest = heads.norm(dim=-1).amax(dim=-1)
    return heads / longest.clamp(min=1e-30)[:, None, None]


def _drift(table: Tensor) -> float:
    """Return how far a table of (position, position) is from depending on distance alone."""
    return float((table[:, 1:, 1:] - table[:, :-1, :-1]).abs().max())


def _stretch(heads: Tensor) -> float:
    return 1 - float(heads.norm(dim=-1).min())


def _stands_still(heads: Tensor, rounding: float) -> bool:
    return float((heads - heads[:, :1]).norm(dim=-1).max()) <= rounding


def _turns_steadily(heads: Tensor, rounding: float) -> bool:
    """Tell whether each row is the one before under one fixed rotation, or under none."""
    if _stands_still(heads[:, ::2], rounding):  # rows that alternate are two heads, interleaved
        return _stands_still(heads, rounding)
    return max(_stretch(heads), _drift(torch.cdist(heads, heads))) <= rounding
