"""From each file's rows to one record for each student, and a summary of the class."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from course_tools.exercises.catalogue import EXERCISES
from course_tools.progress.status import NOT_REBUILT, set_in
from course_tools.workshop.marking.download import Handed
from course_tools.workshop.marking.running import Row

_COULD_NOT_TELL = (NOT_REBUILT, "timed out", "crashed")


@dataclass
class Student:
    name: str
    number: str  # from Canvas or Moodle, if any
    counted: dict[str, list[Row]] = field(default_factory=dict)  # the rows for each lesson
    notes: list[str] = field(default_factory=list)  # on whatever was not counted

    def status(self, exercise: str) -> str:
        rows = (row for rows in self.counted.values() for row in rows)
        return next((r["status"] for r in rows if r["exercise"] == exercise), "not handed in")

    def score(self, exercises: list[str]) -> int:
        return sum(self.status(exercise) == "correct" for exercise in exercises)


def student_from(files: list[Handed], rows: list[list[Row]]) -> Student:
    """Count the latest attempt at each lesson. An untouched copy is no later attempt."""

    def recency(pair: tuple[Handed, list[Row]]) -> tuple:
        file, its_rows = pair
        is_touched = any(row["status"] != "unattempted" for row in its_rows)
        numbers = [int(digits) for digits in re.findall(r"\d+", file.name)]
        return file.upload, is_touched, file.saved_at // 2, numbers  # a zip's times step by 2 s

    student, passed_over = Student(*files[0].student), defaultdict(list)
    for file, its_rows in sorted(zip(files, rows), key=recency, reverse=True):
        for lesson in dict.fromkeys(row["lesson"] for row in its_rows):
            found = [row for row in its_rows if row["lesson"] == lesson]
            if not found[0]["exercise"]:
                reason = found[0]["mistake"] and f" ({found[0]['mistake']})"
                passed_over[found[0]["status"] + reason].append(file.name)
            elif student.counted.setdefault(lesson, found) is not found:
                passed_over[f"earlier attempt at lesson {lesson}"].append(file.name)
            else:
                unsure = (row for row in found if row["status"] in _COULD_NOT_TELL)
                student.notes += [f"{row['status']}: {row['exercise']}" for row in unsure]
    for why, names in passed_over.items():
        more = f" and {len(names) - 3} more" * (len(names) > 3)
        student.notes.append(f"{why}: {', '.join(names[:3])}{more}")
    return student


def exercises_set(students: list[Student], lessons: list[int]) -> dict[str, list[str]]:
    """List what each lesson is out of: what any student's copy sets, less the optional."""
    rows = [row for each in students for rows in each.counted.values() for row in rows]
    found = {}
    for lesson in sorted({*lessons, *(int(row["lesson"]) for row in rows)}):
        seen = {row["exercise"] for row in rows if int(row["lesson"]) == lesson}
        names = (name for name in set_in(lesson, []) if name in seen or not seen)
        found[f"{lesson:02}"] = [
            n for n in names if not (n in EXERCISES and EXERCISES[n].is_optional)
        ]
    return found


def grades_table(students: list[Student], exercises: dict[str, list[str]]) -> list[list]:
    out_of = sum(map(len, exercises.values()))
    table: list[list] = [["student", "id", "score", "out_of"]]
    table[0] += [*(f"lesson {lesson}" for lesson in exercises), "notes"]
    for each in students:
        scores = [each.score(names) for names in exercises.values()]
        absent = [f"no lesson {lesson}" for lesson in exercises if lesson not in each.counted]
        notes = "; ".join(absent + each.notes)
        table.append([each.name, each.number, sum(scores), out_of, *scores, notes])
    return table


def summary(students: list[Student], exercises: dict[str, list[str]]) -> str:
    rows = (row for each in students for rows in each.counted.values() for row in rows)
    wrong = (row for row in rows if row["status"] == "wrong")
    mistakes = Counter((r["mistake"], r["exercise"], r["lesson"]) for r in wrong)
    lines = [f"\nPassed, of {len(students)} who handed something in:"]
    for lesson, names in exercises.items():
        for name in names:
            passed = sum(each.score([name]) for each in students)
            lines.append(f"{passed:5}  {passed / len(students):4.0%}  {name} (lesson {lesson})")
    lines.append("\nThe commonest mistakes:" if mistakes else "\nNo answer was marked wrong.")
    for (mistake, exercise, lesson), count in mistakes.most_common(10):
        lines.append(f"{count:5}  {mistake or '(not named)'}, in {exercise} (lesson {lesson})")
    if unmarked := [each.name for each in students if not each.counted]:
        lines.append(f"\nNothing could be marked for: {', '.join(unmarked)}")
    return "\n".join(lines)
