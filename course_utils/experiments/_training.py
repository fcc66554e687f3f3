"""Gradient descent on plain tensors."""

import contextlib
import io
import sys
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from course_utils._progress import progress
from course_utils.core.checks import positive


def random_matrix(n_rows: int, n_columns: int) -> Tensor:
    """Starting weights, small enough that a new head's pattern is nearly even."""
    positive(n_rows=n_rows, n_columns=n_columns)
    return torch.randn(n_rows, n_columns) * 0.5 / n_rows**0.5


def train(
    loss: Callable[[], Tensor],
    weights: Iterable[Tensor],
    steps: int,
    rate: float,
    label: str = "Training",
) -> None:
    """Change `weights` in place to lower `loss()`, which should draw fresh data each time.

    Uses Adam, with a rate that falls to 0 over the last third of the steps. The weights track
    gradients only while this runs, even if it is interrupted. What `loss` prints is shown for
    the first step only.
    """
    positive(steps=steps)
    tensors = list(weights)
    try:
        optimiser = torch.optim.Adam([w.requires_grad_() for w in tensors], rate, fused=True)
        with progress(label) as report, torch.enable_grad():
            for step in range(steps):
                optimiser.param_groups[0]["lr"] = rate * min(1, 3 * (1 - step / steps))
                optimiser.zero_grad()
                with contextlib.redirect_stdout(io.StringIO() if step else sys.stdout):
                    _backward(loss())
                optimiser.step()
                report(step / steps)
    finally:
        for weight in tensors:
            weight.requires_grad_(False).grad = None


def _backward(loss: Tensor) -> None:
    try:
        loss.backward()
    except (RuntimeError, AttributeError) as error:
        raise ValueError(
            "Training cannot follow the loss back to the weights. In the code that "
            "computes it, avoid .item(), .detach(), NumPy, and changing a tensor in place "
            "(/=, x[...] =)."
        ) from error
