"""Find a lesson's saved notebooks, and read their code and the cards that they show."""

import functools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from course_tools.exercises.catalogue import EXERCISES, NOTEBOOKS
from course_tools.grader.reload import Statement, parsed, statements_in

# Every release ends a worked lesson with this link, and later ones open it with the banner.
_SIGNS_OF_THE_WORKED_EDITION = ("[Learner edition](../", "**This is the worked edition,**")


@dataclass
class Notebook:
    """A saved notebook: each code cell's source, and the text of each of its outputs."""

    name: str
    code: list[str] = field(default_factory=list)
    cards: list[list[str]] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)
    heading: str = ""
    left_out: frozenset[str] = frozenset()  # the exercises that its route or edition lacks
    is_worked: bool = False
    is_damaged: bool = False

    @functools.cached_property
    def statements(self) -> list[Statement]:
        return statements_in(self.code, EXERCISES)

    def broken_definition_of(self, name: str) -> tuple[str, str | None] | None:
        """Say what is wrong with a cell that should define this, and on which line if known."""
        defines_it = re.compile(rf"(?m)(def|class|import)\s+{name}\b|^{name} *=(?! *check)")
        for cell in filter(defines_it.search, self.code):
            if parsed(cell) is None:
                return "has a syntax error", _line_at_fault(cell)
        unfenced = (text for text in self.prose if "```" not in text)
        if any(re.search(rf"(?m)^(def|class) +{name}\b", text) for text in unfenced):
            return "is Markdown or raw text, and not code", None
        return None


def _line_at_fault(cell: str) -> str | None:
    try:
        compile(re.sub(r"(?m)^[%!].*", "", cell), "", "exec")
    except SyntaxError as error:
        return "".join(cell.split("\n")[(error.lineno or 1) - 1 :][:1]).strip()
    return None


def read_notebook(path: Path) -> Notebook:
    try:
        saved = json.loads(path.read_bytes())
        if "worksheets" in saved:  # format 3, which is rare enough not to load nbformat for
            import nbformat

            saved = nbformat.reads(json.dumps(saved), as_version=4)
        texts = ["".join(cell["source"]) for cell in saved["cells"]]
        book = Notebook(path.name, heading="".join(texts[:1]))
        for cell, text in zip(saved["cells"], texts):
            if cell["cell_type"] == "code":
                shown = (output.get("data", {}) for output in cell.get("outputs", []))
                book.code.append(text)
                book.cards.append(["".join(data.get("text/plain", "")) for data in shown])
            else:
                book.prose.append(text)
                book.is_worked |= any(sign in text for sign in _SIGNS_OF_THE_WORKED_EDITION)
        about = saved.get("metadata", {}).get("mha_course", {})
        new = (name for name, exercise in EXERCISES.items() if exercise.is_new)
        predates = (name for name in new if name not in "\n".join(book.code))
        book.left_out = frozenset([*about.get("left_out", []), *predates])
    except Exception:  # any file at all may be handed in
        return Notebook(path.name, is_damaged=True)
    return book


def notebooks_of(lesson: int) -> list[Notebook]:
    """Read those in the current folder: the lesson's own, then its copies, the newest first.

    A copy's name or its first heading starts with the lesson's number. A copy of the worked
    edition is not the learner's work, and is left out.
    """
    found = []
    for path in Path().glob("*.ipynb"):
        number = re.match(r"(\d\d)_", path.name)
        if number and int(number[1]) != lesson:
            continue
        book, is_a_copy = read_notebook(path), path.stem != NOTEBOOKS[lesson]
        is_of_the_lesson = number or book.heading.startswith(f"# {lesson:02} ")
        if is_of_the_lesson and not (is_a_copy and book.is_worked):
            age = 0 if book.is_damaged else -path.stat().st_mtime
            found.append((is_a_copy, age, path.name, book))
    return [book for *_, book in sorted(found)]
