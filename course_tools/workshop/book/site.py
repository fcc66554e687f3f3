"""Bind the pages into a site. Sphinx and its furo theme add the navigation, search and themes.

Each page goes to Sphinx as real headings, with finished HTML between them.
"""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import jinja2
from docutils.nodes import make_id
from pygments.formatters import HtmlFormatter
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from course_tools.workshop.book.markup import markdown, output, text_of
from course_tools.workshop.book.pages import lesson_page
from course_tools.workshop.book.slides import deck
from course_tools.workshop.book.vocabulary import GLOSSARY_ROW, pattern_for
from course_tools.workshop.handouts import ROUTES, on_route, tags_of
from course_tools.workshop.material import MATERIAL
from course_utils._disk import write

MARK = '<meta name="generator" content="mha-course">'
_TITLE = "Multi-head attention, by experiment"
_HERE = Path(__file__).parent
_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE / "templates"))
_HEADING = r"<h([123])>(.*?)</h\1>"
_SETTINGS = {
    "project": _TITLE,
    "html_title": _TITLE,
    "html_theme": "furo",
    "extensions": ["sphinx.ext.githubpages"],  # or GitHub Pages may leave out _static/
    "templates_path": [str(_HERE / "templates")],
    "html_static_path": [str(_HERE / "static")],
    "html_css_files": ["book.css", "explorers.css"],
    "html_js_files": ["book.js", ("explorers.js", {"defer": "defer"})],
    "html_copy_source": False,
    "html_use_index": False,
    "html_show_copyright": False,
    "html_show_search_summary": False,  # which would need a server, and give answers away
    "smartquotes": False,
}


def build_site(lessons: dict[str, list[Any]], site: Path) -> None:
    pages = {stem: lesson_page(cells) for stem, cells in lessons.items()}
    pages["glossary"] = markdown(_glossary(pages))
    pages["shapes"] = markdown((MATERIAL / "docs/shapes.md").read_text("utf-8"))
    every_cell = [cell for cells in lessons.values() for cell in cells]
    # On GitHub, its own variables say where this copy of the course is kept.
    address = [os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY")]
    shared = {"mark": MARK, "repository": all(address) and "{}/{}".format(*address)}
    front = _front_matter(list(lessons), every_cell) | shared
    pages["index"] = _TEMPLATES.get_template("front.html").render(front)
    with tempfile.TemporaryDirectory() as scratch, docutils_namespace():
        source = Path(scratch) / "source"
        for name, page in pages.items():
            text = _sections(name, page, source)
            contents = _TEMPLATES.get_template("contents.rst").render(front) * (name == "index")
            write(source / f"{name}.rst", text + contents)
        settings = _SETTINGS | {"html_context": shared}
        Sphinx(
            source, None, site, Path(scratch) / "cache", "html", settings, status=None
        ).build()

    light, dark = (HtmlFormatter(style=name).get_style_defs() for name in ("default", "native"))
    write(site / "_static/code.css", f"{light}\n@media (prefers-color-scheme: dark) {{{dark}}}")
    for name, cells in (lessons | {r: on_route(every_cell, r) for r in ROUTES}).items():
        title = ROUTES.get(name) or cells[0].source.splitlines()[0].lstrip("# ")
        about = {"title": title, "home": name if name in lessons else "index", "mark": MARK}
        slides = _TEMPLATES.get_template("slides.html").render(about, slides=deck(cells))
        write(site / f"{name}.slides.html", slides)


def _sections(name: str, page: str, source: Path) -> str:
    """Write the HTML under each heading to a file, and give the text that includes them."""
    parts, text = re.split(_HEADING, page)[1:], ""
    for number, (level, heading, body) in enumerate(zip(parts[::3], parts[1::3], parts[2::3])):
        title = re.sub(r"[*`|_\\]", r"\\\g<0>", text_of(heading))
        text += f"\n{title}\n{'=-~'[int(level) - 1] * 2 * len(title)}\n\n"
        text += f".. raw:: html\n   :file: {name}.{number}.html\n\n"
        write(source / f"{name}.{number}.html", body)
    return text


def _glossary(pages: dict[str, str]) -> str:
    """Link each term to the sections that introduce it."""

    def link(term: str, number: str) -> str:
        stem = next(stem for stem in pages if stem.startswith(number))
        use = pattern_for(term)
        found = re.search(f"<strong>{use}", pages[stem]) or re.search(use, pages[stem])
        headings = re.findall(_HEADING, pages[stem][: found.end() if found else 0])
        anchor = make_id(text_of(headings[-1][1])) if headings else ""
        return f"[{number}]({stem}.html#{anchor})"

    def linked(row: re.Match) -> str:
        links = (link(row[1], number) for number in row[3].split(", "))
        return f"| {row[1]} | {row[2]} | {', '.join(links)} |"

    return re.sub(GLOSSARY_ROW, linked, (MATERIAL / "docs/glossary.md").read_text("utf-8"))


def _front_matter(stems: list[str], cells: list[Any]) -> dict[str, Any]:
    """Take the parts and paths from the README, and two pictures from the lessons."""
    readme = (MATERIAL / "README.md").read_text("utf-8")
    row = r"(?m)^\| (\d\d) \| (.+?) \| (.+?) \| (.*?) ?\|"
    parts = re.findall(r"(?ms)^### (Part [^\n]+)(.+?)(?=^##)", readme)
    outputs = (saved for cell in cells for saved in cell.get("outputs", []))
    return {
        "title": _TITLE,
        "stem_of": {stem[:2]: stem for stem in stems},
        "parts": {part: re.findall(row, table) for part, table in parts},
        "paths": re.findall(r"(?m)^- \*\*(.+):\*\* (\d\d.+)", readme),
        "routes": ROUTES,
        "atlas": next(
            output(saved) for saved in outputs if "atlas" in saved.get("metadata", {})
        ),
        "figure": next(output(c.outputs[0]) for c in cells if "readme-figure" in tags_of(c)),
    }
