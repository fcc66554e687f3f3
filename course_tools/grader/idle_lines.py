"""Find a statement that has no effect, and that was meant to have one."""

import ast
from collections.abc import Iterator
from typing import Any

from torch import Tensor

from course_tools.grader.attempt import attempt
from course_tools.grader.comparison import same
from course_tools.grader.edits import Change, Edit
from course_tools.grader.exercise import FaultSeen
from course_tools.grader.limits import Watch
from course_tools.grader.rewriting import FunctionText, rewritten, texts_in
from course_tools.grader.search import Mend
from course_tools.grader.source import Source
from course_tools.grader.syntax import name_called, variables_in
from course_tools.grader.tensor_log import TensorLog
from course_tools.grader.trial import Trial, seconds_for

_WORK_BY_THEIR_EFFECT = {"backward", "retain_grad", "register_hook", "manual_seed", "save"}


def find_idle_line(trial: Trial, source: Source, log: TensorLog) -> Mend | None:
    """Give each idle statement its effect in turn, until that changes what comes out."""
    for target in texts_in(source):
        for mend in _ways_to_give_effect(target, log):
            if _changes_the_outcome(trial, mend):
                return mend
    return None


def _ways_to_give_effect(target: FunctionText, log: TensorLog) -> Iterator[Mend]:
    for node in ast.walk(ast.parse(target.text)):
        if not isinstance(node, ast.Expr):
            continue
        variables, text = log.variables.get(target.line_in_cell(node.lineno)), ast.unparse(node)
        if variables is None:  # the line never ran
            continue
        if isinstance(node.value, ast.Attribute):
            yield Mend(Edit("method not called", (Change(node, f"{text}()"),)), target)
        if subject := _tensor_left_as_it_was(node.value, variables):
            kept = Change(node, f"{subject} = {text}")
            yield Mend(Edit("result thrown away", (kept,)), target)


def _tensor_left_as_it_was(value: Any, variables: dict[str, Any]) -> str | None:
    """Name the tensor that an expression starts from, if it only makes another."""
    if isinstance(value, ast.Call):
        if not _only_makes_a_tensor(value, variables):
            return None
    elif not isinstance(value, ast.BinOp):
        return None
    names = (node for node in ast.walk(value) if isinstance(node, ast.Name))
    in_reading_order = sorted(names, key=lambda node: (node.lineno, node.col_offset))
    return next(
        (n.id for n in in_reading_order if isinstance(variables.get(n.id), Tensor)), None
    )


def _only_makes_a_tensor(call: ast.Call, variables: dict[str, Any]) -> bool:
    name = name_called(call)
    writes = name.endswith("_") or any(each.arg in ("out", "inplace") for each in call.keywords)
    if writes or name in _WORK_BY_THEIR_EFFECT or not isinstance(call.func, ast.Attribute):
        return False
    owners = variables_in(call.func.value)
    return any(each in ("torch", "F") or type(variables.get(each)) is Tensor for each in owners)


def _changes_the_outcome(trial: Trial, mend: Mend) -> bool:
    """A line that is left from debugging changes nothing, or breaks what used to run."""
    mended = rewritten(trial.answer, mend.target, mend.new_text)
    if mended is None:
        return False
    got = attempt(trial.exercise, mended, trial.case, Watch(seconds_for(trial.case)))
    if isinstance(got.error, FaultSeen) and isinstance(trial.failure.error, FaultSeen):
        return got.error.mistake != trial.failure.error.mistake
    return not got.error and not same(got, trial.failure, trial.tolerance)
