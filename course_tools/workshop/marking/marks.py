"""A mark, which is one row of the table of marks, and the statuses that it can have."""

from collections.abc import Iterable
from dataclasses import dataclass

from course_tools.progress.results import BORROWED, NOT_REBUILT

# Of an exercise, beside those that a lesson shows:
TIMED_OUT, CRASHED = "timed out", "crashed"
UNCHECKED = (TIMED_OUT, CRASHED, NOT_REBUILT)
# An answer that could not be checked may be right, so only a right one is better.
_WORST_FIRST = ["unattempted", "wrong", BORROWED, *UNCHECKED, "correct"]

# Of a file that has no exercise to mark:
UNREADABLE, REFUSED = "unreadable", "refused"
NOT_A_NOTEBOOK, NOT_A_LESSON, WORKED = "not a notebook", "not a lesson", "worked edition"
EMPTY, NOT_SET, NO_EXERCISES = "empty", "not set", "no exercises"


@dataclass(frozen=True)
class Mark:
    """What came of one exercise in one file, or with no `exercise`, of the whole file."""

    file: str
    status: str
    lesson: int | None = None
    exercise: str = ""
    mistake: str = ""  # its name if the answer is wrong, and otherwise the status's cause
    line: str = ""
    message: str = ""  # the text of a wrong answer's card
    why_no_diagnosis: str = ""


def best_of(marks: Iterable[Mark]) -> Mark:
    return max(marks, key=lambda mark: _WORST_FIRST.index(mark.status))
