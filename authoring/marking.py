"""Measure the grader on labelled answers. Run: python -m authoring.marking FILE [--verbose]

A block in the file is "#@ exercise right|wrong what it does", and then a cell's code. In a
wrong answer, "#!" ends each faulty line.
"""

import argparse
import linecache
import math
import re
import statistics
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from course_utils import core
from course_utils.exercises import Verdict, grade

IN_SCOPE: dict[str, Any] = {name: getattr(core, name) for name in core.__all__} | {
    **{"core": core, "math": math, "np": np, "torch": torch, "F": torch.nn.functional},
    **{"Tensor": torch.Tensor, "nn": torch.nn, "Callable": Callable},
}


def run_as_cell(code: str, name: str) -> Callable:
    """The function `name`, with its source where a notebook would keep it."""
    cell, scope = f"<cell {hash(code)}>", dict(IN_SCOPE)
    linecache.cache[cell] = (len(code), None, code.splitlines(True), cell)
    exec(compile(code, cell, "exec"), scope)
    return scope[name]


@dataclass(frozen=True)
class Answer:
    exercise: str
    is_right: bool
    label: str
    marked_code: str

    @property
    def code(self) -> str:
        return re.sub(r" *#!", "", self.marked_code)

    def verdict(self) -> Verdict:
        return grade(self.exercise, run_as_cell(self.code, self.exercise))

    def is_located_by(self, verdict: Verdict) -> bool:
        return verdict.line in re.findall(r"(?m)^ *(.*?) *#!", self.marked_code)


def answers_in(path: Path) -> list[Answer]:
    blocks = re.findall(r"(?m)^#@ (\w+) (\w+) (.*)\n((?:(?!#@).*\n)*)", path.read_text("utf-8"))
    return [Answer(name, kind == "right", label, code) for name, kind, label, code in blocks]


def has_a_name(verdict: Verdict) -> bool:
    """Say whether the mistake itself is named, and not just the kind of edit that mends it."""
    return bool(verdict.names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--verbose", action="store_true", help="print every slip's card")
    args = parser.parse_args()
    right: list[tuple[Answer, Verdict]] = []
    wrong: list[tuple[Answer, Verdict]] = []
    seconds = []
    for answer in answers_in(args.file):
        start = time.perf_counter()
        verdict = answer.verdict()
        seconds.append(time.perf_counter() - start)
        (right if answer.is_right else wrong).append((answer, verdict))
        if answer.is_right != (verdict.status == "correct"):
            print(f"MISMARKED {answer.exercise}: {answer.label}\n{verdict.message}")
        elif args.verbose and not answer.is_right:
            where = (
                "its line" if answer.is_located_by(verdict) else f"ANOTHER LINE: {verdict.line}"
            )
            print(f"{answer.exercise}: {answer.label} -> {verdict.mistake}; {where}")
            print(textwrap.indent(verdict.message, "    "))
    counts = {
        "right answers": len(right),
        "  refused": sum(verdict.status != "correct" for _, verdict in right),
        "slips": len(wrong),
        "  passed": sum(verdict.status == "correct" for _, verdict in wrong),
        "  named": sum(has_a_name(verdict) for _, verdict in wrong),
        "  only a kind of edit": sum(bool(v.mistake) and not has_a_name(v) for _, v in wrong),
        "  at the labelled line": sum(answer.is_located_by(v) for answer, v in wrong),
        "  either": sum(bool(v.mistake) or answer.is_located_by(v) for answer, v in wrong),
    }
    for name, count in counts.items():
        print(f"{name:<24}{count:4}")
    print(f"Seconds: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}")


if __name__ == "__main__":
    main()
