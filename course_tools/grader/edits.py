"""Every small change that can be made to a function's text.

Made to a wrong answer, one of them may mend it, which shows where and what the slip is. Made to
a solution, they are the mutants that the tests expect the grader to catch.
"""

import ast
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor

# No edit brings in a power, whose result could be enormous.
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//"},
    **{ast.MatMult: "@", ast.Mod: "%", ast.BitAnd: "&", ast.BitOr: "|"},
}
_COMPARISONS = ["<", "<=", ">", ">=", "==", "!=", "is", "is not", "in", "not in"]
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
_GIVE_NONE = r"print\(|\.(append|extend|backward|step|zero_grad)\("
_AXES = [-1, -2, 0, 1, 2, 3, -3]
_STEPS_ON_A_TENSOR = {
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
_STEPS_ON_A_NUMBER = {
    "off by one": ["({} + 1)", "({} - 1)"],
    "step missing": [
        "({} ** 0.5)",
        "({} * 2)",
        "({} // 2)",
        "({} // 3)",
        "(-{})",
        "min({}, 1)",
    ],
}


@dataclass(frozen=True)
class Edit:
    """One change to a text, which may touch several places. `kind` names the slip it mends."""

    kind: str
    changes: tuple[tuple[Any, str], ...]  # (node, the text to put in its place)
    is_addition: bool = False  # there are many of these, so they are tried last

    @property
    def line(self) -> int:
        return min(node.lineno for node, _ in self.changes)

    def applied_to(self, source: str) -> str:
        text = source.encode()  # ast counts columns in bytes
        starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
        spans = [
            (
                starts[n.lineno - 1] + n.col_offset,
                starts[n.end_lineno - 1] + n.end_col_offset,
                new,
            )
            for n, new in self.changes
        ]
        for start, end, new in sorted(spans, reverse=True):
            text = text[:start] + new.encode() + text[end:]
        return text.decode()


def edits_of(
    source: str, variables: Mapping[str, Any], steps: Mapping[str, tuple[str, str]]
) -> list[Edit]:
    """List a function's edits. `variables` has a value for each local, to tell its sort."""
    function: Any = ast.parse(source).body[0]
    body = function.body[1:] if ast.get_docstring(function) else function.body
    nodes = [node for statement in body for node in ast.walk(statement)]
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    headings = (node for node in ast.walk(function) if isinstance(node, ast.arguments))
    optional = [a.arg for h in headings for a in h.args[len(h.args) - len(h.defaults) :]]
    editor = _Editor(parents, variables, optional, steps)
    edits = [*editor.of_block(body), *(edit for node in nodes for edit in editor.of(node))]

    # A slip is often copied, from one line to the next.
    alike, described = defaultdict(list), functools.cache(_text_and_subject)
    for edit in edits:
        if len(edit.changes) == 1:
            ((node, new),) = edit.changes
            old, subject = described(node)
            outline = old.replace(subject, "_"), new.replace(subject, "_")
            alike[edit.kind, edit.is_addition, outline].append((node, new))
    for (kind, is_addition, _), changes in alike.items():
        if 2 <= len(changes) <= 4:
            edits.append(Edit(kind, tuple(changes), is_addition))
    return edits


def _text_and_subject(node: ast.AST) -> tuple[str, str]:
    """Give its text, and the variable without whose name copies of a slip look alike."""
    names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
    return ast.unparse(node), names[-1] if names and not isinstance(node, ast.Name) else "\0"


def _text(node: ast.AST) -> str:
    is_atom = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Slice)
    return (
        ast.unparse(node)
        if is_atom or isinstance(node, ast.Starred)
        else f"({ast.unparse(node)})"
    )


def _number_in(node: ast.AST) -> Any:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        inner = _number_in(node.operand)
        return None if inner is None else -inner
    is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
    return node.value if is_number else None  # type: ignore[attr-defined]


def _symbol(node: ast.BinOp) -> str:
    return ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b"))).split()[1]


def _called(node: Any) -> str:
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def _sort_of(value: Any) -> str:
    if isinstance(value, Tensor):
        return "tensor"
    if type(value) in (int, float):  # a large one is never tried as a size
        return "number" if abs(value) < 2000 else "large number"
    return type(value).__name__


class _Editor:
    """Proposes edits. Each `_on_X` yields (kind, new text) for a node of class ast.X."""

    def __init__(
        self,
        parents: Mapping[Any, Any],
        variables: Mapping[str, Any],
        optional: list[str],
        steps: Mapping,
    ) -> None:
        self._parents, self._optional, self._steps = parents, optional, steps
        self._sorts = {n: _sort_of(v) for n, v in variables.items() if n.isidentifier()}
        own = getattr(variables.get("self"), "__dict__", {})
        self._attributes = {n: _sort_of(v) for n, v in (own | own.get("_modules", {})).items()}

    def of(self, node: Any) -> Iterator[Edit]:
        if _number_in(self._parents.get(node, node)) is not None:
            return  # the 1 of -1
        is_number = _number_in(node) is not None
        on_node = getattr(self, f"_on_{'number' if is_number else type(node).__name__}", None)
        for kind, new in on_node(node) if on_node else []:
            yield Edit(kind, ((node, new),))
        yield from self._swaps(node)
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list):
                yield from self.of_block(block)
        for kind, new in [] if is_number else self._additions(node):
            yield Edit(kind, ((node, new),), is_addition=True)

    def of_block(self, block: list) -> Iterator[Edit]:
        simple = ast.Assign | ast.AugAssign | ast.Expr
        for first, second in itertools.pairwise(block):
            if isinstance(first, simple) and isinstance(second, simple):
                swap = (first, ast.unparse(second)), (second, ast.unparse(first))
                yield Edit("lines in the wrong order", swap)
        for statement in block:
            if isinstance(statement, simple):
                yield Edit("one step too many", ((statement, "pass"),), is_addition=True)
            if isinstance(statement, ast.For | ast.While | ast.If) and len(statement.body) > 1:
                last, margin = statement.body[-1], " " * statement.col_offset
                yield Edit("indented too far", ((last, f"pass\n{margin}{ast.unparse(last)}"),))

    def _named(self, sort: str) -> list[str]:
        return [name for name, its_sort in self._sorts.items() if its_sort == sort]

    def _swaps(self, node: Any) -> Iterator[Edit]:
        items = getattr(node, "elts", None) or (node.args if isinstance(node, ast.Call) else [])
        if isinstance(node, ast.BinOp):
            items = [node.left, node.right]
        is_target = isinstance(getattr(node, "ctx", None), ast.Store)
        for a, b in itertools.combinations(items, 2):
            kind = "unpacked in the wrong order" if is_target else "wrong order"
            yield Edit(kind, ((a, _text(b)), (b, _text(a))))

    def _on_number(self, node: Any) -> Iterator[tuple[str, str]]:
        value, parent = _number_in(node), self._parents.get(node)
        if isinstance(parent, ast.Tuple | ast.List):
            parent = self._parents[parent]
        if self._is_axis(node, parent):
            yield from (("wrong axis", str(axis)) for axis in _AXES if axis != value)
        elif isinstance(parent, ast.Subscript | ast.Slice):
            others = {0, 1, -1, -2, value + 1, value - 1} - {value}
            yield from (("wrong index", str(other)) for other in sorted(others))
        else:
            others = {value + 1, value - 1, -value, 0, 1, 2, 0.5} | self._extremes_for(parent)
            others -= {value}
            yield from (("wrong number", f"({other})") for other in sorted(others, key=abs))
        if not self._is_axis(node, parent):
            last_axes = [f"{name}.shape[-1]" for name in self._named("tensor")]
            for size in self._named("number") + last_axes:
                yield "number written in place of a variable", size

    def _extremes_for(self, parent: Any) -> set[float]:
        """Offer a huge number only where it cannot become the size of a tensor."""
        is_fill = isinstance(parent, ast.Call) and _called(parent) in ("masked_fill", "where")
        return {-1e9} if is_fill else set()

    def _is_axis(self, node: Any, parent: Any) -> bool:
        if isinstance(parent, ast.keyword):
            return (parent.arg or "").startswith(("dim", "axis"))
        if isinstance(parent, ast.Subscript):
            return getattr(parent.value, "attr", "") == "shape"
        if not isinstance(parent, ast.Call) or _called(parent) not in _TAKE_AXES:
            return False
        starts_with_a_count = _called(parent) in ("chunk", "split", "roll", "repeat_interleave")
        return not (starts_with_a_count and node is parent.args[0])

    def _on_Constant(self, node: Any) -> Iterator[tuple[str, str]]:
        if isinstance(node.value, bool):
            yield "True and False mixed up", str(not node.value)
        elif node.value is None:
            yield from (("None in place of a variable", name) for name in self._sorts)
        elif node.value in ("inf", "-inf"):
            yield "sign or mask flipped", repr("-inf" if node.value == "inf" else "inf")
        elif isinstance(node.value, str) and "->" in node.value:  # an einsum
            letters = set(filter(str.isalpha, node.value))
            for at, letter in enumerate(node.value):
                before, after = node.value[:at], node.value[at + 1 :]
                for other in sorted(letters - {letter}) if letter in letters else []:
                    yield "wrong axis", repr(before + other + after)
                if letter in letters and after[:1] in letters:
                    yield "wrong axis", repr(before + after[0] + letter + after[1:])

    def _on_Name(self, node: Any) -> Iterator[tuple[str, str]]:
        if node.id in self._sorts:
            others = (name for name in self._named(self._sorts[node.id]) if name != node.id)
            if isinstance(node.ctx, ast.Store):  # a result that nothing reads is a line deleted
                others = (name for name in others if self._is_read_after(node, name))
            yield from (("wrong variable", name) for name in others)
        if self._sorts.get(node.id) == "number" and isinstance(node.ctx, ast.Load):
            yield "wrong size", "-1"
        if isinstance(node.ctx, ast.Store) and isinstance(self._parents.get(node), ast.Tuple):
            yield "variable overwritten", "_"
        if node.id == "_":
            yield from (("result thrown away", name) for name in self._sorts)
        yield from (("wrong function", name) for name in _look_alikes(node.id))

    def _is_read_after(self, node: Any, name: str) -> bool:
        """Say whether `name` is next read, and not next assigned, after this node's line."""
        uses = (n for n in self._parents if isinstance(n, ast.Name) and n.id == name)
        later = [
            (n.lineno, isinstance(n.ctx, ast.Store)) for n in uses if n.lineno > node.lineno
        ]
        return bool(later) and not min(later)[1]

    def _on_Attribute(self, node: Any) -> Iterator[tuple[str, str]]:
        for name in _look_alikes(node.attr):
            yield "wrong function", f"{_text(node.value)}.{name}"
        if ast.unparse(node.value) == "self" and node.attr in self._attributes:
            alike = (
                n for n, sort in self._attributes.items() if sort == self._attributes[node.attr]
            )
            yield from (("wrong variable", f"self.{n}") for n in alike if n != node.attr)
        if node.attr in ("T", "mT"):
            yield "one transpose too many", _text(node.value)
        if node.attr == "inf":
            yield "sign or mask flipped", f"(-{_text(node)})"

    def _on_UnaryOp(self, node: Any) -> Iterator[tuple[str, str]]:
        yield "sign or mask flipped", _text(node.operand)

    def _on_BinOp(self, node: Any) -> Iterator[tuple[str, str]]:
        left, right = _text(node.left), _text(node.right)
        for kind, symbol in _OPERATORS.items():
            if not isinstance(node.op, kind):
                yield "wrong operator", f"({left} {symbol} {right})"
        yield from (("one step too many", side) for side in (left, right))
        if isinstance(inner := node.left, ast.BinOp):
            a, b = _text(inner.left), _text(inner.right)
            yield "brackets misplaced", f"({a} {_symbol(inner)} ({b} {_symbol(node)} {right}))"
        if isinstance(inner := node.right, ast.BinOp):
            b, c = _text(inner.left), _text(inner.right)
            yield "brackets misplaced", f"(({left} {_symbol(node)} {b}) {_symbol(inner)} {c})"

    def _on_Compare(self, node: Any) -> Iterator[tuple[str, str]]:
        left, right = _text(node.left), _text(node.comparators[0])
        is_worded = isinstance(node.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
        for symbol in _COMPARISONS[6:] if is_worded else _COMPARISONS[:6]:
            yield "wrong comparison", f"({left} {symbol} {right})"

    def _on_Slice(self, node: Any) -> Iterator[tuple[str, str]]:
        ends = [ast.unparse(end) for end in (node.lower, node.upper) if end]
        for new in [
            ":",
            ":-1",
            "1:",
            *(f"{end}:" for end in ends),
            *(f":{end}" for end in ends),
        ]:
            yield "wrong slice", new

    def _on_Subscript(self, node: Any) -> Iterator[tuple[str, str]]:
        table = _text(node.value)
        items = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        index = ", ".join(map(ast.unparse, items))
        yield from (("wrong axis", f"{table}[{front}, {index}]") for front in (":", "..."))
        yield "one index too many", table
        if len(items) > 1:
            yield "wrong axis", f"{table}[{', '.join(map(ast.unparse, items[1:]))}]"
            yield "axis missing", f"{table}[{index}, None]"

    def _on_Call(self, node: Any) -> Iterator[tuple[str, str]]:
        name, function = _called(node), _text(node.func)
        given = [*map(ast.unparse, node.args), *map(ast.unparse, node.keywords)]

        def called_with(*arguments: str) -> str:
            return f"{function}({', '.join(arguments)})"

        if name == "len" and given:
            for axis in (-2, -1):
                yield "len() taken for another axis", f"{given[0]}.shape[{axis}]"
        if name in _TAKE_AXES:
            yield "axis not kept", called_with(*given, "keepdim=True")
            for axis in _AXES[:5] if not any("dim=" in each for each in given) else []:
                yield "axis not given", called_with(*given, f"dim={axis}")
                yield "axis not given", called_with(*given, f"dim={axis}", "keepdim=True")
        if name in ("tril", "triu", "diagonal"):
            yield from (("wrong diagonal", called_with(*given, n)) for n in ("1", "-1"))
        if given:
            yield "one argument too many", called_with(*given[:-1])
        for argument in self._optional:
            if name not in _TAKE_AXES:
                yield "argument not passed on", called_with(*given, f"{argument}={argument}")
        for inner in [getattr(node.func, "value", None), *node.args[:1]]:
            if inner:
                yield "one step too many", _text(inner)

    def _on_Expr(self, node: Any) -> Iterator[tuple[str, str]]:
        for name in dict.fromkeys(n.id for n in ast.walk(node) if isinstance(n, ast.Name)):
            if name in self._sorts and not re.search(_GIVE_NONE, ast.unparse(node)):
                yield "result thrown away", f"{name} = {ast.unparse(node)}"

    def _on_Assign(self, node: Any) -> Iterator[tuple[str, str]]:
        target, value = ast.unparse(node.targets[0]), ast.unparse(node.value)
        yield "replaced instead of added to", f"{target} = {target} + ({value})"

    def _on_AugAssign(self, node: Any) -> Iterator[tuple[str, str]]:
        target, value = ast.unparse(node.target), _text(node.value)
        yield "wrong operator", f"{target} = {value}"
        for kind, symbol in _OPERATORS.items():
            is_same = isinstance(node.op, kind)
            name = "changed in place" if is_same else "wrong operator"
            yield name, f"{target} = {target} {symbol} {value}"

    def _additions(self, node: Any) -> Iterator[tuple[str, str]]:
        parent = self._parents.get(node)
        is_value = isinstance(
            node, ast.Name | ast.Call | ast.BinOp | ast.Subscript | ast.Compare
        )
        is_read = not isinstance(getattr(node, "ctx", None), ast.Store)
        if not (is_value and is_read) or getattr(parent, "func", None) is node:
            return
        names = [each.id for each in ast.walk(node) if isinstance(each, ast.Name)]
        sorts = {self._sorts.get(name) for name in names} - {None}
        is_size = ".shape[" in (text := _text(node)) and isinstance(node, ast.Subscript)
        is_number = is_size or text.startswith("len(") or sorts == {"number"}
        for kind, forms in (_STEPS_ON_A_NUMBER if is_number else _STEPS_ON_A_TENSOR).items():
            yield from ((kind, form.format(text)) for form in forms if sorts)
        if isinstance(parent, ast.stmt) or is_number:
            for name in self._named("number"):
                symbols = ["*", "//", "+", "-"] if is_number else ["*", "/"]
                yield from (("step missing", f"({text} {s} {name})") for s in symbols)
            if not is_number:
                yield "step missing", f"({text} * 100)"
            for name in [] if is_number else self._named("tensor"):
                for kind, (sign, form) in self._steps.items():
                    if re.search(sign, text):
                        yield kind, form.format(value=text, tensor=name)
                yield from (("step missing", f"({text} {s} {name})") for s in "@+-")
        for name in (
            [] if is_number or not isinstance(node, ast.Name) else self._named("number")
        ):
            yield from (("index missing", f"{text}[{cut}]") for cut in (f":{name}", f"{name}:"))


def _look_alikes(name: str) -> list[str]:
    others = (other for family in _LOOK_ALIKES if name in family for other in family)
    return [other for other in dict.fromkeys(others) if other != name]
