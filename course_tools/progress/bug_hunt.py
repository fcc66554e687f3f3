"""Lesson 11's bug hunt. Spoilers: the signs of all the faults are written out below."""

import random
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor

from course_tools.exercises.inputs import weights
from course_tools.exercises.mistakes import tables_in
from course_tools.exercises.stages import CACHE, HEAD, Chain, Replacements
from course_tools.progress.passes import show_a_task
from course_utils.core.checks import checked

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


_CHAIN = Chain(
    ["project", "split", "start", "speeds", "rotate", *CACHE, "share", *HEAD, "merge", "write"],
    "output pattern kept",
)
_IN_THE_TABLE = {  # where the lesson's name is not the one in faults.toml
    "no mask": "mask not applied",
    "wrong KV heads": "repeat instead of repeat_interleave",
    "merged without the transpose": "reshape without the transpose",
}


def _replacements(fault: str | None) -> Replacements:
    if fault == "diagonal masked":  # with the first row left as NaN, there would be no puzzle
        return {"mask": "triangle(-1) | (torch.arange(n_key) == 0)"}
    known = dict(tables_in("faults.toml"))
    return known[_IN_THE_TABLE.get(fault, fault)]["stages"][0] if fault else {}


def layer_with(fault: str | None) -> Callable:
    fixed = dict(zip(["w_q", "w_k", "w_v", "w_o"], _WEIGHTS), n_heads=4, n_kv_heads=2)

    @checked()
    def layer(x: Tensor, cache: Any) -> tuple:
        """x: (batch, position, 20)"""
        return _CHAIN.run(fixed | {"x": x, "cache": cache}, _replacements(fault))

    return layer


class _Layer:
    """layer(x, cache=None) -> (output, pattern, cache), for x (batch, position, 20)."""

    def __init__(self, name: str, fault: str | None) -> None:
        self._name, self._run, self._fault = name, layer_with(fault), lambda: fault

    def __call__(self, x: Tensor, cache: Any = None) -> tuple:
        return self._run(x, cache)

    def __repr__(self) -> str:
        return f"Layer {self._name}"


def mystery_layers(case: int = 0) -> dict[str, _Layer]:
    """Make a "healthy" layer, and layers "A" to "H" on its weights with one fault each.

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
    right = sorted(
        name for name, guess in guesses.items() if guess and guess == layers[name]._fault()
    )
    cards = [("good", "✓ Correct:", ", ".join(right) + ".")] if right else []
    for name, guess in guesses.items():
        if guess is not None and name not in right:
            reason = _what_rules_out(guess, layers[name])
            cards.append(("bad", f"✗ Not yet: layer {name}.", reason))
    if untried := [name for name, guess in guesses.items() if guess is None]:
        advice = f"{', '.join(untried)}. Put a fault in place of None."
        cards.append(("plain", "Not tried yet:", advice))
    show_a_task("faults", _status(len(right), guesses), cards)


def _status(n_right: int, guesses: Mapping[str, str | None]) -> str:
    if n_right == len(FAULTS):
        return "correct"
    return "wrong" if any(guesses.values()) else "unattempted"


def _what_rules_out(guess: Any, layer: _Layer) -> str:
    if not isinstance(guess, str) or guess not in FAULTS:
        return f"{guess!r} is not on the list. Choose from: {'; '.join(FAULTS)}."
    _, hint = FAULTS.get(layer._fault() or "", ("", "This one has no fault."))
    return f"With that fault it would {FAULTS[guess][0]}. It does not.\nHint: {hint}"
