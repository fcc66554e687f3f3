"""Mark an answer that changes files, as one may for debugging, without those statements."""

import ast

from course_tools.grader.edits import Change, Edit
from course_tools.grader.guards import ChangeRefused
from course_tools.grader.rewriting import FunctionText, rewritten, texts_in
from course_tools.grader.source import Source
from course_tools.grader.trial import Trial


def without_file_changes(trial: Trial) -> Trial:
    """Leave out each statement that is refused, and give that trial if it then passes."""
    source, latest, left_out = Source(trial.exercise, trial.answer), trial, set[int]()
    while (line := _line_refused(latest, source)) and line not in left_out:
        left_out.add(line)
        target = next((each for each in texts_in(source) if line in each.lines), None)
        shorter = target and rewritten(trial.answer, target, _text_without(left_out, target))
        if not shorter:
            break
        latest = Trial(trial.exercise, shorter)
    return trial if latest.failed else latest


def _line_refused(trial: Trial, source: Source) -> int | None:
    errors = (got.error for got in trial.got if isinstance(got.error, ChangeRefused))
    return next(map(source.line_raising, errors), None)


def _text_without(lines: set[int], target: FunctionText) -> str:
    """Put `pass` in place of the statements that start on these lines. The rest keep theirs."""
    changes = [
        Change(node, "pass" + "\n" * ((node.end_lineno or 0) - node.lineno))
        for node in ast.walk(ast.parse(target.text))
        if isinstance(node, ast.Expr | ast.With) and target.line_in_cell(node.lineno) in lines
    ]
    return Edit("changes a file", tuple(changes)).applied_to(target.text)
