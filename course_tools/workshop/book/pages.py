"""A worked lesson as a page to read, with whatever would be in the way folded."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from course_tools.workshop.book.markup import markdown, output, python
from course_tools.workshop.handouts import tags_of

_NOT_FOR_A_READER = {"banner", "installed", "links", "progress"}
_SETS_UP = r"from |import |SEED = |.* = \(?recall\("
_DRAWS_OR_CLAIMS = r"show\.|display\(|claim\(|(title|statement|columns) = "


def lesson_page(cells: list[Any]) -> str:
    return "\n".join(_blocks([c for c in cells if not tags_of(c) & _NOT_FOR_A_READER]))


def _fold(kind: str, summary: str, body: str) -> str:
    return f'<details class="{kind}"><summary>{summary}</summary>{body}</details>'


def _blocks(cells: list[Any]) -> Iterator[str]:
    hidden: list[str] | None = None  # the results since a prediction, until its answer
    for cell in cells:
        tags = tags_of(cell)
        if "explanation" in tags:
            answer = f'<div class="answer">{markdown(cell.source)}</div>'
            results = "".join(hidden or [])
            if 'class="explorer"' in results:  # the reader is to find the answer with it
                answer = _fold("result", "Show the answer", answer)
            yield _fold("result", "I have made my guess. Show me.", results + answer)
            hidden = None
        elif cell.cell_type != "code":
            kind = " ".join(sorted(tags & {"predict", "quiz", "takeaways", "diagram"}))
            yield _prose(markdown(cell.source), kind)
            hidden = [] if "predict" in tags else hidden
        elif "task" in cell.metadata:
            yield _exercise(cell)
        elif not re.fullmatch(r"(\w+) = check\(\1\)", cell.source):
            code, results = _code_and_results(cell)
            yield code + results * (hidden is None)
            hidden = None if hidden is None else [*hidden, results]


def _prose(text: str, kind: str) -> str:
    """Wrap the text in its kind. A heading stays outside, as the page is cut at headings."""
    heading, body = re.findall(r"(?s)(<h\d>.*?</h\d>)?(.*)", text)[0]
    return f'{heading}<div class="{kind}">{body}</div>' if kind else text


def _exercise(cell: Any) -> str:
    hints = enumerate(map(markdown, cell.metadata.hints), 1)
    folds = [_fold("hint", f"Hint {number}", hint) for number, hint in hints]
    folds.append(_fold("solution", "Solution", python(cell.source) + _outputs(cell)))
    return f'<div class="exercise">{python(cell.metadata.task)}{"".join(folds)}</div>'


def _code_and_results(cell: Any) -> tuple[str, str]:
    """Give the code that is there to be read, and then the outputs with the rest folded."""
    statements, lines = ast.parse(cell.source).body, cell.source.splitlines()
    if all(re.match(_SETS_UP, ast.unparse(s)) for s in statements):
        return _fold("code", "Set-up", python(cell.source)), ""
    while statements and re.match(_DRAWS_OR_CLAIMS, ast.unparse(statements[-1])):
        statements.pop()
    is_folded = not statements or tags_of(cell) & {"result", "explorer"}
    end = 0 if is_folded else statements[-1].end_lineno
    code, rest = "\n".join(lines[:end]), "\n".join(lines[end:]).strip()
    folded = rest and _fold("code", "The code behind this", python(rest))
    return code and python(code), _outputs(cell) + folded


def _outputs(cell: Any) -> str:
    shown = (
        output(saved, cell.metadata.get("recording"))
        for saved in cell.outputs
        if "alt" not in saved.get("metadata", {})  # the picture has it already
        and not saved.get("data", {}).get("text/plain", "").startswith("✓ Yours.")
    )
    if "unsaved" in tags_of(cell):
        return "<p><i>Run the notebook to see this output. The book keeps no copy.</i></p>"
    return "".join(f'<div class="output">{each}</div>' for each in shown)
