"""Find the known mistakes that an answer makes, by making them and getting the same results.

One case can agree by chance: where every width is 4, dividing by any of them looks the same.
So a faulty solution must agree with the answer on every case, or else on several sizes.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from course_tools.grader.attempt import Outcome, attempt, flattened, tensors_in
from course_tools.grader.comparison import same
from course_tools.grader.exercise import Case, Exercise, Mistake, Probe, Variant
from course_tools.grader.trial import Trial

_TOO_MANY_FOR_CHANCE = 20  # different numbers in a result


class _Way(NamedTuple):
    """One way to make a mistake."""

    mistake: Mistake
    variant: Variant


def known_mistake(trial: Trial) -> Mistake | None:
    """Find the mistake that goes wrong just as the answer does, on every case."""
    for way in _ways(trial):
        if _is_alike_throughout(trial, way.variant.function):
            return way.mistake
    return None


def known_pair(trial: Trial) -> list[Mistake]:
    """Find two mistakes that together do so. The one that shows first comes first."""
    if not _failures_with_numbers(trial):  # a mistake that raises would hide any other
        return []
    n_tries = trial.exercise.tries // 2  # a pair costs more than an edit
    for first, second in itertools.islice(_likeliest_pairs(trial), n_tries):
        both = trial.exercise.with_both(first.variant, second.variant)
        if both and _gives_the_same_numbers(trial, both) and _both_show(trial, first, second):
            if _passes_for_another(trial, first, second):
                return []
            in_order = sorted([first, second], key=lambda way: not _shows_first(trial, way))
            return [way.mistake for way in in_order]
    return []


def known_mistake_among_others(trial: Trial) -> Mistake | None:
    """Find a mistake that explains some failures, if those tell it from all its neighbours."""
    passed = [index for index in range(len(trial.got)) if index not in trial.failed]
    likely = [
        way
        for way in _ways(trial)
        if all(_is_alike(trial, way.variant.function, i) for i in [trial.first, *passed])
    ]
    convincing = [way for way in likely if _explains_enough(trial, way.variant)]
    for way in convincing:
        if _gives_the_same_numbers(trial, way.variant.function):  # it differs only in raising
            return way.mistake
    names = {way.mistake.name for way in convincing}
    return convincing[0].mistake if len(names) == 1 else None


def _explains_enough(trial: Trial, variant: Variant) -> bool:
    """Where a size could match by chance, ask for half of the failures, at unlike sizes."""
    function = variant.function
    if not variant.may_match_by_size:
        return _is_no_accident(trial, function, trial.first)
    failures = _failures_with_numbers(trial)
    explained = [index for index in failures if _is_no_accident(trial, function, index)]
    pairs = itertools.combinations([trial.cases[index] for index in explained], 2)
    return 2 * len(explained) >= len(failures) and any(_share_no_size(*pair) for pair in pairs)


def _ways(trial: Trial) -> list[_Way]:
    if isinstance(trial.case, Probe):
        return []
    mistakes = trial.exercise.mistakes().values()
    return [_Way(mistake, variant) for mistake in mistakes for variant in mistake.variants]


def _likeliest_pairs(trial: Trial) -> Iterator[tuple[_Way, _Way]]:
    """Start with any way of which the answer shows a trace. Then take the commonest first."""
    ways = sorted(_ways(trial), key=lambda way: way.mistake.variants.index(way.variant))
    traced = [way for way in ways if _has_left_a_trace(trial, way.variant.function)]
    commonest_first = ((a, b) for place, b in enumerate(ways) for a in ways[:place])
    for first, second in itertools.chain(itertools.product(traced, ways), commonest_first):
        if first.mistake is not second.mistake:
            yield first, second


def _has_left_a_trace(trial: Trial, function: Callable) -> bool:
    """Say whether some part of the first failure is wrong in just this way."""
    faulty, got = _outcome(trial, function, trial.first), trial.failure
    if faulty.error or got.error:
        return str(faulty.error) == str(got.error)
    parts = zip(*(flattened(each.value) for each in (got, faulty, trial.expected)))
    return any(
        same(Outcome(yours), Outcome(its), trial.tolerance)
        and not same(Outcome(yours), Outcome(right), trial.tolerance)
        for yours, its, right in parts
    )


def _shows_first(trial: Trial, way: _Way) -> bool:
    faulty = _outcome(trial, way.variant.function, trial.first)
    return not same(faulty, trial.expected, trial.tolerance)


@functools.lru_cache(maxsize=5000)
def _remembered(exercise: Exercise, function: Callable, case: Case) -> Outcome:
    outcome = attempt(exercise, function, case)
    return Outcome(error=outcome.error.with_traceback(None)) if outcome.error else outcome


def _outcome(trial: Trial, function: Callable, index: int) -> Outcome:
    return _remembered(trial.exercise, function, trial.cases[index])


def _has_numbers_of_its_own(trial: Trial, function: Callable, index: int) -> bool:
    """Say whether it is wrong in more than NaN, which many mistakes give."""
    faulty = _outcome(trial, function, index)
    if faulty.error or _has_a_part_all_nan(faulty):
        return False
    return not same(trial.wanted[index], faulty, trial.tolerance, skip_nan=True)


def _has_a_part_all_nan(outcome: Outcome) -> bool:
    return any(each.isnan().all() for each in tensors_in(outcome.value))


def _is_alike(trial: Trial, function: Callable, index: int) -> bool:
    """Say whether both raise, or both give the same. A 0 / 0 may be NaN or not."""
    faulty, got = _outcome(trial, function, index), trial.got[index]
    if faulty.error or got.error:
        return bool(faulty.error and got.error)
    skip_nan = index != trial.first or _has_numbers_of_its_own(trial, function, index)
    return same(got, faulty, trial.tolerance, skip_nan)


def _failures_with_numbers(trial: Trial) -> list[int]:
    return [index for index in trial.failed if not trial.got[index].error]


def _gives_the_same_numbers(trial: Trial, function: Callable) -> bool:
    """Compare on the first failure, and on every case in which the answer does not raise."""
    failures = _failures_with_numbers(trial)
    returned = [index for index, got in enumerate(trial.got) if not got.error]
    order = dict.fromkeys([failures[0], trial.first, *returned])
    if not all(_is_alike(trial, function, index) for index in order):
        return False
    for index in failures:  # NaN would otherwise stand for whatever the answer gives
        if _has_a_part_all_nan(_outcome(trial, function, index)):
            return False
    return _has_numbers_of_its_own(trial, function, failures[0])


def _passes_for_another(trial: Trial, *ways: _Way) -> bool:
    """Say whether some third mistake gives the first failure alone, as two that cancel can."""
    theirs = [way.mistake for way in ways]
    others = (way for way in _ways(trial) if way.mistake not in theirs)
    is_theirs = any(_is_alike(trial, way.variant.function, trial.first) for way in ways)
    return not is_theirs and any(
        _is_no_accident(trial, way.variant.function, trial.first) for way in others
    )


def _both_show(trial: Trial, *ways: _Way) -> bool:
    """Say whether each is needed, or the other could be paired with any mistake that hides."""
    return not any(_gives_the_same_numbers(trial, way.variant.function) for way in ways)


def _is_alike_throughout(trial: Trial, function: Callable) -> bool:
    """Compare on every case. If both raise, the message or some numbers must agree."""
    order = dict.fromkeys([trial.first, *range(len(trial.got))])
    if not all(_is_alike(trial, function, index) for index in order):
        return False
    if not trial.failure.error:
        return True
    if str(_outcome(trial, function, trial.first).error) == str(trial.failure.error):
        return True
    return any(_has_numbers_of_its_own(trial, function, index) for index in trial.failed)


def _is_no_accident(trial: Trial, function: Callable, index: int) -> bool:
    if not _is_alike(trial, function, index):
        return False
    results = tensors_in(_outcome(trial, function, index).value)
    is_rich = sum(len(tensor.unique()) for tensor in results) >= _TOO_MANY_FOR_CHANCE
    return is_rich and _has_numbers_of_its_own(trial, function, index)


def _share_no_size(one: Case, other: Case) -> bool:
    return all(a != b for a, b in zip(_widths_and_counts(one), _widths_and_counts(other)))


def _widths_and_counts(case: Case) -> tuple:
    widths = [each.shape[-1:] for each in tensors_in([case.args, *case.kwargs.values()])]
    return *widths, *(each for each in case.args if type(each) is int)
