"""Decide whether an answer is right."""

import dis
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from course_tools.grader.diagnosis import explain
from course_tools.grader.exercise import Exercise
from course_tools.grader.file_changes import without_file_changes
from course_tools.grader.guards import guarded
from course_tools.grader.memory import memory_capped
from course_tools.grader.signatures import heading, signature_problem
from course_tools.grader.signs import unwritten_function
from course_tools.grader.source import Source, functions_in
from course_tools.grader.trial import Trial

_MOST_MEGABYTES = 1500  # which leaves room to import a large library


@dataclass(frozen=True)
class Verdict:
    """The mark for one answer, and what to tell its author.

    `mistake` is a name, and `line` is the answer's own line where it seems to go wrong. Either
    is None if it could not be found. `names` has each mistake that was recognised, one or
    two. It is empty if `mistake` is only the kind of edit that mends the answer.
    """

    status: Literal["correct", "wrong", "unattempted"]
    mistake: str | None
    message: str
    line: str | None = None
    names: tuple[str, ...] = ()


def mark(
    exercise: Exercise, answer: Any, diagnose: bool = True
) -> tuple[Verdict, Trial | None]:
    """Give the verdict, and the trial if one was run."""
    if refusal := _without_running(exercise, answer):
        return refusal, None
    with guarded(), memory_capped(_MOST_MEGABYTES):
        trial = _fairest_trial(exercise, answer)
        return _verdict_on(trial, diagnose), trial


def _without_running(exercise: Exercise, answer: Any) -> Verdict | None:
    if answer is None or _is_empty(answer):
        return _unattempted(exercise.name)
    if not callable(answer):
        kind = type(answer).__name__
        message = f"This has type {kind}. Pass the function `{exercise.name}`, not its result."
        return Verdict("wrong", None, message)
    if problem := signature_problem(exercise, answer):
        firsts = (function.__code__.co_firstlineno for function in functions_in(answer))
        line = Source(exercise, answer).text(next(firsts, None))
        message = f"{problem}\nHint: Keep the exercise's first line: `{heading(exercise)}`."
        return Verdict("wrong", "wrong signature", message, line, ("wrong signature",))
    return None


def _fairest_trial(exercise: Exercise, answer: Callable) -> Trial:
    """Fail no answer for what the guards refuse, or for what only the course's helpers do."""
    trial = without_file_changes(Trial(exercise, answer))
    if trial.failed and isinstance(trial.failure.error, ValueError):
        with exercise.lenient_helpers():
            lenient = Trial(exercise, answer)
        if not lenient.failed:
            lenient.refused_by_a_helper = trial.failure.error
            return lenient
    return trial


def _verdict_on(trial: Trial, diagnose: bool) -> Verdict:
    name = trial.exercise.name
    if not trial.failed:
        return Verdict("correct", None, f"`{name}` gave the right result in every case tried.")
    own_names = {function.__name__ for function in functions_in(trial.answer)}
    if all(unwritten_function(got.error) in own_names for got in trial.got):
        return _unattempted(name)
    if not diagnose and not trial.was_stopped:
        return Verdict("wrong", None, "")
    found = explain(trial)
    mistake = found.mistakes[0] if found.mistakes else found.kind_of_edit
    return Verdict("wrong", mistake, found.message, found.line, tuple(found.mistakes))


def _unattempted(name: str) -> Verdict:
    return Verdict(
        "unattempted",
        None,
        f"Write the body of `{name}` in place of its `raise` line, run that cell, and then "
        "run this one again.",
    )


def _is_empty(answer: Any) -> bool:
    """Say whether the body is only a docstring, `pass` or `...`."""
    code = getattr(answer, "__code__", None)
    return code is not None and all(
        step.opname in ("RESUME", "NOP", "RETURN_VALUE")
        or ("CONST" in step.opname and step.argval is None)
        for step in dis.get_instructions(code)
    )
