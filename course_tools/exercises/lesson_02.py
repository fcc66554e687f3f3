"""The cases of lesson 02's exercises."""

import torch
from torch import Tensor

from course_tools.exercises.exercise import Exercise
from course_tools.exercises.inputs import Draw, numbers, weights
from course_tools.grader.exercise import Case
from course_utils import core

NOTEBOOK = "02_why_widening_fails"

_TARGET = 3 * numbers(10, 6) + 2
_NOISE = numbers(10, 6, seed=1)
_TWO_ROWS = _TARGET.reshape(2, -1) * torch.tensor([[0.2], [1.0]])


def _target(draw: Draw) -> Tensor:
    """Draw a target in which each column has its own mean and spread."""
    spread, mean = draw.tensor("width").abs() + 0.5, draw.tensor("width")
    return draw.tensor("...", "width") * spread + mean


VARIANCE_EXPLAINED = Exercise(
    core.variance_explained,
    [
        Case("a noisy prediction", _TARGET + 2 * _NOISE, _TARGET),
        Case("a prediction that is always 1 too high", _TARGET + 1, _TARGET),
        Case("[2, 4] for [1, 5]", torch.tensor([2.0, 4.0]), torch.tensor([1.0, 5.0])),
        Case("a perfect prediction", _TARGET, _TARGET),
        Case("two rows that differ in size", _TWO_ROWS + _NOISE.reshape(2, -1), _TWO_ROWS),
        Case("a prediction that is worse than none", -_TARGET / 9, _TARGET / 9),
    ],
    parts=["score"],
    is_optional=True,
    draws={"target": _target, "prediction": lambda draw: draw["target"] + _target(draw) / 3},
)

CEILING = Exercise(
    core.ceiling,
    [Case("the counts", h, r) for h, r in [(1, 3), (2, 5), (4, 4), (12, 3)]],
    parts=["ceiling"],
    is_optional=True,
)


def _heads(n_heads: int) -> list[tuple[Tensor, ...]]:
    return [weights((9, 4), (9, 4), (9, 4), seed=10 * head) for head in range(n_heads)]


SIDE_BY_SIDE = Exercise(
    core.side_by_side,
    [
        Case("3 heads", numbers(2, 5, 9), _heads(3), *weights((12, 7))),
        Case("1 head and no batch axis", numbers(5, 9), _heads(1), *weights((4, 7))),
    ],
    parts=["output"],
    draws={
        "heads": lambda draw: [
            tuple(draw.matrix("d_model", "d_head") for _ in "qkv")
            for _ in range(draw["n_heads"])
        ]
    },
    trained=True,
)

EXERCISES = [SIDE_BY_SIDE, VARIANCE_EXPLAINED, CEILING]
