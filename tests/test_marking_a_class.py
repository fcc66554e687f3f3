import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import nbformat
import pytest

from authoring.editions import LESSONS, ROOT, edition, notebook_path, tagged
from course_tools.grader import verdict
from course_tools.progress.submission import rows_for
from course_utils import cli

RIGHT = "def dot(a, b):\n    return a @ b"
WRONG = "def dot(a, b):\n    return a * b"


def hand_in(path, answer, lesson=0, has_heading=True):
    book = edition(LESSONS[lesson], worked=False)
    tagged(book.cells, "exercise")[0].source = answer
    book.cells = book.cells[not has_heading :]
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(book, path)
    return path


def marks(folder, table, *options):
    assert cli.main(["mark", str(folder), "--csv", str(table), *options]) == 0
    with table.open(encoding="utf-8-sig", newline="") as file:
        return {(row["file"], row["exercise"]): row for row in csv.DictReader(file)}


def test_a_class_is_marked_and_one_bad_file_costs_only_its_own_rows(tmp_path, capsys):
    folder = tmp_path / "week 1"
    hand_in(folder / "group é/final (2).IPYNB", RIGHT, has_heading=False)
    hand_in(folder / "=SUM(A1).ipynb", WRONG)
    hand_in(
        folder / "crash.ipynb",
        "def dot(a, b):\n    import signal\n    signal.raise_signal(signal.SIGTERM)",
    )
    hand_in(folder / ".ipynb_checkpoints/old.ipynb", WRONG)
    (folder / "damaged.ipynb").write_text('{"cells": [')
    shutil.copy(ROOT / "tests/released/b2535c3/course/notebooks/01_one_head.ipynb", folder)

    rows = marks(folder, tmp_path / "marks.csv")
    wanted = {
        ("01_one_head.ipynb", "attention_scores"): "correct",
        ("01_one_head.ipynb", "causal_mask"): "correct",
        ("01_one_head.ipynb", "attention"): "correct",
        ("01_one_head.ipynb", "one_head"): "wrong",
        ("'=SUM(A1).ipynb", "dot"): "wrong",
        ("'=SUM(A1).ipynb", "softmax"): "unattempted",
        ("crash.ipynb", "dot"): "crashed",
        ("crash.ipynb", "softmax"): "crashed",
        ("damaged.ipynb", ""): "unreadable",
        ("group é/final (2).IPYNB", "dot"): "correct",
        ("group é/final (2).IPYNB", "softmax"): "unattempted",
    }
    found = {key: row["status"] for key, row in rows.items()}
    assert {file for file, _ in found} == {file for file, _ in wanted}
    assert found.items() >= wanted.items()
    assert rows["'=SUM(A1).ipynb", "dot"]["line"] == "return a * b"
    said = capsys.readouterr().out
    assert "[5/5]" in said
    assert "1  queries and keys swapped, in one_head (lesson 01)" in said


def test_a_hang_is_cut_off_and_an_edited_table_is_kept(tmp_path):
    hang = "def dot(a, b):\n    import time\n    time.sleep(999)"
    hand_in(tmp_path / "in/ann/a.ipynb", hang)
    hand_in(tmp_path / "in/ann/b.ipynb", RIGHT)  # which is not charged for the start-up
    (tmp_path / "in/bob").mkdir()
    (tmp_path / "marks.csv").write_text("mine")
    assert (
        cli.main(
            ["mark", str(tmp_path / "in"), "--csv", str(tmp_path / "marks.csv"), "--seconds=3"]
        )
        == 0
    )
    assert (tmp_path / "marks.csv").read_text() == "mine"
    table = (tmp_path / "marks.new.csv").read_text("utf-8")
    assert "a.ipynb,00,dot,timed out" in table
    assert "b.ipynb,00,dot,correct" in table


def statuses(path):
    return {row.get("exercise"): row.get("status") for row in rows_for(path)}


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
    rows = list(rows_for(hand_in(tmp_path / "ann.ipynb", WRONG)))
    assert "return a * b" in [row.get("line") for row in rows]
    assert explain.call_count == 1


def test_the_worked_edition_earns_no_marks():
    assert statuses(notebook_path(LESSONS[1], worked=True)) == {None: "worked edition"}


def test_a_route_is_marked_on_the_exercises_that_it_sets(tmp_path):
    assert cli.main(["start", str(tmp_path), "--no-launch", "--route", "3h"]) == 0
    found = {path.name[:2]: statuses(path) for path in tmp_path.glob("notebooks/0[026]*")}
    assert found == {
        "00": {"dot": "unattempted"},
        "02": {None: "no exercises"},
        "06": {"repeat_kv": "unattempted"},
    }


def test_a_folder_with_no_notebook_is_explained(tmp_path, capsys):
    assert cli.main(["mark", str(tmp_path), "--csv", str(tmp_path / "marks.csv")]) == 1
    assert "There is nothing in" in capsys.readouterr().err


def table_in(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_canvas_zip_gives_every_student_a_grade_and_a_page(tmp_path, capsys):
    def saved(answer):
        return hand_in(tmp_path / "a.ipynb", answer).read_bytes()

    with zipfile.ZipFile(tmp_path / "own.zip", "w") as own:
        own.writestr("work/00.ipynb", saved(WRONG + "  # <script>alert(1)</script>"))
        own.writestr("work/03.ipynb", notebook_path(LESSONS[3], False).read_bytes())
    with zipfile.ZipFile(tmp_path / "submissions.zip", "w") as download:
        download.writestr("leeann_LATE_11_1000_00_start_here-1.ipynb", saved(RIGHT))
        download.writestr("leeann_11_999_00_start_here.ipynb", saved(WRONG))
        download.write(tmp_path / "own.zip", "raybob_12_700_own.zip")
        download.writestr("kimcy_13_701_hw.ipynb.txt", saved(RIGHT))
        download.writestr("<b>dee_14_link.html", "<html>")
        download.writestr("oeve_15_702_hw.py", RIGHT)
    options = [f"--grades={tmp_path}/grades.csv", f"--feedback={tmp_path}/pages"]
    rows = marks(
        tmp_path / "submissions.zip", tmp_path / "m.csv", *options, "--lessons", "0", "1"
    )
    assert len({file for file, _ in rows}) == 7
    assert rows["raybob_12_700_own.zip/work/03.ipynb", ""]["status"] == "not set"
    assert rows["oeve_15_702_hw.py", ""]["status"] == "not a notebook"
    grades = {row["student"]: row for row in table_in(tmp_path / "grades.csv")}
    assert {name: (row["id"], row["score"], row["out_of"]) for name, row in grades.items()} == {
        "leeann": ("11", "1", "6"),
        "raybob": ("12", "0", "6"),
        "kimcy": ("13", "1", "6"),
        "<b>dee": ("14", "0", "6"),
        "oeve": ("15", "0", "6"),
    }
    assert (
        "no lesson 01; earlier attempt at lesson 00: leeann_11_999" in grades["leeann"]["notes"]
    )
    said = capsys.readouterr().out
    assert "2   40%  dot (lesson 00)" in said
    assert re.findall(r"(\d)  .*, in dot", said) == ["1"]  # the first attempt is not counted
    assert "Nothing could be marked for: <b>dee, oeve" in said

    pages = {p.name.split()[1]: p.read_text("utf-8") for p in tmp_path.glob("pages/*.html")}
    assert len(pages) == 5
    for words in ["✗ Not yet: ", "return a * b", "Hint:", "&lt;script&gt;"]:
        assert words in pages["12"]
    assert not any("<script" in page or "<b>dee" in page for page in pages.values())
    assert "✗" not in pages["11"]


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
        assert {row["lesson"] for row in rows_for(tmp_path / "b.ipynb")} == {"00", "03"}


def test_an_answer_that_cannot_run_has_its_reason_and_its_line(tmp_path):
    def dot():
        return [row for row in rows_for(tmp_path / "a.ipynb") if row["exercise"] == "dot"][-1]

    hand_in(tmp_path / "a.ipynb", "%time 1\ndef dot(a, b):\n    c = a\n    return a @ b)")
    assert (dot()["status"], dot()["line"]) == ("not rebuilt", "return a @ b)")
    book = json.loads(hand_in(tmp_path / "a.ipynb", RIGHT).read_bytes())
    next(c for c in book["cells"] if "".join(c["source"]) == RIGHT)["cell_type"] = "markdown"
    (tmp_path / "a.ipynb").write_text(json.dumps(book))
    assert "Markdown" in dot()["mistake"]


def test_a_notebook_in_format_3_is_marked(tmp_path):
    book = nbformat.read(hand_in(tmp_path / "a.ipynb", RIGHT), as_version=4)
    (tmp_path / "a.ipynb").write_text(nbformat.writes(book, version=3), "utf-8")
    assert statuses(tmp_path / "a.ipynb")["dot"] == "correct"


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
