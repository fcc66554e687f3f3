"""How an exercise is described to the grader."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

LATEST: dict[str, str] = {}  # each exercise's last status in this kernel, for `report` alone


class Case:
    """One call to make. `label` completes the sentence "Tried with ..."."""

    def __init__(self, label: str, *args: Any, **kwargs: Any) -> None:
        self.label, self.args, self.kwargs = label, args, kwargs


class Mistake:
    """A known way to be wrong, with faulty versions of the reference that make it."""

    def __init__(self, name: str, tell: str, hint: str, *variants: Callable) -> None:
        self.name, self.tell, self.hint, self.variants = name, tell, hint, variants


class FaultSeen(Exception):
    """Raised by an exercise's `run` that has seen a fault for itself.

    The text is the name of one of the exercise's mistakes, or else a plain message.
    """


@dataclass(frozen=True)
class Exercise:
    """Cases go from simple to hard: of several faults, the earliest to show is reported."""

    lesson: int
    reference: Callable
    cases: Sequence[Case]
    mistakes: Sequence[Mistake]
    parts: Sequence[str] = ("result",)  # names for what is returned, nested pairs flattened
    run: Callable | None = None  # run(answer, *args), where behaviour is marked, not a value
    tolerance: float = 3e-4
    in_place: Mistake | None = None  # what to call an answer that changes its inputs
    trained: bool = False  # a lesson sends gradients through the answer

    @property
    def name(self) -> str:
        return self.reference.__name__


def numbers(*shape: int, seed: int = 0, spread: float = 1.0) -> Tensor:
    """Fixed random numbers that leave torch's own generator alone."""
    generator = torch.Generator().manual_seed(seed * 1000 + sum(shape))
    return torch.randn(shape, generator=generator) * spread


def qkv(
    leading: tuple[int, ...], n_query: int, n_key: int, kv_leading: tuple[int, ...] = ()
) -> tuple[Tensor, Tensor, Tensor]:
    """Queries and keys of width 8, and values of width 7."""
    return (
        numbers(*leading, n_query, 8, seed=1),
        numbers(*(kv_leading or leading), n_key, 8, seed=2),
        numbers(*(kv_leading or leading), n_key, 7, seed=3),
    )


def weights(*shapes: tuple[int, int], seed: int = 0) -> tuple[Tensor, ...]:
    """Matrices small enough that the scores they lead to do not saturate a softmax."""
    return tuple(
        numbers(*shape, seed=seed + i + 1, spread=shape[0] ** -0.5)
        for i, shape in enumerate(shapes)
    )
