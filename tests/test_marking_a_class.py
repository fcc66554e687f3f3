"""The command `mark`, from a class's download to its tables and pages."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import nbformat
import pytest

from authoring.editions import LESSONS, ROOT, edition, notebook_path, tagged
from course_tools.grader import verdict
from course_utils import cli
from tests.handing_in import (
    RIGHT,
    SOFTMAX,
    WRONG,
    marks_in,
    notebook,
    run_mark,
    table_in,
    write_all,
    zipped,
)

NOT_REBUILT = "import not_installed\ndot = lambda a, b: not_installed.dot(a, b)"


def hand_in(path, answer, lesson=0):
    """Save the real lesson, with this in the cell of the exercise that it names."""
    book = edition(LESSONS[lesson], worked=False)
    cells = tagged(book.cells, "exercise")
    next(cell for cell in cells if re.findall(r"\w+", cell.source)[1] in answer).source = answer
    nbformat.write(book, path)
    return path


def statuses(path):
    return {exercise: mark.status for (_, exercise), mark in marks_in(path).items()}


def test_a_class_is_marked_and_one_bad_file_costs_only_its_own_rows(tmp_path, capsys):
    released = ROOT / "tests/released/b2535c3/course/notebooks/01_one_head.ipynb"
    files = {
        "group é/final (2).IPYNB": notebook(dot=RIGHT).replace(b"# 00", b"Mine"),
        "=SUM(A1).ipynb": notebook(dot=WRONG),
        ".ipynb_checkpoints/old.ipynb": notebook(dot=WRONG),
        "damaged.ipynb": b'{"cells": [',
        "01_one_head.ipynb": released.read_bytes(),
        "roster.xlsx": b"",
    }
    marks, _ = run_mark(write_all(tmp_path / "week 1", files), "--lessons", 0, 1)
    wanted = {
        ("01_one_head.ipynb", "attention"): "correct",
        ("01_one_head.ipynb", "one_head"): "wrong",
        ("'=SUM(A1).ipynb", "dot"): "wrong",
        ("'=SUM(A1).ipynb", "softmax"): "unattempted",
        ("damaged.ipynb", ""): "unreadable",
        ("group é/final (2).IPYNB", "dot"): "correct",
        ("roster.xlsx", ""): "not a notebook",
    }
    found = {key: row["status"] for key, row in marks.items()}
    assert {file for file, _ in found} == {file for file, _ in wanted}
    assert found.items() >= wanted.items()
    assert marks["'=SUM(A1).ipynb", "dot"]["line"] == "return a * b"
    said = capsys.readouterr().out
    assert "[4/4]" in said
    assert "1  queries and keys swapped, in one_head (lesson 01)" in said


def test_an_edited_table_is_kept(tmp_path):
    write_all(tmp_path, {"ann.ipynb": b"damaged", "marks.csv": b"mine"})
    assert cli.main(["mark", str(tmp_path), "--csv", str(tmp_path / "marks.csv")]) == 0
    assert (tmp_path / "marks.csv").read_text() == "mine"
    assert [row["status"] for row in table_in(tmp_path / "marks.new.csv")] == ["unreadable"]


@pytest.mark.parametrize(
    "answer",
    [
        "from course_utils.core import dot",
        "from course_utils import core\ndef dot(a, b):\n    return core.dot(b, a) + 0",
        "def dot(a, b):\n    import course_utils.core as c\n    return getattr(c, 'd' + "
        "'ot')(a, b)",
        "dot = recall('dot')",
    ],
)
def test_an_answer_that_calls_the_reference_is_flagged(answer, tmp_path):
    assert statuses(hand_in(tmp_path / "a.ipynb", answer))["dot"] == "calls the reference"


def test_a_class_that_only_inherits_the_reference_is_flagged(tmp_path):
    answer = (
        "from course_utils import core\nclass MultiHeadAttention(core.MultiHeadAttention): ..."
    )
    found = statuses(hand_in(tmp_path / "a.ipynb", answer, lesson=13))
    assert found["MultiHeadAttention"] == "calls the reference"


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_solved_lesson_is_all_correct(lesson, tmp_path):
    book = nbformat.read(notebook_path(lesson, worked=True), as_version=4)
    book.cells.remove(*tagged(book.cells, "banner"))
    book.cells.remove(*tagged(book.cells, "links"))
    nbformat.write(book, tmp_path / "solved.ipynb")
    assert set(statuses(tmp_path / "solved.ipynb").values()) == {"correct"}


def test_a_wrong_answer_is_diagnosed_once_however_many_ways_it_is_tried(tmp_path, monkeypatch):
    explain = mock.Mock(wraps=verdict.explain)
    monkeypatch.setattr(verdict, "explain", explain)
    marks = marks_in(hand_in(tmp_path / "ann.ipynb", WRONG))
    assert marks["ann.ipynb", "dot"].line == "return a * b"
    assert explain.call_count == 1


def test_an_endless_loop_is_wrong_and_costs_no_answer_that_calls_it(tmp_path):
    calls_it = SOFTMAX.replace("return", "dot(torch.ones(2), torch.ones(2))\n    return")
    endless = "def dot(a, b):\n    while True:\n        a = a + 0"
    write_all(tmp_path, {"a.ipynb": notebook(dot=endless, softmax=calls_it)})
    assert statuses(tmp_path / "a.ipynb") == {"dot": "wrong", "softmax": "correct"}


def test_the_worked_edition_earns_no_marks():
    assert statuses(notebook_path(LESSONS[1], worked=True)) == {"": "worked edition"}


def test_a_route_is_marked_on_the_exercises_that_it_sets(tmp_path):
    assert cli.main(["start", str(tmp_path), "--no-launch", "--route", "3h"]) == 0
    for path in tmp_path.glob("notebooks/0*.ipynb"):
        stubs = tagged(nbformat.read(path, as_version=4).cells, "exercise")
        wanted = {re.findall(r"\w+", cell.source)[1]: "unattempted" for cell in stubs}
        assert statuses(path) == (wanted or {"": "no exercises"})


def test_a_folder_with_no_notebook_is_explained(tmp_path, capsys):
    assert cli.main(["mark", str(tmp_path), "--csv", str(tmp_path / "marks.csv")]) == 1
    assert "There is nothing in" in capsys.readouterr().err


def test_a_canvas_zip_gives_every_student_a_grade_or_a_blank_and_a_page(tmp_path, capsys):
    own = {
        "work/00.ipynb": notebook(dot=WRONG + "  # <script>alert(1)</script>"),
        "work/03.ipynb": notebook_path(LESSONS[3], False).read_bytes(),
    }
    members = {
        "leeann_11_900_00_start_here-1.ipynb": notebook(dot=RIGHT),
        "leeann_11_901_00_start_here.new.ipynb": notebook(),
        "raybob_12_700_own.zip": zipped(own),
        "kimcy_LATE_13_701_hw.ipynb.txt": notebook(dot=NOT_REBUILT, softmax=SOFTMAX),
        "<b>dee\x1b[2J_14_link.html": "<html>",
        "oeve_15_702_hw.ipynb": "damaged",
    }
    (download := tmp_path / "submissions.zip").write_bytes(zipped(members))
    marks, grades = run_mark(download, "--lessons", 0, "--feedback", tmp_path / "pages")
    assert marks["raybob_12_700_own.zip/work/03.ipynb", ""]["status"] == "not set"
    assert marks["leeann_11_901_00_start_here.new.ipynb", "dot"]["status"] == "correct"
    scores = {row["id"]: (row["score"], row["out_of"]) for row in grades.values()}
    blank = dict.fromkeys(["13", "14", "15"], ("", "2"))
    assert scores == {"11": ("1", "2"), "12": ("0", "2"), **blank}
    said = capsys.readouterr().out
    assert "1   20%  dot (lesson 00), and 1 could not be checked" in said
    listed = said.partition("Left blank, to mark by hand:\n")[2]
    assert re.findall(r"(?m)^  (.+?):", listed) == ["<b>dee\\x1b[2J", "kimcy", "oeve"]
    assert "\x1b" not in said

    pages = {p.name.split()[1]: p.read_text("utf-8") for p in tmp_path.glob("pages/*.html")}
    assert len(pages) == 5
    for words in ["✗ Not yet: ", "return a * b", "Hint:", "&lt;script&gt;"]:
        assert words in pages["12"]
    assert not any("<script" in page or "<b>dee" in page for page in pages.values())
    assert "You passed 1 of 2" in pages["11"]
    assert "not_installed" in pages["13"] and "You passed" not in pages["13"]


def test_a_moodle_download_fills_its_worksheet_in_a_locale_with_no_accents(tmp_path):
    worksheet = (
        "Identifier,Full name,Grade,Maximum grade\r\n"
        "Participant 7,Zoë K,{},5.00\r\nParticipant 8,Al B,,5.00\r\n"
    )
    files = {
        "class/Zoë K_7_assignsubmission_file/a.ipynb": notebook(dot=RIGHT),
        "class/Al B_8_assignsubmission_file/a.ipynb": notebook(dot=NOT_REBUILT),
        "export.csv": worksheet.format("").encode(),
    }
    options = "mark class --csv m.csv --into export.csv --grades g.csv --feedback pages"
    done = subprocess.run(
        [sys.executable, "-m", "course_utils.cli", *options.split()],
        cwd=write_all(tmp_path, files),
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert (tmp_path / "g.csv").read_bytes() == worksheet.format("2.5").encode("utf-8-sig")
    assert (tmp_path / "pages/Zoë K 7 feedback.html").exists()


def test_one_notebook_is_marked_even_if_no_output_can_be_written(tmp_path, monkeypatch, capsys):
    def locked(draft, target, replace=Path.replace):
        if target.name == "grades.csv":
            raise PermissionError(13, "Open in Excel")
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", locked)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    one = hand_in(tmp_path / "one.ipynb", RIGHT)
    options = [f"--csv={one}/m.csv", f"--grades={tmp_path}/grades.csv", f"--feedback={one}/f"]
    assert cli.main(["mark", str(one), *options]) == 0
    table, grades, pages = map(Path, re.findall(r"(?:are|is) in (.+)", capsys.readouterr().out))
    assert table_in(table)[0]["status"] == "correct"
    assert (grades.name, table_in(grades)[0]["score"]) == ("grades.new.csv", "1")
    assert (pages / "one feedback.html").exists()


def test_two_lessons_in_one_file_are_both_marked(tmp_path):
    book = nbformat.read(hand_in(tmp_path / "a.ipynb", RIGHT), as_version=4)
    for has_heading in (True, False):
        cells = book.cells + edition(LESSONS[3], worked=False).cells[not has_heading :]
        (tmp_path / "b.ipynb").write_text(json.dumps({"cells": cells}))
        assert {mark.lesson for mark in marks_in(tmp_path / "b.ipynb").values()} == {0, 3}


def test_an_answer_that_cannot_run_has_its_reason_and_its_line(tmp_path):
    def dot():
        return vars(marks_in(tmp_path / "a.ipynb")["a.ipynb", "dot"])

    hand_in(tmp_path / "a.ipynb", "%time 1\ndef dot(a, b):\n    c = a\n    return a @ b)")
    assert (dot()["status"], dot()["line"]) == ("not rebuilt", "return a @ b)")
    book = json.loads(hand_in(tmp_path / "a.ipynb", RIGHT).read_bytes())
    next(c for c in book["cells"] if "".join(c["source"]) == RIGHT)["cell_type"] = "markdown"
    (tmp_path / "a.ipynb").write_text(json.dumps(book))
    assert "Markdown" in dot()["mistake"]


@pytest.mark.parametrize("line", ["raise MemoryError", "torch.empty(10**15)"])
def test_an_answer_that_is_refused_memory_is_not_called_wrong(line, tmp_path):
    write_all(tmp_path, {"a.ipynb": notebook(dot=f"def dot(a, b):\n    {line}")})
    assert statuses(tmp_path / "a.ipynb")["dot"] == "not rebuilt"


@pytest.mark.parametrize("state", ["solved", "blank", "missing"])
def test_the_self_marking_workflow_passes_only_on_work_that_passes_now(state, tmp_path):
    text = (ROOT / "docs/homework.md").read_text("utf-8")
    notebooks, temporary = tmp_path / "my-course/notebooks", tmp_path / "runner"
    for number in (0, 1) if state != "missing" else (0,):
        book = edition(LESSONS[number], worked=False)
        worked = tagged(edition(LESSONS[number], worked=True).cells, "exercise")
        for cell, answer in zip(tagged(book.cells, "exercise"), worked):
            cell.source = cell.source if state == "blank" else answer.source
        notebooks.mkdir(parents=True, exist_ok=True)
        nbformat.write(book, notebooks / f"{LESSONS[number].stem}.ipynb")
    (tmp_path / "grades.csv").write_text("student,score,out_of\nstale,6,6")
    codes = []
    for command in re.findall(r"(?m)^ +(?:- )?run: (python3 .+)", text):
        command = command.replace("$RUNNER_TEMP", temporary.as_posix())
        command = command.replace("start.py", "-m course_utils.cli")  # which it would install
        words = [sys.executable, *shlex.split(command)[1:]]
        codes.append(subprocess.run(words, cwd=tmp_path, capture_output=True).returncode)
    assert codes == [0, state != "solved"]
