"""Every small change that can be made to a function's text.

Made to a wrong answer, one of them may mend it, which shows where and what the slip is. Made to
a solution, they are the mutants that the tests expect the grader to catch.
"""

import ast
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from course_tools.grader.additions import MissingSteps, additions_to
from course_tools.grader.replacements import replacements_for
from course_tools.grader.syntax import Scope, is_assigned, number_in, text_of, variables_in

_SIMPLE_STATEMENT = ast.Assign | ast.AugAssign | ast.Expr
_MOST_COPIES = 4


class Change(NamedTuple):
    node: Any
    new_text: str


@dataclass(frozen=True)
class Edit:
    """Changes that are made together. `kind` names the slip that they mend."""

    kind: str
    changes: tuple[Change, ...]
    is_addition: bool = False  # there are many of these, so they are tried last

    @property
    def lines(self) -> list[int]:
        return sorted({change.node.lineno for change in self.changes})

    def applied_to(self, source: str) -> str:
        text = source.encode()  # ast counts columns in bytes
        line_starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
        spans = []
        for node, new_text in self.changes:
            start = line_starts[node.lineno - 1] + node.col_offset
            end = line_starts[node.end_lineno - 1] + node.end_col_offset
            spans.append((start, end, new_text.encode()))
        for start, end, new in sorted(spans, reverse=True):
            text = text[:start] + new + text[end:]
        return text.decode()


def edits_of(source: str, variables: Mapping[str, Any], steps: MissingSteps) -> list[Edit]:
    """List a function's edits. `variables` has a value for each local, to tell its sort."""
    scope = Scope(source, variables)
    edits = list(_of_statements(scope.body))
    for node in scope.nodes:
        is_the_1_of_minus_1 = number_in(scope.parent_of.get(node)) is not None
        if not is_the_1_of_minus_1:
            edits += _of_node(node, scope, steps)
    return edits + list(_made_in_every_copy(edits))


def _of_node(node: Any, scope: Scope, steps: MissingSteps) -> Iterator[Edit]:
    for kind, new_text in replacements_for(node, scope):
        yield Edit(kind, (Change(node, new_text),))
    yield from _swaps_in(node)
    for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
        if isinstance(block, list):
            yield from _of_statements(block)
    for kind, new_text in additions_to(node, scope, steps):
        yield Edit(kind, (Change(node, new_text),), is_addition=True)


def _swaps_in(node: Any) -> Iterator[Edit]:
    kind = "unpacked in the wrong order" if is_assigned(node) else "wrong order"
    for a, b in itertools.combinations(_items_of(node), 2):
        yield Edit(kind, (Change(a, text_of(b)), Change(b, text_of(a))))


def _items_of(node: Any) -> list[ast.expr]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.Call):
        return node.args
    return getattr(node, "elts", [])


def _of_statements(block: list) -> Iterator[Edit]:
    for first, second in itertools.pairwise(block):
        if isinstance(first, _SIMPLE_STATEMENT) and isinstance(second, _SIMPLE_STATEMENT):
            swap = Change(first, ast.unparse(second)), Change(second, ast.unparse(first))
            yield Edit("lines in the wrong order", swap)
    for statement in block:
        if isinstance(statement, _SIMPLE_STATEMENT):
            yield Edit("one step too many", (Change(statement, "pass"),), is_addition=True)
        if isinstance(statement, ast.For | ast.While | ast.If) and len(statement.body) > 1:
            last, margin = statement.body[-1], " " * statement.col_offset
            moved_out = Change(last, f"pass\n{margin}{ast.unparse(last)}")
            yield Edit("indented too far", (moved_out,))


def _made_in_every_copy(edits: list[Edit]) -> Iterator[Edit]:
    """Join the edits that look alike, since a slip is often copied from line to line."""
    alike, described = defaultdict(list), functools.cache(_text_and_subject)
    for edit in edits:
        if len(edit.changes) == 1:
            (change,) = edit.changes
            old_text, subject = described(change.node)
            outline = old_text.replace(subject, "_"), change.new_text.replace(subject, "_")
            alike[edit.kind, edit.is_addition, outline].append(change)
    for (kind, is_addition, _), changes in alike.items():
        if 2 <= len(changes) <= _MOST_COPIES:
            yield Edit(kind, tuple(changes), is_addition)


def _text_and_subject(node: ast.AST) -> tuple[str, str]:
    """Give its text, and the variable without whose name copies of a slip look alike."""
    names = variables_in(node)
    has_a_subject = names and not isinstance(node, ast.Name)
    return ast.unparse(node), names[-1] if has_a_subject else "\0"
