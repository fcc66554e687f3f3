"""What can be said of one answer, and the marking of one that is at hand."""

import inspect
from dataclasses import dataclass
from typing import Any

from course_tools.exercises.catalogue import EXERCISES
from course_tools.exercises.exercise import Exercise
from course_tools.grader.exercise import FaultSeen
from course_tools.grader.fitness import blocks_gradients, fault_seen_by, loops_over_rows
from course_tools.grader.trial import Trial
from course_tools.grader.verdict import Verdict, mark

BORROWED, NOT_REBUILT = "calls the reference", "not rebuilt"
THIS_KERNEL = "this notebook"
_WORST_FIRST = ["unattempted", "wrong", NOT_REBUILT, BORROWED, "correct"]
_CUTS_GRADIENTS = (
    "training cannot follow it backwards. The usual causes are `.item()`, `.detach()`, NumPy, "
    "or changing a tensor in place (`/=`, `x[...] =`)"
)
LOOPS = (
    "it works through the rows in a Python loop, which is too slow for thousands of calls. "
    "Operations on whole tensors, such as `@`, do the same much faster"
)


@dataclass(frozen=True)
class Result:
    """One answer's status. `cause` says why it was not rebuilt, or cannot run later cells."""

    status: str
    where: str = THIS_KERNEL
    answer: Any = None
    cause: str | None = None
    verdict: Verdict = Verdict("wrong", None, "")
    code: tuple[str, ...] = ()  # the statements that rebuild an answer which has passed

    @property
    def has_passed(self) -> bool:
        return self.status == "correct"

    @property
    def is_usable(self) -> bool:
        """Say whether later lessons can run on it."""
        return self.has_passed and not self.cause

    @property
    def rank(self) -> tuple[int, bool]:
        return _WORST_FIRST.index(self.status), self.is_usable

    @property
    def aside(self) -> str:
        return " (stopped: an endless loop?)" if self.verdict.mistake == "endless loop" else ""


def best_of(*results: Result) -> Result:
    """Give the best, and of several that are as good, the first."""
    return max(results, key=lambda result: result.rank)


def judge(name: str, answer: Any, diagnose: bool) -> tuple[Result, Trial | None]:
    """Mark one answer, and see whether a right one is the learner's own and fit to use."""
    verdict, trial = mark(EXERCISES[name], answer, diagnose)
    if trial is None or verdict.status != "correct":
        return Result(verdict.status, answer=answer, verdict=verdict), trial
    if _runs_a_reference(trial):
        return Result(BORROWED, answer=answer, verdict=verdict), trial
    cause = _unfitness(EXERCISES[name], trial)
    return Result("correct", answer=answer, cause=cause, verdict=verdict), trial


def _runs_a_reference(trial: Trial) -> bool:
    """Look for this exercise's reference, or a later one's. Earlier ones are there to use."""
    names = list(EXERCISES)
    later = (EXERCISES[name].reference for name in names[names.index(trial.exercise.name) :])
    codes = {inspect.unwrap(getattr(each, "forward", each)).__code__ for each in later}
    entry = getattr(trial.answer, "func", trial.answer)  # what a functools.partial holds
    entry = inspect.unwrap(getattr(entry, "forward", entry))
    called = [getattr(entry, "__code__", None), *trial.watches[0].called]
    return not codes.isdisjoint(called)


def _unfitness(exercise: Exercise, trial: Trial) -> str | None:
    """Say what a right answer lacks that the lessons need, though its task does not ask."""
    if refusal := trial.refused_by_a_helper:
        return f"a stand-in that it calls refuses what your own would take ({refusal})"
    for probe in exercise.later_needs:
        if error := fault_seen_by(probe, exercise, trial.answer):
            if not isinstance(error, FaultSeen):
                return f"it raises {type(error).__name__} with {probe.label}"
            lack = exercise.mistakes()[error.mistake]
            return f"{lack.tell} {lack.hint}".removesuffix(".")
    if exercise.trained and blocks_gradients(exercise, trial.answer):
        return _CUTS_GRADIENTS
    if exercise.trained and loops_over_rows(exercise, trial.answer):
        return LOOPS
    return None
