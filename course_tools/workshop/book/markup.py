"""A notebook's Markdown, code and outputs as HTML that needs no network."""

import html
import json
import re
from typing import Any, NamedTuple

import latex2mathml.converter
import mistune
import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from course_utils._atlas_page import fragment_with

_ONLY_IN_JUPYTER = r'(?s)<span class="in-jupyter">.*?</span>'
_EXPLORER = r"^Explorer \((.+?)\)\. "  # how its description starts, with the controls' names


class Section(NamedTuple):
    level: int
    heading: str  # as plain text
    body: str


class _Renderer(mistune.HTMLRenderer):
    def block_code(self, code: str, info: str | None = None) -> str:
        return python(code) if info == "python" else super().block_code(code, info)

    def link(self, text: str, url: str, title: str | None = None) -> str:
        if "://" not in url:  # every page is in one folder
            url = re.sub(r".*?([^/]+)\.(ipynb|md)$", r"\1.html", url)
        return super().link(text, url, title)

    def inline_math(self, text: str) -> str:
        return latex2mathml.converter.convert(text)

    def block_math(self, text: str) -> str:
        """Set a formula in pieces, between which a narrow screen can break the line."""
        pieces = (f"\\displaystyle {piece}" for piece in re.split(r"\\q?quad", text))
        return f'<div class="formula">{"".join(map(self.inline_math, pieces))}</div>'


_markdown = mistune.create_markdown(renderer=_Renderer(escape=False), plugins=["table", "math"])


def markdown(text: str) -> str:
    text = re.sub(_ONLY_IN_JUPYTER, "", text)
    return str(_markdown(re.sub(r"(?ms)^\$\$\s*(.+?)\s*\$\$", r"$$\n\1\n$$", text)))


def python(code: str) -> str:
    return pygments.highlight(code, PythonLexer(), HtmlFormatter())


def text_of(markup: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def sections_of(page: str) -> list[Section]:
    parts = re.split(r"<h([123])>(.*?)</h\1>", page)[1:]
    return [
        Section(int(level), text_of(heading), body)
        for level, heading, body in zip(parts[::3], parts[1::3], parts[2::3])
    ]


def output(saved: Any, recording: dict[str, Any] | None = None) -> str:
    """Show one output. `recording` is for the explorer among its cell's outputs."""
    data, metadata = saved.get("data", {}), saved.get("metadata", {})
    text = html.escape(saved.get("text") or data.get("text/plain", ""))
    if "atlas" in metadata:
        return fragment_with(metadata["atlas"])
    if "image/png" not in data:
        return data.get("text/html") or f"<pre>{text}</pre>"
    if not (controls := re.match(_EXPLORER, text)):
        return image(saved)
    frames = json.dumps(recording).replace("<", "\\u003c")
    return (  # explorers.js puts the controls in place of the caption
        '<figure class="explorer"><figcaption>This is a still picture. In the notebook it '
        f"moves, with controls for: {controls[1].replace('_', ' ')}.</figcaption>{image(saved)}"
        f'<script type="application/json">{frames}</script></figure>'
    )


def image(saved: Any) -> str:
    words = html.escape(re.sub(_EXPLORER, "", saved.data.get("text/plain", "")))
    width = saved.metadata.get("image/png", {}).get("width", "")  # a plain plot has none
    source = f"data:image/png;base64,{saved.data['image/png']}"
    return f'<img src="{source}" alt="{words}" width="{width}">'
