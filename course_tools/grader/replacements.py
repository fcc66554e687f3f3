"""What else a piece of code might have been meant to be.

Each rule takes a node of one class, and yields (the kind of slip, the text that would mend it).
"""

import ast
import re
from collections.abc import Callable, Iterator
from typing import Any

from course_tools.grader.syntax import (
    Scope,
    is_assigned,
    name_called,
    number_in,
    text_of,
    variables_in,
)

Proposals = Iterator[tuple[str, str]]

# No edit brings in a power, whose result could be enormous.
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"},
    **{ast.MatMult: "@", ast.Mod: "%", ast.BitAnd: "&", ast.BitOr: "|"},
}
_COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]
_WORDED_COMPARISONS = ["is", "is not", "in", "not in"]
_LOOK_ALIKES = [
    family.split()
    for family in """
    sum mean amax any all, max min mean sum, amax amin, argmax argmin, max amax, max argmax,
    min argmin, cos sin, exp log, log log2 log10, tril triu, chunk split, cat stack,
    repeat repeat_interleave, view reshape, softmax log_softmax, var std, zeros ones,
    zeros_like ones_like, eig eigh, gelu relu silu, detach clone, contiguous clone,
    float bool long, T mT, append extend, rand randn
    """.split(",")
]
_TAKE_AXES = """
    sum mean amax amin max min argmax argmin any all softmax log_softmax logsumexp cumsum var
    std cat concat stack transpose swapaxes permute movedim flip flatten unflatten squeeze
    unsqueeze size chunk split repeat_interleave roll gather index_fill
""".split()
_TAKE_A_COUNT_FIRST = ["chunk", "split", "roll", "repeat_interleave"]
_GIVE_NONE = r"print\(|\.(append|extend|backward|step|zero_grad)\("
_AXES = [-1, -2, 0, 1, 2, 3, -3]


def replacements_for(node: Any, scope: Scope) -> Proposals:
    if number_in(node) is not None:
        yield from _number(node, scope)
        return
    for rule in _RULES.get(type(node), []):
        yield from rule(node, scope)


def _number(node: Any, scope: Scope) -> Proposals:
    value: Any = number_in(node)
    parent = scope.parent_of.get(node)
    if isinstance(parent, ast.Tuple | ast.List):
        parent = scope.parent_of[parent]
    if _is_an_axis(node, parent):
        yield from (("wrong axis", str(axis)) for axis in _AXES if axis != value)
        return
    if isinstance(parent, ast.Subscript | ast.Slice):
        indices = {0, 1, -1, -2, value + 1, value - 1} - {value}
        yield from (("wrong index", str(index)) for index in sorted(indices))
    else:
        yield from (("wrong number", f"({other})") for other in _numbers_near(value, parent))
    last_axes = [f"{name}.shape[-1]" for name in scope.holding("tensor")]
    for size in scope.holding("number") + last_axes:
        yield "number written in place of a variable", size


def _numbers_near(value: float, parent: Any) -> list[float]:
    others = {value + 1, value - 1, -value, 0, 1, 2, 0.5}
    if isinstance(parent, ast.Call) and name_called(parent) in ("masked_fill", "where"):
        others.add(-1e9)  # here it cannot become the size of a tensor
    return sorted(others - {value}, key=abs)


def _is_an_axis(node: Any, parent: Any) -> bool:
    if isinstance(parent, ast.keyword):
        return (parent.arg or "").startswith(("dim", "axis"))
    if isinstance(parent, ast.Subscript):
        return getattr(parent.value, "attr", "") == "shape"
    if not isinstance(parent, ast.Call) or name_called(parent) not in _TAKE_AXES:
        return False
    return not (name_called(parent) in _TAKE_A_COUNT_FIRST and node is parent.args[0])


def _constant(node: Any, scope: Scope) -> Proposals:
    if isinstance(node.value, bool):
        yield "True and False mixed up", str(not node.value)
    elif node.value is None:
        yield from (("None in place of a variable", name) for name in scope.sorts)
    elif node.value in ("inf", "-inf"):
        yield "sign or mask flipped", repr("-inf" if node.value == "inf" else "inf")


def _einsum_formula(node: Any, _: Scope) -> Proposals:
    if not isinstance(formula := node.value, str) or "->" not in formula:
        return
    letters = set(filter(str.isalpha, formula))
    for place, letter in enumerate(formula):
        if letter not in letters:
            continue
        before, after = formula[:place], formula[place + 1 :]
        for other in sorted(letters - {letter}):
            yield "wrong axis", repr(before + other + after)
        if after[:1] in letters:
            yield "wrong axis", repr(before + after[0] + letter + after[1:])


def _other_variable(node: Any, scope: Scope) -> Proposals:
    for name in scope.holding(scope.sorts.get(node.id, "")):
        # To assign to a name that nothing reads would be to delete the line.
        is_useless = is_assigned(node) and not scope.is_read_after(node.lineno, name)
        if name != node.id and not is_useless:
            yield "wrong variable", name


def _name(node: Any, scope: Scope) -> Proposals:
    if scope.sorts.get(node.id) == "number" and not is_assigned(node):
        yield "wrong size", "-1"
    if is_assigned(node) and isinstance(scope.parent_of.get(node), ast.Tuple):
        yield "variable overwritten", "_"
    if node.id == "_":
        yield from (("result thrown away", name) for name in scope.sorts)
    yield from (("wrong function", name) for name in _look_alikes(node.id))


def _look_alikes(name: str) -> list[str]:
    others = (other for family in _LOOK_ALIKES if name in family for other in family)
    return [other for other in dict.fromkeys(others) if other != name]


def _attribute(node: Any, _: Scope) -> Proposals:
    for name in _look_alikes(node.attr):
        yield "wrong function", f"{text_of(node.value)}.{name}"
    if node.attr in ("T", "mT"):
        yield "one transpose too many", text_of(node.value)
    if node.attr == "inf":
        yield "sign or mask flipped", f"(-{text_of(node)})"


def _attribute_of_self(node: Any, scope: Scope) -> Proposals:
    sorts = scope.sorts_of_attributes
    if ast.unparse(node.value) == "self" and node.attr in sorts:
        for name, sort in sorts.items():
            if sort == sorts[node.attr] and name != node.attr:
                yield "wrong variable", f"self.{name}"


def _sign(node: Any, _: Scope) -> Proposals:
    yield "sign or mask flipped", text_of(node.operand)


def _operator(node: Any, _: Scope) -> Proposals:
    left, right = text_of(node.left), text_of(node.right)
    for operator, symbol in _OPERATORS.items():
        if not isinstance(node.op, operator):
            yield "wrong operator", f"({left} {symbol} {right})"
    yield "one step too many", left
    yield "one step too many", right


def _brackets(node: Any, _: Scope) -> Proposals:
    left, right = text_of(node.left), text_of(node.right)
    if isinstance(inner := node.left, ast.BinOp):
        a, b = text_of(inner.left), text_of(inner.right)
        yield "brackets misplaced", f"({a} {_symbol(inner)} ({b} {_symbol(node)} {right}))"
    if isinstance(inner := node.right, ast.BinOp):
        b, c = text_of(inner.left), text_of(inner.right)
        yield "brackets misplaced", f"(({left} {_symbol(node)} {b}) {_symbol(inner)} {c})"


def _symbol(node: ast.BinOp) -> str:
    return ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b"))).split()[1]


def _comparison(node: Any, _: Scope) -> Proposals:
    left, right = text_of(node.left), text_of(node.comparators[0])
    is_worded = isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
    for symbol in _WORDED_COMPARISONS if is_worded else _COMPARISONS:
        yield "wrong comparison", f"({left} {symbol} {right})"


def _slice(node: Any, _: Scope) -> Proposals:
    ends = [ast.unparse(end) for end in (node.lower, node.upper) if end]
    for new in [":", ":-1", "1:", *(f"{end}:" for end in ends), *(f":{end}" for end in ends)]:
        yield "wrong slice", new


def _index(node: Any, _: Scope) -> Proposals:
    table = text_of(node.value)
    items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    index = ", ".join(map(ast.unparse, items))
    yield "wrong axis", f"{table}[:, {index}]"
    yield "wrong axis", f"{table}[..., {index}]"
    yield "one index too many", table
    if len(items) > 1:
        yield "wrong axis", f"{table}[{', '.join(map(ast.unparse, items[1:]))}]"
        yield "axis missing", f"{table}[{index}, None]"


def _arguments_of(call: Any) -> list[str]:
    return [*map(ast.unparse, call.args), *map(ast.unparse, call.keywords)]


def _called_with(call: Any, *arguments: str) -> str:
    return f"{text_of(call.func)}({', '.join(arguments)})"


def _axis_arguments(call: Any, _: Scope) -> Proposals:
    given = _arguments_of(call)
    if name_called(call) == "len" and given:
        for axis in (-2, -1):
            yield "len() taken for another axis", f"{given[0]}.shape[{axis}]"
    if name_called(call) not in _TAKE_AXES:
        return
    yield "axis not kept", _called_with(call, *given, "keepdim=True")
    if not any("dim=" in argument for argument in given):
        for axis in _AXES[:5]:
            yield "axis not given", _called_with(call, *given, f"dim={axis}")
            yield "axis not given", _called_with(call, *given, f"dim={axis}", "keepdim=True")


def _other_arguments(call: Any, scope: Scope) -> Proposals:
    given = _arguments_of(call)
    if name_called(call) in ("tril", "triu", "diagonal"):
        yield from (("wrong diagonal", _called_with(call, *given, n)) for n in ("1", "-1"))
    if given:
        yield "one argument too many", _called_with(call, *given[:-1])
    if name_called(call) not in _TAKE_AXES:
        for name in scope.optional_arguments:
            yield "argument not passed on", _called_with(call, *given, f"{name}={name}")


def _call_left_out(call: Any, _: Scope) -> Proposals:
    if isinstance(call.func, ast.Attribute):
        yield "one step too many", text_of(call.func.value)
    if call.args:
        yield "one step too many", text_of(call.args[0])


def _unused_result(node: Any, scope: Scope) -> Proposals:
    if not re.search(_GIVE_NONE, text := ast.unparse(node)):
        for name in dict.fromkeys(variables_in(node)):
            if name in scope.sorts:
                yield "result thrown away", f"{name} = {text}"


def _assignment(node: Any, _: Scope) -> Proposals:
    target, value = ast.unparse(node.targets[0]), ast.unparse(node.value)
    yield "replaced instead of added to", f"{target} = {target} + ({value})"


def _change_in_place(node: Any, _: Scope) -> Proposals:
    target, value = ast.unparse(node.target), text_of(node.value)
    yield "wrong operator", f"{target} = {value}"
    for operator, symbol in _OPERATORS.items():
        kind = "changed in place" if isinstance(node.op, operator) else "wrong operator"
        yield kind, f"{target} = {target} {symbol} {value}"


_RULES: dict[type, list[Callable[[Any, Scope], Proposals]]] = {
    ast.Constant: [_constant, _einsum_formula],
    ast.Name: [_other_variable, _name],
    ast.Attribute: [_attribute, _attribute_of_self],
    ast.UnaryOp: [_sign],
    ast.BinOp: [_operator, _brackets],
    ast.Compare: [_comparison],
    ast.Slice: [_slice],
    ast.Subscript: [_index],
    ast.Call: [_axis_arguments, _other_arguments, _call_left_out],
    ast.Expr: [_unused_result],
    ast.Assign: [_assignment],
    ast.AugAssign: [_change_in_place],
}
