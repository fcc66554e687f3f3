"""The cases of lesson 17's exercises."""

from collections.abc import Callable

import torch
from torch.autograd import forward_ad

from course_tools.exercises.exercise import Exercise
from course_tools.exercises.inputs import numbers
from course_tools.grader.exercise import Case, FaultSeen, Probe
from course_tools.grader.limits import Watch
from course_utils import core

NOTEBOOK = "17_gradients"


def _by_hand(*arguments: torch.Tensor) -> Probe:
    """Watch for the three ways into autograd. `torch.func` and `jacobian` go through them."""
    ways_in = torch.autograd.backward, torch.autograd.grad, forward_ad.make_dual

    def test(answer: Callable) -> None:
        with Watch(seconds=3) as watch:
            answer(*map(torch.clone, arguments))
        if any(way.__code__ in watch.called for way in ways_in):
            raise FaultSeen("autograd used")

    return Probe("a watch on autograd", test)


SOFTMAX_BACKWARD = Exercise(
    core.softmax_backward,
    [
        Case("3 queries and 4 keys", numbers(3, 4).softmax(-1), numbers(3, 4, seed=1)),
        Case("a causal pattern", core.attention(*numbers(3, 2, 4, 3))[1], numbers(2, 4, 4)),
    ],
    parts=["gradient"],
    draws={"pattern": lambda draw: draw.tensor("...", "n_query", "n_key").softmax(dim=-1)},
    probes=[_by_hand(numbers(2, 3, 4).softmax(-1), numbers(2, 3, 4, seed=1))],
)

ATTENTION_BACKWARD = Exercise(
    core.attention_backward,
    [Case("4 tokens of width 4", *numbers(4, 2, 4, 4))],
    parts=["d_q", "d_k", "d_v"],
    probes=[_by_hand(*numbers(4, 2, 4, 4))],
)


def _suits_float16(answer: Callable) -> None:
    signs = torch.tensor([[1.0, -1.0, 1.0, 1.0]]).half()
    for gain in (torch.ones(4).half(), torch.ones(4)):
        result = answer(300 * signs, gain)
        if not torch.allclose(result.float(), signs.float(), atol=0.01):
            raise FaultSeen("squares overflow")
        if result.dtype != torch.float16:
            raise FaultSeen("dtype not restored")


RMS_NORM = Exercise(
    core.rms_norm,
    [
        Case("4 vectors of width 4", numbers(4, 4) + 1, numbers(4, seed=1)),
        Case("tiny entries", numbers(2, 3, 5, spread=1e-3), numbers(5, seed=1)),
        Case("a vector of zeros", torch.zeros(1, 3), numbers(3)),
    ],
    probes=[Probe("float16 entries of 300", _suits_float16)],
    trained=True,
)

EXERCISES = [SOFTMAX_BACKWARD, ATTENTION_BACKWARD, RMS_NORM]
