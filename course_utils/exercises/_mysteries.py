"""Lesson 11's bug hunt. Spoilers: the faults are all written out below."""

import random
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from course_utils import core
from course_utils._cards import note
from course_utils.core.checks import checked
from course_utils.exercises._exercise import LATEST, weights

_WEIGHTS = weights((20, 32), (20, 16), (20, 16), (32, 20))  # 4 heads, 2 KV heads, width 8
_WHOLE = "Feed the text whole, and compare its patterns with the healthy layer's, head by head."
_CHUNKS = "Feed the text a row at a time, and look at the last row's pattern."
# For each fault: a sign that it alone gives, and an experiment that shows the sign.
FAULTS = {
    "no mask": ("put weight above the diagonal", _WHOLE),
    "diagonal masked": ("give a token no weight on itself, even with the text whole", _WHOLE),
    "scale missing": ("rank the keys as the healthy layer does, but more sharply", _WHOLE),
    "wrong KV heads": ("have healthy patterns in heads 0 and 3 only", _WHOLE),
    "merged without the transpose": (
        "leak the future although every pattern is healthy",
        "Compare its patterns, and then its output, with the healthy layer's.",
    ),
    "square mask on a later chunk": (
        "read only position 0 when fed a row at a time",
        _CHUNKS,
    ),
    "position restarts at 0": (
        "be healthy on a whole text, and read every key, with wrong weights, row by row",
        _CHUNKS,
    ),
    "expanded heads cached": (
        "give the healthy output every time, from a cache twice the size",
        "The output is not the only thing that a layer returns.",
    ),
}


def layer_with(fault: str | None) -> Callable:
    @checked()
    def layer(x: Tensor, cache: Any) -> tuple:
        """x: (batch, position, 20)"""
        q, k, v = (core.split_heads(x @ w, w.shape[1] // 8) for w in _WEIGHTS[:3])
        start = 0 if cache is None or fault == "position restarts at 0" else cache[0].shape[2]
        q, k = core.rotate(q, start), core.rotate(k, start)
        if fault == "expanded heads cached":
            k, v = core.repeat_kv(k, 4), core.repeat_kv(v, 4)
        cache = core.extend_cache(cache, k, v)
        if fault == "wrong KV heads":
            k, v = (part.repeat(1, 2, 1, 1) for part in cache)
        else:
            k, v = (core.repeat_kv(part, 4) for part in cache)

        scores = core.attention_scores(q, k) * (8**0.5 if fault == "scale missing" else 1)
        pattern = scores.masked_fill(~_allowed(fault, *scores.shape[2:]), -torch.inf).softmax(
            -1
        )
        blends = pattern @ v
        if fault == "merged without the transpose":
            return blends.reshape(*x.shape[:2], -1) @ _WEIGHTS[3], pattern, cache
        return core.merge_heads(blends) @ _WEIGHTS[3], pattern, cache

    return layer


def _allowed(fault: str | None, n_query: int, n_key: int) -> Tensor:
    if fault == "square mask on a later chunk":
        return torch.ones(n_query, n_key).tril().bool()
    allowed = core.causal_mask(n_query, n_key)
    if fault == "diagonal masked":
        allowed = allowed.tril(n_key - n_query - 1)
        allowed[:, 0] = True  # or the first row would be NaN, and there would be no puzzle
    return allowed | (fault == "no mask")


class _Layer:
    """layer(x, cache=None) -> (output, pattern, cache), for x (batch, position, 20)."""

    def __init__(self, name: str, fault: str | None) -> None:
        self._name, self._run, self._fault = name, layer_with(fault), lambda: fault

    def __call__(self, x: Tensor, cache: Any = None) -> tuple:
        return self._run(x, cache)

    def __repr__(self) -> str:
        return f"Layer {self._name}"


def mystery_layers(case: int = 0) -> dict[str, _Layer]:
    """A "healthy" layer, and layers "A" to "H" on the same weights with one fault each.

    Another `case` deals the faults out in another order.
    """
    dice = random.Random(case)
    order = sorted(FAULTS, key=lambda _: dice.random())  # random() is the same in every Python
    faults = {"healthy": None, **dict(zip("ABCDEFGH", order))}
    return {name: _Layer(name, fault) for name, fault in faults.items()}


def diagnose(layers: Mapping[str, _Layer], guesses: Mapping[str, str | None]) -> None:
    """Mark {layer's name: fault's name}. A wrong guess is told what rules it out."""
    if unknown := [name for name in guesses if name not in layers]:
        raise ValueError(f"There is no layer {unknown[0]!r}. Choose from: {', '.join(layers)}.")
    right = [
        name for name, guess in guesses.items() if guess and guess == layers[name]._fault()
    ]
    if any(guesses.values()):
        LATEST["faults"] = "correct" if len(right) == len(FAULTS) else "wrong"
    if right:
        note("good", "✓ Correct:", ", ".join(right) + ".")
    for name, guess in guesses.items():
        if guess is None or name in right:
            continue
        if not isinstance(guess, str) or guess not in FAULTS:
            reason = f"{guess!r} is not on the list. Choose from: {'; '.join(FAULTS)}."
        else:
            hint = FAULTS.get(layers[name]._fault() or "", ("", "This one has no fault."))[1]
            reason = f"With that fault it would {FAULTS[guess][0]}. It does not.\nHint: {hint}"
        note("bad", f"✗ Not yet: layer {name}.", reason)
    if untried := [name for name, guess in guesses.items() if guess is None]:
        note("plain", "Not tried yet:", f"{', '.join(untried)}. Put a fault in place of None.")
