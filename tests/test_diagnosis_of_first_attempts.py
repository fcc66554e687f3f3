"""Whatever an answer looks like, it gets a verdict, and the card says only what was shown."""

import ast
import random
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from authoring.editions import ROOT
from authoring.marking import answers_in, run_as_cell
from course_tools.grader.diagnosis import diagnose
from course_utils import core
from course_utils.exercises import audit, check, claim, grade
from tests.test_true_cards import edited, verdict_on

SAVED = answers_in(ROOT / "tests/answers/first_attempts.txt")


def marked(name, code):
    return grade(name, run_as_cell(code, name))


def with_locals_renamed(code, exercise, dice):
    """One of them takes the function's own name."""
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    inside = {id(node) for each in functions for node in ast.walk(each)}
    kept = {node.arg for node in nodes if isinstance(node, ast.arg)} | {exercise}
    kept |= {node.id for node in names if id(node) not in inside} | {f.name for f in functions}
    assigned = sorted({n.id for n in names if isinstance(n.ctx, ast.Store)} - kept)
    dice.shuffle(assigned)
    calls_itself = any(node.id == exercise for node in names)
    new = {old: f"é{n}" if n or calls_itself else exercise for n, old in enumerate(assigned)}
    for node in names:
        node.id = new.get(node.id, node.id)
    return ast.unparse(tree)


class LoopsAsComprehensions(ast.NodeTransformer):
    def visit_For(self, node):
        if len(node.body) > 1 or not isinstance(node.body[0], ast.Expr):
            return self.generic_visit(node)
        over = ast.comprehension(node.target, node.iter, [], 0)
        return ast.Expr(ast.ListComp(node.body[0].value, [over]))


class ResultsFromComprehensions(ast.NodeTransformer):
    def visit_Return(self, node):
        return ast.parse(f"return [{ast.unparse(node.value)} for _once in range(1)][0]").body[0]


@settings(max_examples=50)
@given(st.sampled_from(SAVED), st.integers(0, 99))
def test_the_style_of_an_answer_changes_no_status_and_breaks_no_diagnosis(answer, seed):
    dice = random.Random(seed)
    tree = ast.parse(with_locals_renamed(answer.code, answer.exercise, dice))
    for restyle in (LoopsAsComprehensions, ResultsFromComprehensions):
        if dice.random() < 0.6:
            tree = restyle().visit(tree)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("course_tools.grader.verdict.explain", diagnose)  # which may raise
        verdict = marked(answer.exercise, ast.unparse(tree) + "\n")
    assert verdict.status == ("correct" if answer.is_right else "wrong")
    assert verdict.message


def test_if_the_diagnosis_fails_the_card_has_what_was_observed(monkeypatch):
    monkeypatch.setattr("course_tools.grader.diagnosis.find_idle_line", lambda *_: 1 / 0)
    assert "Your result is 13, but should be 12" in grade("dot", lambda a, b: a @ b + 1).message


def test_an_edit_that_makes_a_comprehension_endless_is_stopped():
    code = "def dot(a, b):\n    n = 2 ** int(math.log2(4096) / 6)\n"
    code += "    return sum([a.sin() @ b.tan() for _ in range(n)])\n"
    assert marked("dot", code).status == "wrong"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap a process's memory")
def test_an_answer_that_asks_for_gigabytes_is_refused_them():
    code = "def dot(a, b):\n    return torch.ones(10**9).sum()\n"
    assert marked("dot", code).mistake == "too much memory"
    assert torch.empty(10**9).numel() == 10**9  # and the cap is gone


@pytest.mark.parametrize(
    ("name", "names", "changes"),
    [
        (
            "attention",
            ["scale missing", "mask not applied"],
            ["attention_scores(q, k)", "q @ k.mT", "if causal", "if False"],
        ),
        (
            "induction_score",
            ["scored on the earlier copy", "averaged over every query"],
            [".roll(1, dims=1)", "", "[earlier_copy.any(dim=1)]", ""],
        ),
        (
            "softmax_backward",
            ["off by a factor of 2"],
            ["return pattern", "return 2 * pattern"],
        ),
        ("dot", ["calls itself"], ["(a * b).sum()", "dot(a, b)"]),
        (
            "softmax",
            ["softmax overflows"],
            [" - scores.amax(dim=-1, keepdim=True)", "", "grown", "softmax"],
        ),
        ("head_circuits", ["scaled twice"], ["d_head**0.5", "d_head**0.5 / d_head**0.5"]),
        (
            "variance_explained",
            ["variance divided by n - 1"],
            ["((target - target.mean()) ** 2).mean()", "target.var()"],
        ),
        ("MultiHeadAttention", ["weights dropped together"], ["nn.Dropout(", "nn.Dropout2d("]),
    ],
)
def test_a_first_attempt_is_named(name, names, changes):
    assert list(verdict_on(name, *changes).names) == names


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("training_step", "optimiser.zero_grad()", "optimiser.zero_grad"),
        ("rms_norm", "wide = x.float()", "x.float()\n    wide = x"),
    ],
)
def test_a_statement_with_no_effect_is_pointed_out(name, old, new):
    assert f"has no effect: `{new.splitlines()[0]}`" in verdict_on(name, old, new).message


def test_a_line_left_from_debugging_is_not_blamed():
    assert "no effect" not in verdict_on("dot", "return (a", "a.shape; return (2 * a").message


@pytest.mark.parametrize(
    "gradient",
    [
        "torch.autograd.grad(s.softmax(-1), s, d)[0]",
        "(s.softmax(-1).backward(d), s.grad)[1]",
        "torch.func.vjp(lambda t: t.softmax(-1), p.log())[1](d)[0]",
    ],
)
def test_autograd_does_not_pass_where_it_is_forbidden(gradient):
    code = (
        f"def softmax_backward(p, d):\n    s = p.log().requires_grad_()\n    return {gradient}"
    )
    assert marked("softmax_backward", code).mistake == "autograd used"


@pytest.mark.parametrize(
    ("name", "lack", "changes"),
    [
        ("alibi_bias", "float64", ["-torch.inf)", "-torch.inf).double()"]),
        (
            "add_tile",
            "hides every key",
            [
                "grown = (scores - largest).exp()",
                "own = scores.amax(-1, True)\n"
                "    grown = (scores - own).exp() * (own - largest).exp()",
            ],
        ),
        (
            "attention",
            "a stand-in that it calls",
            ["if causal:", "causal_mask(q.shape[-2], k.shape[-2])\n    if causal:"],
        ),
    ],
)
def test_what_the_task_does_not_ask_fails_nobody_and_breaks_no_lesson(
    name, lack, changes, capsys
):
    assert check(edited(name, *changes), name) is getattr(core, name)
    said = capsys.readouterr().out
    assert said.startswith("✓ Correct") and lack in said


def test_no_claim_or_audit_is_green_about_a_module_that_holds_a_stand_in(capsys):
    layer = check(None, "DecoderAttention")(12, 3, 1)
    claim("It has weights.", True, about=torch.nn.Sequential(layer))
    claim("The word layer is only a word.", True)
    *_, about_it, about_nothing = capsys.readouterr().out.splitlines()
    assert about_it.startswith("True with a stand-in for `DecoderAttention`.")
    assert about_nothing.startswith("✓ Confirmed")
    report = audit(lambda x: layer(x)[0], torch.randn(2, 8, 12))
    assert report.stand_ins == ["DecoderAttention"]
