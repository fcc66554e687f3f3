"""Read the mistakes in the TOML files, and make a faulty solution of each variant.

A table is `["exercise another_exercise"."the mistake's name"]`, with a `tell`, a `hint`, and
any number of variants:

- `edits`: each is "old => new", or a list of those, made to the text of the solution, and of
  any function in its module that it calls. Keep them short, so that two can be made at once.
- `stages`: each is {stage = "what it does instead"}, for an exercise that has a chain. With
  `needs = "stage"`, it is kept to the exercises that hold that stage too.

faults.toml has no exercise names: its faults belong to every exercise that holds their stages.
An exercise's own table of the same name adds variants to a fault, or rewords it. It can reword
one of the grader's own mistakes too, and rename it with `name`.
"""

import ast
import functools
import inspect
import re
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from course_tools.exercises.stages import Chain, Replacements
from course_tools.grader.exercise import Mistake, Variant
from course_utils import core

_IN_SCOPE = {name: getattr(core, name) for name in core.__all__} | {"torch": torch}


@functools.cache
def tables_in(pattern: str) -> list[tuple[str, dict]]:
    files = sorted(Path(__file__).parent.glob(pattern))
    return [table for file in files for table in tomllib.loads(file.read_text("utf-8")).items()]


def plain_source(code: Any) -> str:
    """Give the text of a solution or its module, without the checks of its arguments."""
    return re.sub(r"(?m)^ *@checked\(.*\)\n", "", inspect.getsource(code))


@dataclass(frozen=True)
class Recipe:
    """How to make a faulty solution: by edits to its text, or by other stages."""

    edits: tuple[str, ...] = ()
    stages: Replacements = field(default_factory=dict)

    @property
    def may_use_a_size(self) -> bool:
        return bool(self.edits or self.stages.keys() & {"scale", "speeds", "start"})

    def joined_with(self, other: "Recipe") -> "Recipe | None":
        is_of_one_kind = bool(self.edits) == bool(other.edits)
        if not is_of_one_kind or self.stages.keys() & other.stages.keys():
            return None
        return Recipe(self.edits + other.edits, {**self.stages, **other.stages})

    def solution(self, reference: Callable, chain: Any) -> Callable:
        """Raise ValueError if an edit does not fit."""
        return (
            _edited(reference, self.edits) if self.edits else chain.like(reference, self.stages)
        )


@functools.cache
def _text_to_edit(reference: Callable) -> str:
    """Give the solution, with any function of its module that it calls, and no docstrings."""
    text = plain_source(inspect.getmodule(reference))
    kinds = ast.FunctionDef | ast.ClassDef
    definitions = [node for node in ast.parse(text).body if isinstance(node, kinds)]
    needed = ""
    for node in reversed(definitions):  # each is built from those above it
        if node.name == reference.__name__ or re.search(rf"\b{node.name}\(", needed):
            without_docstrings = re.sub(
                r'(?s)""".*?"""', "", ast.get_source_segment(text, node) or ""
            )
            needed = f"{without_docstrings}\n{needed}"
    return needed


def _edited(reference: Callable, edits: tuple[str, ...]) -> Callable:
    text = _text_to_edit(reference)
    for edit in edits:
        old, _, new = edit.partition(" => ")
        if old not in text:
            raise ValueError(f"The edit {edit!r} fits nowhere in {reference.__name__}.")
        text = text.replace(old, new)
    module: dict[str, Any] = _IN_SCOPE | vars(inspect.getmodule(reference))
    exec(compile(text, "<frozen mistake>", "exec"), module)
    return module[reference.__name__]


def _recipes_in(entry: dict, chain: Chain | None) -> Iterator[Recipe]:
    """Yield a table's edits, and those of its stages that the chain holds."""
    for edits in entry.get("edits", []):
        yield Recipe(edits=(edits,) if isinstance(edits, str) else tuple(edits))
    for variant in entry.get("stages", []):
        replaced = {stage: text for stage, text in variant.items() if stage != "needs"}
        if chain and {*replaced, *variant.get("needs", "").split()} <= set(chain.stages):
            yield Recipe(stages=replaced)


def _entries_for(name: str, chain: Chain | None) -> Iterator[tuple[str, dict]]:
    """Yield an exercise's own tables, and then the faults that fit its chain."""
    for names, table in tables_in("lesson_*.toml"):
        if name in names.split():
            yield from table.items()
    for key, entry in tables_in("faults.toml"):
        if any(_recipes_in(entry, chain)):
            yield key, entry


def mistakes_of(reference: Callable, chain: Chain | None) -> dict[str, Mistake]:
    faults = dict(tables_in("faults.toml"))
    found: dict[str, Mistake] = {}
    for key, entry in _entries_for(reference.__name__, chain):
        recipes = _recipes_in(entry, chain)
        variants = [
            Variant(each.solution(reference, chain), each, each.may_use_a_size)
            for each in recipes
        ]
        words = faults.get(key, {}) | entry
        first = found.get(key) or Mistake(words.get("name", key), words["tell"], words["hint"])
        found[key] = Mistake(first.name, first.tell, first.hint, [*first.variants, *variants])
    return found
