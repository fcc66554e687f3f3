"""The mistakes of any exercise that show in one run. Their words are in messages.toml."""

import dataclasses
import itertools
import re
import tomllib
import traceback
from pathlib import Path
from typing import Any

from course_tools.grader.attempt import Outcome
from course_tools.grader.comparison import form_problem, map_to_dtype_of, same
from course_tools.grader.differences import difference
from course_tools.grader.exercise import FaultSeen, Mistake, Probe
from course_tools.grader.guards import ChangeRefused
from course_tools.grader.memory import is_short_of_memory
from course_tools.grader.relations import part_returned_alone
from course_tools.grader.signatures import changed_default, heading
from course_tools.grader.tensor_log import TensorLog
from course_tools.grader.trial import Trial

MESSAGES = tomllib.loads(Path(__file__).with_name("messages.toml").read_text("utf-8"))
_MOST_RESULTS_TO_REORDER = 4


def worded(trial: Trial, key: str, /, **details: Any) -> Mistake:
    """Look a mistake up, in the exercise's own words if it has any."""
    mistake = trial.exercise.mistakes().get(key) or Mistake(key, **MESSAGES["mistakes"][key])
    tell, hint = (text.format(**details) for text in (mistake.tell, mistake.hint))
    return dataclasses.replace(mistake, tell=tell, hint=hint)


def unwritten_function(error: BaseException | None) -> str | None:
    """Name the function whose `raise` line is still there. torch raises this error too."""
    if not isinstance(error, NotImplementedError) or "not implemented for" in str(error):
        return None
    return traceback.extract_tb(error.__traceback__)[-1].name


def unfinished(trial: Trial) -> Mistake | None:
    """Find why the answer could not be run to its end, if it is not to be run again."""
    error = trial.failure.error
    if trial.was_stopped:
        return worded(trial, "endless loop")
    if isinstance(error, RecursionError):
        return worded(trial, "calls itself")
    if is_short_of_memory(error):
        return worded(trial, "too much memory")
    if isinstance(error, ChangeRefused):
        return worded(trial, "changes a file")
    if name := unwritten_function(error):
        if name == trial.exercise.name:
            return worded(trial, "half written", case=trial.case.label)
        return worded(trial, "calls an unwritten function", name=name)
    return None


def seen_directly(trial: Trial, log: TensorLog) -> tuple[Mistake | None, int | None]:
    """Give a mistake that needs no comparison, and its line if that is known."""
    error = trial.failure.error
    if trial.has_right_values:
        return worded(trial, "inputs changed"), log.line_changing_inputs
    if isinstance(error, FaultSeen):
        return worded(trial, error.mistake, **error.details), None
    if not isinstance(trial.case, Probe) and (chance := _step_left_to_chance(log)):
        key, line = chance
        return worded(trial, key), line
    if error:
        return None, None
    if trial.failure.value is None:
        return worded(trial, "nothing returned"), log.last_line
    if _is_right_in_another_order(trial):
        return worded(trial, "results in the wrong order"), None
    if name := changed_default(trial.exercise, trial.answer):
        mistake = worded(trial, "wrong default", name=name, heading=heading(trial.exercise))
        return mistake, trial.answer.__code__.co_firstlineno
    return None, None


def _step_left_to_chance(log: TensorLog) -> tuple[str, int | None] | None:
    for step in log.steps:
        if step.operation == "multinomial":
            return "drawn at random", step.line
        is_dropout = "dropout" in step.operation
        if is_dropout and not any(step.value.equal(each.value) for each in step.made_from):
            return "dropout left on", step.line
    return None


def _is_right_in_another_order(trial: Trial) -> bool:
    results = trial.failure.value
    if not isinstance(results, tuple | list) or len(results) > _MOST_RESULTS_TO_REORDER:
        return False
    orders = itertools.permutations(results)
    return any(same(Outcome(order), trial.expected, trial.tolerance) for order in orders)


def in_the_error(trial: Trial) -> Mistake | None:
    """Name an error that has only one meaning."""
    error = trial.failure.error
    if error is None or "name" not in (meaning := _meaning_of(error)):
        return None
    undefined = error.name if isinstance(error, NameError) else None
    advice = trial.exercise.neighbours().get(undefined or "")
    return Mistake(meaning["name"], _raised(error), advice or meaning["hint"])


def in_the_result(trial: Trial) -> Mistake | None:
    """Name a result that is not the kind of thing that was asked for."""
    got, wanted = trial.failure.value, trial.expected.value
    if trial.failure.error or not form_problem(got, wanted):
        return None
    for leaf in _parts_of(got, wanted):
        if meaning := MESSAGES["results"].get(type(leaf).__name__):
            return Mistake(meaning["name"], difference(trial), meaning["hint"])
    if part := part_returned_alone(trial):
        return worded(trial, "a result left out", part=part, what=difference(trial))
    if _is_right_but_for_its_dtype(trial):
        return worded(trial, "wrong dtype", what=difference(trial))
    if isinstance(got, tuple) and same(Outcome(got[0]), trial.expected, trial.tolerance):
        return worded(trial, "a result too many", what=difference(trial))
    return None


def _is_right_but_for_its_dtype(trial: Trial) -> bool:
    return all(
        same(Outcome(map_to_dtype_of(wanted.value, got.value)), wanted, trial.tolerance)
        for got, wanted in zip(trial.got, trial.wanted)
    )


def _parts_of(got: Any, wanted: Any) -> list[Any]:
    """List what stands where each tensor or number belongs."""
    if isinstance(wanted, tuple) and isinstance(got, tuple | list):
        return [leaf for pair in zip(got, wanted) for leaf in _parts_of(*pair)]
    return [got]


def observed(trial: Trial) -> str:
    """Say what happened, with no diagnosis."""
    error = trial.failure.error
    if error is None:
        return difference(trial)
    return f"{_raised(error)}\n{_meaning_of(error).get('hint', '')}".strip()


def _meaning_of(error: BaseException) -> dict[str, str]:
    """Find what a common error means: a "hint", and a "name" if the error settles it."""
    text = f"{type(error).__name__}: {error}"
    return next((e for e in MESSAGES["errors"] if re.search(e["sign"], text, re.DOTALL)), {})


def _raised(error: BaseException) -> str:
    first_line = str(error).partition("\n")[0]
    return f"Your function raised {type(error).__name__}: {first_line}"
