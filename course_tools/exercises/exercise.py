"""An exercise of this course: the grader's, with random cases, stages and mistakes."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from course_tools.exercises.inputs import KINDS_OF_CASE, Draw
from course_tools.exercises.mistakes import mistakes_of
from course_tools.exercises.stages import Chain
from course_tools.grader import exercise as grader
from course_tools.grader.attempt import attempt
from course_tools.grader.exercise import Case, Mistake, Probe, Variant
from course_utils.core.checks import declared_shapes, unchecked

ADVICE_FOR_NAME: dict[str, str] = {}  # for each exercise. The catalogue fills it in.


@dataclass(frozen=True, eq=False)
class Exercise(grader.Exercise):
    """An exercise with a chain of stages, ways to draw arguments, and a need for gradients."""

    chain: Chain | None = None
    draws: Mapping[str, Callable] = field(default_factory=dict)
    trained: bool = False
    # What the lesson's later cells need, and the task does not ask. An answer passes without.
    later_needs: Sequence[Probe] = ()
    is_optional: bool = False  # it stands in a section that a first reading can skip
    is_new: bool = False  # a released edition of its lesson lacks it

    def random_case(self, seed: int, label: str, fixed: Mapping[str, int]) -> Case:
        """Draw arguments with the shapes that the reference's docstring declares."""
        draw, declared = Draw(seed, fixed, self.draws), declared_shapes(self.reference).axes
        if "case" in self.draws:  # one that is marked by behaviour may make the whole call
            return draw["case"]

        def argument(name: str) -> Any:
            if name in self.draws or name not in declared:
                return draw[name]
            is_weight = name.startswith("w_")
            return draw.matrix(*declared[name]) if is_weight else draw.tensor(*declared[name])

        return Case(label, *map(argument, inspect.signature(self.reference).parameters))

    def all_cases(self) -> Sequence[Case]:
        drawn = (self.random_case(seed, *kind) for seed, kind in enumerate(KINDS_OF_CASE))
        return [*self.cases, *drawn, *self.probes]

    @functools.cached_property
    def _mistakes(self) -> Mapping[str, Mistake]:
        return mistakes_of(self.reference, self.chain)

    def mistakes(self) -> Mapping[str, Mistake]:
        return self._mistakes

    @functools.lru_cache(maxsize=5000)  # noqa: B019  # an exercise lasts as long as the process
    def with_both(self, first: Variant, second: Variant) -> Callable | None:
        recipe = first.recipe.joined_with(second.recipe)
        try:
            return recipe and recipe.solution(self.reference, self.chain)
        except (ValueError, SyntaxError):  # the first edit has changed what the second would
            return None

    def lenient_helpers(self) -> contextlib.AbstractContextManager:
        return unchecked()

    def stages_on(self, case: Case) -> list[tuple[str, Any]]:
        results: list[tuple[str, Any]] = []
        if self.chain and not isinstance(case, Probe):
            attempt(self, self.chain.like(self.reference, {}, results), case)
        return results

    def sizes_in(self, case: Case) -> dict[str, int]:
        bound = inspect.signature(self.reference).bind(*case.args)
        bound.apply_defaults()
        return declared_shapes(self.reference).check(bound.arguments)

    def missing_steps(self) -> Mapping[str, tuple[str, str]]:
        return {"scale missing": ("@|matmul|einsum", "({value} / {tensor}.shape[-1] ** 0.5)")}

    def neighbours(self) -> Mapping[str, str]:
        return ADVICE_FOR_NAME
