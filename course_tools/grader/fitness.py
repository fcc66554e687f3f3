"""Whether a right answer is also fit to train with and to run at a real model's size."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from course_tools.grader.attempt import attempt, flattened, map_tensors, tensors_in
from course_tools.grader.copies import Copier
from course_tools.grader.exercise import Case, Exercise, Probe
from course_tools.grader.guards import guarded

# A loop over a short axis stays under this; a loop over every row or number does not.
_MOST_CALLS_PER_REFERENCE_CALL = 8


class _CallCounter(TorchFunctionMode):
    """Counting torch calls finds Python loops the same way on every machine; a clock can't."""

    calls = 0

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        self.calls += isinstance(result, Tensor)  # asking for a shape is not work
        return result


def _largest_case(exercise: Exercise) -> Case:
    return max(exercise.cases, key=lambda case: sum(t.numel() for t in tensors_in(case.args)))


@guarded()
def loops_over_rows(exercise: Exercise, answer: Callable) -> bool:
    """Say whether the answer makes many times as many calls to torch as the reference."""
    calls = []
    for function in (Copier().copy(answer), exercise.reference):
        with _CallCounter() as counter:
            attempt(exercise, function, _largest_case(exercise))
        calls.append(counter.calls)
    return calls[0] > _MOST_CALLS_PER_REFERENCE_CALL * calls[1]


@guarded()
def fault_seen_by(probe: Probe, exercise: Exercise, answer: Callable) -> BaseException | None:
    return attempt(exercise, Copier().copy(answer), probe).error


@guarded()
def blocks_gradients(exercise: Exercise, answer: Callable) -> bool:
    """Say whether a backward pass from the answer's result fails to reach an argument."""
    case = _largest_case(exercise)

    def backward(function: Callable) -> Any:
        args = map_tensors(lambda t: t.clone().requires_grad_(t.is_floating_point()), case.args)
        flattened(function(*args, **case.kwargs))[0].sum().backward()
        return all(each.grad is not None for each in tensors_in(args) if each.requires_grad)

    return not attempt(exercise, Copier().copy(answer), Probe("gradients", backward)).value
