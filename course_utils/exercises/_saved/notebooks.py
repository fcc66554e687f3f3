"""Find a lesson's saved notebooks, and read their code."""

import ast
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from course_utils.exercises._catalog import NOTEBOOKS


@dataclass(frozen=True)
class Notebook:
    name: str
    cells: list[dict[str, Any]] | None  # None if the file is damaged

    def code(self) -> list[tuple[str, str]]:
        """Each code cell's source, and the text of its saved output."""
        cells = (cell for cell in self.cells or [] if cell["cell_type"] == "code")
        return [(cell["source"], _text_of(cell.get("outputs", []))) for cell in cells]


def notebooks_of(lesson: int) -> list[Notebook]:
    """Those in the current folder: the lesson's own, then its copies, the newest first.

    A copy's name or its first heading starts with the lesson's number.
    """
    found = []
    for path in Path().glob("*.ipynb"):
        number = re.match(r"(\d\d)_", path.name)
        if number and int(number[1]) != lesson:
            continue
        notebook = _read(path)
        heading = notebook.cells[0]["source"] if notebook.cells else ""
        if number or heading.startswith(f"# {lesson:02} "):
            age = -path.stat().st_mtime if notebook.cells else 0
            found.append((path.stem != NOTEBOOKS[lesson], age, path.name, notebook))
    return [notebook for *_, notebook in sorted(found)]


def _read(path: Path) -> Notebook:
    try:
        cells = [
            cell | {"cell_type": cell["cell_type"], "source": "".join(cell["source"])}
            for cell in json.loads(path.read_bytes())["cells"]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return Notebook(path.name, None)
    return Notebook(path.name, cells)


def _text_of(outputs: list[dict[str, Any]]) -> str:
    texts = (output.get("data", {}).get("text/plain", "") for output in outputs)
    return "\n".join("".join(text) for text in texts)


def statements_in(source: str) -> list[ast.stmt] | None:
    """A cell's top-level statements, as Jupyter reads them, or None if it does not parse."""
    from IPython.core.inputtransformer2 import TransformerManager

    # These magics run the rest of the cell as usual.
    source = re.sub(r"\A\s*%%(time|capture|prun)\b.*", "", source)
    try:
        return ast.parse(TransformerManager().transform_cell(source)).body
    except (SyntaxError, ValueError):
        return None
