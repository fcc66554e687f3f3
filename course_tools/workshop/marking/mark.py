"""Mark a class's download, and write its marks, grades and feedback."""

import contextlib
import csv
import io
import os
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2

from course_tools.workshop.delivery import delivering
from course_tools.workshop.errors import UsageError
from course_tools.workshop.marking import grades as grading
from course_tools.workshop.marking.download import Handed, files_in
from course_tools.workshop.marking.gradebook import Gradebook
from course_tools.workshop.marking.running import Row, rows_of
from course_utils._cards import note_html

COLUMNS = ["file", "lesson", "exercise", "status", "mistake", "line"]
_IS_A_FORMULA = re.compile(r" *(?![-+]?[\d.,]*\Z)[-=+@\t\r]").match  # a lone - or -2.5 is not
_MOST_AT_ONCE = 4  # each takes about 400 MB


def mark(
    download: Path,
    table: Path,
    seconds: float,
    lessons: list[int],
    grades: Path | None = None,
    gradebook: Gradebook | None = None,
    feedback: Path | None = None,
) -> None:
    outputs = [path for path in (table, grades, feedback, gradebook and gradebook.path) if path]
    if not 0 < seconds < 1e6 or any(path.is_dir() for path in (table, grades) if path):
        raise UsageError("Pass files as --csv and --grades, and a number above 0 as --seconds.")
    if len({download, *outputs}) <= len(outputs):
        raise UsageError("Give the download, the export and each output a name of its own.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        students, rows = _mark_all(files_in(download, Path(scratch), outputs), lessons, seconds)
    exercises = grading.exercises_set(students, lessons)
    every = [name for names in exercises.values() for name in names]
    print(grading.summary(students, exercises))

    tables = {table: _as_csv([COLUMNS, *([row[key] for key in COLUMNS] for row in rows)])}
    if grades and gradebook:
        print(gradebook.fill(students, every))
        tables[grades] = _as_csv(gradebook.rows, gradebook.delimiter)
    elif grades:
        tables[grades] = _as_csv(grading.grades_table(students, exercises))
    for kind, (path, data) in zip(["marks", "grades"], tables.items()):
        print(f"\nThe {kind} are in {_save(path.parent, path.name, data)}")
    if feedback:
        text = Path(__file__).with_name("feedback.html").read_text("utf-8")
        about = {"exercises": exercises, "every": every, "card": note_html}
        template = jinja2.Environment(autoescape=True).from_string(text, about)
        for student, name in zip(students, _file_names(students)):
            page = template.render(student=student).encode(errors="backslashreplace")
            feedback = _save(feedback, name, page).parent
        print(f"\nThe feedback is in {feedback}")


def _mark_all(
    files: list[Handed], lessons: list[int], seconds: float
) -> tuple[list[grading.Student], list[Row]]:
    by_student: dict[tuple[str, str], list[Handed]] = {}
    for file in files:
        by_student.setdefault(file.student, []).append(file)
    students, rows = [], list[Row]()
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_ONCE))
    try:
        results = pool.map(
            lambda theirs: rows_of(theirs, lessons, seconds), by_student.values()
        )
        for number, (theirs, found) in enumerate(zip(by_student.values(), results), 1):
            blanks = (
                dict.fromkeys([*COLUMNS, "message"], "") | {"file": f.name} for f in theirs
            )
            found = [[blank | row for row in each] for blank, each in zip(blanks, found)]
            students.append(student := grading.student_from(theirs, found))
            rows += [row for each in found for row in each]
            counted = ", ".join(sorted(student.counted)) or "none"
            progress = f"[{number}/{len(by_student)}] {student.name}. Lessons marked: {counted}"
            print(progress, *student.notes, sep="\n    ")
    finally:
        pool.shutdown(cancel_futures=True)
    return students, rows


def _as_csv(rows: list[list], delimiter: str = ",") -> bytes:
    """Write a table, with a byte-order mark for UTF-8 and a ' before any formula."""
    safe = (("'" * bool(_IS_A_FORMULA(cell)) + cell for cell in map(str, row)) for row in rows)
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(safe)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _file_names(students: list[grading.Student]) -> list[str]:
    """Name each page so that any system takes it, and no two differ only in case."""
    names: dict[str, str] = {}
    for each in students:
        name = re.sub(r"[^\w -]+", "_", f"{each.name[:50]} {each.number}").strip() + " feedback"
        name += f" {len(names)}" * (name.casefold() in names)
        names[name.casefold()] = f"{name}.html"
    return list(names.values())


def _save(folder: Path, name: str, data: bytes) -> Path:
    """Write a file where it was asked for, or else beside that, or else in a new folder."""
    try:
        with delivering(folder) as delivery:
            place = None
            with contextlib.suppress(PermissionError):  # as when Excel has it open
                place = delivery.offer(name, data)
            place = place or delivery.put_beside(name, data, "new")
        if place.name != name:
            print(f"\nKept {name}, which is locked, or is not as this command wrote it.")
        return place
    except OSError as error:
        print(f"\nCould not write {folder / name}: {error.strerror}.")
        (place := Path(tempfile.mkdtemp(prefix="mha-course-")) / name).write_bytes(data)
        return place
