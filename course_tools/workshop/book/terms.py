"""Find the section that teaches each term of the glossary, for its links and for the search.

It is also a Sphinx extension, whose directive `taught` lists a term in the search.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from docutils.nodes import make_id
from sphinx.application import Sphinx

from course_tools.workshop.book.markup import Section, text_of

_ROW = r"(?m)^\| (?P<term>[^|]+) \| (?P<meaning>[^|]+) \| (?P<lessons>\d\d(?:, \d\d)*) \|$"
_BOLD_IN_MARKDOWN, _BOLD_IN_HTML = r"\*\*(.+?)\*\*", r"<strong>(.+?)</strong>"
Pages = dict[str, list[Section]]


class Place(NamedTuple):
    page: str
    heading: str


def setup(app: Sphinx) -> None:
    app.add_crossref_type("taught", "taught", objname="taught")


def with_links(glossary: str, pages: Pages) -> str:
    """Make each lesson's number in the glossary a link to the section."""

    def link(term: str, number: str) -> str:
        place = _place_of(term, number, pages)
        return f"[{number}]({place.page}.html#{make_id(place.heading)})"

    def linked(row: re.Match) -> str:
        links = (link(row["term"], number) for number in row["lessons"].split(", "))
        return f"| {row['term']} | {row['meaning']} | {', '.join(links)} |"

    return re.sub(_ROW, linked, glossary)


def places_taught(glossary: str, pages: Pages) -> Iterator[tuple[str, Place]]:
    """Yield each term once, then those that are only in bold inside another's meaning."""
    rows = list(re.finditer(_ROW, glossary))
    for row in rows:
        yield row["term"].replace("`", ""), _place_of(row["term"], row["lessons"][:2], pages)
    known = {row["term"].lower() for row in rows}
    for row in rows:
        for term in re.findall(_BOLD_IN_MARKDOWN, row["meaning"]):
            lessons = reversed(row["lessons"].split(", "))
            places = (_in_bold(_names(term), _page(number, pages), pages) for number in lessons)
            if term.lower() not in known and (place := next(filter(None, places), None)):
                yield term[0].upper() + term[1:], place


def _page(number: str, pages: Pages) -> str:
    return next(page for page in pages if page.startswith(number))


def _place_of(term: str, number: str, pages: Pages) -> Place:
    """Choose the section that has the term in bold, or else the first that mentions it."""
    page, names = _page(number, pages), _names(term)
    if place := _in_bold(names, page, pages):
        return place
    for section in pages[page]:
        words = _plain(text_of(f"{section.heading} {section.body}"))
        if any(f" {name}" in f" {words}" for name in names):
            return Place(page, section.heading)
    return Place(page, pages[page][0].heading)


def _in_bold(names: list[str], page: str, pages: Pages) -> Place | None:
    """Look for the whole name, and then for an overlap, as of "head" with "attention head"."""
    bold = [
        (_plain(text_of(words)), Place(page, section.heading))
        for section in pages[page]
        for words in re.findall(_BOLD_IN_HTML, section.body)
    ]
    whole = (place for words, place in bold if words in names)
    overlapping = (
        place
        for words, place in bold
        if any(f" {words} " in f" {name} " or f" {name} " in f" {words} " for name in names)
    )
    return next(whole, None) or next(overlapping, None)


def _names(term: str) -> list[str]:
    """Split a term such as "Rotary positions (RoPE)" into the names that it goes by."""
    return [_plain(name) for name in re.split(r", | \(", term)]


def _plain(words: str) -> str:
    """Drop case, punctuation and the commonest endings, so that "Queries" equals "query"."""
    return " ".join(
        re.sub(r"(?<=\w{3})(ie|ing|ion|ed|e|y)?s?$", "", word)
        for word in re.findall(r"\w+", words.lower())
    )
