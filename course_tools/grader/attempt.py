"""Call an answer on one case, and keep whatever comes of it."""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from course_tools.grader.exercise import Case, Exercise, Probe
from course_tools.grader.guards import ChangeRefused
from course_tools.grader.limits import Stopped, Watch


@dataclass(frozen=True)
class Outcome:
    """What a call returned or raised, and whether it changed its arguments."""

    value: Any = None
    error: BaseException | None = None
    changed_inputs: bool = False


def map_tensors(change: Callable[[Tensor], Any], value: Any) -> Any:
    """Rebuild nested tuples, lists and dicts, with `change` applied to each tensor."""
    if isinstance(value, tuple | list):
        return type(value)(map_tensors(change, item) for item in value)
    if isinstance(value, dict):
        return {key: map_tensors(change, item) for key, item in value.items()}
    return change(value) if isinstance(value, Tensor) else value


def flattened(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in flattened(item)]
    return [value]


def is_dense(tensor: Tensor) -> bool:
    """Say whether it is an ordinary tensor whose numbers can be read here."""
    is_special = tensor.is_nested or tensor.is_quantized
    return tensor.is_cpu and tensor.layout == torch.strided and not is_special


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in flattened(value) if isinstance(leaf, Tensor) and is_dense(leaf)]


def call(exercise: Exercise, function: Callable, case: Case, args: tuple, kwargs: dict) -> Any:
    if isinstance(case, Probe):
        return case.test(function)
    if exercise.run:
        return exercise.run(function, *args, **kwargs)
    return function(*args, **kwargs)


def attempt(
    exercise: Exercise,
    function: Callable,
    case: Case,
    watch: Watch | None = None,
    quiet: bool = True,
) -> Outcome:
    """Call `function` on copies of the case's arguments."""
    args, kwargs = map_tensors(Tensor.clone, (case.args, case.kwargs))
    silence = contextlib.redirect_stdout(io.StringIO()) if quiet else contextlib.nullcontext()
    try:
        with silence, watch or contextlib.nullcontext():
            value = call(exercise, function, case, args, kwargs)
    except (Exception, SystemExit, Stopped, ChangeRefused) as error:
        return Outcome(error=error)
    after, before = (
        flattened([a, *k.values()]) for a, k in [(args, kwargs), (case.args, case.kwargs)]
    )
    return Outcome(value, changed_inputs=not _unchanged(after, before))


def _unchanged(after: list, before: list) -> bool:
    return len(after) == len(before) and all(
        isinstance(a, Tensor) and torch.equal(a, b) if isinstance(b, Tensor) else a == b
        for a, b in zip(after, before)
    )
