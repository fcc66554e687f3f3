"""Tell a lesson as it was built from one that someone has worked in.

The build names each cell after its text, and Jupyter keeps those names when the text changes.
"""

import hashlib
import json
from pathlib import Path
from typing import Any


def name_of_cell(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:10]


def cells_in(path: Path) -> list[dict[str, Any]]:
    """Read a notebook's cells. Any other file has none."""
    try:
        cells = json.loads(path.read_bytes())["cells"]
        return [cell | {"source": "".join(cell["source"])} for cell in cells]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def is_as_built(cell: dict[str, Any]) -> bool:
    return cell.get("id", "").startswith(name_of_cell(cell["source"]))


def is_edited(path: Path) -> bool:
    cells = cells_in(path)
    return path.exists() and not (cells and all(map(is_as_built, cells)))


def is_worked_in(path: Path) -> bool:
    """Say whether it was edited, or is a learner edition that was run and saved."""
    was_run = any(cell.get("outputs") for cell in cells_in(path))
    return is_edited(path) or (was_run and path.parent.name != "solutions")


def began_as(path: Path, version: bytes) -> bool:
    """Say whether every cell of `version` is in this notebook, however edited since."""
    try:
        names = {cell["id"] for cell in json.loads(version)["cells"]}
    except (ValueError, KeyError, TypeError):
        return False
    return names <= {cell.get("id") for cell in cells_in(path)}
