"""Fill in a copy of a gradebook from Canvas, or of a grading worksheet from Moodle."""

import csv
import io
import re
from pathlib import Path

from course_tools.workshop.errors import UsageError
from course_tools.workshop.marking.grades import Student
from course_utils.models import read_text

_NEW_COLUMN = "Multi-head attention"  # Canvas offers to make an assignment of it
_NAMING = {"student", "sis login id", "sis user id", "full name", "email address", "id number"}


class Gradebook:
    def __init__(self, path: Path, column: str | None) -> None:
        self.path = path
        try:
            text = read_text(path)
        except ValueError as error:
            raise UsageError(f"--into needs the export as a CSV file. {error}") from None
        start = re.search(r'(?im)^[" ]*(Student|Identifier|LastName)[" ]*([,;\t])', text)
        if not start:
            raise UsageError(
                f"{path.name} has no header that starts with Student or Identifier. Export the "
                "gradebook from Canvas, or the grading worksheet from Moodle, in English."
            )
        self.delimiter = start[2].replace("\t", ",")  # Canvas imports no tabs
        lines = csv.reader(io.StringIO(text[start.start() :]), delimiter=start[2])
        self.rows = [row for row in lines if any(row)]
        for row in self.rows:
            row += [""] * (len(self.rows[0]) - len(row))
        self._header = [title.strip().casefold() for title in self.rows[0]]
        self._is_moodle = self._header[0] == "identifier"
        self._id = self._index("identifier" if self._is_moodle else "id")
        self._people = [row for row in self.rows[1:] if re.search(r"\d", row[self._id])]
        self._grade = (
            self._index(column or "grade") if column or self._is_moodle else self._spare()
        )

    def _index(self, title: str) -> int:
        """Find a column, with or without the number that Canvas puts after an assignment."""
        wanted = re.escape(title.strip().casefold()) + r"( \(\d+\))?"
        found = [i for i, each in enumerate(self._header) if re.fullmatch(wanted, each)]
        if len(found) != 1:
            raise UsageError(f"The export needs one column {title!r}. It has: {self.rows[0]}.")
        return found[0]

    def _spare(self) -> int:
        """Take Canvas's one assignment with no grades, or else add one."""
        assignments = (i for i, each in enumerate(self._header) if re.search(r"\(\d+\)$", each))
        empty = [i for i in assignments if not any(row[i].strip() for row in self._people)]
        if len(empty) == 1:
            return empty[0]
        for row in self.rows:
            row.insert(len(self._header), _NEW_COLUMN if row is self.rows[0] else "")
        return len(self._header)

    def fill(self, students: list[Student], exercises: list[str]) -> str:
        """Put the marks in, scaled to the assignment's points, and say who was left out."""
        found = [self._rows_for(student) for student in students]
        lines = [f'\nFilled in the column "{self.rows[0][self._grade]}".']
        for student, rows in zip(students, found):
            if len(rows) != 1 or found.count(rows) > 1:
                lines.append(f"  Did not match one row of the export: {student.name}")
            elif not student.counted or not exercises:
                lines.append(f"  Left as it was, since nothing could be marked: {student.name}")
            else:
                if not (points := self._points(rows[0], len(exercises))):
                    points = str(len(exercises))
                    lines.append(
                        f"  No maximum in the export, so out of {points}: {student.name}"
                    )
                share = student.score(exercises) / len(exercises)
                grade = f"{round(share * float(points.replace(',', '.')), 2):g}"
                has_commas = "," in points or (self.delimiter == ";" and "." not in points)
                rows[0][self._grade] = grade.replace(".", ",") if has_commas else grade
        absent = (row for row in self._people if [row] not in found)
        lines += [f"  No work found for: {row[self._is_moodle]}" for row in absent]
        return "\n".join(lines)

    def _rows_for(self, student: Student) -> list[list[str]]:
        """Match by number, or a folder's name with a name, login or address in any order."""

        def words(text: str) -> list[str]:
            return sorted(re.findall(r"[^\W_]+", text.casefold().partition("@")[0]))

        if student.number:
            return [
                r for r in self._people if re.findall(r"\d+", r[self._id])[0] == student.number
            ]
        columns = [i for i, title in enumerate(self._header) if title in _NAMING]
        wanted = words(student.name) or None
        return [row for row in self._people if any(words(row[i]) == wanted for i in columns)]

    def _points(self, row: list[str], out_of: int) -> str | None:
        """Read the assignment's maximum. If its cell is empty, put `out_of` there."""
        if "maximum grade" in self._header:
            rows, column = [row], self._header.index("maximum grade")
        else:
            rows = [r for r in self.rows if r[0].casefold().split() == ["points", "possible"]]
            column = self._grade
        if not rows:
            return None
        points = rows[0][column] = rows[0][column].strip() or str(out_of)
        return points if re.fullmatch(r"\d+([.,]\d+)?", points) else None
