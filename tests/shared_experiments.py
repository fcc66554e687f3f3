"""Pay once for an experiment that both editions run. These functions run inside the kernels.

An untouched learner edition runs on the references, which are the worked edition's solutions
with argument checks. So the worked edition goes first, with those checks on, and saves the
results of each slow cell. The learner edition and the routes load them, and run the rest.
"""

import ast
import hashlib
import json
import pickle
import time
from pathlib import Path

import torch
from IPython import get_ipython

from course_utils import core, exercises
from course_utils.models import Model

SLOW_SECONDS = 2  # of processor time, so that a busy machine shares the same cells
MISSED = "missed"  # the file that says why the last slow cell could not be saved


def save_slow_cells(folder, notebook):
    cells = [
        "".join(c["source"])
        for c in json.loads(Path(notebook).read_bytes())["cells"]
        if c["cell_type"] == "code"
    ]
    shell, started = get_ipython(), [time.thread_time()]
    check, recall = exercises.check, exercises.recall
    exercises.check = lambda answer: with_argument_checks(check(answer))
    exercises.recall = lambda name: with_argument_checks(recall(name))

    def after_cell(result):
        source, is_slow = result.info.raw_cell, time.thread_time() - started[0] > SLOW_SECONDS
        if not (result.success and is_slow and source in cells):
            return
        used_later = set().union(*map(names_read_in, cells[cells.index(source) + 1 :]))
        if obstacle := save(source, shell.user_ns, folder, used_later):
            Path(folder).mkdir(exist_ok=True)
            (Path(folder) / MISSED).write_text(obstacle, encoding="utf-8")

    shell.events.register("pre_run_cell", lambda _: started.insert(0, time.thread_time()))
    shell.events.register("post_run_cell", after_cell)


def with_argument_checks(answer):
    return (
        answer
        if isinstance(answer, type)
        else getattr(core, answer.__name__).same_checks(answer)
    )


def names_read_in(source):
    names = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def save(source, variables, folder, used_later):
    """Save what the cell made, or else say why the learner edition must run it too."""
    nodes = [node for statement in ast.parse(source).body for node in ast.walk(statement)]
    if any(isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef) for node in nodes):
        return "it imports something or defines a class"
    if names_read_in(source) & {"check", "recall", "report"}:
        return "it checks or recalls an answer"
    names = [node for node in nodes if isinstance(node, ast.Name) and node.id in variables]
    assigned = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    maybe_filled = {node.id for node in names if isinstance(variables[node.id], dict | list)}
    maybe_filled = {name for name in maybe_filled if not is_huge(variables[name])}
    results = {name: pickled(variables[name]) for name in assigned | maybe_filled}
    if unsaved := sorted(name for name in used_later if results.get(name, b"") is None):
        return f"later cells use {', '.join(unsaved)}, which cannot be pickled or is huge"
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    needs = {node.id for node in names} - assigned - local
    kept = {name: variables[name] for name, saved in results.items() if saved}
    path_for(source, folder).write_bytes(pickle.dumps((kept, needs, torch.get_rng_state())))
    return None


def is_huge(value):
    """Say whether it is a model or a dict of large tensors, whose pickle can take gigabytes."""
    parts = value.values() if isinstance(value, dict) else []
    n_numbers = sum(part.numel() for part in parts if isinstance(part, torch.Tensor))
    return isinstance(value, Model) or n_numbers > 10**7


def pickled(value):
    """None for a lambda or anything huge. Unpickled, a library's model gives no patterns."""
    if is_huge(value):
        return None
    try:
        saved = pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return None if b"transformers.models" in saved else saved


def load_slow_cells(folder):
    def replace(lines):
        source = "".join(lines)
        if not (path := path_for(source, folder)).exists():
            return lines
        functions = [s for s in ast.parse(source).body if isinstance(s, ast.FunctionDef)]
        loading = f"__import__({__name__!r}, fromlist=['load']).load({str(path)!r}, globals())"
        return "\n".join([*map(ast.unparse, functions), loading, ""]).splitlines(keepends=True)

    get_ipython().input_transformers_cleanup.append(replace)


def load(path, variables):
    results, needs, random_state = pickle.loads(Path(path).read_bytes())
    assert needs <= variables.keys(), "this cell uses something that its route leaves out"
    variables.update(results)
    torch.set_rng_state(random_state)


def path_for(source, folder):
    Path(folder).mkdir(exist_ok=True)
    return Path(folder) / hashlib.sha256(ast.unparse(ast.parse(source)).encode()).hexdigest()
