"""Find which exercises a file has to be marked on. None of its code is run."""

import dataclasses
from collections.abc import Collection

from course_tools.progress.notebooks import exercises_in, read_notebook
from course_tools.workshop.marking import marks
from course_tools.workshop.marking.download import File

MOST_MEGABYTES = 200


def examined(file: File, lessons: Collection[int]) -> File:
    """Give the file with its exercises, or with a status that says why it has none.

    `lessons` are those that were set. If there are none, any lesson will do.
    """
    if file.path is None:
        return file
    if file.path.stat().st_size > MOST_MEGABYTES * 1e6:
        return _not_read(file, f"it is over {MOST_MEGABYTES} MB")
    book = read_notebook(file.path)
    if book.is_damaged:
        return _not_read(file, "it does not open as a notebook")
    if book.is_worked:
        return dataclasses.replace(file, status=marks.WORKED)
    if not (found := book.lessons):
        return dataclasses.replace(file, status=marks.NOT_A_LESSON)
    if not (wanted := [lesson for lesson in found if lesson in lessons or not lessons]):
        return dataclasses.replace(file, status=marks.NOT_SET)
    exercises = {lesson: exercises_in(lesson, [book]) for lesson in wanted}
    status = "" if any(exercises.values()) else marks.NO_EXERCISES
    return dataclasses.replace(file, status=status, exercises=exercises)


def _not_read(file: File, cause: str) -> File:
    if file.name.lower().endswith(".ipynb"):  # and not hw.ipynb.pdf, as Colab prints it
        return dataclasses.replace(file, status=marks.UNREADABLE, cause=cause)
    return dataclasses.replace(file, status=marks.NOT_A_NOTEBOOK)
