"""Lesson 10."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from course_utils import core
from course_utils.exercises._catalog.cache import pair
from course_utils.exercises._catalog.head import faulty_attention, top_left
from course_utils.exercises._exercise import (
    Case,
    Exercise,
    FaultSeen,
    Mistake,
    numbers,
    weights,
)

_RESTARTS = (
    "position restarts at 0",
    "A whole text comes out right, but rows that come later are turned as if they came first.",
    "The first new row's position is the number of rows that came before it.",
)


def _turning(turn: Callable[[Tensor, Tensor, Tensor, Tensor], list[Tensor]]) -> Callable:
    def rotate(x: Tensor, start: int, base: float = 100_000) -> Tensor:
        one_and_zero = torch.arange(x.shape[-1]) < x.shape[-1] // 2
        cos, sin = core.rotate(one_and_zero.expand(x.shape).float(), start, base).chunk(2, -1)
        return torch.cat(turn(*x.chunk(2, -1), cos, sin), -1)  # type: ignore[call-arg]

    return rotate


def _neighbours(x: Tensor, start: int, base: float = 100_000) -> Tensor:
    a, b = core.rotate(torch.cat([x[..., ::2], x[..., 1::2]], -1), start, base).chunk(2, -1)
    return torch.stack([a, b], -1).flatten(-2)


ROTATE = Exercise(
    10,
    core.rotate,
    [
        Case("start=0", numbers(2, 3, 5, 8), 0),
        Case("start=11", numbers(2, 3, 5, 8), 11),
        Case("a single table, start=4 and base=50", numbers(7, 6), 4, base=50),
    ],
    [
        Mistake(*_RESTARTS, lambda x, start, base=100_000: core.rotate(x, 0, base)),
        Mistake(
            "neighbouring columns paired",
            "You turn columns 0 and 1 together, then 2 and 3, as some other models do.",
            "Column i's partner is half a row away.",
            _neighbours,
        ),
        Mistake(
            "turned the wrong way",
            "Your angles have the opposite sign.",
            "The minus goes in the first half of the result.",
            _turning(lambda a, b, cos, sin: [a * cos + b * sin, b * cos - a * sin]),
        ),
        Mistake(
            "second half made from the new first half",
            "Your first half is right, and then you use it in place of the old one.",
            "Both results come from the old a and b. Do not overwrite a.",
            _turning(lambda a, b, cos, sin: [c := a * cos - b * sin, c * sin + b * cos]),
        ),
        Mistake(
            "wrong speeds",
            "Pair 0 is right, and the others turn too fast.",
            "The power is -i / half: it is negative, and half is not d_head.",
            lambda x, start, base=100_000: core.rotate(x, start, base**0.5),
            lambda x, start, base=100_000: core.rotate(x, start, 1 / base),
        ),
        Mistake(
            "base ignored",
            "You are right only for the usual base.",
            "Use the argument, not its default value.",
            lambda x, start, base=100_000: core.rotate(x, start),
        ),
    ],
)


def _rotary(fault: str) -> Callable:
    def attend(q: Tensor, k: Tensor, v: Tensor, cache: Any = None) -> tuple:
        start = 0 if cache is None or fault == "restart" else cache[0].shape[2]
        start = len(cache) if cache and fault == "len" else start
        if fault in ("twice", "raw cache"):
            raw = core.extend_cache(cache, k, v)
            kept = (core.rotate(raw[0], 0), raw[1])
        else:
            v = core.rotate(v, start) if fault == "values" else v
            kept = core.extend_cache(cache, k if fault == "keys" else core.rotate(k, start), v)
        q_start = {"late": kept[0].shape[2], "query restart": 0}.get(fault, start)
        q = q if fault == "queries" else core.rotate(q, q_start)
        expanded = tuple(core.repeat_kv(part, q.shape[1]) for part in kept)
        mask = top_left if fault == "mask" else core.causal_mask
        blends, pattern = faulty_attention(mask=mask)(q, *expanded)
        if fault == "raw cache":
            return blends, pattern, raw
        return blends, pattern, expanded if fault == "expanded" else kept

    return attend


_Q, _KV = numbers(3, 6, 5, 8), pair(3, 2, 5, 8)

ROTARY_ATTENTION = Exercise(
    10,
    core.rotary_attention,
    [
        Case("an empty cache", _Q, *_KV, None),
        Case("7 cached rows and 5 new", _Q, *_KV, pair(3, 2, 7, 8)),
    ],
    [
        Mistake(*_RESTARTS, _rotary("restart"), _rotary("query restart")),
        Mistake(
            "keys rotated twice",
            "You turn the cached keys again, though they were turned when they were stored.",
            "Turn the new keys first, and then extend the cache.",
            _rotary("twice"),
        ),
        Mistake(
            "keys cached before rotating",
            "Your first output is right, but the cache holds keys that have not been turned.",
            "A key's position never changes, so turn it once and store the result.",
            _rotary("raw cache"),
        ),
        Mistake(
            "values rotated",
            "Your pattern is right, but you turned the values too.",
            "Position affects who is read, and not what is handed over.",
            _rotary("values"),
        ),
        Mistake(
            "only one side rotated",
            "You turn the queries or the keys, but not both.",
            "It is the difference between two turns that measures a distance.",
            _rotary("keys"),
            _rotary("queries"),
        ),
        Mistake(
            "length of the pair taken",
            "You start at 2, which is `len(cache)`: the cache is a pair.",
            "Look at the shape of the cached keys.",
            _rotary("len"),
        ),
        Mistake(
            "position counted after extending",
            "Your queries are placed after the end of the text.",
            "Measure the cache before you add the new rows to it.",
            _rotary("late"),
        ),
        Mistake(
            "square mask on a later chunk",
            "Later queries are masked as if the text began with them.",
            "Your `grouped_attention` already masks them as the last positions.",
            _rotary("mask"),
        ),
        Mistake(
            "expanded heads cached",
            "The blends are right, but your cache holds a copy for every query head.",
            "`grouped_attention` takes the KV heads as they are.",
            _rotary("expanded"),
        ),
    ],
    parts=["output", "pattern", "cached k", "cached v"],
)


def _up_to_sign(answer: Callable, rows: Tensor) -> Any:
    """A direction and its opposite are equally right, and so is dividing by n_rows - 1."""
    result = answer(rows)
    if not isinstance(result, tuple | list) or len(result) != 2:
        return result
    if not all(isinstance(part, Tensor) for part in result):
        return result
    if result[0].ndim > result[1].ndim:
        raise FaultSeen("Return the variances first, and the directions second.")
    variances, directions = result
    transposed = core.principal_directions(rows)[1].T.abs()
    if directions.shape == transposed.shape and (directions.abs() - transposed).norm() < 0.01:
        raise FaultSeen("directions along the wrong axis")
    if torch.isclose(variances.sum().float(), rows.var(0).sum(), rtol=1e-4):
        variances = variances * (1 - 1 / len(rows))
    return variances, directions * directions[:1].sign()


def _changed(change: Callable[[Tensor, Tensor], tuple]) -> Callable:
    return lambda rows: change(*core.principal_directions(rows))


PRINCIPAL_DIRECTIONS = Exercise(
    10,
    core.principal_directions,
    [Case("13 rows of width 4", numbers(13, 4) @ numbers(4, 4) + 2)],
    [
        Mistake(
            "not centred",
            "Your directions describe where the rows are, and not how they vary.",
            "Take the mean row, `rows.mean(dim=0)`, away from each row first.",
            lambda rows: core.principal_directions(
                torch.cat([rows - rows.mean(), rows.mean() - rows])
            ),
            lambda rows: core.principal_directions(torch.cat([rows, -rows])),
        ),
        Mistake(
            "least variance first",
            "The order is backwards, so a latent would keep the least useful directions.",
            "`eigh` sorts from small to large. Flip both results.",
            _changed(lambda variances, directions: (variances.flip(0), directions.flip(1))),
            _changed(lambda variances, directions: (variances, directions.flip(1))),
        ),
        Mistake(
            "directions along the wrong axis",
            "Your variances are right, but the columns are not their directions.",
            "Each direction is a column, so it is the columns that change places.",
            _changed(lambda variances, directions: (variances, directions.T)),
            _changed(lambda variances, directions: (variances, directions.flip(0, 1))),
        ),
        Mistake(
            "summed instead of averaged",
            "Your variances are too large, by the number of rows.",
            "A variance is a mean of squares.",
            _changed(lambda variances, directions: (13 * variances, directions)),
        ),
    ],
    parts=["variance row", "direction matrix"],
    run=_up_to_sign,
    tolerance=2e-3,
)


def _latent(fault: str) -> Callable:
    def attend(q: Tensor, k: Tensor, v: Tensor, cache: Any, *fit: Tensor) -> tuple:
        mean, w_down, w_up = fit
        joined = torch.cat([core.merge_heads(k), core.merge_heads(v)], -1)
        new = (joined if fault in ("no mean", "not centred") else joined - mean) @ w_down
        latent = new if cache is None or fault == "unread" else torch.cat([cache, new], 1)
        rebuilt = latent @ w_up + (0 if fault in ("no mean", "not restored") else mean)
        if fault == "exact":
            rebuilt[:, -q.shape[2] :] = joined
        k, v = (core.split_heads(half, q.shape[1]) for half in rebuilt.chunk(2, -1))
        kept = {"rebuilt": rebuilt, "pair": (k, v), "dropped": new}.get(fault, latent)
        return *core.attention(q, k, v), kept

    return attend


def _only_the_latent(answer: Callable, *args: Any) -> Any:
    result = answer(*args)
    if isinstance(result, tuple) and len(result) == 3 and isinstance(result[2], tuple):
        raise FaultSeen("keys and values cached")
    return result


_NEW = (numbers(2, 3, 5, 4), *pair(2, 3, 5, 4))
_FIT = (numbers(24), *weights((24, 9), (9, 24)))

LATENT_ATTENTION = Exercise(
    10,
    core.latent_attention,
    [
        Case("an empty cache", *_NEW, None, *_FIT),
        Case("7 cached rows and 5 new", *_NEW, numbers(2, 7, 9), *_FIT),
    ],
    [
        Mistake(
            "keys and values cached",
            "Your cache holds the full keys and values, so nothing is saved.",
            "Rebuild them, use them, and let them go. Return the latent.",
            _latent("rebuilt"),
            _latent("pair"),
        ),
        Mistake(
            "mean left out",
            "The mean is missing on the way down, on the way up, or both.",
            "Subtract it before w_down, and add it back after w_up.",
            *map(_latent, ["no mean", "not centred", "not restored"]),
        ),
        Mistake(
            "new rows not compressed",
            "You attend to the new keys and values as they came, which hides the damage.",
            "Every row goes through the latent, so that chunks give the same as the whole.",
            _latent("exact"),
        ),
        Mistake(
            "cache not read",
            "Your new rows read only each other.",
            "Join the new latents to the cached ones, and rebuild from all of them.",
            _latent("unread"),
        ),
        Mistake(
            "old rows dropped",
            "The blends are right, but the cache you return holds only the new rows.",
            "The next call needs every latent so far.",
            _latent("dropped"),
        ),
    ],
    parts=["output", "pattern", "cache"],
    run=_only_the_latent,
)

EXERCISES = [ROTATE, ROTARY_ATTENTION, PRINCIPAL_DIRECTIONS, LATENT_ATTENTION]
