"""The course's terms, from the glossary, and its functions, from their docstrings."""

import ast
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

from course_tools.workshop.material import MATERIAL, PACKAGES

GLOSSARY_ROW = r"(?m)^\| ([^|]+) \| ([^|]+) \| (\d\d(?:, \d\d)*) \|$"
_AS_PROSE_HAS_IT = {
    "Ablate": "ablat(?:e|ing|ion)",
    "Attention sink": "(?:attention |(?<=the ))sink",
    "Context": "(?<!in-)context",
    "Held out": "held[ -]out",
    "KV cache": "(?:KV )?cache",
    "Padding": "pad(?:ding|ded)?",
    "Query": "quer(?:y|ie)",
    "Write": "(?:(?<=[ase] )(?<!we )|(?<=>))write",  # "its write", and not the verb
}


class Entry(NamedTuple):
    pattern: str  # a regular expression for any use of it
    definition: str  # in Markdown
    lesson: str = ""  # that introduces it


def pattern_for(term: str) -> str:
    names = re.split(r", | \(", term.replace("`", "").rstrip(")"))  # "Rotary positions (RoPE)"
    either = "|".join(re.escape(re.sub("(?<!s)s$", "", name)) for name in names)
    return rf"(?i:\b(?:{_AS_PROSE_HAS_IT.get(term, either)})(?:s|es|d|ed)?\b)"


def terms() -> list[Entry]:
    rows = re.findall(GLOSSARY_ROW, (MATERIAL / "docs/glossary.md").read_text("utf-8"))
    return [
        Entry(pattern_for(term), f"**{term}.** {meaning.rstrip('.')}.", lessons[:2])
        for term, meaning, lessons in rows
    ]


def functions_in(sources: Iterable[str]) -> dict[str, Entry]:
    found = {}
    for node in (node for source in sources for node in ast.parse(source).body):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            summary = " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())
            names = node.args.args if isinstance(node, ast.FunctionDef) else []
            call = f"({', '.join(each.arg for each in names)})" if names else ""
            use = rf"(?<![\w.]){node.name}\(|`{node.name}`"
            found[node.name] = Entry(use, f"`{node.name}{call}`: {summary}")
    return found


@functools.cache
def helpers_functions() -> dict[str, Entry]:
    packages = (PACKAGES[0] / name for name in ("experiments", "models", "core"))
    files = [file for package in packages for file in sorted(package.glob("_*.py"))]
    return functions_in(
        file.read_text("utf-8") for file in [*files, PACKAGES[1] / "progress/claims.py"]
    )
