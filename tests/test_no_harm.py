"""Marking changes nothing of the learner's, whatever the answer or the edits tried on it do."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from authoring.editions import solution
from authoring.marking import run_as_cell
from authoring.running import own_kernel
from course_tools.grader import trial
from course_utils.exercises import check, grade, recall, report
from tests.test_one_status import CHECK, save

MASK = """
def causal_mask(n_query, n_key):
    mask = TABLE[:n_query, :n_key].clone()
    mask.tril_(n_key - n_query + 7)
    return mask
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("made", "table"),
    [
        ("ONES = {}", "ONES"),
        ("ONES = dict(a=[{}])", "ONES['a'][0]"),
        ("import functools\n@functools.cache\ndef ones(): return {}", "ones()"),
        ("class Masks:\n    ones = {}", "Masks.ones"),
        ("def ones(kept={}): return kept", "ones()"),
        ("ones = (lambda kept: lambda: kept)({})", "ones()"),
    ],
)
def test_the_search_writes_into_no_variable(made, table):
    code = made.format("torch.ones(80, 1200).bool()") + MASK.replace("TABLE", table)
    answer = run_as_cell(code, "causal_mask")
    assert grade("causal_mask", answer).status == "wrong"
    assert eval(table, answer.__globals__).all()


def test_an_answers_own_side_effects_reach_no_variable_file_or_generator():
    Path("notes.txt").write_text("mine")
    code = """
import os, random
from os import remove
from pathlib import Path
calls, total, log, dice = [], 0, open("log.txt", "w"), np.random.default_rng(0)
def dot(a, b):
    global total
    total += 1
    calls.append(random.random() + np.random.rand() + torch.rand(1) + dice.random())
    print("called", file=log, flush=True)
    open("notes.txt", "w").write("lost")
    Path("notes.txt").write_text("lost")
    torch.save(a, "notes.txt")
    np.save("new.npy", a)
    np.savetxt("notes.txt", a)
    Path("touched").touch()
    os.truncate("notes.txt", 0)
    with Path("notes.txt").open("w") as file:
        file.write("lost")
    remove("notes.txt")
    return a @ b
"""
    answer = run_as_cell(code, "dot")
    theirs = answer.__globals__

    def generators():
        states = random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()
        return repr([states, theirs["dice"].bit_generator.state])

    before = generators()
    assert check(answer) is answer
    assert (theirs["calls"], theirs["total"], generators()) == ([], 0, before)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "notes.txt": "mine",
        "log.txt": "",
    }
    theirs["log"].close()
    Path("notes.txt").unlink()  # and the guards are gone
    assert list(Path().iterdir()) == [Path("log.txt")]


@pytest.mark.parametrize(
    "work",
    [
        "N = 1\nlog = open('notes.txt', 'w')",
        "log = 0\nfor N in [2, 1]:\n    with open('notes.txt', 'w') as f: f.write('lost')",
        "from pathlib import Path\nlog = N = Path('notes.txt').write_text('!')",
        "import subprocess\nlog = N = subprocess.call(['rm', 'notes.txt']) + 1",
        "import os\ndef cut():\n    os.truncate('notes.txt', 0)\n    return 1\nlog = N = cut()",
    ],
)
def test_reloading_an_answer_does_none_of_the_notebooks_work(work, capsys):
    Path("notes.txt").write_text("mine")
    save([work, "def dot(a, b):\n    log\n    return N * a @ b", CHECK])
    recall("dot")
    report()
    assert Path("notes.txt").read_text() == "mine"
    assert "does not pass" not in capsys.readouterr().out


def test_a_loop_that_doubles_a_tensor_is_stopped_before_it_fills_the_memory():
    code = "def dot(a, b):\n    while len(a) < 10**9:\n        a = torch.cat([a, a])\n"
    assert grade("dot", run_as_cell(code, "dot")).mistake == "endless loop"


def test_a_slow_import_is_no_endless_loop(tmp_path, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 0.01)
    monkeypatch.syspath_prepend(folder := tmp_path / "site-packages")
    folder.mkdir()
    (folder / "slow_package.py").write_text("total = sum(range(10**7))")
    code = "def dot(a, b):\n    import slow_package\n    return a @ b"
    assert grade("dot", run_as_cell(code, "dot")).status == "correct"


FUSED_WITH_SHORT_VALUES = solution("MultiHeadAttention").replace(
    "_, pattern = masked_attention(q, k, v, allowed)",
    "pattern = nn.functional.scaled_dot_product_attention(q, k.repeat(1, 1, 99, 1), v)",
)
ENDINGS = ["exit()", "import os; os._exit(1)", "import os; os.abort()", "input()", "quit()"]
STATE = """
import os, signal, sys
shell = get_ipython()
print(shell.custom_exceptions, shell.events.callbacks, signal.getsignal(signal.SIGINT))
print(sys.excepthook, sorted(name for name in os.environ if "OMP" in name))
"""


def test_in_a_kernel_the_tools_change_nothing_and_no_answer_ends_it():
    cells = [
        STATE,
        "from course_utils.exercises import audit, grade\nfrom course_utils import visuals\n"
        "from course_utils.models import load_model",
        STATE,
        "from course_utils.exercises import check\nfrom course_utils.core import *\n"
        "import torch\nfrom torch import Tensor, nn",
        STATE,
        *(f"def dot(a, b):\n    {ending}\n{CHECK}" for ending in ENDINGS),
        f"{FUSED_WITH_SHORT_VALUES}\ncheck(MultiHeadAttention)",
        "N = os.cpu_count()\ndef dot(a, b): return N * a @ b / N\n" + CHECK,
    ]
    book = new_notebook(cells=[new_code_cell(cell) for cell in cells])
    NotebookClient(book, km=own_kernel(), timeout=200).execute(cleanup_kc=True)
    said = [str(cell.outputs) for cell in book.cells]
    assert said[0] == said[2] != said[4]
    assert all("✗ Not yet" in each for each in said[5:-1])
    assert "will not be able to rebuild it, as it depends on `N = os.cpu_count()`" in said[-1]
