"""Turn one lesson source into its learner edition and its worked edition (not yet run)."""

import ast
import base64
import copy
import functools
import html
import importlib
import inspect
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jupytext
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image

from authoring.talks import with_talk_attached
from course_tools.exercises.mistakes import plain_source
from course_tools.workshop.cell_ids import name_of_cell
from course_tools.workshop.handouts import ROUTES, WARNING_ABOUT_FOLDS
from course_utils import core

ROOT = Path(__file__).resolve().parents[1]
LESSONS = sorted((ROOT / "authoring" / "lessons").glob("[0-9][0-9]_*.py"))
_BUILT_INTO_OTHER_CELLS = {"hints", "listing", *ROUTES, *(f"not-{route}" for route in ROUTES)}
_KEPT = {
    *("title", "predict", "result", "explorer", "explanation", "exercise", "answer", "slide"),
    *("diagram", "quiz", "takeaways", "seed", "readme-figure", "unsaved", "progress"),
    *("contents", "picture"),
}
_COLLAPSED = {"jupyter": {"source_hidden": True}, "cellView": "form"}  # JupyterLab, and Colab
_FIRST_LINES = {  # all that a collapsed cell shows
    "picture": "# Run this cell to draw the picture.",
    "result": "# Run this cell to see the result.",
    "explorer": "# Run this cell to start the explorer.",
}
# With these, a NameError in a new kernel is followed by the course's advice.
_EXPLORERS_IMPORT = """from course_utils.exercises import claim  # noqa: F401
from course_utils import visuals as show"""
_IS_INSTALLED = """# Run this cell to check that the course is installed.
{warning}from importlib.util import find_spec

if find_spec("course_utils") is None:
    raise ModuleNotFoundError(
        "The course's helper is not installed. On your own machine, start with `python "
        "start.py`. For any other, see docs/elsewhere.md. On Colab, upload the course's "
        "wheel, and run this in a cell:\\n"
        "%pip install --no-deps --no-index --find-links . mha-course\\n"
        "%pip install 'chardet>=7,<8'"
    )"""
VARIES = "nbval-ignore-output"
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def notebook_path(lesson: Path, worked: bool) -> Path:
    return ROOT / "notebooks" / ("solutions" if worked else "") / f"{lesson.stem}.ipynb"


def tagged(cells: list[NotebookNode], tag: str) -> list[NotebookNode]:
    return [cell for cell in cells if tag in cell.metadata.get("tags", [])]


@functools.cache
def _read(lesson: Path) -> NotebookNode:
    """Read a source. Each "quoted" cell becomes metadata of the cell that it follows."""
    source = jupytext.reads(lesson.read_text(encoding="utf-8"), fmt="py:percent")
    source.cells = [cell for cell in source.cells if cell.source]  # JupyterLab adds empty ones
    for before, cell in itertools.pairwise(source.cells):
        if tagged([cell], "quoted"):
            if before.cell_type != "code" or tagged([before], "quoted"):
                raise ValueError(
                    f'"quoted" follows the cell that measures, not: {before.source}'
                )
            before.metadata.quoted = cell.source
    source.cells = [cell for cell in source.cells if not tagged([cell], "quoted")]
    source.cells = with_talk_attached(source.cells)
    return source


def edition(lesson: Path, worked: bool) -> NotebookNode:
    return copy.deepcopy(_edition(lesson, worked))


@functools.cache
def _edition(lesson: Path, worked: bool) -> NotebookNode:
    number = int(lesson.name[:2])
    report = f"from course_utils.exercises import report\n\nreport({number})"
    if number == 0:  # which has imported it already, to open with the whole course
        report = "report(0)"
    opening, *rest = _cells(_read(lesson).cells, worked)
    cells = [opening, _banner(lesson), *rest] if worked else [opening, *rest]
    first_code = next(i for i, cell in enumerate(cells) if cell.cell_type == "code")
    checking = _IS_INSTALLED.format(warning="" if worked else WARNING_ABOUT_FOLDS)
    is_installed = new_code_cell(checking, metadata={"tags": ["installed"]} | _COLLAPSED)
    ending = [
        new_markdown_cell("## Your exercises\n\nRun this at any time to see where you stand."),
        new_code_cell(report),
        new_markdown_cell(_links(lesson, worked), metadata={"tags": ["links"]}),
    ]
    for cell in ending[:-1]:
        _add_tags(cell, ["progress"])
    routes = [route for route in ROUTES if tagged(cells, route)]
    for cell in [
        opening,
        is_installed,
        cells[first_code],
        ending[-1],
        *tagged(cells, "banner"),
    ]:
        _add_tags(cell, routes)  # a lesson that is on a route at all needs these
    for cell in ending[:-1]:
        _add_tags(cell, [route for route in routes if tagged(tagged(cells, "exercise"), route)])
    cells = [*cells[:first_code], is_installed, *cells[first_code:], *ending]
    seen: list[str] = []
    # Ids follow the content, which also shows whether a cell has been edited.
    for cell in cells:
        digest = name_of_cell(cell.source)
        cell.id = f"{digest}-{seen.count(digest)}"
        seen.append(digest)
    return new_notebook(cells=cells, metadata=_METADATA)


def _add_tags(cell: NotebookNode, tags: list[str]) -> None:
    if every := list(dict.fromkeys([*cell.metadata.get("tags", []), *tags])):
        cell.metadata.tags = every


def _cells(source_cells: list[NotebookNode], worked: bool) -> Iterator[NotebookNode]:
    """Yield the cells, tagged with their routes and their section's, less any "not-"."""
    of_the_section: list[str] = []
    for index, (cell, made) in enumerate(_built(source_cells, worked)):
        if cell.source.startswith("## "):
            of_the_section = [route for route in ROUTES if tagged([cell], route)]
        is_prompt = any(
            tagged(source_cells[index + 1 :][:1], t) for t in ("exercise", "answer")
        )
        # An exercise's prompt and its hints go wherever the exercise does.
        deciding = source_cells[index + is_prompt - len(tagged([cell], "hints"))]
        off = [route for route in of_the_section if tagged([deciding], f"not-{route}")]
        on = [r for r in ROUTES if (r in of_the_section or tagged([cell], r)) and r not in off]
        for each in made:
            _add_tags(each, ["prompt"] * is_prompt + on)
            _add_tags(each, [f"given-{route}" for route in off if tagged([each], "exercise")])
            yield each


def _built(
    source_cells: list[NotebookNode], worked: bool
) -> Iterator[tuple[NotebookNode, list[NotebookNode]]]:
    """Each source cell, with the cells that it becomes."""
    name = answer = None
    for cell in source_cells:
        tags, text = set(cell.metadata.get("tags", [])), cell.source
        if unknown := tags - _BUILT_INTO_OTHER_CELLS - _KEPT - {"varies"}:
            raise ValueError(f"Unknown cell tags {unknown}. See docs/maintaining.md.")
        if bool(answer) != ("hints" in tags):
            raise ValueError(f'"hints" come right after each exercise or answer, not: {text}')
        kept = sorted(tags & _KEPT) + ([VARIES] if tags & {"varies", "answer"} else [])
        metadata = {"tags": kept} if kept else {}
        if worked and "quoted" in cell.metadata:
            metadata["quoted"] = cell.metadata.quoted
        if "exercise" in tags:
            name = _exercise_name(text)
            answer = solution(name)
            task = stub(name)
            made = [exercise := new_code_cell(answer if worked else task, metadata=metadata)]
        elif "answer" in tags:
            answer = text
            task = re.sub(r'(?m)^(    "\w+"): .+,$', r"\1: None,", text)
            made = [exercise := new_code_cell(answer if worked else task, metadata=metadata)]
        elif answer:
            made = [new_code_cell(f"{name} = check({name})")] if name else []
            made += [] if worked else _help(answer, text)
            if worked:  # for the web book and the slides
                exercise.metadata.task = re.sub(r"raise NotImplementedError.*", "...", task)
                exercise.metadata.hints = _items(text)[1:]
            name = answer = None
        else:
            made = _other_cells(cell, metadata, worked)
        if worked and "talk" in cell.metadata:
            made[0].metadata.talk = cell.metadata.talk
        yield cell, made


def _other_cells(cell: NotebookNode, metadata: dict, worked: bool) -> list[NotebookNode]:
    tags, text = set(cell.metadata.get("tags", [])), cell.source
    if "listing" in tags:
        return [new_markdown_cell(_listing(text), metadata=metadata)]
    if "quiz" in tags:
        return _quiz_cells(_relinked(text, worked), worked)
    if "explanation" in tags:
        return [new_markdown_cell(_explanation(text, worked), metadata=metadata)]
    if "diagram" in tags:
        return [new_markdown_cell(_embedded(text), metadata=metadata)]
    if tags & set(_FIRST_LINES):
        return [_drawing_cell(text, metadata, worked)]
    if cell.cell_type == "markdown":
        return [new_markdown_cell(_relinked(text, worked), metadata=metadata)]
    return [new_code_cell(text, metadata=metadata)]


def _embedded(diagram: str) -> str:
    """Give the picture itself, so that a lesson which is uploaded alone still has it.

    It is a PNG in the text, since Colab shows neither an SVG there nor an attachment.
    """
    description, path = diagram.removeprefix("![").removesuffix(")").split("](../../")
    png = (ROOT / path).with_suffix(".png")
    with Image.open(png) as image:
        if path.endswith(".svg") and image.info.get("svg") != fingerprint(ROOT / path):
            raise ValueError(f"{png} is stale. Run: python -m authoring.pictures diagrams")
        width = image.info.get("width") or image.width // 2
    source = f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"
    return f'<img alt="{html.escape(description)}" width="{width}" src="{source}">'


def fingerprint(svg: Path) -> str:
    return name_of_cell(svg.read_text("utf-8"))


def _banner(lesson: Path) -> NotebookNode:
    text = (
        '<div style="background-color:rgba(230,159,0,0.2);padding:6px 12px">\n\n'
        "**This is the worked edition,** with every exercise solved and every answer shown. To "
        f"do the lesson yourself, open the [learner edition](../{lesson.stem}.ipynb).\n\n</div>"
    )
    return new_markdown_cell(text, metadata={"tags": ["banner"]})


def _drawing_cell(text: str, metadata: dict, worked: bool) -> NotebookNode:
    """Make a cell that draws. It would give the result away, so a learner's is collapsed."""
    (kind,) = set(metadata["tags"]) & set(_FIRST_LINES)
    if kind == "explorer":
        text = (
            _EXPLORERS_IMPORT + ("\n\n\n" if text.startswith(("def ", "@")) else "\n\n") + text
        )
    if worked:
        return new_code_cell(text, metadata=metadata)
    return new_code_cell(f"{_FIRST_LINES[kind]}\n{text}", metadata=metadata | _COLLAPSED)


def _explanation(text: str, worked: bool) -> str:
    if worked:
        return f"**Answer.** {_relinked(text, worked)}"
    return _folded("<b>The answer.</b> Open this last.", text)


def _exercise_name(text: str) -> str:
    if not (match := re.fullmatch(r"from course_utils\.core import (\w+)", text.strip())):
        raise ValueError(f"An exercise cell is one import from course_utils.core, not: {text}")
    return match[1]


def _listing(text: str) -> str:
    """The source of the functions that an import names, to read and not to run."""
    statement: Any = ast.parse(text).body[0]
    module = importlib.import_module(statement.module)
    sources = [inspect.getsource(getattr(module, alias.name)) for alias in statement.names]
    return "```python\n" + "\n\n".join(sources) + "```"


def solution(name: str) -> str:
    """The source of a function or class, without the decorators that check its arguments."""
    return plain_source(getattr(core, name)).rstrip()


def stub(name: str) -> str:
    """The solution, with each function's body replaced by a `raise` line."""
    source = solution(name)
    lines, (outermost,) = source.splitlines(), ast.parse(source).body
    functions: Any = outermost.body[1:] if isinstance(outermost, ast.ClassDef) else [outermost]
    advice = "Write your code here, or run the check below to skip it."
    for function in reversed(functions):
        first = function.body[1 if ast.get_docstring(function) else 0]
        start = function.body[0].end_lineno if ast.get_docstring(function) else first.lineno - 1
        raising = f'{" " * first.col_offset}raise NotImplementedError("{advice}")'
        lines[start : function.end_lineno] = [raising]
    return "\n".join(lines)


def _folded(summary: str, body: str) -> str:
    return f"<details>\n<summary>{summary}</summary>\n\n{body}\n\n</details>"


def _items(text: str) -> list[str]:
    """The text before a Markdown list, and then the list's items."""
    return [re.sub(r"\n  +", "\n", item).strip() for item in re.split(r"(?m)^- ", text)]


def _help(answer: str, text: str) -> list[NotebookNode]:
    """Fold the hints and the solution, apart, since a double click opens a whole cell."""
    hints = _items(text)[1:]
    if len(hints) < 2:
        raise ValueError(f"An exercise needs a list of at least two hints, not: {text}")
    folds = [_folded(f"Hint {number}", hint) for number, hint in enumerate(hints, 1)]
    in_full = _folded("Solution", f"```python\n{answer}\n```")
    return [
        new_markdown_cell("\n".join(folds), metadata={"tags": ["hints"]}),
        new_markdown_cell(in_full, metadata={"tags": ["solution"]}),
    ]


def _quiz_cells(text: str, worked: bool) -> list[NotebookNode]:
    """Make a quiz, with a cell for each of a learner's options, so a click opens only one."""
    question, *options = quiz(text)
    if worked:
        question, options = f"{question}\n\n" + "\n".join(options), []
    return [
        new_markdown_cell(question, metadata={"tags": ["quiz"]}),
        *(new_markdown_cell(option, metadata={"tags": ["option"]}) for option in options),
    ]


def quiz(text: str) -> list[str]:
    """The question, and options that unfold to a mark and a reason with no kernel or script."""
    question, *options = _items(text)
    folds, marks = [], []
    for letter, option in zip("ABCDEF", options):
        if not (match := re.fullmatch(r"\[([x ])\] ([^\n]+)\n(.+)", option, re.DOTALL)):
            raise ValueError(f"A quiz option is '- [ ] text', then its reason, not: {option}")
        mark, answer, reason = match.groups()
        marks.append(mark)
        answer = re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(answer, quote=False))
        verdict = "**✓ Right.**" if mark == "x" else "**✗ No.**"
        quoted = "\n".join(f"> {line}" for line in f"{verdict} {reason}".splitlines())
        folds.append(_folded(f"{letter}. {answer}", quoted))
    if marks.count("x") != 1 or len(marks) < 3:
        raise ValueError(f"A quiz needs three or more options, with one [x]: {question}")
    return [question, *folds]


def _relinked(text: str, worked: bool) -> str:
    """Adjust the links for the worked edition, which is one folder deeper."""
    return text.replace("](../", "](../../") if worked else text


def title(lesson: Path) -> str:
    (cell,) = tagged(_read(lesson).cells, "title")
    return cell.source.splitlines()[0].removeprefix("# ")


def _links(lesson: Path, worked: bool) -> str:
    index = LESSONS.index(lesson)
    other = f"[Learner edition](../{lesson.stem}.ipynb)"
    links = [other if worked else f"[Worked edition](solutions/{lesson.stem}.ipynb)"]
    if index > 0:
        links.insert(0, f"[← {title(LESSONS[index - 1])}]({LESSONS[index - 1].stem}.ipynb)")
    if index + 1 < len(LESSONS):
        links.append(f"[{title(LESSONS[index + 1])} →]({LESSONS[index + 1].stem}.ipynb)")
    return "---\n\n" + " | ".join(links)
