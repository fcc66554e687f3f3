"""What the test command adds to nbval, which tests `--lesson` keeps, and in what order."""

import os
from pathlib import Path

import pytest
from nbformat.v4 import new_code_cell

from authoring.editions import LESSONS, ROOT
from authoring.explorers import CELL
from course_tools.exercises.catalogue import LESSON_OF
from course_tools.workshop.cell_ids import is_worked_in

BY_NAME = {lesson.stem: lesson for lesson in LESSONS}
OFFLINE = [*range(7), 12, 13, 17, 18, 19]
SLOWEST_FIRST = """browser 09_ test_true_cards 10_ 08_ 07_ 14_ 13_ 11_ 16_ 17_ 18_
test_ablation test_grader test_models test_mutants 04_ 02_ 15_ test_workshop""".split()
RECORDABLE = """
from course_tools.workshop.book.recording import PREPARED, stops_of

for explorer in [each for each in gc.get_objects() if type(each).__name__ == "_Explorer"]:
    stops = stops_of(explorer._draw, explorer._specs)
    last = {name: list(values.values())[-1] for name, values in stops.items()}
    assert explorer._draw(**last).png
    for name, values in PREPARED.get(explorer._draw.__name__, {}).items():
        assert all(explorer._draw(**last | {name: value}).png for value in values)
"""


def pytest_addoption(parser):
    about = "only these lessons' notebooks, exercises and figures, and the links in the docs"
    numbers = [int(lesson.name[:2]) for lesson in LESSONS]
    parser.addoption("--lesson", nargs="*", type=int, choices=numbers, help=about)


def pytest_ignore_collect(collection_path):
    """Only the lessons are tested, and not a learner's other notebooks or a release's."""
    is_a_lesson = collection_path.stem in BY_NAME and "released" not in collection_path.parts
    return True if collection_path.suffix == ".ipynb" and not is_a_lesson else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if (chosen := config.getoption("--lesson")) is not None:
        items[:] = [i for i in items if lesson_of(i) in chosen or i.get_closest_marker("docs")]
    for path in {item.path for item in items if item.path.suffix == ".ipynb"}:
        cells = [item for item in items if item.path == path]
        if is_worked_in(path):  # a learner's own outputs are not the course's to compare
            for item in cells:
                item.options["check"] = False
            continue
        if is_worked(path):
            end = items.index(cells[-1]) + 1
            last = {"explorers": CELL, "book": RECORDABLE, "invitations": invitations(path)}
            items[end:end] = [beside(cells[-1], *each) for each in last.items()]
        items.insert(items.index(cells[0]), beside(cells[0], "set-up", sharing(path)))
    for item in items:
        runs_a_lesson = item.path.suffix == ".ipynb" or item.get_closest_marker("after_lesson")
        if runs_a_lesson and lesson_of(item) not in OFFLINE:
            item.add_marker("download")
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    items.sort(key=place_of)


def lesson_of(item):
    """A test is a lesson's if a parameter is that lesson's source, or one of its exercises."""
    if item.path.suffix == ".ipynb":
        return int(item.path.name[:2])
    for value in getattr(getattr(item, "callspec", None), "params", {}).values():
        if isinstance(value, Path) and value in LESSONS:
            return int(value.name[:2])
        if isinstance(value, str) and value in LESSON_OF:
            return LESSON_OF[value]
    return None


def is_worked(path):
    return path.parent.name == "solutions"


def sharing(path):
    """The code that makes a kernel save the results of its slow cells, or load them."""
    folder = Path(os.environ["MHA_COURSE_CACHE"]) / path.stem
    call = f"load_slow_cells({str(folder)!r})"
    if is_worked(path):
        call = f"save_slow_cells({str(folder)!r}, {str(path)!r})"
    return (
        f"import sys\nsys.path.append({str(ROOT)!r})\n"
        f"from tests import shared_experiments\nshared_experiments.{call}"
    )


def invitations(path):
    return f"from tests import invitations\ninvitations.accept_all({str(path)!r}, globals())"


def beside(item, name, source):
    cell = new_code_cell(source)
    return type(item).from_parent(
        item.parent, name=name, cell_num=item.cell_num, cell=cell, options=item.options
    )


def group_of(item):
    """A group runs in order, on one worker, and so shares what that worker has saved."""
    if item.get_closest_marker("after_lesson"):
        return LESSONS[lesson_of(item)].stem
    return "browser" if item.path.parent.name == "browser" else item.path.stem


def place_of(item):
    """Slow groups go first, so that both workers end together, and worked lessons lead."""
    group = group_of(item)
    ranks = (rank for rank, start in enumerate(SLOWEST_FIRST) if group.startswith(start))
    is_lesson = item.path.suffix == ".ipynb"
    is_a_lessons_group = group in BY_NAME
    rank = next(ranks, len(SLOWEST_FIRST))
    return rank, not is_a_lessons_group, group, not is_lesson, not is_worked(item.path)
