"""The one rule for an exercise's status, which `check`, `recall`, `report` and `mark` share.

An answer is something that was given to `check`. The status is that of the best answer, in
this kernel or in any saved copy of the lesson.
"""

import contextlib
import dataclasses
import io
from collections.abc import Callable, Collection
from pathlib import Path

from course_tools.exercises.catalogue import EXERCISES, LESSON_OF, NOTEBOOKS
from course_tools.grader.guards import guarded
from course_tools.progress.notebooks import LESSON_OF_ANY, Notebook, notebooks_of
from course_tools.progress.results import NOT_REBUILT, Result, best_of
from course_tools.progress.saved_answers import SavedAnswer
from course_tools.progress.saved_tasks import saved_task

IN_THIS_KERNEL: dict[str, list[Result]] = {}  # each exercise's results, the newest first


def remember(name: str, result: Result) -> None:
    IN_THIS_KERNEL.setdefault(name, []).insert(0, result)


class Statuses:
    """One look at the current folder and this kernel, or else at `only` the notebooks given.

    The answers that are `given_up` are never run, and the reference stands in for them.
    """

    def __init__(
        self, only: list[Notebook] | None = None, given_up: Collection[str] = ()
    ) -> None:
        self._only, self._given_up = only, given_up
        self._found = dict.fromkeys(given_up, Result(NOT_REBUILT))

    def notebooks(self, lesson: int) -> list[Notebook]:
        return self._only or notebooks_of(lesson)

    def of(self, name: str) -> Result:
        if name not in self._found:
            self._found[name] = Result("unattempted")  # for two answers that call each other
            self._found[name] = self._best(name, diagnose=False)
        return self._found[name]

    def diagnosed(self, name: str) -> Result:
        """Go over an answer that is known to be wrong again, to find its mistake and line."""
        return self._best(name, diagnose=True)

    def usable(self, name: str) -> Callable:
        """Give the learner's answer if it passes and is fit to use, or else the reference."""
        best = self.of(name)
        return best.answer if best.is_usable else EXERCISES[name].reference

    def _best(self, name: str, diagnose: bool) -> Result:
        results = [] if self._only else list(IN_THIS_KERNEL.get(name, []))
        was_seen_wrong = any(result.status == "wrong" for result in results)
        for book in self.notebooks(LESSON_OF_ANY[name]):
            if any(result.is_usable for result in results):
                break
            saved = self._saved_in(book, name, diagnose)
            # An answer that this kernel has found wrong is no better for being hard to rebuild.
            if not (saved.status == NOT_REBUILT and was_seen_wrong):
                results.append(saved)
        return best_of(*results) if results else _with_no_notebook(name)

    def _saved_in(self, book: Notebook, name: str, diagnose: bool) -> Result:
        with contextlib.redirect_stdout(io.StringIO()), guarded():
            if name in LESSON_OF:
                saved = SavedAnswer(name, book, self.usable, self._given_up, diagnose).result()
            else:
                saved = saved_task(name, book)
        return dataclasses.replace(saved, where=book.name)


def _with_no_notebook(name: str) -> Result:
    cause = (
        f"there is no {NOTEBOOKS[LESSON_OF_ANY[name]]}.ipynb in the folder that this kernel "
        f"runs in, {Path.cwd()}. If you have done that lesson, put it there"
    )
    return Result("unattempted", cause=cause)
