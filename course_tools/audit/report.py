"""`audit` runs every probe on a layer, and `Audit` reports the results."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from course_tools.audit import comparison, decoding, positions, probes, weights
from course_tools.audit.module_state import borrowed
from course_tools.audit.subject import (
    CannotTell,
    NotAsked,
    OutOfSight,
    Raised,
    Subject,
    parameters_of,
)
from course_utils._cards import note_html

_RAISES = "raises an error"
_PROBES = {  # {fault: (its experiment, the lesson that explains it)}
    "leak from the future": (probes.future, 1),
    "mixing across the batch": (probes.batch, 3),
    "pads are read": (probes.pads, 12),
    "padding changes the result": (probes.padding, 12),
    "NaN from an empty row": (probes.empty_rows, 12),
    "overflow": (probes.overflow, 14),
    "cache changes the result": (decoding.cache, 5),
    "pads in the cache change the result": (decoding.padded_cache, 12),
    "repeated heads in the cache": (decoding.repeated_heads, 6),
    "randomness in eval": (probes.randomness, 13),
    "parameters with no gradient": (weights.gradients, 13),
    "unregistered weights": (weights.unregistered, 13),
    "wrong scale": (probes.scale, 1),
    "rotation is not by distance": (positions.rotation, 18),
    "differs from the reference": (comparison.against_reference, 15),
}


@dataclass(repr=False)
class Audit:
    """An audit is true if it has no `findings`, and no check was `inconclusive`.

    `findings` and `expected` map each fault that was found to its evidence. `not_checked` maps
    each check that gave no answer to the reason. `inconclusive` names those among them that
    applied to the layer, and that `expect` did not excuse. `unseen` lists what was beyond
    the audit's view. `stand_ins` names any of the course's code that ran in a learner's place.
    """

    findings: dict[str, str] = field(default_factory=dict)
    not_checked: dict[str, str] = field(default_factory=dict)
    expected: dict[str, str] = field(default_factory=dict)
    inconclusive: list[str] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    stand_ins: list[str] = field(default_factory=list)
    _passed: list[str] = field(default_factory=list)

    @property
    def faults(self) -> list[str]:
        """List the names of the faults that were found and not expected."""
        return list(self.findings)

    def __bool__(self) -> bool:
        return not self.findings and not self.inconclusive

    def _headline(self) -> str:
        if self.findings:
            return f"Faults found: {'; '.join(self.findings)}."
        if self.inconclusive:
            return f"Not passed. It could not tell: {'; '.join(self.inconclusive)}."
        if self.stand_ins:
            names = ", ".join(f"`{name}`" for name in self.stand_ins)
            return (
                f"This ran on the course's stand-in for {names}, and says nothing of your code."
            )
        n_run = len(self._passed) + len(self.expected)
        found = "No unexpected fault" if self.expected else "No fault"
        return f"{found} found. Checks that ran: {n_run} of {len(_PROBES)}."

    def _lines(self) -> Iterator[str]:
        for name, seen in self.findings.items():
            lesson = f" See lesson {_PROBES[name][1]:02}." if name in _PROBES else ""
            yield f"✗ {name}. {seen}{lesson}"
        yield from self._lines_of_what_was_not_checked()
        for name, seen in self.expected.items():
            yield f"· Expected: {name}. {seen}"
        if self and self.unseen:
            yield f"· Could not see: {'; '.join(self.unseen)}."
        if self._passed:
            yield f"✓ Not found: {'; '.join(self._passed)}."

    def _lines_of_what_was_not_checked(self) -> Iterator[str]:
        by_reason: dict[tuple[str, str], list[str]] = {}
        for name, why in self.not_checked.items():
            label = "? Could not tell" if name in self.inconclusive else "· Not tried"
            by_reason.setdefault((label, why), []).append(name)
        for (label, why), names in by_reason.items():
            yield f"{label}: {'; '.join(names)} ({why})."

    def _body(self) -> str:
        return "".join(f"\n{line}" for line in self._lines())

    def _tone(self) -> str:
        if self.findings:
            return "bad"
        return "good" if self and not self.stand_ins else "plain"

    def __repr__(self) -> str:
        return self._headline() + self._body()

    def _repr_html_(self) -> str:
        return note_html(self._tone(), self._headline(), self._body())


def audit(
    layer: Callable,
    x: Tensor,
    causal: bool = True,
    padded: Callable | None = None,
    cached: Callable | None = None,
    *,
    reference: Callable | None = None,
    expect: Iterable[str] = (),
) -> Audit:
    """Look for the usual faults in any attention layer, by running it on x and on changes to x.

    x is (batch, position, d_model). `layer(x)` and `padded(x, real)` give the output, or a
    tuple that starts with it, where real is (batch, position) and False at the pads.
    `cached(x, cache, real=None)` gives (output, ..., cache), and the first cache is None. If
    it takes `real`, which covers the cached positions and the new ones, it is also tried with
    pads. `reference(x)` is a layer with the same weights, which `layer` should equal. `expect`
    names faults that are meant. For cross-attention, x is the text that is read, and causal is
    False.

    The result is true only if nothing unexpected was found, nothing that was given raised,
    and every check that applies could have seen its fault.
    """
    others = {"padded": padded, "cached": cached, "reference": reference}
    functions = {"layer": layer} | {name: f for name, f in others.items() if f is not None}
    _check_arguments(functions, x, causal)
    expect = _fault_names(expect)
    from course_tools.progress.stand_ins import stand_ins_behind  # which loads the grader

    tried = [function for role, function in functions.items() if role != "reference"]
    report = Audit(stand_ins=stand_ins_behind(*tried))
    with borrowed(functions.values()) as state, _generators_restored():
        try:
            subject = Subject(functions, x.detach().clone(), causal, state)
        except Raised as error:
            raise ValueError(
                f"layer(x) did not give an output of shape (batch, position, ...): {error}. "
                "If it takes other arguments, wrap it, as in `lambda x: module(x, x, x)`. For "
                "cross-attention, pass causal=False."
            ) from error.__cause__
        for name in _PROBES:
            _run_check(name, subject, report, is_expected=name in expect)
    report.unseen.append(f"anything past {x.shape[1]} positions, such as a wider window")
    return report


def _run_check(name: str, subject: Subject, report: Audit, is_expected: bool) -> None:
    subject.state.reset()
    subject.doubt = None
    try:
        if seen := _PROBES[name][0](subject):
            (report.expected if is_expected else report.findings)[name] = seen
        elif subject.doubt:
            raise CannotTell(subject.doubt)
        else:
            report._passed.append(name)
    except OutOfSight as what:
        report.unseen.append(str(what))
    except NotAsked as reason:
        report.not_checked[name] = str(reason)
    except (CannotTell, Raised) as reason:
        report.not_checked[name] = str(reason)
        if not is_expected:
            report.inconclusive.append(name)
        if isinstance(reason, Raised):
            report.findings.setdefault(_RAISES, _explained(reason, subject))


def _explained(error: Raised, subject: Subject) -> str:
    if "`padded`" in str(error) and not subject.causal:
        return (
            f"{error}. In cross-attention, x and `real` must be those of the text that is read."
        )
    return f"{error}."


def _check_arguments(functions: dict[str, Callable], x: Tensor, causal: bool) -> None:
    for name, function in functions.items():
        if isinstance(function, type) or not callable(function):
            raise ValueError(
                f"{name} is {function!r:.60}. Pass functions, or modules that are made."
            )
    if "cached" in functions and "real" in parameters_of(functions["cached"])[:2]:
        raise ValueError(
            "cached takes the cache second, and `real` after it. Wrap it, as in "
            "`lambda x, cache, real=None: layer(x, real=real, cache=cache)`."
        )
    if callable(causal) or getattr(causal, "ndim", 0) > 0:
        raise ValueError("causal takes True or False. Pass a function as padded= or cached=.")
    if not isinstance(x, Tensor) or x.ndim != 3 or not x.is_floating_point():
        raise ValueError(
            "x must be rows, (batch, position, d_model). Try torch.randn(2, 8, 64)."
        )
    if x.shape[1] < 3 or not x.numel() or not x.isfinite().all():
        raise ValueError("x must be finite, with at least 3 positions. Pass random numbers.")


def _fault_names(expect: Iterable[str]) -> list[str]:
    names = (
        list(expect) if isinstance(expect, Iterable) and type(expect) is not str else [expect]
    )
    for name in names:
        if name not in list(_PROBES):
            raise ValueError(f"expect cannot hold {name!r}. Choose from: {'; '.join(_PROBES)}.")
    return [str(name) for name in names]


@contextlib.contextmanager
def _generators_restored() -> Iterator[None]:
    """Put back Python's and NumPy's generators. Each call puts back torch's."""
    in_python, in_numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(in_python)
        np.random.set_state(in_numpy)
