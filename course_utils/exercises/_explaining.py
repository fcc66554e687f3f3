"""Plain words for a wrong answer that matches no known mistake."""

import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from course_utils.exercises._exercise import Case, Exercise, FaultSeen
from course_utils.exercises._outcomes import Outcome, close, form_problem, leaves

_LIBRARIES = [str(Path(__file__).parents[1]), str(Path(torch.__file__).parent)]
_SLIPS = {
    "^NameError": "Check the spelling, and that you have run every cell above this one.",
    r"bitwise_xor|for \^": "A power is written `**` in Python. `^` means something else.",
    r"sqrt\(\).*must be Tensor": "A size is a plain number, so take its root with `** 0.5`.",
    r"(reshape|view|repeat\w*)\(\).*(float|takes 1 pos)": "Divide sizes with `//`, not `/`.",
    r"mean\(\).*(Bool|Long)": "`.float()` turns True and False into numbers to average.",
    "only one element tensors": "`math` takes one number. A tensor has `t.cos()` and so on.",
    "shape mismatch: value tensor": "Did a mean drop an axis? `keepdim=True` keeps it.",
    r"return_types\.max": "`max(dim=...)` returns values and places. `amax` gives the values.",
    r"Use \.reshape": "`view` cannot follow a transpose. `reshape` can.",
    "'tuple'|not tuple|type tuple": "Something here is a pair. Did you unpack both results?",
}


def explain(exercise: Exercise, case: Case, got: Outcome, wanted: Outcome) -> str:
    shapes = [str(tuple(arg.shape)) for arg in case.args if isinstance(arg, Tensor)]
    given = f"; tensor shapes {', '.join(shapes)}" if shapes else ""
    return f"{_problem(exercise, got, wanted)}\nTried with {case.label}{given}."


def _problem(exercise: Exercise, got: Outcome, wanted: Outcome) -> str:
    if isinstance(got.error, FaultSeen):
        return str(got.error)
    if got.error:
        return _error(got.error)
    if got.value is None:
        return "Your function returned None. Is its `return` missing?"
    if problem := form_problem(got.value, wanted.value):
        layout = _layout(wanted.value, iter(exercise.parts))
        return f"Your function returned {problem}. It should return: `{layout}`"

    stages = list(zip(exercise.parts, leaves(got.value), leaves(wanted.value)))
    stages.sort(key=lambda stage: stage[0] == "output")  # the output is computed last
    passed = ""
    for part, yours, right in stages:
        if difference := _difference(yours, right, exercise.tolerance):
            return f"{passed}Your {part} {difference}"
        passed += f"Your {part} is right. "
    raise AssertionError("explain() was given a right answer")


def _layout(value: Any, names: Iterator[str]) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(_layout(item, names) for item in value)})"
    return next(names)


def _error(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(tuple(_LIBRARIES))]
    where = f"\nIn `{own[-1].name}`, at: `{own[-1].line}`" if own and own[-1].line else ""
    text = f"{type(error).__name__}: {error}"
    hints = [f"\nHint: {hint}" for sign, hint in _SLIPS.items() if re.search(sign, text)]
    return f"Your function raised {text}{where}{''.join(hints[:1])}"


def _difference(yours: Any, right: Any, tolerance: float) -> str | None:
    agree = close(yours, right, tolerance)
    if agree is None:
        shapes = [tuple(torch.as_tensor(value).shape) for value in (yours, right)]
        return f"has shape {shapes[0]}, but should have shape {shapes[1]}."
    if agree.all():
        return None
    if isinstance(yours, Tensor) and not yours.isfinite().all():
        return (
            "holds NaN or infinity. Look for a division by 0, a log of 0, an exp of a large "
            "number, or a softmax over a row in which every score is hidden."
        )
    if agree.ndim == 0:
        return f"is {float(yours):.6g}, but should be {float(right):.6g}."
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
        f"{value:7.3f}" if isinstance(value, float) else f"{value!s:>7}"
        for value in values.tolist()
    )
