"""Tie the results that a lesson's prose quotes to the run that they come from.

A source cell tagged "quoted" follows the cell that measures. It is one dict, from words of
the prose to what they report. No edition shows it, and it runs wherever the worked one does.

    {"42% of it": leak, "from 0.6 to 0.9": (first, last), "in the twenties": 20 <= score < 30}

A number must round to the digits that the words give. Where they give none, use a condition.
"""

from __future__ import annotations

import ast
import re
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:  # each lesson's kernel runs this file, and nbformat takes seconds to import
    from nbformat import NotebookNode

_NUMBER = re.compile(r"(−?\d+(?:,\d{3})*(?:\.(\d+))?)(%?)")


def find_in_prose(cells: list[NotebookNode]) -> None:
    """Refuse words that the prose does not hold exactly once, so that an edit is noticed."""
    prose = " ".join(" ".join(c.source for c in cells if c.cell_type == "markdown").split())
    for cell in cells:
        quoted: Any = ast.parse(cell.metadata.get("quoted", "{}"), mode="eval").body
        for words in map(ast.literal_eval, quoted.keys):
            count = len(re.findall(rf"(?<![\w.]){re.escape(words)}(?!\w|[.,]\d)", prose))
            if count != 1:
                raise AssertionError(
                    f'The prose must say "{words}" once, and says it {count} times. Those '
                    'words report a result, so change them in the "quoted" cell as well.'
                )


def code_to_compare(cell: NotebookNode) -> str:
    """Give the code that a kernel runs after `cell`. It changes no variable and no seed."""
    comparing = f"__import__('runpy').run_path({__file__!r})['compare']({cell.metadata.quoted})"
    return f"with __import__('torch').random.fork_rng(devices=[]): {comparing}"


def compare(quoted: dict[str, Any]) -> None:
    for words, result in quoted.items():
        measured = torch.as_tensor(result).flatten()
        if measured.dtype == torch.bool:
            if not measured.all():
                raise AssertionError(
                    f'The prose says "{words}", and that is false of this run.'
                )
        elif not _rounds_to(words, measured.tolist()):
            shown = ", ".join(f"{value:.4g}" for value in measured.tolist())
            raise AssertionError(f'The prose says "{words}", and this run measured {shown}.')


def _rounds_to(words: str, values: list[float]) -> bool:
    numbers = _NUMBER.findall(words)
    if len(numbers) != len(values):
        return False
    for (digits, decimals, per_cent), value in zip(numbers, values):
        written = float(digits.replace(",", "").replace("−", "-"))
        if round(100 * value if per_cent else value, len(decimals)) != written:
            return False
    return True
