"""Make a copy of an answer in which one function has another text."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any

from course_tools.grader.copies import Copier
from course_tools.grader.source import Source


@dataclass(frozen=True)
class FunctionText:
    """One of an answer's functions, with its text moved to the left margin."""

    function: FunctionType
    text: str

    @property
    def lines(self) -> range:
        """The numbers of its lines in the cell."""
        first = self.function.__code__.co_firstlineno
        return range(first, first + len(self.text.splitlines()))

    def line_in_cell(self, line_in_text: int) -> int:
        return self.lines.start + line_in_text - 1


def texts_in(source: Source) -> list[FunctionText]:
    """List the answer's functions, less any that was made by exec or is a lambda."""
    found = []
    for function in source.functions:
        try:
            text = textwrap.dedent(inspect.getsource(function))
            definition = ast.parse(text).body[0]
        except (OSError, SyntaxError):
            continue
        if getattr(definition, "name", None) == function.__code__.co_name:
            found.append(FunctionText(function, text))
    return found


def rewritten(answer: Callable, old: FunctionText, new_text: str) -> Callable | None:
    """Copy `answer`, with `new_text` in place of `old`. Give None if that is not Python."""
    try:
        code = _compiled(new_text, old.function.__code__)
    except SyntaxError:
        return None
    return Copier({old.function: code}).copy(answer)


def _compiled(text: str, old: CodeType) -> CodeType:
    """Compile a function so that it finds its variables, and its lines, where `old` does."""
    (definition,) = ast.parse(text).body
    ast.increment_lineno(definition, old.co_firstlineno - 1)
    # Without `global`, a function that names itself would look for that name in this scope.
    declaration = "pass" if old.co_name in old.co_freevars else f"global {old.co_name}"
    module: Any = ast.parse(f"def scope({', '.join(old.co_freevars)}): {declaration}")
    module.body[0].body.append(definition)
    scope = _code_inside(compile(module, old.co_filename, "exec"), "scope")
    return _code_inside(scope, old.co_name)


def _code_inside(code: CodeType, name: str) -> CodeType:
    return next(each for each in code.co_consts if getattr(each, "co_name", None) == name)
