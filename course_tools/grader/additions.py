"""The steps that might be missing from a value, each as (the kind of slip, the new text)."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from course_tools.grader.replacements import Proposals
from course_tools.grader.syntax import Scope, is_assigned, text_of, variables_in

MissingSteps = Mapping[str, tuple[str, str]]  # see Exercise.missing_steps

_ON_A_TENSOR = {
    "transpose missing": ["{}.mT", "{}.transpose(1, 2)"],
    "copy missing": ["{}.clone()", "{}.contiguous()"],
    "sign or mask flipped": ["(-{})", "(~{})"],
    "sign not dropped": ["{}.abs()"],
    "wrong type of number": ["{}.float()", "{}.bool()"],
    "axis missing": ["{}[:, None]", "{}[None]", "{}[..., None]", "{}[:, None, None]"],
    "index missing": ["{}[0]", "{}[-1]", "{}[:-1]", "{}[1:]", "{}[:, :-1]", "{}[:, -1]"],
    "step missing": [
        *["({} ** 2)", "{}.sum()", "{}.mean()", "{}.exp()", "{}.log()", "{}.sum(-1)"],
        *["{}.flip(0)", "{}.flip(-1)", "{}.tril(-1)", "{}.log_softmax(-1)", "(1 - {})"],
    ],
}
_ON_A_NUMBER = {
    "off by one": ["({} + 1)", "({} - 1)"],
    "step missing": [
        *["({} ** 0.5)", "({} * 2)", "({} // 2)", "({} // 3)", "(-{})", "min({}, 1)"],
    ],
}


def additions_to(node: Any, scope: Scope, steps: MissingSteps) -> Proposals:
    if not _is_a_value(node, scope):
        return
    text = text_of(node)
    sorts = {scope.sorts[name] for name in variables_in(node) if name in scope.sorts}
    is_a_size = isinstance(node, ast.Subscript) and ".shape[" in text
    if is_a_size or text.startswith("len(") or sorts == {"number"}:
        yield from _in_each_form(text, _ON_A_NUMBER)
        yield from _combined_with(text, ["*", "//", "+", "-"], scope.holding("number"))
        return
    if sorts:
        yield from _in_each_form(text, _ON_A_TENSOR)
    if isinstance(scope.parent_of.get(node), ast.stmt):
        yield from _last_steps(text, scope, steps)
    if isinstance(node, ast.Name):
        yield from _slices(text, scope)


def _is_a_value(node: Any, scope: Scope) -> bool:
    is_called = getattr(scope.parent_of.get(node), "func", None) is node
    kinds = ast.Name | ast.Call | ast.BinOp | ast.Subscript | ast.Compare
    return isinstance(node, kinds) and not is_assigned(node) and not is_called


def _in_each_form(text: str, forms_by_kind: Mapping[str, list[str]]) -> Proposals:
    for kind, forms in forms_by_kind.items():
        yield from ((kind, form.format(text)) for form in forms)


def _combined_with(text: str, symbols: list[str], names: list[str]) -> Proposals:
    for name in names:
        yield from (("step missing", f"({text} {symbol} {name})") for symbol in symbols)


def _last_steps(text: str, scope: Scope, steps: MissingSteps) -> Proposals:
    """Propose what may be missing at the end of a whole line."""
    yield from _combined_with(text, ["*", "/"], scope.holding("number"))
    yield "step missing", f"({text} * 100)"
    for name in scope.holding("tensor"):
        for kind, (sign, form) in steps.items():
            if re.search(sign, text):
                yield kind, form.format(value=text, tensor=name)
        yield from _combined_with(text, ["@", "+", "-"], [name])


def _slices(text: str, scope: Scope) -> Proposals:
    for name in scope.holding("number"):
        yield "index missing", f"{text}[:{name}]"
        yield "index missing", f"{text}[{name}:]"
