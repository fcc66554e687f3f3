"""Students' notebooks and downloads, and ways to mark them, for the tests of marking."""

import csv
import io
import zipfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from course_tools.progress import submission
from course_tools.progress.notebooks import exercises_in
from course_tools.workshop.marking import checking
from course_tools.workshop.marking.contents import examined
from course_tools.workshop.marking.download import File
from course_tools.workshop.marking.outputs import shared_among_copies
from course_tools.workshop.marking.owners import Student
from course_utils import cli

RIGHT = "def dot(a, b):\n    return a @ b"
WRONG = "def dot(a, b):\n    return a * b"
SOFTMAX = "def softmax(scores):\n    return scores.softmax(-1)"


def notebook(lesson=0, sets=("dot", "softmax"), **answers):
    """Make a lesson that sets only these exercises, and has these answers, each checked."""
    cells = [new_markdown_cell(f"# {lesson:02} · A lesson"), new_code_cell("import torch")]
    for name, answer in answers.items():
        cells += [new_code_cell(answer), new_code_cell(f"{name} = check({name})")]
    left_out = [name for name in exercises_in(lesson, []) if name not in sets]
    book = new_notebook(cells=cells, metadata={"mha_course": {"left_out": left_out}})
    return nbformat.writes(book).encode()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def write_all(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def marks_in(*paths):
    """Mark one student's files in this process, for speed. Gives {(file, exercise): mark}."""
    submission._statuses_in.cache_clear()
    files = [examined(File(Path(path).name, Path(path)), []) for path in paths]
    worker = SimpleNamespace(ask=lambda request, _: submission.reply_to(**request))
    with mock.patch.object(checking, "new_worker") as new_worker:
        new_worker.return_value.__enter__.return_value = worker
        marks = checking._marks_of(files, 60, None)
    rows = shared_among_copies(Student("ann", files=files), marks)
    return {(file, mark.exercise): mark for file, mark in rows}


def table_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def run_mark(download, *options):
    """Run the command, with its outputs beside the download. Gives the marks and the grades."""
    marks, grades = download.with_name("marks.csv"), download.with_name("grades.csv")
    arguments = [download, "--csv", marks, "--grades", grades, *options]
    assert cli.main(["mark", *map(str, arguments)]) == 0
    return (
        {(row["file"], row["exercise"]): row for row in table_in(marks)},
        {next(iter(row.values())): row for row in table_in(grades)},
    )
