"""Keep a book's recordings from one export to the next, for each lesson that has not changed.

Beside its pictures, a lesson has `_frames/<name>.json`, which is
{"format": 1, "lesson": digest, "recordings": [one for each code cell, or null]}.
"""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from course_tools.workshop.delivery import digest
from course_utils._disk import write

FOLDER = "_frames"


def restore(stem: str, cells: list[Any], book: Path) -> None:
    """Give the lesson's cells their recordings from an earlier export, if those still hold."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads((book / FOLDER / f"{stem}.json").read_bytes())
        if (saved["format"], saved["lesson"]) == (1, _version_of(cells)):
            for cell, recording in zip(_code(cells), saved["recordings"]):
                if recording and all((book / name).exists() for name in _pictures(recording)):
                    cell.metadata.setdefault("recording", recording)


def save(stem: str, cells: list[Any], site: Path) -> None:
    recordings = [cell.metadata.get("recording") for cell in _code(cells)]
    if any(recordings):
        saved = {"format": 1, "lesson": _version_of(cells), "recordings": recordings}
        write(site / FOLDER / f"{stem}.json", json.dumps(saved))


def pictures_in_use(lessons: dict[str, list[Any]]) -> Iterator[str]:
    for cells in lessons.values():
        for cell in cells:
            if "recording" in cell.metadata:
                yield from _pictures(cell.metadata.recording)


def _pictures(recording: dict[str, Any]) -> list[str]:
    return [name for name, _, _ in recording["frames"]]


def _code(cells: list[Any]) -> list[Any]:
    return [cell for cell in cells if cell.cell_type == "code"]


def _version_of(cells: list[Any]) -> str:
    """Sum up the code and its saved outputs, which also change when the figures' style does."""
    return digest(json.dumps([(cell.source, cell.outputs) for cell in _code(cells)]).encode())
