"""The cases of lesson 18's exercises."""

from collections.abc import Callable
from typing import Any

import torch

from course_tools.exercises.exercise import Exercise
from course_tools.grader.exercise import Case, FaultSeen, Probe
from course_utils import core

NOTEBOOK = "18_positions"


def _in_float32(answer: Callable, *sizes: int) -> Any:
    """Allow a bias in float64, since no argument says which type it should have."""
    bias = answer(*sizes)
    return bias.float() if getattr(bias, "dtype", None) == torch.float64 else bias


def _is_float32(answer: Callable) -> None:
    if answer(2, 3, 3).dtype != torch.float32:
        raise FaultSeen("not float32")


ALIBI_BIAS = Exercise(
    core.alibi_bias,
    [Case("2 heads and 3 tokens", 2, 3, 3), Case("2 new tokens of 5", 4, 2, 5)],
    parts=["bias"],
    run=_in_float32,
    later_needs=[Probe("2 heads and 3 tokens", _is_float32)],
)

STRETCH_SPEEDS = Exercise(
    core.stretch_speeds,
    [
        Case(
            "pairs that make 8 turns to half a turn",
            1.6 / 2 ** torch.arange(0, 4.5, 0.5),
            5,
            32,
        ),
        Case("speeds that are far apart", 10 ** torch.arange(2, -3.5, -0.5), 4, 16),
    ],
    parts=["vector of speeds"],
    draws={
        "speeds": lambda draw: (draw.tensor("n_pairs") - 1).exp(),
        "factor": lambda draw: draw.choice([1, 2.5, 4, 8]),
        "n_trained": lambda draw: draw.randint(10, 100),
    },
)

EXERCISES = [ALIBI_BIAS, STRETCH_SPEEDS]
