"""A card's status as data, which is kept in its output's metadata, apart from its words."""

import re
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any

from course_tools.grader.verdict import Verdict

_KEY = "mha_course"
# Releases before 0.4 saved only words. {how a card starts: (its exercise, its status)}. With no
# exercise, the card is about whichever its cell checks.
_RELEASED_CARDS: dict[str, tuple[str | None, str]] = {
    r"✓ Correct: A, B, C, D, E, F, G, H\.|Your earlier pass of `faults`": ("faults", "correct"),
    r"✓ Correct: [A-H]|✗ Not yet: layer ": ("faults", "wrong"),
    r"✓ Correct\. It scores |Your earlier pass of `design`": ("design", "correct"),
    r"✗ Not yet: [a-z ]+\. It scores ": ("design", "wrong"),
    r"✓ Correct\. Your `": (None, "correct"),
    r"✗ Not yet": (None, "wrong"),
    r"Not tried yet\.|✓ Passed already\.": (None, "unattempted"),
}


@dataclass(frozen=True)
class Record:
    """What one try came to.

    If the exercise has passed, at this try or at one that it replaced, `keeps_a_pass` is true,
    and `code` has the statements that rebuild that answer.
    """

    exercise: str | None
    status: str
    time: str | None = None
    mistakes: list[str] = field(default_factory=list)
    keeps_a_pass: bool = False
    code: list[str] = field(default_factory=list)


def as_metadata(
    exercise: str, status: str, verdict: Verdict | None, passed_with: tuple[str, ...] | None
) -> dict[str, Any]:
    """Give the metadata of a card. `passed_with` is the code of the pass, if there is one."""
    record = Record(
        exercise,
        status,
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        mistakes=list(verdict.names) if verdict else [],
        keeps_a_pass=passed_with is not None,
        code=list(passed_with or ()),
    )
    return {_KEY: asdict(record)}


def record_in(output: dict[str, Any]) -> Record | None:
    """Read one saved output, if it is a card that has a status."""
    if fields := output.get("metadata", {}).get(_KEY):
        known = {name: fields[name] for name in Record.__annotations__ if name in fields}
        return Record(**known)
    text = "".join(output.get("data", {}).get("text/plain", ""))
    for start, (exercise, status) in _RELEASED_CARDS.items():
        if re.match(start, text):
            return Record(exercise, status, keeps_a_pass=status == "correct")
    return None
