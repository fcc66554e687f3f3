"""Look for one small edit that makes a wrong answer pass every case.

If there is one, its place and its kind are a diagnosis that has been tested. The learner is
told those, and not the edit itself. Each edit is tried on a fresh copy of the answer, with its
lines and its memory limited, since an edit can make any loop endless and any size enormous.
"""

import ast
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from course_tools.grader.attempt import attempt, tensors_in
from course_tools.grader.copies import Copier
from course_tools.grader.edits import Edit, edits_of
from course_tools.grader.limits import Watch
from course_tools.grader.memory import memory_capped
from course_tools.grader.rewriting import FunctionText, rewritten, texts_in
from course_tools.grader.source import Source
from course_tools.grader.tensor_log import TensorLog
from course_tools.grader.trial import Trial, is_right, is_slow

# The tries are counted, so that every machine gives the same verdict. The clock is a last
# resort, for an answer in which one call is slow.
_MOST_LINES = 20_000  # of the answer's own, over all the tries
_MOST_SECONDS = 2
_MOST_MEGABYTES = 200
_MOST_LIBRARY_CALLS = 20_000  # in one try. An answer that draws a figure makes far more.
_MOST_NUMBERS = 2_000_000  # in the variables that each try must copy
_MOST_TO_BROADCAST = 10_000  # numbers in a case, as a new axis can square the size of a result


@dataclass(frozen=True)
class Mend:
    """An edit to one of the answer's functions."""

    edit: Edit
    target: FunctionText

    @property
    def lines(self) -> list[int]:
        return [self.target.line_in_cell(line) for line in self.edit.lines]

    @property
    def fragments(self) -> list[str]:
        """The pieces of the answer's text that it changes."""
        nodes = (change.node for change in self.edit.changes)
        pieces = (ast.get_source_segment(self.target.text, node) or "" for node in nodes)
        return list(dict.fromkeys(piece.partition("\n")[0] for piece in pieces))

    @property
    def new_text(self) -> str:
        return self.edit.applied_to(self.target.text)


def find_mend(
    trial: Trial, source: Source, log: TensorLog, suspect: int | None, known_name: str | None
) -> Mend | None:
    """Try the edits in turn, starting at the `suspect` line.

    If the mistake has a `known_name`, all that is left to find is its line, so fewer are tried.
    """
    n_tries = _n_tries(trial) // 4 if known_name else _n_tries(trial)
    mends = [each for each in _all_mends(trial, source, log) if _could_help(each, trial, log)]
    mends.sort(key=lambda mend: _place_in_the_queue(mend, suspect, known_name))
    deadline = time.thread_time() + _MOST_SECONDS
    with memory_capped(_MOST_MEGABYTES), trial.exercise.lenient_helpers():
        for mend, text in itertools.islice(_with_new_texts(mends), n_tries):
            if time.thread_time() > deadline:
                break
            mended = rewritten(trial.answer, mend.target, text)
            if mended and passes_every_case(trial, mended):
                return mend
    return None


def _all_mends(trial: Trial, source: Source, log: TensorLog) -> Iterator[Mend]:
    for target in texts_in(source):
        variables = log.variables_in(target.lines)
        for edit in edits_of(target.text, variables, trial.exercise.missing_steps()):
            yield Mend(edit, target)


def _could_help(mend: Mend, trial: Trial, log: TensorLog) -> bool:
    if mend.lines[0] not in log.variables:  # the line never ran on the case that failed
        return False
    if mend.edit.kind == "axis missing":
        return sum(each.numel() for each in tensors_in(trial.case.args)) <= _MOST_TO_BROADCAST
    return True


def _place_in_the_queue(mend: Mend, suspect: int | None, known_name: str | None) -> tuple:
    return (
        mend.edit.kind != known_name,
        mend.edit.is_addition,
        mend.lines[0] != suspect,
        mend.target.function.__name__ == "__init__",
        mend.lines[0] < (suspect or 0),
    )


def _with_new_texts(mends: list[Mend]) -> Iterator[tuple[Mend, str]]:
    """Yield each with the text that it gives, unless an earlier one gave the same."""
    seen = set()
    for mend in mends:
        if (text := mend.new_text) not in seen:
            seen.add(text)
            yield mend, text


def _n_tries(trial: Trial) -> int:
    """Allow fewer tries to an answer that runs many lines, and none to one that is heavy."""
    watch, copier = trial.watches[trial.first], Copier()
    copier.copy(trial.answer)
    if len(watch.called) > _MOST_LIBRARY_CALLS or copier.n_numbers > _MOST_NUMBERS:
        return 0
    return min(trial.exercise.tries, _MOST_LINES // max(watch.n_lines, 1))


def passes_every_case(trial: Trial, mended: Callable) -> bool:
    """Try the cases that failed first, as most edits fail them too."""
    usual_lines = 200 + 5 * max(watch.n_lines for watch in trial.watches)
    for index in dict.fromkeys([*trial.failed, *range(len(trial.cases))]):
        case = trial.cases[index]
        most_lines = 100 * usual_lines if is_slow(case) else usual_lines
        got = attempt(trial.exercise, mended, case, Watch(_MOST_SECONDS, most_lines))
        if not is_right(trial.exercise, index, got):
            return False
    return True
