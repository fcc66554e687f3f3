"""Rebuild an answer from a notebook's cells, running definitions and none of its other work.

A statement runs only if the answer depends on it, and only if it is a definition: an import, a
function, a class, or code that calls nothing but the notebook's own functions and packages that
only compute. Any other statement is skipped, and what it would have made is reported missing.
"""

import builtins
import inspect
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any
from unittest.mock import Mock

from course_tools.grader.guards import HARMLESS_BUILTINS, ChangeRefused
from course_tools.grader.limits import Stopped, Watch
from course_tools.grader.source import functions_in, globals_read, globals_used
from course_tools.grader.statements import Statement, needed_for

_ONLY_COMPUTE = tuple(
    """torch numpy math cmath einops random statistics fractions decimal builtins functools
    itertools operator collections dataclasses enum abc typing types copy contextlib time
    _functools _operator __main__ course_tools.grader""".split()
)
_SECONDS, _MOST_LINES = 3, 20_000  # for one statement


@dataclass(frozen=True)
class Rebuilt:
    """An answer as it stood at one point. `cell` is that of the `check` which was given it.

    `problem` says why it may not be what the learner had. `answer` is None if nothing was made.
    """

    answer: Any
    cell: int | None
    problem: str | None


class Reload:
    """One pass down a notebook, for the exercise called `name`.

    `other(exercise)` gives what `check` or `recall` would for any other exercise. `variables`
    are there from the start. `helpers` names more modules that a definition may call.
    """

    def __init__(
        self,
        name: str,
        other: Callable[[str, Callable], Any],
        variables: dict[str, Any],
        helpers: tuple[str, ...],
    ) -> None:
        self._name, self._other, self._allowed = name, other, (*_ONLY_COMPUTE, *helpers)
        self._problems: dict[str, str] = {}  # for each variable that may be wrong or missing
        self._given: list[Callable] = []  # each `check` of this exercise, as its `lambda: f`
        self._at_checks: list[Rebuilt] = []  # what the running statement gave to `check`
        self._cell = 0
        self._variables = (
            variables
            | HARMLESS_BUILTINS
            | {
                "__name__": "__main__",
                "print": lambda *_, **__: None,  # left from debugging
                "display": lambda *_, **__: None,
                "get_ipython": Mock(),  # what magics and `torch.softmax?` turn into
                "_checked": self._checked,
                "_recalled": lambda name: other(name, lambda: None),
            }
        )

    def answers(
        self, statements: list[Statement], pinned: dict[str, Any] | None = None
    ) -> Iterator[Rebuilt]:
        """Yield what each `check` was given and, with no cell, the answer after any change.

        Test each before asking for the next, which may redefine its helpers. `pinned`
        variables keep those values, whatever the notebook assigns.
        """
        for statement in needed_for(self._name, statements):
            self._at_checks, self._cell = [], statement.cell
            self._run(statement)
            self._variables |= pinned or {}
            yield from self._at_checks
            if self._name in statement.checks and not self._at_checks:
                yield Rebuilt(None, statement.cell, self._problem_with(statement.reads))
            if not statement.checks:
                own = self._variables.get(self._name)
                for answer in [own, *map(self._value_of, self._given)]:
                    if functions_in(answer):
                        yield Rebuilt(answer, None, self._problem_with(globals_used(answer)))

    def _checked(self, name: str, given: Callable) -> Any:
        if name != self._name:
            return self._other(name, given)
        self._given.append(given)
        answer = given()
        names = [*globals_read(given.__code__), *globals_used(answer)]
        self._at_checks.append(Rebuilt(answer, self._cell, self._problem_with(names)))
        return answer

    def _value_of(self, given: Any) -> Any:
        """Look a checked variable up again. An expression is not run a second time."""
        names = given.__code__.co_names
        return self._variables.get(names[0]) if len(names) == 1 else None

    def _problem_with(self, names: Collection[str]) -> str | None:
        return next((self._problems[name] for name in names if name in self._problems), None)

    def _run(self, statement: Statement) -> None:
        """Run a definition. As in the notebook, an error stops only its own statement."""
        inherited, problem = self._problem_with(sorted(statement.reads)), None
        if self._only_computes(statement) and not statement.waits_on_a_check:
            problem = self._problem_running(statement.code, statement.text)
        elif statement.checks:  # and none of the work that stands round them
            self._problem_running(statement.checks_alone, statement.text)
            return
        else:
            problem = f"it depends on `{statement.text}`, which is more than a definition"
        if not problem and (statement.is_function or statement.checks - {self._name}):
            inherited = None  # a function reads its variables later, and `other` reads none
        for name in statement.binds:
            self._problems.pop(name, None)
            if problem:
                self._variables.pop(name, None)
        if cause := inherited or problem:
            self._problems |= dict.fromkeys(statement.binds | statement.changes, cause)

    def _problem_running(self, code: CodeType, text: str) -> str | None:
        try:
            with Watch(_SECONDS, _MOST_LINES):
                exec(code, self._variables)
        except Stopped:
            return f"it depends on `{text}`, which runs for too long"
        except ChangeRefused:
            return f"it depends on `{text}`, which changes a file"
        except (Exception, SystemExit) as error:
            return f"`{text}` raises {type(error).__name__}: {error}"
        return None

    def _only_computes(self, statement: Statement) -> bool:
        started = [self._variables.get(n, getattr(builtins, n, None)) for n in statement.runs]
        reached = [value for each in started for value in globals_used(each).values()]
        is_known = not statement.runs & statement.imports
        return is_known and all(map(self._is_allowed, [*started, *reached]))

    def _is_allowed(self, value: Any) -> bool:
        if inspect.ismodule(value):
            home = value.__name__
        else:
            home = getattr(value, "__module__", None) or type(value).__module__
        return any(f"{home}.".startswith(f"{each}.") for each in self._allowed)
