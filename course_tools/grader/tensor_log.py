"""Run a function, and record each tensor that it makes, from what, and on which line."""

import contextlib
import inspect
import io
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from course_tools.grader.attempt import call, map_tensors, tensors_in
from course_tools.grader.copies import Copier
from course_tools.grader.guards import ChangeRefused
from course_tools.grader.limits import Stopped, Watch
from course_tools.grader.source import Source
from course_tools.grader.trial import Trial, seconds_for

_MOST_STEPS, _MOST_LINES = 2000, 5000
_TO_A_PLAIN_NUMBER = {"item", "__float__", "__int__"}


@dataclass(eq=False)
class Step:
    """One tensor, and how it came to be."""

    value: Tensor
    line: int | None = None  # None for an argument
    operation: str = ""
    made_from: list["Step"] = field(default_factory=list)


def ancestors_of(steps: Iterable[Step]) -> set[Step]:
    """Give the steps, and all that they were made from."""
    found, waiting = set[Step](), list(steps)
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += step.made_from
    return found


class TensorLog(TorchFunctionMode):
    """The tensors that a copy of `function` makes on the trial's first failed case."""

    def __init__(self, trial: Trial, function: Callable, source: Source) -> None:
        super().__init__()
        self._source = source
        args, kwargs = map_tensors(Tensor.clone, (trial.case.args, trial.case.kwargs))
        self._arguments = tensors_in([args, *kwargs.values()])
        self.arguments = [Step(tensor.clone()) for tensor in self._arguments]
        # By id. The tensor is kept too, so that no other can take that id.
        self._latest = {id(t): (t, step) for t, step in zip(self._arguments, self.arguments)}
        self.steps: list[Step] = []
        self.made_plain: list[Step] = []
        self.variables: dict[int, dict[str, Any]] = {}  # at the start of each line
        self.line_changing_inputs: int | None = None
        self.last_line: int | None = None
        self._set_up: set[int] = set()  # lines that make weights, which the marking replaces
        self.result: Any = None
        copy = Copier().copy(function)
        quiet = contextlib.redirect_stdout(io.StringIO())
        stopped = contextlib.suppress(Exception, SystemExit, Stopped, ChangeRefused)
        watch = Watch(seconds_for(trial.case), _MOST_LINES, self._on_line)
        with stopped, quiet, watch, self:
            self.result = call(trial.exercise, copy, trial.case, args, kwargs)

    @property
    def is_whole(self) -> bool:
        return len(self.steps) < _MOST_STEPS

    def steps_of(self, value: Any) -> list[Step]:
        return [self._latest[id(t)][1] for t in tensors_in(value) if id(t) in self._latest]

    def steps_behind(self, ends: list[Step]) -> list[Step]:
        """List, in order, the steps that carry an argument's numbers to these ends."""
        leading_there, from_arguments = ancestors_of(ends), set(self.arguments)
        for step in self.steps:
            copies_a_shape = step.operation.endswith("_like") or step.operation.startswith(
                "new_"
            )
            if from_arguments.intersection(step.made_from) and not copies_a_shape:
                from_arguments.add(step)
        return [step for step in self.steps if step in leading_there and step in from_arguments]

    def variables_in(self, lines: range) -> dict[str, Any]:
        """Give a value for each variable that these lines saw."""
        seen = (self.variables.get(line, {}) for line in lines)
        return {name: value for variables in seen for name, value in variables.items()}

    def _on_line(self, frame: FrameType) -> None:
        if self._source.holds(frame.f_code):
            self.variables[frame.f_lineno] = dict(frame.f_locals)
            self.last_line = frame.f_lineno
            callers = (each.f_code for each, _ in traceback.walk_stack(frame))
            if any(c.co_name == "__init__" and self._source.holds(c) for c in callers):
                self._set_up.add(frame.f_lineno)

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if not self.is_whole:
            return result
        line = self._source.line_running(inspect.currentframe())
        line = None if line in self._set_up else line
        operation = getattr(func, "__name__", "")
        made_from = self.steps_of([args, list((kwargs or {}).values())])
        if operation in _TO_A_PLAIN_NUMBER:
            self.made_plain += made_from
        for tensor in tensors_in(args[0] if operation == "__setitem__" else result):
            self.steps.append(Step(tensor.detach().clone(), line, operation, made_from))
            self._latest[id(tensor)] = tensor, self.steps[-1]
        if self.line_changing_inputs is None and not all(
            now.equal(before.value) for now, before in zip(self._arguments, self.arguments)
        ):
            self.line_changing_inputs = line
        return result
