"""A worked lesson as a page that reads with nothing clicked. Only asides are folded."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from course_tools.workshop.book.markup import markdown, output, python
from course_tools.workshop.handouts import tags_of

_NOT_FOR_A_READER = {"banner", "installed", "links", "progress"}
_ALL_FOLDED = {"picture", "result", "explorer", "unsaved"}
_PAUSE = '<p class="pause">Make your guess, and then read on.</p>'
_SETS_UP = r"from |import |.* = \(?recall\("
_DRAWS = r"show[._]|display\(|(title|columns|by_head) = |def .*-> show\.Picture"


def lesson_page(cells: list[Any]) -> str:
    return "\n".join(_blocks([cell for cell in cells if _is_for_a_reader(cell)]))


def _is_for_a_reader(cell: Any) -> bool:
    is_a_check = re.fullmatch(r"(\w+) = check\(\1\)", cell.source)
    return not is_a_check and not tags_of(cell) & _NOT_FOR_A_READER


def _fold(kind: str, summary: str, body: str) -> str:
    return f'<details class="{kind}"><summary>{summary}</summary>{body}</details>'


def _blocks(cells: list[Any]) -> Iterator[str]:
    is_guessing = False  # from a prediction until its first result
    for cell in cells:
        words, results = _words_and_results(cell)
        yield words
        if is_guessing and (_outputs(cell) or "explanation" in tags_of(cell)):
            yield _PAUSE
            is_guessing = False
        yield results
        is_guessing = is_guessing or "predict" in tags_of(cell)


def _words_and_results(cell: Any) -> tuple[str, str]:
    """Part what a cell says from what would give a prediction away."""
    tags = tags_of(cell)
    if "explanation" in tags:
        return "", f'<div class="answer">{markdown(cell.source)}</div>'
    if cell.cell_type != "code":
        kind = " ".join(sorted(tags & {"predict", "quiz", "takeaways", "diagram"}))
        return _prose(markdown(cell.source), kind), ""
    if "task" in cell.metadata:
        return _exercise(cell), _outputs(cell)
    return _code_and_results(cell)


def _prose(text: str, kind: str) -> str:
    """Wrap the text in its kind. A heading stays outside, as the page is cut at headings."""
    heading, body = re.findall(r"(?s)(<h\d>.*?</h\d>)?(.*)", text)[0]
    return f'{heading}<div class="{kind}">{body}</div>' if kind else text


def _exercise(cell: Any) -> str:
    """Show the solution, which the text goes on from, under a fold for those who try first."""
    hints = enumerate(map(markdown, cell.metadata.hints), 1)
    folds = "".join(_fold("hint", f"Hint {number}", hint) for number, hint in hints)
    trying = _fold(
        "task", "To try it first: the task, and hints", python(cell.metadata.task) + folds
    )
    return f'<div class="exercise">{trying}<p>A solution:</p>{python(cell.source)}</div>'


def _code_and_results(cell: Any) -> tuple[str, str]:
    """Give the code that is there to be read, and then the outputs with the rest folded."""
    statements = {each: ast.unparse(each) for each in ast.parse(cell.source).body}
    if "SEED = " in cell.source or all(re.match(_SETS_UP, s) for s in statements.values()):
        return _fold("code", "Set-up", python(cell.source)), ""
    code = "" if tags_of(cell) & _ALL_FOLDED else _without_drawing(cell.source, statements)
    results = _outputs(cell)
    if code != cell.source:
        results += _fold("code", "All the code for this", python(cell.source))
    return python(code) if code else "", results


def _without_drawing(source: str, statements: dict[ast.stmt, str]) -> str:
    if not any(re.match(_DRAWS, text) for text in statements.values()):
        return source
    lines = dict(enumerate(source.splitlines(), 1))
    for each, text in statements.items():
        if re.match(rf"{_DRAWS}|claim\(|statement = ", text):
            for number in range(each.lineno, (each.end_lineno or 0) + 1):
                del lines[number]
    return "\n".join(lines.values()).strip()


def _outputs(cell: Any) -> str:
    shown = (
        output(saved, cell.metadata.get("recording"))
        for saved in cell.get("outputs", [])
        if "alt" not in saved.get("metadata", {})  # the picture has it already
        and not re.match("✓ Yours|Using Wiki", saved.get("data", {}).get("text/plain", ""))
    )
    return "".join(f'<div class="output">{each}</div>' for each in shown)
