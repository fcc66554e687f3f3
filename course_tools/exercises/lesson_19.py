"""The cases of lesson 19's exercises."""

from collections.abc import Callable

import torch
from torch.utils.flop_counter import FlopCounterMode

from course_tools.exercises.exercise import Exercise
from course_tools.exercises.inputs import Draw, drawn_mask, numbers
from course_tools.grader.exercise import Case, FaultSeen, Probe
from course_utils import core

NOTEBOOK = "19_todays_layers"

_QKV, _SINKS, _PAST = (
    numbers(3, 2, 3, 3, 4),
    torch.tensor([1.0, -0.5, 2.0]),
    core.causal_mask(3, 3),
)

SINK_ATTENTION = Exercise(
    core.sink_attention,
    [
        Case("3 heads and 3 tokens", *_QKV, _PAST, _SINKS),
        Case("a query that may read nothing", *_QKV, _PAST.tril(-1), _SINKS),
        Case("scores in the hundreds", 100 * _QKV[0], *_QKV[1:], _PAST, _SINKS),
    ],
    parts=["output", "pattern"],
    draws={"allowed": lambda draw: drawn_mask(draw, "batch", "n_heads")},
)


def _rebuilds_nothing(answer: Callable) -> None:
    """Count the arithmetic for one query, in which rebuilding costs 16 times the rest."""
    arguments = numbers(1, 2, 1, 32), numbers(1, 500, 16), *numbers(2, 2, 16, 32)
    with FlopCounterMode(display=False) as counter:
        answer(*arguments, numbers(1, 2, 1, 500), 0.1)
    if counter.get_total_flops() >= 2 * 2 * 500 * 16 * 32:
        raise FaultSeen("keys or values rebuilt")


def _up(width: str) -> Callable[[Draw], torch.Tensor]:
    return lambda draw: draw.tensor("n_heads", "d_latent", width) / 3


_FOLDED = numbers(2, 2, 3, 4), numbers(2, 3, 4), *numbers(2, 2, 4, 4), numbers(2, 2, 3, 3), 0.3

FOLDED_ATTENTION = Exercise(
    core.folded_attention,
    [Case("2 heads, and every width 4", *_FOLDED)],
    parts=["output"],
    draws={
        "w_k": _up("d_head"),
        "w_v": _up("d_value"),
        "scaling": lambda draw: draw.uniform(0.1, 0.5),
    },
    probes=[Probe("one query and 500 latents", _rebuilds_nothing)],
)

LINEAR_ATTENTION = Exercise(
    core.linear_attention,
    [
        Case("no state", *numbers(3, 4, 3)),
        Case("no state, and wider values", *numbers(2, 4, 3), numbers(4, 5)),
        Case("a state from earlier tokens", *numbers(3, 4, 3), numbers(3, 3)),
    ],
    parts=["output", "state"],
)

EXERCISES = [SINK_ATTENTION, FOLDED_ATTENTION, LINEAR_ATTENTION]
