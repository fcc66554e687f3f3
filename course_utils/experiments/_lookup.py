"""Lesson 02's task: fetch several payloads by address, into one row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from course_utils.core import variance_explained
from course_utils.core.checks import positive
from course_utils.experiments._training import train

_SOURCES = 8
_PAYLOAD = 8


@dataclass(frozen=True)
class Lookup:
    """A task with eight tokens, and then one that requests some of their payloads.

    Columns are [address | payload | request 0 | request 1 | ...]. With `slots` the payload
    section has a slot per request, and a source that is wanted already keeps its payload in
    the slot of the request that wants it.
    """

    n_requests: int = 3
    slots: bool = False

    def __post_init__(self) -> None:
        positive(n_requests=self.n_requests)
        if self.n_requests > _SOURCES:
            raise ValueError(
                f"There are only {_SOURCES} sources, and each request names a different one. "
                f"Choose n_requests from 1 to {_SOURCES}."
            )

    @property
    def d_out(self) -> int:
        return self.n_requests * _PAYLOAD

    @property
    def d_model(self) -> int:
        return _SOURCES + (self.d_out if self.slots else _PAYLOAD) + self.n_requests * _SOURCES

    def batch(self, size: int) -> tuple[Tensor, Tensor]:
        """Fresh examples: x (size, 9, d_model) and target (size, d_out)."""
        positive(size=size)
        examples = torch.arange(size)[:, None]
        payloads = torch.randn(size, _SOURCES, _PAYLOAD)
        wanted = torch.rand(size, _SOURCES).argsort(dim=1)[:, : self.n_requests]
        target = payloads[examples, wanted].flatten(1)
        if self.slots:
            slot = torch.randint(self.n_requests, (size, _SOURCES))
            slot[examples, wanted] = torch.arange(self.n_requests)
            payloads = (
                one_hot(slot, self.n_requests)[..., None] * payloads[:, :, None]
            ).flatten(2)

        first_request = _SOURCES + payloads.shape[-1]
        x = torch.zeros(size, _SOURCES + 1, self.d_model)
        x[:, :-1, :_SOURCES] = torch.eye(_SOURCES)
        x[:, :-1, _SOURCES:first_request] = payloads
        x[:, -1, first_request:] = one_hot(wanted, _SOURCES).flatten(1)
        return x, target

    def requested(self, x: Tensor) -> Tensor:
        """The source rows that each example asks for: (size, n_requests)."""
        return x[:, -1, -self.n_requests * _SOURCES :].unflatten(1, (-1, _SOURCES)).argmax(-1)

    def train(
        self,
        layer: Callable[[Tensor], Tensor],
        weights: Iterable[Tensor],
        steps: int = 600,
        label: str = "Training",
    ) -> None:
        """Lower the squared error of the last row of `layer(x)`, on 128 examples a step."""

        def loss() -> Tensor:
            x, target = self.batch(128)
            return ((layer(x)[:, -1] - target) ** 2).mean()

        train(loss, weights, steps, rate=0.02, label=label)

    def score(
        self, layer: Callable[[Tensor], Tensor], measure: Callable = variance_explained
    ) -> float:
        """Give `measure(prediction, target)` on 8,192 fresh examples."""
        x, target = self.batch(8192)
        prediction = torch.cat([layer(part)[:, -1] for part in x.split(512)])
        return float(measure(prediction, target))
