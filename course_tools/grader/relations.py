"""Name a mistake by how a result stands to the wanted one, if that is so in every case."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from torch import Tensor

from course_tools.grader.attempt import Outcome, flattened
from course_tools.grader.comparison import as_numbers, close, form_problem, same
from course_tools.grader.exercise import Case, Mistake, Probe
from course_tools.grader.trial import Trial

_ENOUGH = 4  # with fewer numbers than this in all, a relation could hold by chance
_POWERS = {1: "{}", -1: "1 / {}", 0.5: "√{}", -0.5: "1 / √{}"}


class _Pair(NamedTuple):
    """One part of the result on one case."""

    got: Tensor
    wanted: Tensor
    case: Case


def steady_relation(trial: Trial) -> Mistake | None:
    """Look at the first part that is wrong. The output is computed last, so it comes last."""
    tried = [
        i for i, case in enumerate(trial.cases[: len(trial.got)]) if not isinstance(case, Probe)
    ]
    if any(
        trial.got[i].error or form_problem(trial.got[i].value, trial.wanted[i].value)
        for i in tried
    ):
        return None
    parts = sorted(enumerate(trial.exercise.parts), key=lambda part: part[1] == "output")
    for place, name in parts:
        pairs = [_pair(trial, index, place) for index in tried]
        if not _always(trial, pairs, lambda pair: pair.wanted):
            if sum(pair.wanted.numel() for pair in pairs) < _ENOUGH:
                return None
            found = itertools.chain(
                _by_size(trial, pairs, name), _by_layout(trial, pairs, name)
            )
            return next(found, None)
    return None


def _pair(trial: Trial, index: int, place: int) -> _Pair:
    outcomes = trial.got[index], trial.wanted[index]
    got, wanted = (as_numbers(flattened(each.value)[place]) for each in outcomes)
    assert got is not None and wanted is not None
    return _Pair(got, wanted, trial.cases[index])


def _always(trial: Trial, pairs: list[_Pair], predicted: Callable[[_Pair], Any]) -> bool:
    """Say whether `predicted` gives what the answer gave, in every case."""
    for pair in pairs:
        try:
            agree = close(pair.got, predicted(pair), trial.tolerance)
        except (IndexError, KeyError, RuntimeError):  # it has no such axis, or no such size
            return False
        if agree is None or not agree.all():
            return False
    return True


def _by_size(trial: Trial, pairs: list[_Pair], part: str) -> Iterator[Mistake]:
    if _always(trial, pairs, lambda pair: -pair.wanted):
        tell = f"Your {part} has the wrong sign, in every number."
        yield Mistake("wrong sign", tell, "Is a subtraction the wrong way round?")
    for factor in _steady_factors(trial, pairs):
        tell = f"Look at your {part}. In every case it is {factor} times the right one."
        hint = "Look for a factor that is missing, or that comes in twice."
        yield Mistake(f"off by a factor of {factor}", tell, hint)
    if (gap := _first_gap(pairs)) and _always(trial, pairs, lambda pair: pair.wanted + gap):
        tell = f"Your {part} is off by {gap:.4g}, in every number."
        yield Mistake("off by a constant", tell, "Is something added that should not be?")


def _steady_factors(trial: Trial, pairs: list[_Pair]) -> Iterator[str]:
    """Yield a number, or a size by its name, by which every result is multiplied."""
    factor = _first_factor(pairs)
    if not factor:
        return
    if _always(trial, pairs, lambda pair: factor * pair.wanted):
        yield f"{factor:.4g}"
    sizes = {pair.case: trial.exercise.sizes_in(pair.case) for pair in pairs}
    for name, power in itertools.product(sizes[pairs[0].case], _POWERS):

        def scaled(pair: _Pair, name: str = name, power: float = power) -> Tensor:
            return max(sizes[pair.case][name], 1) ** power * pair.wanted

        if _always(trial, pairs, scaled):
            yield _POWERS[power].format(name)


def _comparable(pairs: list[_Pair]) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the finite numbers of each pair whose shapes agree."""
    for got, wanted, _ in pairs:
        if got.shape == wanted.shape and (is_finite := wanted.isfinite()).any():
            yield got[is_finite], wanted[is_finite]


def _first_factor(pairs: list[_Pair]) -> float | None:
    for got, wanted in _comparable(pairs):
        if wanted.any():
            factor = float((got * wanted).sum() / wanted.square().sum())
            return factor if math.isfinite(factor) and abs(factor) > 1e-6 else None
    return None


def _first_gap(pairs: list[_Pair]) -> float:
    gap = next((float((got - wanted).mean()) for got, wanted in _comparable(pairs)), 0)
    return gap if math.isfinite(gap) else 0


def _by_layout(trial: Trial, pairs: list[_Pair], part: str) -> Iterator[Mistake]:
    squeezed = [_Pair(got.squeeze(), wanted.squeeze(), case) for got, wanted, case in pairs]
    first = next((pair for pair in pairs if pair.got.shape != pair.wanted.shape), None)
    if first and _always(trial, squeezed, lambda pair: pair.wanted):
        shapes = f"has shape {tuple(first.got.shape)}, and not {tuple(first.wanted.shape)}"
        tell = f"Your {part} has the right numbers, but {shapes}."
        yield Mistake(
            "axis of length 1 lost or left in", tell, "The docstring gives the shape."
        )
    n_axes = min(pair.wanted.ndim for pair in pairs)
    for axes in itertools.combinations(range(-n_axes, 0), 2):

        def swapped(pair: _Pair, axes: tuple = axes) -> Tensor:
            return pair.wanted.transpose(*axes)

        if _always(trial, pairs, swapped):
            tell = f"Your {part} is the right one with axes {axes[0]} and {axes[1]} swapped."
            yield Mistake("axes swapped", tell, "The docstring gives the order of the axes.")


def part_returned_alone(trial: Trial) -> str | None:
    """Name the one part that an answer returns, rightly, where several are wanted."""
    if isinstance(trial.expected.value, tuple):
        for name, wanted in zip(trial.exercise.parts, flattened(trial.expected.value)):
            if same(trial.failure, Outcome(wanted), trial.tolerance):
                return name
    return None
