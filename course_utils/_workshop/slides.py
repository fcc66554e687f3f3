"""A lesson's slides: its own opening, predictions, figures, tables, quizzes and takeaways."""

import html
import re
from collections.abc import Iterator
from typing import Any

from course_utils._workshop.rendering import markdown, output

_ON_A_SLIDE = {"title", "predict", "diagram", "quiz", "takeaways"}
_KEYS = """<script>
addEventListener("keydown", (event) => {
  const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const slides = document.querySelectorAll("section");
  slides[Math.round(scrollY / innerHeight) + step]?.scrollIntoView();
});
</script>"""


def deck(cells: list[Any]) -> str:
    slides = list(_slides(cells))
    sections = (
        f"<section><header>{html.escape(part)} · {n}/{len(slides)}</header>{body}</section>"
        for n, (part, body) in enumerate(slides, 1)
    )
    return "\n".join([*sections, _KEYS])


def _slides(cells: list[Any]) -> Iterator[tuple[str, str]]:
    """(the part of the lesson, HTML)"""
    part = "Arrow keys move"
    for cell in cells:
        if cell.cell_type == "markdown":
            for heading in re.findall(r"(?m)^## (.+)", cell.source):
                part = heading.replace("*", "").replace("`", "")
        if _ON_A_SLIDE & set(cell.metadata.get("tags", [])):
            yield part, markdown(cell.source)
        for saved in cell.get("outputs", []):
            data = saved.get("data", {})
            if "image/png" in data or data.get("text/html", "").startswith("<table"):
                yield part, output(saved)
