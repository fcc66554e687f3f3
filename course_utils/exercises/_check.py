"""Choose the function that a lesson goes on with: the learner's, or the reference."""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from course_utils._cards import note
from course_utils.exercises._catalog import EXERCISES, find_exercise
from course_utils.exercises._exercise import LATEST, Exercise
from course_utils.exercises._fitness import limitation
from course_utils.exercises._grading import grade
from course_utils.exercises._saved import statements_in, versions_of

_STANDING_IN = "The reference is standing in, so the rest of the lesson still runs."


def check(answer: Any, name: str | None = None) -> Callable:
    """Show the verdict on `answer`. Return it if it is right, and the reference if not.

    `name` is the exercise, and is needed only if the function is called something else.
    """
    name = name or str(getattr(answer, "__name__", ""))
    if name not in EXERCISES:
        given = f"a function called {name!r}" if callable(answer) else type(answer).__name__
        raise ValueError(
            f"check() cannot tell which exercise this is: it got {given}. Run the exercise's "
            'cell again, or name the exercise, as in check(answer, "attention").'
        )
    exercise = find_exercise(name)
    if answer is exercise.reference:  # `f = check(f)` was run twice
        note(
            "plain",
            "The reference is standing in.",
            f"To have your own `{name}` marked, run the cell that defines it, then this.",
        )
        return answer

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        verdict = grade(name, answer)
    if printed.getvalue():
        print(printed.getvalue(), end="")
    LATEST[name] = verdict.status
    if verdict.status == "correct":
        reason = limitation(exercise, answer)
        aside = f"\nOne thing to improve before you train with it: {reason}." if reason else ""
        if printed.getvalue():
            aside += "\nIt prints, and may be called many times. Take the `print` out."
        note("good", "✓ Correct.", f"Your `{name}` runs the cells below.{aside}")
        return answer
    if verdict.status == "unattempted":
        note("plain", "Not tried yet.", f"{verdict.message}\n{_STANDING_IN}")
    else:
        headline = f"✗ Not yet: {verdict.mistake}." if verdict.mistake else "✗ Not yet."
        note("bad", headline, f"{verdict.message}\n{_STANDING_IN}")
    return exercise.reference


def recall(name: str) -> Callable:
    """The learner's answer from an earlier lesson if it is right, or else the reference.

    Looks in the current folder's saved notebooks whose names start with that lesson's number.
    """
    exercise = find_exercise(name)
    with contextlib.redirect_stdout(io.StringIO()):
        function, reason = _best(exercise, frozenset())
    if reason is None:
        note("good", "✓ Yours.", f"`{name}` is your answer from lesson {exercise.lesson:02}.")
    else:
        note("plain", "The reference is standing in", f"for `{name}`: {reason}.")
    return function


def saved_status(name: str) -> str:
    with contextlib.redirect_stdout(io.StringIO()):
        found = {status for _, status in _saved_answers(EXERCISES[name], frozenset())}
    return next((status for status in ("correct", "wrong") if status in found), "unattempted")


def _best(exercise: Exercise, open_names: frozenset[str]) -> tuple[Callable, str | None]:
    """The function to use, and the reason if it is not the learner's."""
    lesson = f"lesson {exercise.lesson:02}"
    reason = f"no answer is saved in {lesson}"
    for answer, status in _saved_answers(exercise, open_names):
        if status == "wrong":
            reason = f"your saved answer in {lesson} does not pass its check yet"
        elif status == "correct":
            if (limit := limitation(exercise, answer)) is None:
                return answer, None
            reason = f"your answer in {lesson} is right, but {limit}"
    return exercise.reference, reason


def _saved_answers(exercise: Exercise, open_names: frozenset[str]) -> Iterator[tuple]:
    open_names |= {exercise.name}

    def supply(other: str) -> Callable | None:
        if other not in EXERCISES:
            return None
        if other in open_names:  # two answers that call each other
            return EXERCISES[other].reference
        return _best(EXERCISES[other], open_names)[0]

    for path in sorted(Path().glob(f"{exercise.lesson:02}_*.ipynb")):
        for answer in versions_of(exercise.name, statements_in(path), supply):
            yield answer, grade(exercise.name, answer).status
