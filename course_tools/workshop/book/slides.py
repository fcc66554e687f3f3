"""A lesson's own deck, from its tagged cells and from its figures and tables."""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from course_tools.workshop.book.markup import markdown, output, python
from course_tools.workshop.handouts import ROUTES, tags_of

_BY_THEMSELVES = {"title", "diagram", "predict", "quiz", "takeaways", "slide"}
_COLUMNS = 60  # of code that fit across a slide, at the size of its prose
_DOCSTRING = r'(?s) *""".*?"""\n+'
_BEFORE_FORWARD = r"\n\n(?=    def forward)"  # a class takes two slides


class Slide(NamedTuple):
    part: str  # of the lesson or the talk, for the header
    body: str


def deck(cells: list[Any]) -> Iterator[Slide]:
    part = question = ""
    for before, cell in zip([*cells[:1], *cells], cells):
        tags = tags_of(cell)
        if cell.cell_type == "markdown":
            for heading in re.findall(r"(?m)^##? (.+)", cell.source):
                part = heading.replace("*", "").replace("`", "")
        if "predict" in tags:
            question = markdown(cell.source)
        if "explanation" in tags:
            yield Slide(part, f"<aside>{question}</aside>{markdown(cell.source)}")
        else:
            yield from (Slide(part, body) for body in [*_words(before, cell), *figures(cell)])


def _words(before: Any, cell: Any) -> list[str]:
    """Give the slides that a cell's own text makes."""
    tags = tags_of(cell)
    if "exercise" in tags:
        return _exercise(markdown(before.source), cell)
    if "answer" in tags:
        return [markdown(before.source)]
    if cell.cell_type == "code" and "slide" in tags:
        is_lead_in = before.cell_type == "markdown" and not tags_of(before) - set(ROUTES)
        lead_in = markdown(before.source) if is_lead_in else ""
        text = printed(cell)  # which the slide may have asked for
        fold = f"<details><summary>What it prints</summary>{text}</details>" if text else ""
        return [lead_in + code(cell.source) + fold]
    return [markdown(cell.source)] if tags & _BY_THEMSELVES else []


def _exercise(prompt: str, cell: Any) -> list[str]:
    task = code(cell.metadata.task)
    setting = [prompt, task] if cell.source.startswith("class") else [prompt + task]
    pieces = re.split(_BEFORE_FORWARD, without_docstrings(cell.source))
    return setting + [f"<h3>A solution</h3>{code(piece)}" for piece in pieces]


def figures(cell: Any) -> Iterator[str]:
    """Yield the pictures and tables among a cell's outputs."""
    for saved in cell.get("outputs", []):
        data = saved.get("data", {})
        if "image/png" in data or data.get("text/html", "").startswith("<table"):
            yield output(saved, cell.metadata.get("recording"))


def printed(cell: Any) -> str:
    texts = (
        each for each in cell.outputs if "text" in each or set(each.data) == {"text/plain"}
    )
    return "".join(map(output, texts))


def without_docstrings(source: str) -> str:
    return re.sub(_DOCSTRING, "", source)


def code(source: str) -> str:
    """Set code as large as its longest line allows, with parameters on one line."""
    source = re.sub(r"(?s)(def \w+)(\(\n.*?\n *\))(?= ->)", _without_types, source)
    size = min(0.85, _COLUMNS / max(map(len, source.splitlines())))
    return f'<div class="code" style="font-size:{size:.2f}em">{python(source)}</div>'


def _without_types(heading: re.Match) -> str:
    function: Any = ast.parse(f"{heading[0]}: pass").body[0]
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return f"{heading[1]}({ast.unparse(function.args)})"
