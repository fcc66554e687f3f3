"""Plain words for how a result differs from the wanted one. They say only what was observed."""

import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from course_tools.grader.attempt import flattened
from course_tools.grader.comparison import as_numbers, close, form_problem
from course_tools.grader.trial import Trial

_ENOUGH = 4  # with fewer numbers than this, a relation could hold by chance


def tried_with(trial: Trial) -> str:
    names = inspect.signature(trial.exercise.reference).parameters
    given = dict(zip(names, trial.case.args)) | trial.case.kwargs
    shown = ", ".join(filter(None, (describe(name, value) for name, value in given.items())))
    return f"Tried with {trial.case.label}" + (f": {shown}." if shown else ".")


def describe(name: str, value: Any) -> str | None:
    if isinstance(value, Tensor):
        return f"`{name}` {tuple(value.shape)}"
    return f"`{name}={value}`" if type(value) in (int, bool) else _fraction(name, value)


def _fraction(name: str, value: Any) -> str | None:
    return f"`{name}={value:.4g}`" if isinstance(value, float) else None


def difference(trial: Trial) -> str:
    got, wanted, parts = trial.failure.value, trial.expected.value, trial.exercise.parts
    if problem := form_problem(got, wanted):
        layout = (
            f" It should return: `{_layout(wanted, iter(parts))}`" if len(parts) > 1 else ""
        )
        return f"Your function returned {problem}.{layout}"
    results = list(zip(parts, flattened(got), flattened(wanted)))
    results.sort(key=lambda result: result[0] == "output")  # the output is computed last
    said = []
    for part, yours, right in results:
        how = _how_it_differs(trial, yours, right)
        said.append(f"Your {part} {how or 'is right.'}")
        if how:
            break
    return " ".join(said)


def _layout(value: Any, names: Iterator[str]) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(_layout(item, names) for item in value)})"
    return next(names)


def _how_it_differs(trial: Trial, yours: Any, right: Any) -> str | None:
    agree = close(yours, right, trial.tolerance)
    if agree is not None and agree.all():
        return None
    a, b = as_numbers(yours), as_numbers(right)
    assert a is not None and b is not None
    if not a.isfinite().all() and b.isfinite().all():
        return (
            "holds NaN or infinity. Look for a division by 0, a log of 0, an exp of a large "
            "number, or a softmax over a row that is all minus infinity."
        )
    relation = next(_relations(trial, a, b), None) if b.numel() >= _ENOUGH else None
    if agree is None:
        shapes = f"has shape {tuple(a.shape)}, but should have shape {tuple(b.shape)}."
        return f"{shapes} It {relation}" if relation else shapes
    if agree.ndim == 0:
        return f"is {float(a):.6g}, but should be {float(b):.6g}."
    return relation or _first_difference(agree, yours, right)


def _relations(trial: Trial, got: Tensor, wanted: Tensor) -> Iterator[str]:
    """Yield how the two stand to each other, on this one case."""
    for words, yours, right in itertools.chain(
        _by_size(trial, got, wanted), _by_layout(got, wanted)
    ):
        agree = close(yours, right, trial.tolerance)
        if agree is not None and agree.all():
            yield words


# Each is two tensors, with the words that are true if they agree.
_Candidates = Iterator[tuple[str, Tensor, Tensor]]


def _by_size(trial: Trial, got: Tensor, wanted: Tensor) -> _Candidates:
    if got.shape != wanted.shape or not wanted.any():
        return
    yield "has the wrong sign, in every number.", got, -wanted
    factor = float((got * wanted).sum() / wanted.square().sum())
    if abs(factor) > 1e-6:
        words = f"is {factor:.4g} times the right one, in every number."
        yield words + _size_equal_to(trial, factor), got, factor * wanted
    gap = float((got - wanted).mean())
    yield f"is off by {gap:.4g}, in every number.", got, wanted + gap


def _by_layout(got: Tensor, wanted: Tensor) -> _Candidates:
    words = "has the right numbers, but not the right axes of length 1."
    yield words, got.squeeze(), wanted.squeeze()
    for axis in range(wanted.ndim):
        for how, moved in _moves_along(axis, wanted):
            if moved.numel() >= _ENOUGH:
                yield f"is the right one {how}.", got, moved
    if got.ndim > wanted.ndim:
        for axis in range(got.ndim):
            yield (
                f"would be right if it were added up along axis {axis}.",
                got.sum(axis),
                wanted,
            )
    words = "has the right numbers, in the wrong places."
    yield words, got.flatten().sort().values, wanted.flatten().sort().values


def _moves_along(axis: int, wanted: Tensor) -> Iterator[tuple[str, Tensor]]:
    for other in range(axis):
        yield f"with axes {other} and {axis} swapped", wanted.transpose(axis, other)
    yield f"reversed along axis {axis}", wanted.flip(axis)
    for step in (1, -1):
        yield f"shifted by one place along axis {axis}", wanted.roll(step, axis)
    yield f"added up along axis {axis}", wanted.sum(axis)
    yield f"averaged along axis {axis}", wanted.mean(axis)


def _size_equal_to(trial: Trial, factor: float) -> str:
    forms = {1: "{}", -1: "1 / {}", 0.5: "√{}", -0.5: "1 / √{}"}
    equal = [
        form.format(name)
        for name, size in trial.exercise.sizes_in(trial.case).items()
        for power, form in forms.items()
        if size > 1 and math.isclose(factor, size**power, rel_tol=1e-3)
    ]
    return f" Here that is {' or '.join(equal)}." if equal else ""


def _first_difference(agree: Tensor, yours: Tensor, right: Tensor) -> str:
    *row, column = (~agree).nonzero()[0].tolist()
    start = max(0, min(column - 2, agree.shape[-1] - 6))
    window = (*row, slice(start, start + 6))
    where = ", ".join([*map(str, row), f"{start}:{min(start + 6, agree.shape[-1])}"])
    return (
        f"has the right shape, but the numbers first differ in `[{where}]`:\n"
        f"`wanted {_row(right[window])}`\n`got    {_row(yours[window])}`"
    )


def _row(values: Tensor) -> str:
    return " ".join(
        f"{value:8.4f}" if isinstance(value, float) else f"{value!s:>8}"
        for value in values.tolist()
    )
