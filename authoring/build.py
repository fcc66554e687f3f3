"""Build both editions. Run: python -m authoring.build [lesson numbers] [--run] [--overwrite]"""

import argparse
import base64
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from authoring import quotes
from authoring.editions import LESSONS, ROOT, edition, notebook_path, tagged
from authoring.running import run
from course_tools.workshop.cell_ids import cells_in, is_as_built, is_edited


def parser_of_lessons(description: str | None) -> argparse.ArgumentParser:
    by_number = {int(lesson.name[:2]): lesson for lesson in LESSONS}

    def lesson(number: str) -> Path:
        if int(number) not in by_number:
            raise argparse.ArgumentTypeError(f"choose from {list(by_number)}, not {number}")
        return by_number[int(number)]

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("lessons", nargs="*", type=lesson, default=LESSONS, help="default: all")
    return parser


def _write(notebook: NotebookNode, path: Path) -> None:
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def _saved_cells(lesson: Path) -> list[NotebookNode]:
    path = notebook_path(lesson, worked=True)
    return nbformat.read(path, as_version=4).cells if cells_in(path) else []


def _keep_outputs(saved: list[NotebookNode], cells: list[NotebookNode]) -> bool:
    """Copy the saved outputs into `cells`, if both hold the same code. Say whether they do."""
    old, new = ([cell for cell in each if cell.cell_type == "code"] for each in (saved, cells))
    before, now = (
        [(c.source, bool(tagged([c], "unsaved"))) for c in each] for each in (old, new)
    )
    if before != now:
        return False
    for was, cell in zip(old, new):
        cell.outputs, cell.execution_count = was.outputs, was.execution_count
    return True


def _require_nothing_lost(lesson: Path, worked: bool) -> None:
    """Refuse to write over a cell that someone has edited, unless its source has that edit."""
    path = notebook_path(lesson, worked)
    if not is_edited(path):
        return
    cells = cells_in(path)
    built = {cell.source for cell in edition(lesson, worked).cells}
    lost = [c["source"] for c in cells if not is_as_built(c) and c["source"] not in built]
    if lost or not cells:
        raise SystemExit(
            f"{path} has been edited, and a build would erase that, in the cells that begin "
            f"{[text[:40] for text in lost[:3]]}.\n"
            f"- To keep an edit to the course, make it in {lesson}, and build again.\n"
            "- To keep your own answers, run `python start.py --no-launch`, which copies them "
            "to my-course/.\n"
            "- To build over whatever is left, add --overwrite."
        )


def build(lesson: Path, must_run: bool = False, overwrite: bool = False) -> bool:
    """Write both editions, and say whether the lesson's number of exercises has changed."""
    if not overwrite:
        _require_nothing_lost(lesson, worked=False)
        _require_nothing_lost(lesson, worked=True)
    worked, path = edition(lesson, worked=True), notebook_path(lesson, worked=True)
    quotes.find_in_prose(worked.cells)
    saved, cost = _saved_cells(lesson), "same code, so the outputs are kept"
    if must_run or not _keep_outputs(saved, worked.cells):
        cost = str(run(worked, path.parent))
    for cell in tagged(worked.cells, "unsaved"):  # it shows text that is not the course's own
        cell.outputs = []
    _write(worked, path)
    _write(edition(lesson, worked=False), notebook_path(lesson, worked=False))
    for cell in tagged(worked.cells, "readme-figure"):
        png = base64.b64decode(cell.outputs[0].data["image/png"])
        (ROOT / "images" / "cut_the_layer.png").write_bytes(png)
    print(f"{lesson.stem:<30}{cost}", flush=True)
    return len(tagged(saved, "exercise")) != len(tagged(worked.cells, "exercise"))


def main() -> None:
    parser = parser_of_lessons(__doc__)
    parser.add_argument("--run", action="store_true", help="even if no cell's code has changed")
    parser.add_argument("--overwrite", action="store_true", help="even an edited notebook")
    args = parser.parse_args()
    # Lesson 00 reports on the others' saved answers, so it is built after them.
    first = LESSONS[0]
    try:
        changes = [
            build(each, args.run, args.overwrite) for each in args.lessons if each != first
        ]
        if first in args.lessons:
            build(first, args.run or any(changes), args.overwrite)
        elif any(changes):
            build(first, must_run=True)
    except AssertionError as false_quote:
        raise SystemExit(false_quote) from None


if __name__ == "__main__":
    main()
