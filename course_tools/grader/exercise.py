"""How an exercise is described to the grader."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


class Case:
    """One call to make. `label` completes the sentence "Tried with ..."."""

    def __init__(self, label: str, *args: Any, **kwargs: Any) -> None:
        self.label, self.args, self.kwargs = label, args, kwargs


class Probe(Case):
    """An experiment on an answer whose results are right. `test(answer)` raises FaultSeen."""

    def __init__(self, label: str, test: Callable[[Any], None]) -> None:
        super().__init__(label)
        self.test = test


class FaultSeen(Exception):
    """A mistake that was observed directly. `details` fill in the braces in its sentences."""

    def __init__(self, mistake: str, **details: Any) -> None:
        super().__init__(mistake)
        self.mistake, self.details = mistake, details


@dataclass(frozen=True, eq=False)
class Variant:
    """A solution that makes one mistake. `recipe` is how the course made it."""

    function: Callable
    recipe: Any = None
    may_match_by_size: bool = True  # as dividing by 8 matches dividing by a width of 8


@dataclass(frozen=True)
class Mistake:
    """A way to be wrong: its name, what gives it away, a hint, and solutions that make it."""

    name: str
    tell: str
    hint: str = ""
    variants: Sequence[Variant] = ()


@dataclass(frozen=True, eq=False)
class Exercise:
    """A reference, and cases from simple to hard. A course overrides the methods."""

    reference: Callable
    cases: Sequence[Case]
    parts: Sequence[str] = ("result",)  # names for what is returned, nested pairs flattened
    run: Callable | None = None  # run(answer, *args), where behaviour is marked, not a value
    probes: Sequence[Probe] = field(default_factory=list)
    tolerance: float = 3e-4
    has_one_path: bool = True  # False if right answers share few tensors with the reference
    tries: int = 1000  # edits, or pairs of mistakes, to try: fewer, if a call is slow

    @property
    def name(self) -> str:
        return self.reference.__name__

    def all_cases(self) -> Sequence[Case]:
        """List every call that an answer must get right."""
        return [*self.cases, *self.probes]

    def mistakes(self) -> Mapping[str, Mistake]:
        """Give the known mistakes, the likeliest first. These may reword the grader's own."""
        return {}

    def with_both(self, first: Variant, second: Variant) -> Callable | None:
        """Give a solution that makes both of these mistakes, if they can go together."""
        return None

    def lenient_helpers(self) -> contextlib.AbstractContextManager:
        """Turn off any checks that the course's own functions make of their arguments."""
        return contextlib.nullcontext()

    def stages_on(self, case: Case) -> list[tuple[str, Any]]:
        """Give the reference's intermediate results, each with what a learner would call it."""
        return []

    def sizes_in(self, case: Case) -> dict[str, int]:
        """Give the sizes in a case that have names."""
        return {}

    def missing_steps(self) -> Mapping[str, tuple[str, str]]:
        """Give more edits to try: {kind: (a pattern to find in an expression, its new form)}.

        The form has `{value}` for that expression, and `{tensor}` for any tensor variable.
        """
        return {}

    def neighbours(self) -> Mapping[str, str]:
        """Give the course's exercises by name, each with advice for when it is not defined."""
        return {}
