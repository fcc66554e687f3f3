"""Filling in what Canvas and Moodle export, as Excel may have saved it again."""

import csv
import io

import pytest

from course_tools.workshop.errors import UsageError
from course_tools.workshop.marking.gradebook import Gradebook
from course_tools.workshop.marking.grades import Student
from course_tools.workshop.marking.mark import _as_csv

EXERCISES = list("abcd")
CANVAS = [
    ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", "Quiz (7)", "Heads (8)"],
    ["    Points Possible", "", "", "", "", "5", "10"],
    ["Müller, Zoë", "11", "007", "zm1", "A", "4", ""],
    ["Ray, Bob", "12", "008", "bray", "A", "-1", ""],
    ["Kim, Cy", "13", "009", "ckim", "A", "", ""],
]
MOODLE = [
    ["Identifier", "Full name", "Email address", "Grade", "Maximum Grade", "Last modified"],
    ["Participant 11", "Zoë Müller", "zm1@localhost", "", "10", "-"],
    ["Participant 12", "Bob Ray", "bray@localhost", "", "10", "-"],
    ["Participant 13", "Kim, Cy", "ckim@localhost", "", "10", "-"],
]


def student(name, number, passed):
    rows = [{"exercise": each, "status": "correct"} for each in EXERCISES[:passed]]
    return Student(name, number, {"01": rows} if passed else {})


def opened(tmp_path, rows, encoding="utf-8", delimiter=",", before="", column=None):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([*rows, [""] * 3])
    (tmp_path / "export.csv").write_bytes((before + text.getvalue()).encode(encoding))
    return Gradebook(tmp_path / "export.csv", column)


@pytest.mark.parametrize(("rows", "column"), [(CANVAS, 6), (MOODLE, 3)])
@pytest.mark.parametrize(
    ("encoding", "delimiter", "before", "grade"),
    [
        ("utf-8", ",", "", "7.5"),
        ("utf-8-sig", ",", "A title\r\n\r\n", "7.5"),
        ("cp1252", ";", "sep=;\r\n", "7,5"),
        ("utf-16", "\t", "", "7.5"),
    ],
)
def test_only_the_grades_change(tmp_path, rows, column, encoding, delimiter, before, grade):
    book = opened(tmp_path, rows, encoding, delimiter, before)
    students = [student("zoe", "11", 3), student("bray", "", 4), student("stray", "99", 1)]
    said = book.fill(students, EXERCISES)
    wanted = [list(row) for row in rows]
    wanted[-3][column], wanted[-2][column] = grade, "10"
    text = _as_csv(book.rows, book.delimiter).decode("utf-8-sig")
    assert list(csv.reader(io.StringIO(text), delimiter=book.delimiter)) == wanted
    assert "Did not match one row of the export: stray" in said
    assert "No work found for: Kim, Cy" in said


def test_no_grade_is_guessed(tmp_path):
    book = opened(tmp_path, CANVAS)
    students = [student("zoe", "11", 0), student("Bob Ray", "", 1), student("bray", "", 4)]
    said = book.fill(students, EXERCISES)
    assert book.rows == CANVAS
    assert "nothing could be marked: zoe" in said
    assert said.count("Did not match") == 2


def test_canvas_gets_a_new_column_unless_one_is_empty_or_named(tmp_path):
    book = opened(tmp_path, [row[:-1] for row in CANVAS])
    book.fill([student("zoe", "11", 3)], EXERCISES)
    assert [row[-1] for row in book.rows] == ["Multi-head attention", "4", "3", "", ""]
    book = opened(tmp_path, CANVAS, column="quiz")
    book.fill([student("zoe", "11", 2)], EXERCISES)
    assert book.rows[2][-2:] == ["2.5", ""]


def test_a_grade_that_could_not_be_scaled_says_so(tmp_path):
    book = opened(tmp_path, [CANVAS[0], *CANVAS[2:]])
    said = book.fill([student("zoe", "11", 3)], EXERCISES)
    assert "No maximum in the export, so out of 4: zoe" in said
    book = opened(tmp_path, [CANVAS[0], ["Points\xa0Possible", *CANVAS[1][1:]], *CANVAS[2:]])
    assert "No maximum" not in book.fill([student("zoe", "11", 3)], EXERCISES)
    assert book.rows[2][-1] == "7.5"


def test_what_is_no_export_is_refused(tmp_path):
    with pytest.raises(UsageError, match="no header"):
        opened(tmp_path, [["name", "mark"]])
    with pytest.raises(UsageError, match="one column 'Essay'"):
        opened(tmp_path, CANVAS, column="Essay")
    with pytest.raises(UsageError, match="as a CSV file"):
        opened(tmp_path, CANVAS, before="PK\x03\x04")


def test_a_formula_stays_text():
    assert _as_csv([["=A1", " @x", "-A1", "+1+1", "-", "-2.5"]]).decode("utf-8-sig") == (
        "'=A1,' @x,'-A1,'+1+1,-,-2.5\r\n"
    )
