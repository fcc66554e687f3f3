"""Bind the pages into a site. Sphinx and its furo theme add the navigation, search and themes.

Each page goes to Sphinx as real headings, with finished HTML between them.
"""

import os
import re
import tempfile
from pathlib import Path
from typing import Any

import jinja2
from pygments.formatters import HtmlFormatter
from sphinx.application import Sphinx
from sphinx.util.docutils import docutils_namespace

from course_tools.workshop.book import terms
from course_tools.workshop.book.markup import Section, image, markdown, output, sections_of
from course_tools.workshop.book.pages import lesson_page
from course_tools.workshop.book.slides import Slide, deck
from course_tools.workshop.book.talks import talk, with_caption
from course_tools.workshop.handouts import ROUTES, tags_of
from course_tools.workshop.material import MATERIAL
from course_utils._disk import write

MARK = '<meta name="generator" content="mha-course">'
_TITLE = "Multi-head attention, by experiment"
_HERE = Path(__file__).parent
_TEMPLATES = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE / "templates"))
_SETTINGS = {
    "project": _TITLE,
    "html_title": _TITLE,
    "html_theme": "furo",
    "extensions": [
        "sphinx.ext.githubpages",  # or GitHub Pages may leave out _static/
        terms.__name__,
    ],
    "html_search_scorer": str(_HERE / "templates/scorer.js"),
    "templates_path": [str(_HERE / "templates")],
    "html_static_path": [str(_HERE / "static")],
    "html_css_files": ["book.css", "figures.css"],
    "html_js_files": [
        "book.js",
        ("explorers.js", {"defer": "defer"}),
        ("enlarge.js", {"defer": "defer"}),
    ],
    "html_copy_source": False,
    "html_use_index": False,
    "html_show_copyright": False,
    "html_show_search_summary": False,  # which would need a server, and give answers away
    "smartquotes": False,
}


def build_site(lessons: dict[str, list[Any]], site: Path) -> None:
    # On GitHub, its own variables say where this copy of the course is kept.
    address = [os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY")]
    shared = {"mark": MARK, "repository": all(address) and "{}/{}".format(*address)}
    front = _front_matter(lessons) | shared
    with tempfile.TemporaryDirectory() as scratch, docutils_namespace():
        source, cache = Path(scratch) / "source", Path(scratch) / "cache"
        _write_source(lessons, front, source)
        settings = _SETTINGS | {"html_context": shared}
        Sphinx(source, None, site, cache, "html", settings, status=None).build()
    light, dark = (HtmlFormatter(style=name).get_style_defs() for name in ("default", "native"))
    write(site / "_static/code.css", f"{light}\n@media (prefers-color-scheme: dark) {{{dark}}}")
    _write_decks(lessons, front, site)


def _write_source(lessons: dict[str, list[Any]], front: dict[str, Any], source: Path) -> None:
    pages = {stem: sections_of(lesson_page(cells)) for stem, cells in lessons.items()}
    glossary = (MATERIAL / "docs/glossary.md").read_text("utf-8")
    taught = list(terms.places_taught(glossary, pages))
    pages["glossary"] = sections_of(markdown(terms.with_links(glossary, pages)))
    pages["shapes"] = sections_of(markdown((MATERIAL / "docs/shapes.md").read_text("utf-8")))
    pages["index"] = sections_of(_TEMPLATES.get_template("front.html").render(front))
    for name, sections in pages.items():
        text = ""
        for number, section in enumerate(sections):
            here = [term for term, place in taught if place == (name, section.heading)]
            write(source / (file := f"{name}.{number}.html"), section.body)
            text += _including(file, section, here)
        if name == "index":
            text += _TEMPLATES.get_template("contents.rst").render(front)
        write(source / f"{name}.rst", text)


def _including(file: str, section: Section, taught: list[str]) -> str:
    """Give a section in reStructuredText: its heading, its terms, and the file of its HTML."""
    title = re.sub(r"[*`|_\\]", r"\\\g<0>", section.heading)
    underline = "=-~"[section.level - 1] * 2 * len(title)
    targets = "".join(f".. taught:: {term}\n\n" for term in taught)
    return f"\n{title}\n{underline}\n\n{targets}.. raw:: html\n   :file: {file}\n\n"


def _write_decks(lessons: dict[str, list[Any]], front: dict[str, Any], site: Path) -> None:
    page = _TEMPLATES.get_template("slides.html")
    for stem, cells in lessons.items():
        title = cells[0].source.splitlines()[0].removeprefix("# ")
        slides = list(deck(cells))
        write(
            site / f"{stem}.slides.html",
            page.render(title=title, home=stem, mark=MARK, slides=slides),
        )
    for route, title in ROUTES.items():
        opening = _TEMPLATES.get_template("talk_opening.html").render(title=title)
        slides = [
            Slide("A workshop", opening),
            *talk(list(lessons.values()), route),
            *_ending(route, front),
        ]
        write(
            site / f"{route}.slides.html",
            page.render(title=title, home="index", mark=MARK, slides=slides),
        )


def _ending(route: str, front: dict[str, Any]) -> list[Slide]:
    ending: Any = _TEMPLATES.get_template("talk_ending.html").module
    bodies = [
        with_caption(front["cut"], ending.answer()),
        ending.takeaways(route),
        ending.onwards(route, front["stem_of"]),
    ]
    return [Slide("To finish", body) for body in bodies]


def _front_matter(lessons: dict[str, list[Any]]) -> dict[str, Any]:
    """Take the parts and paths from the README, and the pictures from the lessons."""
    readme = (MATERIAL / "README.md").read_text("utf-8")
    row = r"(?m)^\| (\d\d) \| (.+?) \| (.+?) \| (.*?) ?\|"
    parts = re.findall(r"(?ms)^### (Part [^\n]+)(.+?)(?=^##)", readme)
    every_cell = [cell for cells in lessons.values() for cell in cells]
    outputs = (saved for cell in every_cell for saved in cell.get("outputs", []))
    uncut, cut = _layer_before_and_after(every_cell)
    return {
        "title": _TITLE,
        "stem_of": {stem[:2]: stem for stem in lessons},
        "parts": {part: re.findall(row, table) for part, table in parts},
        "paths": re.findall(r"(?m)^- \*\*(.+):\*\* (\d\d.+)", readme),
        "routes": ROUTES,
        "atlas": next(output(each) for each in outputs if "atlas" in each.get("metadata", {})),
        "uncut": uncut,
        "cut": cut,
    }


def _layer_before_and_after(cells: list[Any]) -> tuple[str, str]:
    """Give the uncut layer, which is the picture before the README's, and then that one."""
    drawing = [cell for cell in cells if tags_of(cell) & {"picture", "readme-figure"}]
    at = next(n for n, cell in enumerate(drawing) if "readme-figure" in tags_of(cell))
    return image(drawing[at - 1].outputs[0]), image(drawing[at].outputs[0])
