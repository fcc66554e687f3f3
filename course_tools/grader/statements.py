"""Read a notebook's cells as statements, and find those that an answer depends on."""

import __future__

import ast
import functools
import linecache
import re
from collections.abc import Collection, Iterator, Sequence
from types import CodeType
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from course_tools.grader.source import globals_read

_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def parsed(cell: str) -> tuple[list[ast.stmt], str] | None:
    """Give a cell's statements as Jupyter reads them, and a file name. None if it is broken."""
    cell = re.sub(r"\A\s*%%(time|capture|prun)\b.*", "", cell)  # these run the rest as usual
    cell = re.sub(r"(?m)^([ \t]*|[\w, ]+= *)%time +", r"\1", cell)
    if (python := _as_python(cell)) is None:
        return None
    file = f"<saved cell {hash(python)}>"  # so that a diagnosis can quote its lines
    linecache.cache[file] = (len(python), None, python.splitlines(keepends=True), file)
    return ast.parse(python).body, file


@functools.lru_cache(maxsize=2000)
def _as_python(cell: str) -> str | None:
    try:
        python = TransformerManager().transform_cell(cell)
        for node in ast.parse(python).body:  # one at a time, as Jupyter compiles them
            _compiled([node], "")
    except (SyntaxError, ValueError):
        return None
    return python


def _compiled(nodes: list[ast.stmt], file: str) -> CodeType:
    flags = __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return compile(ast.fix_missing_locations(ast.Module(nodes, [])), file, "exec", flags)


def _outside_functions(node: ast.AST) -> Iterator[Any]:
    """Walk the nodes that run when a statement does, which leaves out functions' bodies."""
    yield node
    for field, value in ast.iter_fields(node):
        if not (field == "body" and isinstance(node, _FUNCTIONS | ast.Lambda)):
            for child in value if isinstance(value, list) else [value]:
                yield from _outside_functions(child) if isinstance(child, ast.AST) else ()


def _root_of(node: Any) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


class Statement:
    """One top-level statement, with the names that it reads, binds, and may change in place.

    Each `check(f)` in it becomes `_checked("f", lambda: f)`, and each `recall` `_recalled`.
    """

    def __init__(self, node: ast.stmt, file: str, cell: int, exercises: Collection) -> None:
        self.node, self.cell, self.code_text = node, cell, ast.unparse(node)
        self.text = self.code_text.partition("\n")[0]
        self._calls_of_check: list[ast.stmt] = []
        self.is_function = isinstance(node, _FUNCTIONS | ast.ClassDef)
        self.checks: set[str] = set()
        self.binds: set[str] = set()
        self.imports: set[str] = set()
        self.changes: set[str] = set()  # as in table[0] = 1, or table.append(1)
        self.sets_a_part_of: set[str] = set()  # as in Layer.forward = forward
        self.hands_over: set[str] = set()  # as in fill(table)
        self.runs: set[str] = set()  # the functions and modules that its calls start from
        for each in list(_outside_functions(node)):
            self._take_note(each, exercises)
        if isinstance(node, ast.ClassDef):  # what its body binds belongs to the class
            self.binds = {node.name}
        self.code = _compiled([node], file)
        self.checks_alone = _compiled(self._calls_of_check, file)
        # As in `if check(f) is f:`, under which a learner puts work that needs the answer.
        self.waits_on_a_check = isinstance(node, ast.If) and "_checked(" in ast.unparse(
            node.test
        )
        self.reads = globals_read(self.code)
        declared = (each.names for each in ast.walk(node) if isinstance(each, ast.Global))
        self.sets_when_called = {name for names in declared for name in names}

    def _take_note(self, node: Any, exercises: Collection) -> None:
        if isinstance(node, _FUNCTIONS | ast.ClassDef):
            self.binds.add(node.name)
        elif isinstance(node, ast.alias):
            self.imports.add(node.asname or node.name.partition(".")[0])
            self.binds |= self.imports
        elif isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            self._note_an_assignment(node)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            if isinstance(node.value.func, ast.Attribute):
                self.changes.add(_root_of(node.value))
            self.hands_over |= {arg.id for arg in node.value.args if isinstance(arg, ast.Name)}
        elif isinstance(node, ast.Call):
            self._redirect(node, exercises)
            self.runs.add(_root_of(node))
            if _root_of(node) == "setattr" and node.args:
                self.sets_a_part_of.add(_root_of(node.args[0]))

    def _note_an_assignment(self, target: Any) -> None:
        if isinstance(target, ast.Name):
            self.binds.add(target.id)
        else:
            self.changes.add(_root_of(target))
            self.sets_a_part_of.add(_root_of(target))

    def _redirect(self, call: ast.Call, exercises: Collection) -> None:
        function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
        given: Any = [*call.args, *(each.value for each in sorted(call.keywords, key=ast.dump))]
        if function == "recall" and len(given) == 1:
            call.func = ast.Name("_recalled", ast.Load())
        elif function == "check" and given:
            named = [getattr(each, "value", None) for each in given[1:]]
            named += [getattr(given[0], "attr", None), _root_of(given[0])]
            named += [re.sub(r"(?<!^)(?=[A-Z])", "_", _root_of(given[0])).lower()]
            if name := next((each for each in named if each in exercises), None):
                self.checks.add(name)
                new: Any = ast.parse(f"_checked({name!r}, lambda: 0)", mode="eval").body
                new.args[1].body = given[0]
                call.func, call.args, call.keywords = new.func, new.args, []
                self._calls_of_check.append(ast.copy_location(ast.Expr(call), call))


def statements_in(cells: Sequence[str], exercises: Collection[str]) -> list[Statement]:
    """List the statements of the cells that are Python. Each knows its cell, by number."""
    found = []
    for number, cell in enumerate(cells):
        nodes, file = parsed(cell) or ([], "")
        found += [Statement(node, file, number, exercises) for node in nodes]
    for definition in [each for each in found if each.is_function]:
        for statement in found:
            if statement.runs & definition.binds:
                statement.changes |= definition.sets_when_called | statement.hands_over
    return found


def needed_for(name: str, statements: list[Statement]) -> list[Statement]:
    """Keep the statements that check this exercise, or make or change what it depends on."""
    imported = {each for statement in statements for each in statement.imports}
    needed = {each for each in statements if name in each.checks or "*" in each.imports}
    while True:
        names = {name}.union(*(statement.reads for statement in needed))
        changeable = names - imported - {name}
        more = {s for s in statements if names & s.binds or changeable & s.changes}
        more |= {s for s in statements if name in s.sets_a_part_of}
        more -= needed
        if not more:
            return [statement for statement in statements if statement in needed]
        needed |= more


def code_for(name: str, statements: list[Statement]) -> tuple[str, ...]:
    """Give the texts that make what the last `check` of this exercise was given."""
    checks = [each for each in statements if name in each.checks]
    if not checks:
        return ()
    before = statements[: statements.index(checks[-1])]
    needed = needed_for(name, [*(each for each in before if each not in checks), checks[-1]])
    kept = (each for place, each in enumerate(needed) if not _is_replaced(each, needed[place:]))
    return tuple(each.code_text for each in kept)


def _is_replaced(statement: Statement, from_there_on: list[Statement]) -> bool:
    """Say whether it defines a function that is defined again before anything takes it up."""
    if not statement.is_function:
        return False
    for later in from_there_on[1:]:
        is_taken_up_now = not isinstance(later.node, _FUNCTIONS) or later.node.decorator_list
        if is_taken_up_now and statement.binds & later.reads:
            return False
        if later.is_function and later.binds == statement.binds:
            return True
    return False
