"""Which of a lesson's exercises the learner has passed."""

from course_utils._cards import note
from course_utils.exercises._catalog import EXERCISES
from course_utils.exercises._check import saved_status
from course_utils.exercises._exercise import LATEST

_MARKS = {"correct": "✓ passed", "wrong": "✗ not yet", "unattempted": "· not tried"}
_NOT_FUNCTIONS = {11: ["faults", "design"]}


def report(lesson: int) -> None:
    """Show each exercise's latest mark in this kernel, or else that of its saved answer."""
    names = [name for name, exercise in EXERCISES.items() if exercise.lesson == lesson]
    if not names:
        last = max(exercise.lesson for exercise in EXERCISES.values())
        raise ValueError(f"There is no lesson {lesson!r}. Pass a number from 0 to {last}.")
    status = {name: LATEST.get(name) or saved_status(name) for name in names}
    status |= {name: LATEST.get(name, "unattempted") for name in _NOT_FUNCTIONS.get(lesson, [])}
    n_right = sum(mark == "correct" for mark in status.values())
    note(
        "good" if n_right == len(status) else "plain",
        f"Lesson {lesson:02}: {n_right} of {len(status)} exercises passed.",
        "".join(f"\n{_MARKS[mark]}: `{name}`" for name, mark in status.items()),
    )
