"""Mark the answer to one exercise that one saved notebook holds."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator

from course_tools.exercises.catalogue import EXERCISES, LESSON_OF
from course_tools.grader.memory import is_short_of_memory
from course_tools.grader.reload import Rebuilt, Reload
from course_tools.grader.source import functions_in
from course_tools.grader.statements import code_for, needed_for, statements_in
from course_tools.progress.notebooks import Notebook
from course_tools.progress.records import Record
from course_tools.progress.results import NOT_REBUILT, Result, best_of, judge

Supplier = Callable[[str], Callable]  # gives the function to use for any other exercise
_HELPERS = ("course_utils.core",)


def from_its_code(name: str, code: Iterable[str], supply: Supplier) -> Result:
    """Rebuild an answer that has passed. If it does not pass again, the rebuilding failed."""
    code = tuple(code)
    reload = Reload(name, lambda other, _: supply(other), {}, _HELPERS)
    at_checks = [
        r for r in reload.answers(statements_in(code, EXERCISES)) if r.cell is not None
    ]
    rebuilt = at_checks[-1] if at_checks else Rebuilt(None, None, None)
    result, _ = judge(name, rebuilt.answer, diagnose=False)
    if result.has_passed:
        return dataclasses.replace(result, code=code)
    unknown = "the notebook's own definitions do not make it, as when it comes from `%run`"
    return Result(NOT_REBUILT, cause=rebuilt.problem or unknown)


class SavedAnswer:
    """The answers that are `given_up` are never run, and what `supply` gives stands in."""

    def __init__(
        self,
        name: str,
        book: Notebook,
        supply: Supplier,
        given_up: Collection[str] = (),
        diagnose: bool = False,
    ) -> None:
        self._name, self._book, self._supply = name, book, supply
        self._given_up, self._diagnose = given_up, diagnose
        self._records = book.records_of(name)
        self._endless: dict[tuple, Result] = {}  # by code, so that each is waited for once

    def result(self) -> Result:
        if self._book.is_damaged:
            older = "JupyterLab may have an older copy in .ipynb_checkpoints"
            return Result("unattempted", cause=f"{self._book.name} is damaged. {older}")
        in_the_cells = self._in_the_cells()
        if in_the_cells.has_passed:
            return in_the_cells
        kept = [record for record in self._records if self._still_counts(record, in_the_cells)]
        on_cards = (from_its_code(self._name, record.code, self._supply) for record in kept)
        return best_of(in_the_cells, *on_cards)

    def _still_counts(self, record: Record, in_the_cells: Result) -> bool:
        """A passing card does not vouch for code that has been changed under it, and runs."""
        if not record.code:
            return False
        if record.status != "correct" or in_the_cells.status == NOT_REBUILT:
            return True
        return set(record.code) <= {statement.code_text for statement in self._book.statements}

    def _in_the_cells(self) -> Result:
        best = self._from_the_top()
        if best.is_usable:
            return best
        if best.status != "wrong" and (broken := self._book.broken_definition_of(self._name)):
            best = best_of(broken.as_a_result(), best)
        is_known_to_fail = self._records and all(r.status != "correct" for r in self._records)
        if is_known_to_fail or (self._diagnose and best.status == "wrong"):
            return best
        return best_of(best, *self._found_in_other_orders())

    def _from_the_top(self) -> Result:
        """Mark what each `check` is given. Of two that are as good, the later counts."""
        best, statements = self._untried(), self._book.statements
        reload = Reload(self._name, lambda other, _: self._supply(other), {}, _HELPERS)
        for rebuilt in reload.answers(statements):
            if rebuilt.cell is None:
                continue
            result = self._marked(rebuilt)
            if result.has_passed:
                so_far = [each for each in statements if each.cell <= rebuilt.cell]
                result = dataclasses.replace(result, code=code_for(self._name, so_far))
            if result.status != "unattempted":
                best = best_of(result, best)
            if best.is_usable:
                break  # before any later cell changes its helpers
        return best

    def _untried(self) -> Result:
        if self._name in self._book.left_out and not EXERCISES[self._name].is_new:
            return Result("unattempted", cause=f"your route leaves it out of {self._book.name}")
        return Result("unattempted", cause=f"no answer is saved in {self._book.name}")

    def _found_in_other_orders(self) -> list[Result]:
        """Give any passes. With no `check` at all, the last try stands for the answer."""
        tries = [
            result for result in self._after_each_definition() if result.status != "unattempted"
        ]
        passes = [result for result in tries if result.has_passed]
        if any(self._name in statement.checks for statement in self._book.statements):
            return passes
        return passes + tries[-1:]

    def _after_each_definition(self) -> Iterator[Result]:
        """Try the answer as it stands after each, since cells can be run in any order."""
        statements = needed_for(self._name, self._book.statements)
        read = {each for statement in statements for each in statement.reads}
        supplied = {n: self._supply(n) for n in read & EXERCISES.keys() - {self._name}}
        for pinned in self._ways_to_pin(supplied):
            reload = Reload(self._name, self._as_written, supplied, _HELPERS)
            for rebuilt in reload.answers(statements, pinned):
                yield (result := self._marked(rebuilt))
                if result.is_usable:
                    return

    def _ways_to_pin(self, supplied: dict[str, Callable]) -> Iterator[dict[str, Callable]]:
        """Use the lesson's other answers first as they are written, and then as checked."""
        given_up = {n: each for n, each in supplied.items() if n in self._given_up}
        yield given_up
        lesson = LESSON_OF[self._name]
        if checked := {n: each for n, each in supplied.items() if LESSON_OF[n] == lesson}:
            yield checked | given_up

    def _as_written(self, name: str, given: Callable) -> Callable:
        return given() or self._supply(name)

    def _marked(self, rebuilt: Rebuilt) -> Result:
        """Mark a rebuilt answer. One that lacks something that it had is not called wrong."""
        code = tuple(function.__code__ for function in functions_in(rebuilt.answer))
        if code in self._endless:
            return self._endless[code]
        result, trial = judge(self._name, rebuilt.answer, self._diagnose)
        if code and trial and trial.was_stopped:
            self._endless[code] = result
        error = trial.failure.error if trial and trial.failed else None
        if self._was_called_wrong(rebuilt.cell):
            is_unlike_what_was_checked = rebuilt.problem or _is_not_its_fault(error)
            return Result("wrong") if is_unlike_what_was_checked else result
        cause = rebuilt.problem or self._missing_part(error)
        if cause and (result.status == "wrong" or rebuilt.answer is None):
            return Result(NOT_REBUILT, cause=cause)
        return result

    def _was_called_wrong(self, cell: int | None) -> bool:
        if cell is None:
            return False
        statuses = {record.status for record in self._book.records_of(self._name, cell)}
        return "wrong" in statuses and "correct" not in statuses

    def _missing_part(self, error: BaseException | None) -> str | None:
        if type(error) is NameError:
            if broken := self._book.broken_definition_of(error.name or ""):
                return f"it uses `{error.name}`, whose cell {broken.problem}"
            return f"it uses `{error.name}`, which nothing above it defines"
        if _is_not_its_fault(error):
            return f"it raises {type(error).__name__}: {error}"
        return None


def _is_not_its_fault(error: BaseException | None) -> bool:
    """Say whether this machine may lack a package, a file or the memory that another had."""
    return isinstance(error, ImportError | OSError) or is_short_of_memory(error)
