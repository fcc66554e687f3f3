"""A pytest plugin for any notebook under nbval: a false claim fails, and says so plainly.

pytest finds it wherever the course is installed. Without nbval's options it does nothing.
"""

import difflib
import os
import re
from collections.abc import Generator
from typing import Any

import pytest

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_MOST_LINES = 8
_HAS_RAISED = pytest.StashKey[bool]()


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("nbval", False) or config.getoption("nbval_lax", False):
        os.environ["MHA_COURSE_STRICT"] = "1"  # inherited by the kernels that nbval starts


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: Any, call: pytest.CallInfo) -> Generator[None, Any, Any]:
    report = yield
    if report.failed and call.excinfo and call.excinfo.typename == "NbCellError":
        lines = [*_cause(item, str(call.excinfo.value)), _place(item)]
        if item.parent.stash.get(_HAS_RAISED, False):
            lines.append("An earlier cell stopped, which may be the cause.")
        if _error_of(item):
            item.parent.stash[_HAS_RAISED] = True
        report.longrepr = "\n".join(lines)
    return report


def changed_lines(before: list[str], after: list[str]) -> list[str]:
    """Give the first few lines that differ, marked with - and +."""
    _, _, *lines = [*difflib.unified_diff(before, after, n=0, lineterm=""), "@@", "@@"]
    changes = [f"  {line[0]} {line[1:300]}" for line in lines if not line.startswith("@@")]
    if len(changes) > _MOST_LINES:
        return [*changes[:_MOST_LINES], f"  and {len(changes) - _MOST_LINES} more lines"]
    return changes


def _cause(item: Any, what_nbval_says: str) -> list[str]:
    if what_nbval_says == "Cell outputs differ":
        return _difference(item)
    error = _error_of(item)
    if error is None or what_nbval_says.startswith("Timeout"):
        return [what_nbval_says]
    lines = f"{error.ename}: {error.evalue}".removeprefix("AssertionError: ").splitlines()
    marked = re.search(r"(?m)^-+> *\d+ (.*)", _COLOUR.sub("", "\n".join(error.traceback)))
    if marked and item.cell in item.parent.nb.cells:
        return [*(lines or [error.ename])[:_MOST_LINES], f"  {marked[1].strip()}"]
    return (lines or [error.ename])[:_MOST_LINES]


def _error_of(item: Any) -> Any:
    return next((out for out in item.test_outputs or [] if out.output_type == "error"), None)


def _difference(item: Any) -> list[str]:
    if changes := changed_lines(_text_of(item.cell.outputs), _text_of(item.test_outputs)):
        return ["The saved output (-) is not what the cell shows now (+):", *changes]
    return ["The saved output has the same text as the cell shows now, in another form."]


def _text_of(outputs: list[Any]) -> list[str]:
    texts = (out.get("text") or out.get("data", {}).get("text/plain", "") for out in outputs)
    return [line for text in texts for line in _COLOUR.sub("", text).splitlines()]


def _place(item: Any) -> str:
    """Name the notebook, the cell as nbval counts it, and the heading above that cell."""
    place = f"In {item.parent.nodeid or item.path}, {item.name}"
    cells = item.parent.nb.cells
    at = [index for index, cell in enumerate(cells) if cell.cell_type == "code"][item.cell_num]
    prose = "\n".join(cell.source for cell in cells[:at] if cell.cell_type == "markdown")
    headings = re.findall(r"(?m)^#{1,3} (.+)", re.sub(r"(?s)```.*?```", "", prose))
    return f'{place}, under "{headings[-1]}".' if headings else f"{place}."
