"""A route's talk, from the slides that its lessons write for it.

A worked cell's metadata may have "talk": [{"words": Markdown, "routes": [...]}].
Each is a slide. The last shows the cell as well, unless that is plain prose.
"""

import base64
import io
import re
from collections.abc import Iterator
from typing import Any

from PIL import Image

from course_tools.workshop.book.markup import markdown
from course_tools.workshop.book.slides import Slide, code, figures, printed, without_docstrings
from course_tools.workshop.handouts import tags_of

_NARROWEST_ABOVE_ITS_WORDS = 1.9  # width over height. A taller picture is larger beside them.


def talk(lessons: list[list[Any]], route: str) -> Iterator[Slide]:
    for cells in lessons:
        if bodies := [body for cell in cells for body in _slides_of(cell, route)]:
            title = cells[0].source
            part = title.splitlines()[0].removeprefix("# ")
            yield from (Slide(part, body) for body in [markdown(title), *bodies])


def _slides_of(cell: Any, route: str) -> Iterator[str]:
    slides = cell.metadata.get("talk", [])
    for slide in slides:
        if route in slide["routes"]:
            words = markdown(slide["words"])
            yield _showing(cell, words) if slide is slides[-1] else words


def _showing(cell: Any, words: str) -> str:
    tags = tags_of(cell)
    if "exercise" in tags:
        solution = code(without_docstrings(cell.source))
        fold = f'<details class="solution"><summary>A solution</summary>{solution}</details>'
        return words + code(cell.metadata.task) + fold
    if tags & {"predict", "quiz"}:
        return words + markdown(cell.source)
    if "diagram" in tags:
        return with_caption(markdown(cell.source), words)
    if shown := list(figures(cell)):
        return with_caption(shown[-1], words)
    if cell.cell_type == "code":
        return f'{words}<div class="printed">{printed(cell)}</div>'
    return words


def with_caption(figure: str, words: str) -> str:
    layout = "above"
    if png := re.search(r'data:image/png;base64,([^"]+)', figure):
        width, height = Image.open(io.BytesIO(base64.b64decode(png[1]))).size
        if width / height < _NARROWEST_ABOVE_ITS_WORDS:
            layout = "beside"
    return f'<div class="shown {layout}">{figure}<div class="caption">{words}</div></div>'
