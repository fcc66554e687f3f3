"""Small questions about a function's syntax, which the rules for edits share."""

import ast
from collections.abc import Mapping
from typing import Any

from torch import Tensor

_LARGEST_SIZE = 2000  # a larger number is never tried as a size


def text_of(node: ast.AST) -> str:
    """Give a node's text, in brackets if it needs them to stand inside another."""
    needs_none = ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Slice | ast.Starred
    return ast.unparse(node) if isinstance(node, needs_none) else f"({ast.unparse(node)})"


def number_in(node: Any) -> int | float | None:
    """Give the number that a node spells out, such as 2 or -1."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        inner = number_in(node.operand)
        return None if inner is None else -inner
    value = node.value if isinstance(node, ast.Constant) else None
    return value if type(value) is int or type(value) is float else None


def name_called(call: Any) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def variables_in(node: ast.AST) -> list[str]:
    return [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]


def is_assigned(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _sort_of(value: Any) -> str:
    if isinstance(value, Tensor):
        return "tensor"
    if type(value) in (int, float):
        return "number" if abs(value) < _LARGEST_SIZE else "large number"
    return type(value).__name__


class Scope:
    """A function's nodes, and the sort of thing that each of its variables was seen to hold."""

    def __init__(self, text: str, variables: Mapping[str, Any]) -> None:
        function: Any = ast.parse(text).body[0]
        self.body = function.body[1:] if ast.get_docstring(function) else function.body
        self.nodes = [node for statement in self.body for node in ast.walk(statement)]
        self.parent_of: dict[Any, Any] = {
            child: node for node in self.nodes for child in ast.iter_child_nodes(node)
        }
        self.optional_arguments = _optional_arguments(function)
        self.sorts = {n: _sort_of(value) for n, value in variables.items() if n.isidentifier()}
        own = getattr(variables.get("self"), "__dict__", {})
        attributes = own | own.get("_modules", {})
        self.sorts_of_attributes = {n: _sort_of(value) for n, value in attributes.items()}

    def holding(self, sort: str) -> list[str]:
        return [name for name, its_sort in self.sorts.items() if its_sort == sort]

    def is_read_after(self, line: int, name: str) -> bool:
        """Say whether the next use of `name` after this line reads it, and does not set it."""
        uses = (node for node in self.nodes if isinstance(node, ast.Name) and node.id == name)
        later = [(use.lineno, is_assigned(use)) for use in uses if use.lineno > line]
        if not later:
            return False
        _, is_set = min(later)
        return not is_set


def _optional_arguments(function: ast.AST) -> list[str]:
    names = []
    for node in ast.walk(function):
        if isinstance(node, ast.arguments):
            n_required = len(node.args) - len(node.defaults)
            names += [argument.arg for argument in node.args[n_required:]]
    return names
