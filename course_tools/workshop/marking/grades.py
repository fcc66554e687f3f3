"""From a student's marks to a score, or to the reasons why there can be none."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from course_tools.exercises.catalogue import EXERCISES
from course_tools.progress.notebooks import exercises_in
from course_tools.workshop.errors import UsageError
from course_tools.workshop.marking import marks
from course_tools.workshop.marking.marks import Mark, best_of
from course_tools.workshop.marking.owners import Student

Assignment = dict[int, list[str]]  # for each lesson that was set, the exercises that count

_NOT_READ = (marks.UNREADABLE, marks.REFUSED)
_MAY_BE_A_LESSON = (marks.NOT_A_NOTEBOOK, marks.NOT_A_LESSON, marks.WORKED)


@dataclass(frozen=True)
class Grade:
    student: Student
    best: dict[str, Mark]  # for each exercise, in any of the student's files
    out_of: int
    n_passed: dict[int, int]  # for each lesson
    doubts: list[str]  # any one of which leaves the grade blank
    notes: list[str]  # on whatever else was not counted

    @property
    def score(self) -> int | None:
        return None if self.doubts else sum(self.n_passed.values())


def require_the_same_lessons(students: list[Student]) -> None:
    """Without `--lessons`, what was set is known only if everyone handed in the same."""
    handed_in = {frozenset(_lessons_of(student)) for student in students} - {frozenset()}
    if len(handed_in) > 1:
        numbers = " ".join(map(str, sorted(frozenset().union(*handed_in))))
        raise UsageError(
            "The students handed in different lessons, so say which were set, as in "
            f"--lessons {numbers}"
        )


def assignment_for(students: list[Student], lessons: list[int]) -> Assignment:
    """List what each lesson is out of: what any student's copy sets, less the optional."""
    in_any_copy: dict[int, set[str]] = defaultdict(set)
    for file in (file for student in students for file in student.files):
        for lesson, names in file.exercises.items():
            in_any_copy[lesson].update(names)
    assignment = {}
    for lesson in sorted({*lessons, *in_any_copy}):
        every = exercises_in(lesson, [])
        names = [name for name in every if name in in_any_copy.get(lesson, every)]
        assignment[lesson] = [name for name in names if not _is_optional(name)]
    return assignment


def grade_of(student: Student, found: list[Mark], assignment: Assignment) -> Grade:
    best: dict[str, Mark] = {}
    for mark in (mark for mark in found if mark.exercise):
        best[mark.exercise] = best_of([best.get(mark.exercise, mark), mark])
    passed = {name for name, mark in best.items() if mark.status == "correct"}
    handed_in = _lessons_of(student)
    absent = [n for n, names in assignment.items() if names and n not in handed_in]
    return Grade(
        student,
        best,
        out_of=sum(map(len, assignment.values())),
        n_passed={n: len(passed.intersection(names)) for n, names in assignment.items()},
        doubts=[
            *_doubts_about_files(student, absent, assignment),
            *_doubts_about_answers(best, absent, assignment),
        ],
        notes=[
            *(f"no lesson {lesson:02}" for lesson in absent),
            *_listed([m for m in found if not m.exercise and m.status not in _NOT_READ]),
        ],
    )


def _lessons_of(student: Student) -> set[int]:
    return {lesson for file in student.files for lesson in file.exercises}


def _is_optional(name: str) -> bool:
    return name in EXERCISES and EXERCISES[name].is_optional


def _doubts_about_files(
    student: Student, absent: list[int], assignment: Assignment
) -> Iterator[str]:
    """A lesson that is absent scores 0 only if it cannot be somewhere that was not read."""
    not_read = [file for file in student.files if file.status in _NOT_READ]
    if not_read:
        yield from _listed([Mark(f.name, f.status, mistake=f.cause) for f in not_read])
    elif not any(assignment[lesson] for lesson in _lessons_of(student)):
        yield "nothing that counts could be marked"
    elif absent and any(file.status in _MAY_BE_A_LESSON for file in student.files):
        yield f"lesson {absent[0]:02} may be in a file that could not be marked"
    elif absent and not student.has_every_file:
        yield f"lesson {absent[0]:02} may be in a file that is named differently"


def _doubts_about_answers(
    best: dict[str, Mark], absent: list[int], assignment: Assignment
) -> Iterator[str]:
    counted = [name for n, names in assignment.items() if n not in absent for name in names]
    if left_out := [name for name in counted if name not in best]:
        yield f"this copy leaves out {', '.join(left_out)}, which another student's sets"
    for mark in (best[name] for name in counted if name in best):
        if mark.status in marks.UNCHECKED:
            yield f"{mark.status}: {mark.exercise} ({mark.mistake})"


def _listed(whole_files: list[Mark]) -> list[str]:
    """Give a line for each reason why files were not counted, with a few of their names."""
    by_reason = defaultdict(list)
    for mark in whole_files:
        by_reason[mark.status, mark.mistake].append(mark.file)
    lines = []
    for (status, cause), names in by_reason.items():
        line = f"{status}: {', '.join(names[:3])}"
        if len(names) > 3:
            line += f" and {len(names) - 3} more"
        lines.append(f"{line} ({cause})" if cause else line)
    return lines
