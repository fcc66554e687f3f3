"""What `check` passes, `recall` returns, and `report` counts."""

import re
import shutil

import nbformat
import pytest
import torch
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from authoring.editions import LESSONS, edition, notebook_path, stub
from course_tools.exercises.catalogue import LESSON_OF
from course_tools.grader import trial
from course_tools.progress import kernel
from course_utils import core
from course_utils.exercises import recall, report

N_ALL = len(LESSON_OF) + 2  # the bug hunt and the design are not functions
OF_LESSON_01 = [name for name, lesson in LESSON_OF.items() if lesson == 1]
LESSON = "01_one_head.ipynb"
SCORES = "def attention_scores(q, k):\n    return q @ k.mT / root(q.shape[-1])"
ROOT_OF = "def root(n): return n ** 0.5"
CHECK = "attention_scores = check(attention_scores)"
ONE_HEAD = "def one_head(x, a, b, c):\n    return attention(x @ a, x @ b, x @ c)"
ATTENTION = """def attention(q, k, v, causal=True):
    s = attention_scores(q, k)
    if causal:
        s = s.masked_fill(~causal_mask(*s.shape[-2:]), -1e9)
    p = softmax(s, -1)
    return p @ v, p"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*cells, name=LESSON):
    heading = new_markdown_cell("# 01 · One head")
    nbformat.write(new_notebook(cells=[heading, *map(new_code_cell, cells)]), name)


ARRANGEMENTS = {
    "among cells that must not run": [
        "%matplotlib inline\nimport math\nHALF = 0.5\nopen('ran', 'w')\nraise SystemExit",
        "this does not parse(",
        "def root(n):\n    return math.pow(n, HALF)",
        SCORES,
        f"{CHECK}\nHALF = 3",
    ],
    "a star import": ["from math import *", SCORES.replace("root", "sqrt")],
    "an import in try": [
        "try:\n    from math import sqrt as root\nexcept ImportError:\n    pass",
        SCORES,
    ],
    "a changed constant": ["P = 1\nP /= 2", "root = lambda n: n**P", SCORES],
    "a filled table": [
        "P = {}\nP['p'] = 1\nP.update(p=0.5)",
        "root = lambda n: n ** P['p']",
        SCORES,
    ],
    "a helper mended later": ["def root(n): return n", SCORES, CHECK, ROOT_OF, "root = 7"],
    "a helper below": [SCORES, CHECK, "import math", "def root(n): return math.sqrt(n)"],
    "help in the cell": ["import torch", f"torch.softmax?\n{ROOT_OF}\n{SCORES}"],
    "an indented magic": [f"{ROOT_OF}\n{SCORES}\nif True:\n    %time 1"],
    "a timed cell": [f"%%time\n{ROOT_OF}\n{SCORES}"],
    "a lambda": [ROOT_OF, "attention_scores = lambda q, k: q @ k.mT / root(q.shape[-1])"],
    "another name": [
        stub("attention_scores"),
        ROOT_OF,
        SCORES.replace("attention_scores", "mine"),
        "attention_scores = check(mine, name='attention_scores')",
        "def mine(): pass",
    ],
    "a class with helpers": [
        "import torch\nfrom dataclasses import dataclass",
        ROOT_OF,
        "@dataclass\nclass Scale:\n    n: int\n    def of(self, t): return t / root(self.n)",
        "class Scores(torch.nn.Module):\n"
        "    def forward(self, q, k): return Scale(q.shape[-1]).of(q @ k.mT)",
        "attention_scores = Scores()",
        CHECK,
    ],
    "a decorator": ["import torch", ROOT_OF, f"@torch.enable_grad()\n{SCORES}"],
    "a later wrong try": [ROOT_OF, SCORES, CHECK, SCORES.replace(" / ", " * ")],
}


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
def test_a_right_answer_comes_back_however_it_is_arranged(arrangement, tmp_path, capsys):
    save(*ARRANGEMENTS[arrangement])
    answer = recall("attention_scores")
    assert f"your answer from lesson 01, in {LESSON}" in capsys.readouterr().out
    assert answer is not core.attention_scores
    assert answer(torch.ones(1, 4), torch.ones(1, 4)) == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "own",
    ["from torch.nn.functional import softmax", "def softmax(x, dim): return x.softmax(dim)"],
)
def test_a_function_may_share_its_name_with_another_exercise(own, capsys):
    save(own, stub("attention_scores"), CHECK, ATTENTION)
    assert recall("attention") is not core.attention
    assert "stands in for `attention_scores` and `causal_mask`." in capsys.readouterr().out


def test_a_recalled_answer_stands_on_the_reference_for_an_unsolved_part(capsys):
    save(stub("attention"), ONE_HEAD)
    assert recall("one_head").__globals__["attention"] is core.attention
    assert "the reference stands in for `attention`" in capsys.readouterr().out


def test_an_answer_that_names_a_model_does_not_load_it(monkeypatch):
    monkeypatch.setattr("course_utils.models.load_model", pytest.fail)
    loading = "from course_utils.models import load_model\nroot = load_model('gpt2')"
    save(loading, SCORES)
    assert recall("attention_scores") is core.attention_scores


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([], f"no answer is saved in {LESSON}"),
        (["from course_utils.core import attention_scores"], "no answer"),
        (["def root(n): return n", SCORES], "does not pass"),
        ([SCORES + ")"], "syntax error"),
        (["def root(n):\n    while True: pass", SCORES], "endless loop"),
        ([ROOT_OF, SCORES.replace("q @", "q.detach() @")], "cannot follow"),
        (
            [
                "import torch",
                "def attention_scores(q, k):\n"
                "    rows = [[(a * b).sum(-1) for b in k.unbind(-2)] for a in q.unbind(-2)]\n"
                "    table = torch.stack([torch.stack(row, -1) for row in rows], -2)\n"
                "    return table / q.shape[-1] ** 0.5",
            ],
            "Python loop",
        ),
    ],
)
def test_recall_says_why_the_reference_stands_in(capsys, monkeypatch, cells, reason):
    monkeypatch.setattr(trial, "SECONDS", 0.5)
    save(*cells)
    assert recall("attention_scores") is core.attention_scores
    assert reason in capsys.readouterr().out


def test_an_endless_try_is_named_in_the_report_and_hides_no_earlier_answer(capsys, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 0.5)
    endless = "def attention_scores(q, k):\n    while True: pass"
    save(endless)
    report(1)
    assert "`attention_scores` (stopped: an endless loop?)" in capsys.readouterr().out
    save(ROOT_OF, SCORES, endless)
    assert recall("attention_scores") is not core.attention_scores


def test_a_missing_or_damaged_notebook_is_named(tmp_path, capsys):
    assert recall("attention") is core.attention
    assert f"there is no {LESSON} in the folder that this kernel" in capsys.readouterr().out
    (tmp_path / LESSON).write_bytes(b'{"cells": [\xff')
    assert recall("attention") is core.attention
    assert f"{LESSON} is damaged" in capsys.readouterr().out


@pytest.mark.parametrize("copy", ["01_one_head-Copy1.ipynb", "my héad.ipynb"])
def test_the_lessons_own_file_comes_first_and_a_copy_is_named(copy, capsys):
    save(ROOT_OF, SCORES, name=copy)
    save("def root(n): return n", SCORES)
    recall("attention_scores")
    assert capsys.readouterr().out.endswith(f"in {copy}.\n")
    save(ROOT_OF, SCORES)
    recall("attention_scores")
    assert capsys.readouterr().out.endswith(f"in {LESSON}.\n")


def test_a_notebook_saved_with_a_byte_order_mark_is_read(tmp_path):
    save(ROOT_OF, SCORES)
    (tmp_path / LESSON).write_bytes(b"\xef\xbb\xbf" + (tmp_path / LESSON).read_bytes())
    assert recall("attention_scores") is not core.attention_scores


def test_the_report_shows_the_count_and_what_is_next(capsys):
    report()
    assert capsys.readouterr().out == (
        f"The course: 0 of {N_ALL} exercises passed.\nNext: dot, in 00_start_here.ipynb\n"
    )
    save(ROOT_OF, SCORES)
    report()
    said = capsys.readouterr().out
    assert f"folder: 1 of 4 exercises passed.\nNext: {OF_LESSON_01[1]}, in {LESSON}" in said
    assert f"{LESSON}: 1 of {len(OF_LESSON_01)}. To do: {', '.join(OF_LESSON_01[1:])}" in said


@pytest.mark.parametrize(("worked", "passed"), [(True, N_ALL), (False, 0)])
def test_every_exercise_is_counted_after_a_restart(worked, passed, tmp_path, capsys):
    for lesson in LESSONS:
        if worked:
            shutil.copy(notebook_path(lesson, worked), tmp_path)
        else:
            nbformat.write(edition(lesson, worked), tmp_path / f"{lesson.stem}.ipynb")
    report()
    report(11)
    said = capsys.readouterr().out
    assert f"The course: {passed} of {N_ALL}" in said
    assert re.search(r"Lesson 11: (\d+) of \1 " if worked else "Lesson 11: 0 of", said)


def test_someone_in_an_updated_lesson_is_told_where_to_go_on(tmp_path, monkeypatch, capsys):
    save(ROOT_OF, SCORES)
    monkeypatch.setenv("JPY_SESSION_NAME", f"notebooks/{LESSON}")
    kernel.mention_a_newer_version()
    assert capsys.readouterr().out == ""
    nbformat.write(edition(LESSONS[1], False), tmp_path / "01_one_head.new.ipynb")
    kernel.mention_a_newer_version()
    report()
    said = capsys.readouterr().out
    assert "Go on in 01_one_head.new.ipynb" in said
    assert "The lessons in this folder: 1 of 4" in said
    assert f"passed.\nNext: {OF_LESSON_01[1]}, in 01_one_head.new.ipynb" in said
