"""Mark lesson 11's two tasks, which are not functions, from a saved notebook.

A saved card that keeps a pass counts, since the lesson invites more tries in its cell. With no
such card, what the source gives to `diagnose` or `mark_design` is rebuilt and marked.
"""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from course_tools.exercises.catalogue import EXERCISES
from course_tools.grader.reload import Rebuilt, Reload
from course_tools.grader.statements import parsed, statements_in
from course_tools.grader.verdict import Verdict
from course_tools.progress import design_task
from course_tools.progress.notebooks import TASKS, Notebook
from course_tools.progress.results import NOT_REBUILT, Result, best_of

_PARAMETERS = {"faults": ["layers", "guesses"], "design": ["design"]}  # that hold the answer


def saved_task(task: str, book: Notebook) -> Result:
    records = book.records_of(task)
    if any(record.keeps_a_pass for record in records):
        return Result("correct")
    results = [_result_of(task, rebuilt) for rebuilt in _answers_in(task, book)]
    if broken := book.broken_definition_of(task):
        results.insert(0, broken.as_a_result())
    was_tried = any(record.status == "wrong" for record in records)
    return best_of(*results, Result("wrong" if was_tried else "unattempted"))


def _result_of(task: str, rebuilt: Rebuilt) -> Result:
    if rebuilt.answer is None:
        cause = rebuilt.problem or "the call that marks it did not run"
        return Result(NOT_REBUILT, cause=cause)
    verdict = _verdict_on(task, rebuilt.answer)
    if verdict.status != "correct" and rebuilt.problem:
        return Result(NOT_REBUILT, cause=rebuilt.problem)
    return Result(verdict.status, verdict=verdict)


def _answers_in(task: str, book: Notebook) -> Iterator[Rebuilt]:
    """Rebuild the arguments of each call that marks the task, as a list."""
    cells = [_with_checks_for(task, cell) for cell in book.code]
    helpers = ("course_utils.core", "course_tools.progress.bug_hunt")
    reload = Reload(task, lambda name, _: EXERCISES[name].reference, {}, helpers)
    found = reload.answers(statements_in(cells, {*EXERCISES, task}))
    return (rebuilt for rebuilt in found if rebuilt.cell is not None)


def _verdict_on(task: str, arguments: list[Any]) -> Verdict:
    if not all(isinstance(each, Mapping) for each in arguments):
        return Verdict("wrong", None, "The answer must be a dict, as in the lesson.")
    return _on_guesses(*arguments) if task == "faults" else _on_a_design(*arguments)


def _with_checks_for(task: str, cell: str) -> str:
    """Turn each call that marks the task into a `check`, whose argument Reload can rebuild."""
    function, parameters = TASKS[task], _PARAMETERS[task]
    if function not in cell:
        return cell
    statements, _ = parsed(cell) or ([], "")
    for call in [node for each in statements for node in ast.walk(each)]:
        if isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] == function:
            given = {each.arg: each.value for each in call.keywords}
            given.update(zip(parameters, call.args))
            answer = ast.List(
                [given.get(n, ast.Constant(None)) for n in parameters], ast.Load()
            )
            call.func, call.keywords = ast.Name("check", ast.Load()), []
            call.args = [answer, ast.Constant(task)]
    return "\n".join(map(ast.unparse, statements))


def _on_guesses(layers: Mapping[str, Any], guesses: Mapping[str, Any]) -> Verdict:
    if not any(guesses.values()):
        return Verdict("unattempted", None, "")
    left = [name for name in "ABCDEFGH" if guesses.get(name) != layers[name]._fault()]
    if left:
        return Verdict("wrong", None, f"The faults still to name: {', '.join(left)}.")
    return Verdict("correct", None, "")


def _on_a_design(design: Mapping[str, Any]) -> Verdict:
    try:
        if not design_task.is_filled_in(design):
            return Verdict("unattempted", None, "")
    except ValueError as error:
        return Verdict("wrong", None, str(error))
    measured = design_task.measure(**design)
    found = design_task.in_words(measured)
    return Verdict("correct" if design_task.passes(measured) else "wrong", None, found)
