"""An answer's results on every case, beside the reference's."""

import functools
from collections.abc import Callable

from course_tools.grader.attempt import Outcome, attempt, tensors_in
from course_tools.grader.comparison import same
from course_tools.grader.copies import Copier
from course_tools.grader.exercise import Case, Exercise, Probe
from course_tools.grader.limits import Stopped, Watch
from course_tools.grader.memory import is_short_of_memory

SECONDS = 1  # for a small case
_NUMBERS_A_SECOND = 500  # a right answer may go through a larger one in Python loops
_MOST_SECONDS = 20


def is_slow(case: Case) -> bool:
    """Say whether it is a probe or has a large size, and so is worth trying only last."""
    tensors = tensors_in([case.args, *case.kwargs.values()])
    sizes = [n for tensor in tensors for n in tensor.shape]
    sizes += [arg for arg in case.args if isinstance(arg, int)]
    return isinstance(case, Probe) or max(sizes, default=0) >= 64


def seconds_for(case: Case) -> float:
    """Give the time after which an answer is taken to be in an endless loop."""
    if is_slow(case):
        return _MOST_SECONDS
    n_numbers = sum(each.numel() for each in tensors_in([case.args, *case.kwargs.values()]))
    return min(SECONDS + n_numbers // _NUMBERS_A_SECOND, _MOST_SECONDS)


@functools.cache
def cases_of(exercise: Exercise) -> list[Case]:
    return sorted(exercise.all_cases(), key=is_slow)


@functools.cache
def _wanted(exercise: Exercise) -> list[Outcome]:
    return [
        Outcome() if isinstance(case, Probe) else attempt(exercise, exercise.reference, case)
        for case in cases_of(exercise)
    ]


def is_right(exercise: Exercise, index: int, got: Outcome) -> bool:
    return same(got, _wanted(exercise)[index], exercise.tolerance) and not got.changed_inputs


def _is_still_worth_trying(case: Case, first_failed: Case) -> bool:
    """After a failure, more cases serve only the diagnosis, so slow ones are left out."""
    return not isinstance(case, Probe) and (is_slow(first_failed) or not is_slow(case))


def _is_runaway(error: BaseException | None) -> bool:
    return isinstance(error, RecursionError) or is_short_of_memory(error)


class Trial:
    """Runs a copy of `answer`. `failed` lists the cases that it gets wrong, by their places."""

    def __init__(self, exercise: Exercise, answer: Callable) -> None:
        self.exercise, self.answer, self.tolerance = exercise, answer, exercise.tolerance
        self.cases, self.wanted = cases_of(exercise), _wanted(exercise)
        self.got: list[Outcome] = []
        self.watches: list[Watch] = []
        self.refused_by_a_helper: BaseException | None = None  # if only lenient ones pass it
        copy, wrong_values = Copier().copy(answer), list[int]()
        for index, case in enumerate(self.cases):
            if wrong_values and not _is_still_worth_trying(case, self.cases[wrong_values[0]]):
                break
            self.watches.append(Watch(seconds_for(case)))
            # What an answer prints is shown once, which is enough to debug with.
            self.got.append(attempt(exercise, copy, case, self.watches[-1], quiet=index > 0))
            if not same(self.got[-1], self.wanted[index], self.tolerance):
                wrong_values.append(index)
            if self.was_stopped or _is_runaway(self.got[-1].error):
                break
        changing = [index for index, got in enumerate(self.got) if got.changed_inputs]
        self.has_right_values, self.failed = not wrong_values, wrong_values or changing

    @property
    def was_stopped(self) -> bool:
        return isinstance(self.got[-1].error, Stopped)

    @property
    def first(self) -> int:
        """The place of the case that a verdict talks about."""
        return self.failed[-1 if self.was_stopped else 0]

    @property
    def case(self) -> Case:
        return self.cases[self.first]

    @property
    def failure(self) -> Outcome:
        return self.got[self.first]

    @property
    def expected(self) -> Outcome:
        return self.wanted[self.first]
