"""Where a wrong answer is said to go wrong, and what is never said."""

import contextlib

import pytest
import torch

from authoring.editions import stub
from authoring.marking import run_as_cell
from course_tools.grader import trial
from course_utils import core
from course_utils.exercises import check, grade

ATTENTION = """
def attention(q, k, v, causal=True):
    scores = q @ k.mT
    scores = scores / q.shape[-1] ** 0.5
    if causal:
        scores = scores.masked_fill(~causal_mask(*scores.shape[-2:]), -torch.inf)
    pattern = scores.softmax(-1)
    output = pattern @ v
    return output, pattern
"""
INLINE = """
    scores = q @ k.mT / q.shape[-1] ** 0.5
    scores = scores.masked_fill(~causal_mask(*scores.shape[-2:]), -torch.inf)
    pattern = scores.softmax(-1)
"""
SPLIT = "\n    q, k, v = (split_heads(x @ w, n_heads) for w in (w_q, w_k, w_v))"
LAYERS = {
    "one_head": "(x, w_q, w_k, w_v):\n    q, k, v = x @ w_q, x @ w_k, x @ w_v"
    f"{INLINE}    return pattern @ v, pattern",
    "multi_head_attention": f"(x, w_q, w_k, w_v, w_o, n_heads):{SPLIT}"
    f"{INLINE}    return merge_heads(pattern @ v) @ w_o, pattern",
    "cached_attention": f"(x, w_q, w_k, w_v, w_o, n_heads, cache=None):{SPLIT}"
    "\n    k, v = extend_cache(cache, k, v)"
    f"{INLINE}    return merge_heads(pattern @ v) @ w_o, (k, v)",
    "rotary_attention": "(q, k, v, cache=None):\n    n = cache[0].shape[2] if cache else 0"
    "\n    q, cache = rotate(q, n), extend_cache(cache, rotate(k, n), v)"
    "\n    k, v = (repeat_kv(t, q.shape[1]) for t in cache)"
    f"{INLINE}    return pattern @ v, pattern, cache",
}


def marked(code, name="attention"):
    return grade(name, run_as_cell(code, name))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("mistake", "old", "new"),
    [
        ("scale missing", " / q.shape[-1] ** 0.5", ""),
        ("masked scores set to zero", "-torch.inf", "0"),
        ("softmax over the wrong axis", "softmax(-1)", "softmax(-2)"),
        ("dropout left on", "scores.softmax(-1)", "F.dropout(scores.softmax(-1), 0.1)"),
    ],
)
def test_a_fault_of_attention_is_named_in_every_layer_that_holds_it(name, mistake, old, new):
    right = f"def {name}{LAYERS[name]}\n"
    assert marked(right, name).status == "correct"
    verdict = marked(right.replace(old, new), name)
    assert verdict.mistake == mistake
    assert verdict.line in right.replace(old, new)
    assert f"    {verdict.line}\n" not in right


@pytest.mark.parametrize(
    ("old", "new", "last_right_stage"),
    [
        ("scores.softmax(-1)", "scores.sigmoid().sqrt()", "dot products"),
        ("pattern @ v", "pattern @ v.tanh().sin()", "scaled scores"),
    ],
)
def test_a_slip_with_no_name_is_located(old, new, last_right_stage):
    verdict = marked(ATTENTION.replace(old, new))
    assert verdict.mistake is None
    assert new in verdict.line
    assert f"{last_right_stage}.\n" in verdict.message
    assert "(5, 5)" in verdict.message.partition("Going into it:")[2].splitlines()[0]


def test_a_crash_is_given_its_line_and_the_shapes_that_went_into_it():
    verdict = marked(
        ATTENTION.replace("scores.softmax(-1)", "scores.softmax(-1)[:, 2:4].sin()")
    )
    assert verdict.line == "output = pattern @ v"
    assert "`pattern` (5, 2), `v` (5, 7)" in verdict.message
    assert "the last axis of a must be as long" in verdict.message


def test_a_small_edit_that_mends_the_answer_names_its_kind_but_not_the_edit():
    code = "def pool_heads(w, h, kv):\n    w = w.reshape(len(w), kv, h // kv, -1)\n"
    verdict = marked(code + "    w = w.mean(dim=0)\n    return w.flatten(1)\n", "pool_heads")
    assert (verdict.mistake, verdict.line) == ("wrong axis", "w = w.mean(dim=0)")
    assert "dim=2" not in verdict.message


@pytest.mark.parametrize(
    ("name", "code", "untrue"),
    [
        ("ceiling", "def ceiling(h, r):\n    return max(1, h / r)\n", "ceiling above 1"),
        (
            "attention",
            ATTENTION.replace("q.shape[-1] ** 0.5", "8"),
            "scaled without the square root",
        ),
        (
            "attention",
            ATTENTION.replace("scores.soft", "scores.clamp(max=50).soft"),
            "softmax overflows",
        ),
    ],
)
def test_a_match_on_some_cases_is_not_a_diagnosis(name, code, untrue):
    verdict = marked(code, name)
    assert verdict.status == "wrong"
    assert verdict.mistake != untrue


def test_a_single_number_that_is_always_off_by_one_factor_is_told_so():
    assert "In every case it is 3 times" in grade("dot", lambda a, b: 3 * a @ b).message


def test_the_signature_is_checked_first():
    verdict = marked(ATTENTION.replace("causal=True", "mask=None"))
    assert (verdict.mistake, verdict.line) == (
        "wrong signature",
        "def attention(q, k, v, mask=None):",
    )
    assert "def attention(q, k, v, causal=True)" in verdict.message
    assert marked(ATTENTION.replace("causal=True", "causal=False")).mistake == "wrong default"


def test_the_stub_that_is_really_untouched_is_named():
    verdict = marked(
        stub("attention_scores") + ATTENTION.replace("q @ k.mT", "attention_scores(q, k)")
    )
    assert "calls `attention_scores`" in verdict.message


def test_another_lessons_function_comes_with_the_line_that_fetches_it():
    verdict = marked("del softmax" + ATTENTION.replace("scores.softmax(-1)", "softmax(scores)"))
    assert 'softmax = recall("softmax")' in verdict.message


@pytest.mark.parametrize(
    "body",
    ["while True: pass", "while True:\n        try: 1 / 0\n        except Exception: pass"],
)
def test_an_endless_loop_is_stopped_and_named(body, monkeypatch):
    monkeypatch.setattr(trial, "SECONDS", 0.2)
    verdict = marked(f"def dot(a, b):\n    {body}\n", "dot")
    assert (verdict.mistake, verdict.line in body) == ("endless loop", True)


@contextlib.contextmanager
def in_float64():
    torch.set_default_dtype(torch.float64)
    try:
        yield
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [in_float64, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_the_notebooks_settings_change_no_mark(setting, capsys):
    with setting():
        assert (
            marked(
                f"def rotary_attention{LAYERS['rotary_attention']}", "rotary_attention"
            ).status
            == "correct"
        )
        assert check(run_as_cell(ATTENTION, "attention")) is not core.attention
    assert "improve" not in capsys.readouterr().out
