"""Decide whether an answer is right, and if it is not, which mistake it makes."""

import dis
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch

from course_utils.exercises._catalog import find_exercise
from course_utils.exercises._exercise import Case, Exercise, FaultSeen, Mistake
from course_utils.exercises._explaining import explain
from course_utils.exercises._outcomes import Outcome, attempt, leaves, same


@dataclass(frozen=True)
class Verdict:
    """`mistake` is the name of a known mistake, or None."""

    status: Literal["correct", "wrong", "unattempted"]
    mistake: str | None
    message: str


def grade(name: str, answer: Any) -> Verdict:
    """Mark `answer`, a function, as a solution to the exercise called `name`."""
    exercise = find_exercise(name)
    if answer is None or _is_empty(answer):
        return _unattempted(name)
    if not callable(answer):
        kind = type(answer).__name__
        return Verdict(
            "wrong", None, f"This has type {kind}. Pass the function `{name}`, not its result."
        )

    cases, tolerance = exercise.cases, exercise.tolerance
    wanted = [attempt(exercise, exercise.reference, case) for case in cases]
    # What an answer prints is shown once, which is enough to debug with.
    got = [attempt(exercise, answer, case, quiet=case is not cases[0]) for case in cases]
    if all(_is_the_stubs(outcome.error) for outcome in got):
        return _unattempted(name)

    failed = [i for i in range(len(cases)) if not same(got[i], wanted[i], tolerance)]
    if failed:
        if match := _known_mistake(exercise, got, wanted, failed):
            return _named(*match)
        first = failed[0]
        return Verdict(
            "wrong", None, explain(exercise, cases[first], got[first], wanted[first])
        )
    if any(outcome.changed_inputs for outcome in got):
        if exercise.in_place:
            return _named(exercise.in_place, cases[0])
        return Verdict(
            "wrong",
            None,
            "The result is right, but your function changed its inputs, which would spoil them "
            "for the next cell. Look for `-=`, `+=`, `/=`, `x[...] =` or a method that ends "
            "in `_`, and make a new tensor there.",
        )
    return Verdict("correct", None, f"`{name}` gave the right result in every case tried.")


def _named(mistake: Mistake, case: Case) -> Verdict:
    message = f"{mistake.tell}\nTried with {case.label}.\nHint: {mistake.hint}"
    return Verdict("wrong", mistake.name, message)


def _unattempted(name: str) -> Verdict:
    return Verdict(
        "unattempted",
        None,
        f"Write the body of `{name}` in place of its `raise` line, run that cell, and then "
        "run this one again.",
    )


def _is_the_stubs(error: BaseException | None) -> bool:
    """torch raises NotImplementedError too, for `tensor ^ 2` among others."""
    return isinstance(error, NotImplementedError) and "not implemented for" not in str(error)


def _is_empty(answer: Any) -> bool:
    """The body is only a docstring, `pass` or `...`."""
    code = getattr(answer, "__code__", None)
    return code is not None and all(
        step.opname in ("RESUME", "NOP", "RETURN_VALUE")
        or ("CONST" in step.opname and step.argval is None)
        for step in dis.get_instructions(code)
    )


def _known_mistake(
    exercise: Exercise, got: list[Outcome], wanted: list[Outcome], failed: list[int]
) -> tuple[Mistake, Case] | None:
    """The mistake that reproduces the earliest failure, and of those the most failures."""
    matches = []
    for mistake in exercise.mistakes:
        explained = [
            [i for i in failed if _was_seen(got[i], mistake)],
            *(_reproduced(exercise, fault, got, wanted, failed) for fault in mistake.variants),
        ]
        matches += [(found[0], -len(found), mistake) for found in explained if found]
    if not matches:
        return None
    first, _, mistake = min(matches, key=lambda match: match[:2])
    return mistake, exercise.cases[first]


def _was_seen(outcome: Outcome, mistake: Mistake) -> bool:
    return isinstance(outcome.error, FaultSeen) and str(outcome.error) == mistake.name


def _reproduced(
    exercise: Exercise,
    fault: Callable,
    got: list[Outcome],
    wanted: list[Outcome],
    failed: list[int],
) -> list[int]:
    """The failed cases in which `fault` goes wrong just as the answer does."""
    tolerance = exercise.tolerance
    found = []
    for i, case in enumerate(exercise.cases):
        faulty = attempt(exercise, fault, case)
        is_right = same(faulty, wanted[i], tolerance)
        if i not in failed:
            if not is_right:
                return []  # with this fault, the answer could not have passed here
        elif faulty.error or _all_nan(faulty):
            # Many faults crash or give NaN, so that counts only as the first sign of trouble.
            same_error = faulty.error and str(faulty.error) == str(got[i].error)
            if i == failed[0] and (same_error or same(got[i], faulty, tolerance)):
                found.append(i)
        elif not is_right:
            # A row that hides every key is NaN or not, by the choice of mask value.
            if same(got[i], faulty, tolerance, skip_nan=True):
                found.append(i)
            elif not found and not got[i].error:
                return []  # it went wrong in another way first, so a later match is chance
    return found


def _all_nan(outcome: Outcome) -> bool:
    return all(torch.as_tensor(leaf).isnan().all() for leaf in leaves(outcome.value))
