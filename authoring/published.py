"""Compare a notebook with its source, and tell an edit to the course from a learner's work.

Work that is not committed is a learner's own. In CI there is no learner, so all of it counts.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from authoring.editions import ROOT, edition, notebook_path
from course_tools.notebook_checks import changed_lines
from course_tools.workshop.cell_ids import is_worked_in, name_of_cell


def is_in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def committed(path: Path) -> str | None:
    """Give the file's text in the last commit, or None if git has no such file."""
    if shutil.which("git") is None:  # the course may have come as a zip
        return None
    command = ["git", "show", f"HEAD:./{path.name}"]
    shown = subprocess.run(command, cwd=path.parent, capture_output=True)
    return None if shown.returncode else shown.stdout.decode()


def published(lesson: Path, worked: bool) -> NotebookNode | None:
    """Read the edition that learners are given: the file, less any learner's work in it.

    None means that there is such work, and no commit to say what lies under it.
    """
    path = notebook_path(lesson, worked)
    if is_in_ci() or not is_worked_in(path):
        return nbformat.read(path, as_version=4)
    text = committed(path)
    return None if text is None else nbformat.reads(text, as_version=4)


def difference(notebook: NotebookNode, lesson: Path, worked: bool) -> str:
    """Say how a notebook differs from what its source builds, and what to do, or nothing."""
    built = edition(lesson, worked)
    changes = changed_lines(_sentences(built), _sentences(notebook))
    if not changes:
        changes = changed_lines(_labels(built), _labels(notebook))
    if not changes and not worked and any(cell.get("outputs") for cell in notebook.cells):
        changes = ["  + saved outputs, which a learner edition must not have"]
    if not changes:
        return ""
    name, source = (
        path.relative_to(ROOT).as_posix() for path in (notebook_path(lesson, worked), lesson)
    )
    return "\n".join(
        [
            f"{name} (+) is not what its source builds (-):",
            *changes,
            f"To keep an edit to the notebook, make it in {source}, which JupyterLab opens "
            "with a right click, Open With, Notebook.",
            f"Then run: python -m authoring.build {lesson.name[:2]}",
        ]
    )


def _sentences(notebook: NotebookNode) -> list[str]:
    return [part for cell in notebook.cells for part in re.split(r"\n|(?<=\.) ", cell.source)]


def _labels(notebook: NotebookNode) -> list[str]:
    return [
        f"{cell.cell_type} cell {name_of_cell(cell.source)}, with the id {cell.get('id')} and "
        f"the metadata {json.dumps(cell.metadata, sort_keys=True)}"
        for cell in notebook.cells
    ]
