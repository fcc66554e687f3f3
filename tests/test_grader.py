"""The grader, on answers written here and not taken from its own catalogue."""

import math

import pytest
import torch
from torch.nn import functional as F

from course_tools.exercises.catalogue import EXERCISES
from course_tools.exercises.mistakes import tables_in
from course_tools.grader.exercise import Probe
from course_tools.grader.guards import guarded
from course_tools.grader.known_mistakes import known_mistake
from course_tools.grader.trial import Trial
from course_utils import core
from course_utils.exercises import grade

ATTENTION = """
def attention(q, k, v, causal=True):
    n, m = q.shape[-2], k.shape[-2]
    s = torch.einsum("...qd,...kd->...qk", q, k) / math.sqrt(q.size(-1))
    future = torch.ones(n, m).triu(m - n + 1).bool()
    if causal:
        s = s.masked_fill(future, float("-inf"))
    p = F.softmax(s, dim=-1)
    return p @ v, p
"""
LAYER = """
def multi_head_attention(x, w_q, w_k, w_v, w_o, n_heads):
    b, t, d = x.shape
    q, k, v = x @ w_q, x @ w_k, x @ w_v
    q, k, v = (a.view(b, t, n_heads, -1).permute(0, 2, 1, 3) for a in (q, k, v))
    s = q @ k.mT / math.sqrt(q.size(-1))
    p = (s + torch.full((t, t), -1e9).triu(1)).softmax(-1)
    return (p @ v).permute(0, 2, 1, 3).reshape(b, t, -1) @ w_o, p
"""
GROUPED = ATTENTION.replace("def attention", "def grouped_attention").replace(
    "    n, m =",
    "    k, v = (a.repeat_interleave(q.size(1) // a.size(1), 1) for a in (k, v))\n    n, m =",
)
GENERATE = """
def generate(step, prompt, n_new, kept=[None]):
    text, new, cache = prompt.tolist(), prompt, None
    while len(text) < len(prompt) + n_new:
        logits, cache = step(new, len(text) - len(new), cache)
        kept[0] = cache
        text.append(int(logits[-1].argmax()))
        new = torch.tensor(text[-1:])
    return torch.tensor(text)
"""
PREVIOUS = """
def previous_token_head(token, position, previous):
    return position.roll(-1, 1), 40 * position, 2 * token, previous.T / 2
"""
INDUCTION = """
def induction_head(token, previous, guess):
    return 9 * token, 9 * previous, token, guess.T
"""
SCORE = """
def induction_score(pattern, tokens):
    rows = [[j for j in range(i) if tokens[j] == tokens[i]] for i in range(len(tokens))]
    found = [sum(pattern[i, j + 1].item() for j in js) for i, js in enumerate(rows) if js]
    return sum(found) / len(found)
"""
SOFTMAX_LINE = "p = F.softmax(s, dim=-1)"
MASK_LINE = 's = s.masked_fill(future, float("-inf"))'


def graded(source, *changes):
    for old, new in zip(changes[::2], changes[1::2]):
        assert old in source
        source = source.replace(old, new)
    name = source.split("def ")[1].split("(")[0]
    namespace = {"torch": torch, "F": F, "math": math, "core": core}
    exec(source, namespace)
    return grade(name, namespace[name])


def masked_late(renormalise):
    line = "p = p * ~future" + ("; p = p / p.sum(-1, True)" if renormalise else "")
    return MASK_LINE, "pass", SOFTMAX_LINE, f"{SOFTMAX_LINE}\n    if causal: {line}"


@pytest.mark.parametrize(
    "answer",
    [
        *[
            (source,)
            for source in (ATTENTION, LAYER, GROUPED, GENERATE, PREVIOUS, INDUCTION, SCORE)
        ],
        (ATTENTION, 'float("-inf")', "-1e4"),
        (ATTENTION, 'float("-inf")', "torch.finfo(s.dtype).min"),
        (ATTENTION, *masked_late(renormalise=True)),
        (ATTENTION, SOFTMAX_LINE, "p = (s - s.logsumexp(-1, True)).exp()"),
        (ATTENTION, SOFTMAX_LINE, "p = s.double().softmax(-1).float()"),
        (ATTENTION, "p @ v", "sum(p[..., j, None] * v[..., j, None, :] for j in range(m))"),
        (ATTENTION, "return p @ v, p", "print(p.shape); return [p @ v, p]"),
    ],
)
def test_any_right_method_passes(answer):
    verdict = graded(*answer)
    assert (verdict.status, verdict.mistake) == ("correct", None), verdict.message


SCALE = " / math.sqrt(q.size(-1))"
ATTENTION_FAULTS = [
    ("scale missing", SCALE, ""),
    ("scaled without the square root", SCALE, " / q.size(-1)"),
    ("scaled by the wrong size", SCALE, " / math.sqrt(m)"),
    ("scaled by the wrong size", SCALE, " / math.sqrt(v.size(-1))"),
    ("softmax over the wrong axis", "dim=-1", "dim=-2"),
    ("softmax over the wrong axis", "dim=-1", "dim=1"),
    ("mask inverted", "fill(future", "fill(~future"),
    ("mask inverted", "fill(future", "fill(~future", 'float("-inf")', "-1e9"),
    ("masked scores set to zero", 'float("-inf")', "0"),
    ("masked scores set to zero", 'float("-inf")', "1e-9"),
    ("masked after the softmax", *masked_late(renormalise=False)),
    ("mask not applied", "s = s.masked_fill", "s.masked_fill"),
    ("diagonal masked", "m - n + 1", "m - n"),
    ("diagonal masked", "m - n + 1", "m - n", 'float("-inf")', "-1e9"),
    ("queries and keys swapped", '->...qk"', '->...kq"'),
    ("triangle aligned top-left", "m - n + 1", "1"),
    ("softmax overflows", SOFTMAX_LINE, "p = s.exp() / s.exp().sum(-1, keepdim=True)"),
    ("scale missing", SCALE, "", "m - n + 1", "1"),  # of two faults, the first to show
]


@pytest.mark.parametrize(
    ("mistake", "answer"),
    [
        *[(name, (ATTENTION, *changes)) for name, *changes in ATTENTION_FAULTS],
        *[(name, (GROUPED, *changes)) for name, *changes in ATTENTION_FAULTS],
        ("scaled by d_model", (LAYER, "q.size(-1)", "d")),
        ("weight transposed", (LAYER, "x @ w_k", "F.linear(x, w_k)")),
        ("wrong matrix for values", (LAYER, "x @ w_v", "x @ w_k")),
        ("output matrix left out", (LAYER, " @ w_o", "")),
        ("reshape without the transpose", (LAYER, "(p @ v).permute(0, 2, 1, 3)", "(p @ v)")),
        (
            "input sliced before projecting",
            (
                LAYER,
                "x @ w_q, x @ w_k, x @ w_v",
                "(torch.cat([x[..., h:h+4] @ w[h:h+4, h:h+4] for h in (0, 4, 8)], -1)"
                " for w in (w_q, w_k, w_v))",
            ),
        ),
        (
            "repeat instead of repeat_interleave",
            (
                GROUPED,
                "repeat_interleave(q.size(1) // a.size(1), 1)",
                "repeat(1, q.size(1) // a.size(1), 1, 1)",
            ),
        ),
        ("position restarts at 0", (GENERATE, "len(text) - len(new)", "0")),
        ("cache not reset between prompts", (GENERATE, "prompt, None", "prompt, kept[0]")),
        ("cache not passed on", (GENERATE, "logits, cache =", "logits, _ =")),
        ("old tokens fed again", (GENERATE, "text[-1:]", "text")),
        ("wrong row of logits", (GENERATE, "logits[-1]", "logits[0]")),
        ("shifted the wrong way", (PREVIOUS, "roll(-1", "roll(1")),
        ("reads its own row", (PREVIOUS, ".roll(-1, 1)", "")),
        ("pattern too soft", (PREVIOUS, "40 * ", "")),
        ("written to the wrong section", (PREVIOUS, "previous.T", "token.T")),
        ("finds the copy itself", (INDUCTION, "9 * previous", "9 * token")),
        (
            "queries and keys swapped",
            (INDUCTION, "9 * token, 9 * previous", "9 * previous, 9 * token"),
        ),
        ("wrong section copied", (INDUCTION, "token, guess.T", "previous, guess.T")),
        ("scored on the earlier copy", (SCORE, "j + 1", "j")),
    ],
)
def test_a_learners_mistake_is_named(mistake, answer):
    verdict = graded(*answer)
    assert (verdict.status, verdict.mistake) == ("wrong", mistake), verdict.message
    assert "Hint:" in verdict.message


SAME_RESULTS = {  # in some layers these cannot be told apart, and either name is true
    "keys blended instead of values": "wrong matrix for values",
    "scores used as weights": "softmax missing",
    "triangle aligned top-left": "square mask on a later chunk",
    "mask not applied": "pads read",
    "old cache returned": "cache not read",  # where a cache is marked only by its effect
    "always masked": "causal mask left in",
    "mask inverted": "mask polarity",
    "scaled by the wrong size": "scaling ignored",
}


@pytest.mark.parametrize("name", EXERCISES)
def test_no_catalogued_mistake_is_taken_for_another(name):
    exercise = EXERCISES[name]
    tables = (table for names, table in tables_in("lesson_*.toml") if name in names.split())
    own = {key for table in tables for key in table}
    for key, mistake in exercise.mistakes().items():
        found = set()
        for variant in mistake.variants:
            with guarded():
                trial = Trial(exercise, variant.function)
                # A fault of the mask is none where nothing is masked.
                if trial.has_right_values:
                    continue
                if isinstance(trial.case, Probe):
                    found |= {key} & {str(trial.failure.error)}
                else:
                    found.add(getattr(known_mistake(trial), "name", None))
            if mistake.name in found:
                break
        # A faulty solution leaves an empty row as NaN, which may be all that is wrong with it.
        found -= {"NaN from an empty row"} - {key}
        if found or (key in own and mistake.variants):
            assert found & {mistake.name, SAME_RESULTS.get(key, key)}, (key, found)


@pytest.mark.parametrize("name", [name for name in EXERCISES if EXERCISES[name].chain])
def test_a_chain_with_no_fault_gives_the_solutions_results(name):
    exercise = EXERCISES[name]
    with guarded():
        trial = Trial(exercise, exercise.chain.like(exercise.reference, {}))
    assert all(isinstance(trial.cases[index], Probe) for index in trial.failed)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("pass", "returned None"),
        ("return p @ v", "It should return: `(output, pattern)`"),
        ("return (p @ v).numpy(), p.numpy()", "NumPy array"),
        ("return (p @ v)[None], p", "right numbers, but has shape (1, 5, 7)"),
        ("return p @ v * torch.nan, p * torch.nan", "NaN"),
        ("return 1 / 0", "ZeroDivisionError"),
        ("return p ^ 2, p", "`**`"),
        ("return p / torch.sqrt(n), p", "** 0.5"),
        ("return p.reshape(n / 1, m), p", "`//`"),
        ("return p - p.max(dim=-1), p", "amax"),
        ("raise SystemExit", "SystemExit"),
        ("return p @ v + 1, p", "off by 1, in every number"),
        ("return (p @ v).tanh(), p", "wanted"),
        ("return -p @ v, p", "wrong sign"),
        (
            "return p @ v * 8**0.5, p",
            "In every case it is 2.828 times the right one",
        ),
        ("return p @ v * q.size(-1) ** 0.5, p", "In every case it is √d_head times"),
        ("return (p @ v).mT, p", "axes -2 and -1 swapped"),
        ("return (p @ v).roll(1, 0), p", "shifted by one place along axis 0"),
        ("return (p @ v).double(), p", "torch.float64 where one of torch.float32"),
        ("q *= 2; return p @ v, p", "changed its inputs"),
    ],
)
def test_other_wrong_answers_get_plain_words(ending, words):
    verdict = graded(ATTENTION, "return p @ v, p", ending)
    assert verdict.status == "wrong"
    assert words in verdict.message


@pytest.mark.parametrize("name", EXERCISES)
def test_nonsense_never_breaks_the_grader(name):
    t = torch.ones(2, 2)
    for junk in [
        "text",
        {},
        (),
        7.5,
        10**400,
        t,
        t.numpy(),
        (t, t),
        (t, None),
        (t, (t, t)),
        [t] * 4,
    ]:
        assert grade(name, lambda *args, junk=junk, **kwargs: junk).status == "wrong"
    assert grade(name, t).status == "wrong"
    assert grade(name, lambda: 1).status == "wrong"


@pytest.mark.parametrize("body", ["pass", "...", "'''Docs.'''", "raise NotImplementedError"])
def test_an_empty_answer_is_unattempted(body):
    assert graded(f"def attention(q, k, v, causal=True):\n    {body}").status == "unattempted"
    assert grade("attention", None).status == "unattempted"


def test_grading_leaves_the_random_numbers_alone():
    before = torch.get_rng_state()
    grade("attention", core.attention)
    assert torch.equal(torch.get_rng_state(), before)


def test_an_unknown_exercise_lists_the_known_ones():
    with pytest.raises(ValueError, match="split_heads"):
        grade("atention", core.attention)
