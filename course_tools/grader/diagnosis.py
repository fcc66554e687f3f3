"""Put a name, a line and a message to a wrong answer.

The name comes from the first of these that holds: something seen directly, such as an endless
loop; known mistakes that give the same results; a line with no effect; an error with only one
meaning; a relation such as an exact factor; one small edit that mends the answer.
"""

from dataclasses import dataclass, field

from course_tools.grader.differences import describe, tried_with
from course_tools.grader.divergence import Divergence, find_divergence
from course_tools.grader.exercise import FaultSeen, Mistake
from course_tools.grader.idle_lines import find_idle_line
from course_tools.grader.known_mistakes import (
    known_mistake,
    known_mistake_among_others,
    known_pair,
)
from course_tools.grader.relations import steady_relation
from course_tools.grader.search import Mend, find_mend
from course_tools.grader.signs import (
    in_the_error,
    in_the_result,
    observed,
    seen_directly,
    unfinished,
    worded,
)
from course_tools.grader.source import Source, names_in
from course_tools.grader.tensor_log import TensorLog
from course_tools.grader.trial import Trial

_SEEN = "It happens on this line:"
_STOPPED = "It stopped on this line:"
_IDLE = "This line has no effect:"
_GUESS = "A guess at where to look:"
_MENDABLE = "One small change to this line passes every case, so the slip is probably here:"
_MENDABLE_TOGETHER = "A small change to each of these lines passes every case:"
_TWO_SLIPS = "There are two slips. Each is described as if the other were mended."
# An edit of these kinds can make up for quite another slip, so it gives a line and no name.
_TOO_VAGUE = {"wrong number", "step missing", "unpacked in the wrong order"}


@dataclass(frozen=True)
class Diagnosis:
    """`kind_of_edit` stands in for a name, where an edit mends a slip that has none."""

    message: str
    mistakes: list[str] = field(default_factory=list)
    kind_of_edit: str | None = None
    line: str | None = None


@dataclass(frozen=True)
class _Place:
    """Lines of the answer, and the words that say how they were found."""

    introduction: str = ""
    lines: list[int] = field(default_factory=list)


def explain(trial: Trial) -> Diagnosis:
    """Diagnose a failed trial. If the diagnosis itself fails, say what was observed."""
    try:
        return diagnose(trial)
    except (
        Exception
    ):  # it runs edits of any code at all, and must never cost a learner the card
        return Diagnosis(_joined(observed(trial), tried_with(trial)))


def diagnose(trial: Trial) -> Diagnosis:
    source = Source(trial.exercise, trial.answer)
    if mistake := unfinished(trial):
        line = source.text(_line_raising(trial, source))
        where = f"It was at: `{line}`" if line else ""
        message = _joined(mistake.tell, where, f"Hint: {mistake.hint}")
        return Diagnosis(message, [mistake.name], line=line)

    log = TensorLog(trial, trial.answer, source)
    mistake, line_seen = seen_directly(trial, log)
    if mistake and line_seen:
        return _with_names([mistake], _Place(_SEEN, [line_seen]), trial, source, log)

    idle = find_idle_line(trial, source, log)
    mistakes = [mistake] if mistake else _mistakes_made(trial, idle)
    if idle:
        return _with_names(mistakes, _Place(_IDLE, idle.lines), trial, source, log)

    divergence = find_divergence(trial, source, log)
    suspect = divergence.line or _line_raising(trial, source)
    mend = None
    if len(mistakes) < 2:  # no one edit mends two
        mend = find_mend(trial, source, log, suspect, mistakes[0].name if mistakes else None)
    place = _place_of(mend) if mend else _place_without_a_mend(trial, source, divergence)
    if mistakes:
        return _with_names(mistakes, place, trial, source, log)
    return _with_no_name(mend, divergence, place, trial, source, log)


def _mistakes_made(trial: Trial, idle: Mend | None) -> list[Mistake]:
    if mistake := known_mistake(trial) or in_the_error(trial) or in_the_result(trial):
        return [mistake]
    if pair := known_pair(trial):
        return pair
    if idle:
        return [worded(trial, idle.edit.kind)]
    if mistake := steady_relation(trial) or known_mistake_among_others(trial):
        return [mistake]
    return []


def _line_raising(trial: Trial, source: Source) -> int | None:
    error = trial.failure.error
    return source.line_raising(error) if error else None


def _place_of(mend: Mend) -> _Place:
    return _Place(_MENDABLE if len(mend.lines) == 1 else _MENDABLE_TOGETHER, mend.lines)


def _place_without_a_mend(trial: Trial, source: Source, divergence: Divergence) -> _Place:
    if line := _line_raising(trial, source):
        return _Place(_SEEN if isinstance(trial.failure.error, FaultSeen) else _STOPPED, [line])
    if divergence.line:
        return _Place(_GUESS, [divergence.line])
    return _Place()


def _with_names(
    mistakes: list[Mistake], place: _Place, trial: Trial, source: Source, log: TensorLog
) -> Diagnosis:
    where = _joined(_quoted(place, source, log), tried_with(trial))
    if len(mistakes) == 1:
        message = _joined(mistakes[0].tell, where, f"Hint: {mistakes[0].hint}")
    else:
        both = (f"{n}. {each.tell} Hint: {each.hint}" for n, each in enumerate(mistakes, 1))
        message = _joined(_TWO_SLIPS, *both, where)
    return Diagnosis(message, [each.name for each in mistakes], line=_first_line(place, source))


def _with_no_name(
    mend: Mend | None,
    divergence: Divergence,
    place: _Place,
    trial: Trial,
    source: Source,
    log: TensorLog,
) -> Diagnosis:
    kind, so_far, hint = None, "", ""
    if mend:
        kind = None if mend.edit.kind in _TOO_VAGUE else mend.edit.kind
        hint = f"Hint: You are close. Look again at `{'` and `'.join(mend.fragments)}`."
    elif divergence.right_stages:
        so_far = f"Right so far: your {', '.join(divergence.right_stages)}."
    quoted = _quoted(place, source, log)
    message = _joined(observed(trial), so_far, quoted, tried_with(trial), hint)
    return Diagnosis(message, kind_of_edit=kind, line=_first_line(place, source))


def _first_line(place: _Place, source: Source) -> str | None:
    return source.text(place.lines[0]) if place.lines else None


def _quoted(place: _Place, source: Source, log: TensorLog) -> str:
    """Quote the lines, with the shapes that go into the first."""
    texts = [text for line in place.lines if (text := source.text(line))]
    if not texts:
        return ""
    variables = log.variables.get(place.lines[0], {})
    shapes = [shape for n in names_in(texts[0]) if (shape := describe(n, variables.get(n)))]
    going_in = f"Going into it: {', '.join(shapes)}." if shapes and len(texts) == 1 else ""
    return _joined(f"{place.introduction} `{'` and `'.join(texts)}`", going_in)


def _joined(*lines: str) -> str:
    return "\n".join(filter(None, lines))
