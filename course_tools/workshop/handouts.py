"""The lessons cut down for a class: to a route, to some lessons, or to hints with no solutions.

The build tags each cell with the routes that it is on. An exercise that is on a route only as
"given-" is replaced by an import of its solution. A route's notebook lists the exercises that
it does not set in its metadata, as {"mha_course": {"left_out": [names]}}, for the marking.
"""

import ast
import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell

from course_tools.workshop.cell_ids import name_of_cell

ROUTES = {"90m": "90 minutes: why many heads", "3h": "Three hours: to GQA and a real model"}
# In a folded cell, so that only a front end that does not fold shows it.
WARNING_ABOUT_FOLDS = """\
#
# IF THIS CELL WAS OPEN WHEN YOU CAME TO IT, your viewer does not fold cells, and the others
# that start with "Run this cell to" show the answers to the predictions. For VS Code, run
# `python start.py --no-launch --no-folding`, and open the lessons in my-course/notebooks. To
# read without running, use the web book: `python start.py export FOLDER`.
"""
_RUNS_A_FILE = """ Its code is in this file, to read afterwards.
with open("{}", encoding="utf-8") as _file:
    get_ipython().run_cell(_file.read())"""


def tags_of(cell: Any) -> set[str]:
    return set(cell.metadata.get("tags", []))


def handout(
    files: dict[str, bytes],
    leave_out: Collection[str] = (),
    route: str = "all",
    lessons: Collection[int] | None = None,
    solutions: bool = True,
    folding: bool = True,
) -> dict[str, bytes]:
    """Cut the files, given by their paths, down to a route, some lessons or hints alone."""
    kept = {
        name: content
        for name, content in files.items()
        if name not in leave_out and (solutions or "solutions/" not in name)
    }
    is_whole = route == "all" and not lessons
    if is_whole and solutions and folding:
        return kept
    every = {
        PurePosixPath(name): nbformat.reads(content.decode(), as_version=4)
        for name, content in files.items()
        if name.endswith(".ipynb")
    }
    worked = (
        c for path, book in every.items() if "solutions" in path.parts for c in book.cells
    )
    code_of = {_defined_in(c).name: c.source for c in worked if "exercise" in tags_of(c)}
    books = {}
    for path, book in every.items():
        if route != "all":
            book.metadata["mha_course"] = {"left_out": _left_out(book.cells, route)}
            book.cells = on_route(book.cells, route)
        is_chosen = not lessons or int(path.name[:2]) in lessons
        if kept.pop(str(path), None) and book.cells and is_chosen:
            books[path] = book
    here = "\n".join(cell.source for book in books.values() for cell in book.cells)
    given = {
        n: code
        for n, code in code_of.items()
        if not re.search(rf"(def|class|import) {n}\b", here)
    }
    for path, book in books.items():
        if lessons:
            book.cells = list(_among_some_lessons(book.cells, lessons, given))
        if not solutions:
            book.cells = [c for c in book.cells if not tags_of(c) & {"solution", "given"}]
        if not folding:
            kept |= _move_results_out(book, path.parent)
        if not (is_whole and solutions):
            beside = [other for other in books if other.parent == path.parent]
            book.cells[-1] = _link_onwards(beside[beside.index(path) + 1 :], is_whole)
        kept[str(path)] = f"{nbformat.writes(book)}\n".encode()
    return kept


def _among_some_lessons(
    cells: list[Any], lessons: Collection[int], given: dict[str, str]
) -> Iterator[Any]:
    """List only these lessons, and show the code that would be recalled from any other."""
    for cell in cells:
        if "contents" in tags_of(cell):
            rows = re.findall(r"(?m)^(\|(?: \[(\d\d))?.*)", cell.source)
            cell.source = "\n".join(row for row, n in rows if not n or int(n) in lessons)
            _named(cell)
        yield cell
        for name in re.findall(r'recall\("(\w+)"\)', cell.source * (cell.cell_type == "code")):
            if name in given:
                title = f"<code>{name}</code> is from a lesson that is not here. This is ours."
                code = f"```python\n{given[name]}\n```"
                fold = f"<details>\n<summary>{title}</summary>\n\n{code}\n\n</details>"
                yield _named(new_markdown_cell(fold, metadata={"tags": ["given"]}))


def _move_results_out(book: Any, folder: PurePosixPath) -> dict[str, bytes]:
    """Have each folded cell run its code from a file, and give those files."""
    files = {}
    for cell in book.cells:
        if WARNING_ABOUT_FOLDS in cell.source:
            cell.source = cell.source.replace(WARNING_ABOUT_FOLDS, "")
            _named(cell)
        if tags_of(cell) & {"picture", "result", "explorer"} and cell.metadata.pop(
            "jupyter", None
        ):
            first_line, code = cell.source.split("\n", 1)
            files[f"{folder}/{(file := f'results/{cell.id}.py')}"] = f"{code}\n".encode()
            cell.source = first_line + _RUNS_A_FILE.format(file)
            _named(cell)
    return files


def on_route(cells: list[Any], route: str) -> list[Any]:
    kept, is_given = [], False
    for cell in cells:
        tags = tags_of(cell)
        if "exercise" in tags:
            is_given = f"given-{route}" in tags
        if route in tags:
            kept.append(cell)
        elif is_given and "exercise" in tags:
            kept += _given(cell)
        elif is_given and "solution" in tags:
            fold = cell.source.replace("<summary>Solution", "<summary>Its code")
            kept.append(_named(new_markdown_cell(fold, metadata={"tags": ["given"]})))
    return kept


def _left_out(cells: list[Any], route: str) -> list[str]:
    exercises = (cell for cell in cells if "exercise" in tags_of(cell))
    return [_defined_in(cell).name for cell in exercises if route not in tags_of(cell)]


def _defined_in(exercise: Any) -> Any:
    return ast.parse(exercise.source).body[0]


def _given(exercise: Any) -> list[Any]:
    function = _defined_in(exercise)
    call = f"{function.name}({', '.join(each.arg for each in function.args.args)})"
    summary = " ".join((ast.get_docstring(function) or "").split("\n\n")[0].split())
    text = f"To save time, here is our `{call}`. {summary}"
    code = f"from course_utils.core import {function.name}"
    return [_named(new_markdown_cell(text)), _named(new_code_cell(code))]


def _link_onwards(later: list[PurePosixPath], is_whole: bool) -> Any:
    if later:
        onwards = f"Next: [{later[0].stem}]({later[0].name})"
    elif is_whole:
        onwards = "That is the last lesson."
    else:
        onwards = (
            "That is the last of these lessons. For the whole course, run the command that "
            "opened them again, with `--route all`. Your answers will still count."
        )
    return _named(new_markdown_cell(f"---\n\n{onwards}", metadata={"tags": ["links"]}))


def _named(cell: Any) -> Any:
    cell.id = f"{name_of_cell(cell.source)}-0"
    return cell
