"""Which function a lesson goes on with, and what it says about that."""

import nbformat
import pytest
import torch
from nbformat.v4 import new_code_cell, new_notebook

from course_utils import core
from course_utils._cards import note_html
from course_utils.exercises import check, claim, recall

SCORES = "def attention_scores(q, k):\n    return q @ k.mT / root(q.shape[-1])"
ONE_HEAD = "def one_head(x, a, b, c):\n    return attention(x @ a, x @ b, x @ c)"


def test_a_right_answer_is_handed_back(capsys):
    def dot(a, b):
        return a @ b

    assert check(dot) is dot
    assert "Correct" in capsys.readouterr().out


def test_a_wrong_answer_is_replaced_and_checking_twice_is_no_pass(capsys):
    standing_in = check(lambda a, b: a * b, "dot")
    assert standing_in is core.dot
    assert "products not added up" in capsys.readouterr().out
    assert check(standing_in) is core.dot
    said = capsys.readouterr().out
    assert "standing in" in said
    assert "Correct" not in said


def test_check_asks_for_the_name_of_a_renamed_function():
    with pytest.raises(ValueError, match="name the exercise"):
        check(lambda a, b: a @ b)


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *cells: nbformat.write(
        new_notebook(cells=[new_code_cell(cell) for cell in cells]), "01_one_head.ipynb"
    )


def test_recall_runs_the_answer_and_its_helpers_and_nothing_else(save, capsys):
    save(
        "%matplotlib inline\nimport math\nHALF = 0.5\nraise SystemExit",
        "this does not parse(",
        "def root(n):\n    return math.pow(n, HALF)",
        SCORES,
        "attention_scores = check(attention_scores)\nHALF = 3",
    )
    answer = recall("attention_scores")
    assert answer is not core.attention_scores
    assert answer(torch.ones(1, 4), torch.ones(1, 4)) == 2
    assert "your answer from lesson 01" in capsys.readouterr().out


def test_a_recalled_answer_stands_on_the_reference_for_an_unsolved_part(save):
    save("def attention(q, k, v):\n    raise NotImplementedError", ONE_HEAD)
    assert recall("one_head").__globals__["attention"] is core.attention


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([], "no answer"),
        (["def root(n): return n", SCORES], "does not pass"),
        (["root = lambda n: n**0.5", SCORES.replace("q @", "q.detach() @")], "cannot follow"),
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
def test_recall_says_why_the_reference_stands_in(save, capsys, cells, reason):
    save(*cells)
    assert recall("attention_scores") is core.attention_scores
    assert reason in capsys.readouterr().out


def test_recall_survives_a_damaged_notebook(save, tmp_path):
    (tmp_path / "01_one_head.ipynb").write_bytes(b'{"cells": [\xff')
    assert recall("attention") is core.attention


@pytest.mark.parametrize(
    ("evidence", "bounds"),
    [(False, {}), (0.5, {"above": 0.9}), (0.5, {"below": 0.1}), (float("nan"), {"below": 1})],
)
def test_a_false_claim_fails_the_tests_but_not_a_learner(monkeypatch, capsys, evidence, bounds):
    with pytest.raises(AssertionError, match="It works"):
        claim("It works.", evidence, **bounds)
    monkeypatch.delenv("MHA_COURSE_STRICT")
    claim("It works.", evidence, **bounds)
    assert "Not this time" in capsys.readouterr().out


def test_a_number_without_bounds_is_not_evidence():
    with pytest.raises(ValueError, match="above="):
        claim("It works.", 0.2)


def test_a_note_escapes_its_text():
    assert "<img" not in note_html("bad", "<img>", "`<img>`")
