"""Slides, from a worked lesson's tagged cells and from its figures and tables."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from course_tools.workshop.book.markup import markdown, output, python, text_of
from course_tools.workshop.book.vocabulary import Entry, functions_in, helpers_functions, terms
from course_tools.workshop.handouts import ROUTES, tags_of

_BY_THEMSELVES = {"diagram", "quiz", "takeaways", "slide"}
_MOST_FOOTNOTES, _MOST_DEFINITIONS = 3, 16  # on one slide
_COLUMNS = 60  # of code that fit across a slide, at the size of its prose
_DOCSTRING = r'(?s) *""".*?"""\n+'
_SOLUTION = "<h3>A solution</h3>"
_BEFORE_FORWARD = r"\n\n(?=    def forward)"  # a class takes two slides


def deck(cells: list[Any]) -> list[tuple[str, str]]:
    """Give each slide, as the part of the lesson that it is from and its HTML."""
    return list(_with_definitions(list(_slides(cells)), cells))


def _with_definitions(slides: list[tuple[str, str]], cells: list[Any]) -> Iterator[Any]:
    """Define each term and function where it is first used, unless a slide has done so.

    Terms from the lessons before this deck's first are gathered after the title.
    """
    functions = helpers_functions() | functions_in(c.source for c in cells if "outputs" in c)
    waiting, first_lesson = terms() + list(functions.values()), cells[0].source[2:4]
    recap, defined = list[Entry](), list[tuple[str, str]]()
    for number, (part, body) in enumerate(slides, 1):
        prose, code = _words_and_code(body)
        own_names = _own_names(code)
        for _, solution in takewhile(lambda slide: _SOLUTION in slide[1], slides[number:]):
            code += _words_and_code(solution)[1]  # an exercise needs what its solution calls
        used = [e for e in waiting if re.search(e.pattern, prose if e.lesson else code)]
        waiting = [entry for entry in waiting if entry not in used]
        new = [entry for entry in used if not _is_given(entry, body, own_names)]
        recap += [entry for entry in new if "" < entry.lesson < first_lesson]
        notes = [markdown(entry.definition) for entry in new if entry not in recap]
        if len(notes) > _MOST_FOOTNOTES and defined:
            defined += [*_definitions(part, "Words for what follows", notes), (part, body)]
        else:
            defined.append((part, body + f"<footer>{''.join(notes)}</footer>" * bool(notes)))
    yield defined[0]
    earlier = [markdown(entry.definition) for entry in sorted(recap, key=lambda e: e.lesson)]
    yield from _definitions("Before we start", "Words from earlier lessons", earlier)
    yield from defined[1:]


def _own_names(code: str) -> str:
    """List the functions that a slide defines, and their parameters, each in backticks."""
    signatures = " ".join(re.findall(r"(?:def|class) (\w+\(?[^)\n]*)", code))
    return " ".join(f"`{name}`" for name in re.findall(r"\w+", signatures))


def _is_given(entry: Entry, body: str, own_names: str) -> bool:
    if entry.lesson:
        return bool(re.search(f"<strong>{entry.pattern}</strong>", body))
    return bool(re.search(entry.pattern, own_names))


def _words_and_code(body: str) -> tuple[str, str]:
    """Read a slide, with its pictures' titles. A lesson's opening question needs no gloss."""
    if body.startswith("<h1>"):
        return "", ""
    body = re.sub(r"(?s)<(figcaption|script|style|math).*?</\1>", " ", body)
    body = re.sub(r'<img [^>]*?alt="(?:[^"]*?Figure: )?([^".]*)[^>]*>', r"\1", body)
    prose = text_of(re.sub(r"(?s)<(pre|code)>.*?</\1>|</t[hd]>", " ", body))
    code = text_of(re.sub("</?code>", "`", body))
    return " ".join([prose, *re.findall(r"\w+_\w+", code)]), code  # as d_head is a term


def _definitions(part: str, heading: str, notes: list[str]) -> Iterator[tuple[str, str]]:
    for start in range(0, len(notes), _MOST_DEFINITIONS):
        listed = "".join(notes[start : start + _MOST_DEFINITIONS])
        yield part, f'<h3>{heading}</h3><div class="definitions">{listed}</div>'


def _slides(cells: list[Any]) -> Iterator[tuple[str, str]]:
    part, question, prompt = "", "", ""
    for before, cell in zip([*cells[:1], *cells], cells):
        tags, is_code = tags_of(cell), cell.cell_type == "code"
        for heading in [] if is_code else re.findall(r"(?m)^##? (.+)", cell.source):
            part = heading.replace("*", "").replace("`", "")

        if "title" in tags:
            yield part, markdown(cell.source)
        elif "predict" in tags:
            question = markdown(cell.source)
            yield part, question
        elif "explanation" in tags:
            yield part, f"<aside>{question}</aside>{markdown(cell.source)}"
        elif "prompt" in tags:
            prompt = markdown(cell.source)
        elif "exercise" in tags:
            task = _code(cell.metadata.task)
            is_a_class = cell.source.startswith("class")
            yield from (
                (part, body) for body in ([prompt, task] if is_a_class else [prompt + task])
            )
            for piece in re.split(_BEFORE_FORWARD, re.sub(_DOCSTRING, "", cell.source)):
                yield part, _SOLUTION + _code(piece)
        elif "answer" in tags:
            yield part, prompt
        elif is_code and "slide" in tags:
            is_lead_in = before.cell_type == "markdown" and not tags_of(before) - set(ROUTES)
            lead_in = markdown(before.source) if is_lead_in else ""
            yield part, lead_in + _code(cell.source) + _printed(cell)
        elif tags & _BY_THEMSELVES:
            yield part, markdown(cell.source)
        for saved in cell.get("outputs", []):
            data = saved.get("data", {})
            is_a_table = data.get("text/html", "").startswith("<table")
            if "image/png" in data or is_a_table:
                yield part, output(saved, cell.metadata.get("recording"))


def _code(source: str) -> str:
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


def _printed(cell: Any) -> str:
    is_text = (o for o in cell.outputs if "text" in o or set(o.data) == {"text/plain"})
    printed = "".join(map(output, is_text))  # which the slide may have asked for
    return printed and f"<details><summary>What it prints</summary>{printed}</details>"
