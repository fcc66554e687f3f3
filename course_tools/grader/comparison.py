"""Whether what an answer returned is what was wanted."""

import contextlib
import numbers
from typing import Any

import torch
from torch import Tensor

from course_tools.grader.attempt import Outcome, flattened, is_dense

_ROUNDING = 1e-5


def as_numbers(leaf: Any) -> Tensor | None:
    if isinstance(leaf, Tensor):
        return leaf.detach().double() if is_dense(leaf) and not leaf.is_complex() else None
    if isinstance(leaf, numbers.Real):
        with contextlib.suppress(OverflowError):
            return torch.tensor(float(leaf), dtype=torch.float64)
    return None


def form_problem(got: Any, wanted: Any) -> str | None:
    """Say what is wrong with the kind of thing returned, leaving shapes and numbers aside."""
    if wanted is None:  # only a faulty variant returns this
        return None if got is None else f"{_kind(got)} where None belongs"
    if isinstance(wanted, tuple):
        if not isinstance(got, tuple | list) or len(got) != len(wanted):
            return f"{_kind(got)} where {len(wanted)} values belong"
        return next(filter(None, map(form_problem, got, wanted)), None)
    if isinstance(got, Tensor) and not got.is_cpu:
        return f"a tensor on {got.device} where one on the inputs' device belongs"
    if isinstance(got, Tensor) and as_numbers(got) is None:
        return "a sparse, nested or complex tensor where an ordinary one belongs"
    if isinstance(wanted, Tensor) and wanted.ndim:
        if not isinstance(got, Tensor):
            return f"{_kind(got)} where a torch tensor belongs"
        if got.dtype != wanted.dtype:  # the lesson's next cell would refuse it
            return f"a tensor of {got.dtype} where one of {wanted.dtype} belongs"
        return None
    return f"{_kind(got)} where a number belongs" if as_numbers(got) is None else None


def _kind(value: Any) -> str:
    if value is None:
        return "None"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    if callable(value):
        return "a function"
    known = {"ndarray": "a NumPy array", "Tensor": "one tensor"}
    return known.get(type(value).__name__, f"a value of type {type(value).__name__}")


def map_to_dtype_of(wanted: Any, got: Any) -> Any:
    """Give `got` with each tensor converted to the dtype of its partner in `wanted`."""
    if isinstance(wanted, tuple) and isinstance(got, tuple | list) and len(got) == len(wanted):
        return tuple(map(map_to_dtype_of, wanted, got))
    if isinstance(wanted, Tensor) and as_numbers(got) is not None and isinstance(got, Tensor):
        converted = got.to(wanted.dtype)
        loses_nothing = wanted.is_floating_point() or converted.to(got.dtype).equal(got)
        return converted if loses_nothing else got
    return got


def close(got: Any, wanted: Any, tolerance: float) -> Tensor | None:
    """Mark the numbers that agree, or give None if the shapes differ. Integers are exact."""
    a, b = as_numbers(got), as_numbers(wanted)
    if a is None or b is None or a.shape != b.shape:
        return None
    if not torch.as_tensor(wanted).is_floating_point() or not b.numel():
        return a == b
    size = min(1.0, float(b.nan_to_num().abs().max()))  # small results need a small margin
    return torch.isclose(a, b, tolerance, max(tolerance * size, _ROUNDING), equal_nan=True)


def same(got: Outcome, wanted: Outcome, tolerance: float, skip_nan: bool = False) -> bool:
    """Say whether both calls returned the same. `skip_nan` passes over NaN in `wanted`."""
    if got.error or wanted.error or form_problem(got.value, wanted.value):
        return False
    for a, b in zip(flattened(got.value), flattened(wanted.value)):
        if b is None:
            continue
        agree = close(a, b, tolerance)
        if agree is not None and skip_nan:
            agree = agree | torch.as_tensor(b).isnan()
        if agree is None or not agree.all():
            return False
    return True
