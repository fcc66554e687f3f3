import pytest
import torch
from torch.nn.functional import layer_norm

from course_tools.exercises.inputs import numbers
from course_tools.progress.bug_hunt import FAULTS
from course_utils import core
from course_utils.core import cache_gap, future_leak
from course_utils.exercises import diagnose, mark_design, mystery_layers

X = numbers(1, 6, 20)


def signs_shown_by(layer, healthy):
    """Each fault's sign, as the marker words it, measured from outside."""
    (output, pattern, cache), (right, wanted, kept) = layer(X), healthy(X)
    last = layer(X[:, 5:], layer(X[:, :5])[2])[1][..., 0, :]
    same = [torch.allclose(a, b) for a, b in zip(pattern[0], wanted[0])]
    same_order = torch.equal(pattern.argsort(stable=True), wanted.argsort(stable=True))
    signs = {
        "no mask": pattern.triu(1).any(),
        "diagonal masked": not pattern[0, :, 5, 5].any(),
        "scale missing": same_order and not any(same),
        "wrong KV heads": same == [True, False, False, True],
        "merged without the transpose": all(same) and future_leak(layer, X) > 0.01,
        "square mask on a later chunk": (last[..., 0] == 1).all(),
        "position restarts at 0": all(same)
        and last.all()
        and not torch.allclose(last, wanted[:, :, 5], atol=1e-4),
        "expanded heads cached": torch.allclose(output, right)
        and cache_gap(layer, X, 1) < 1e-4
        and cache[0].nbytes == 2 * kept[0].nbytes,
    }
    return [fault for fault, is_shown in signs.items() if is_shown]


@pytest.mark.parametrize("case", range(3))
def test_each_fault_can_be_told_by_experiment_and_not_by_name(case, capsys):
    layers = mystery_layers(case)
    found = {name: signs_shown_by(layer, layers["healthy"]) for name, layer in layers.items()}
    assert found.pop("healthy") == []
    assert sorted(found.values()) == sorted([fault] for fault in FAULTS)
    diagnose(layers, {name: fault for name, (fault,) in found.items()})
    assert capsys.readouterr().out == "✓ Correct: A, B, C, D, E, F, G, H.\n"
    on_show = repr(layers) + "".join(f"{vars(each)}{each.__doc__}" for each in layers.values())
    assert not any(fault in on_show for fault in FAULTS)


def test_a_wrong_diagnosis_is_told_what_rules_it_out(capsys):
    diagnose(mystery_layers(), {"A": "no mask", "B": "gremlins", "C": None})
    said = capsys.readouterr().out
    for words in ["above the diagonal. It does not.", "not on the list", "Not tried yet: C"]:
        assert words in said
    assert "Correct" not in said


@pytest.mark.parametrize(
    ("sizes", "score", "words"),
    [
        ((5, 1, 8), 0.99, "Correct"),
        ((5, 1, 8), 0.8, "not learned"),
        ((5, 5, 8), 0.99, "over budget"),
        ((4, 1, 12), 0.8, "too few heads"),
        ((5, 1, 6), 0.75, "values too narrow"),
        ((6, 6, 2), 0.24, "heads too narrow"),
        ((None, 1, 8), 1, "Not tried yet"),
    ],
)
def test_a_design_is_marked_by_its_measurements(sizes, score, words, capsys):
    def measure(n_heads, n_kv_heads, d_head):
        return {"bytes a token": 8 * n_kv_heads * d_head, "score": score}

    mark_design(dict(zip(["n_heads", "n_kv_heads", "d_head"], sizes)), measure)
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("sizes", "words"), [((5, 2, 4), "divide"), ((50, 1, 8), "96 or less")]
)
def test_an_impossible_design_is_not_trained(sizes, words, capsys):
    mark_design(dict(zip(["n_heads", "n_kv_heads", "d_head"], sizes)), pytest.fail)
    said = capsys.readouterr().out
    assert said.startswith("✗ Not yet") and words in said


def test_future_leak_sees_through_a_norm():
    def normed(causal):
        return lambda x, cache: core.attention(*[layer_norm(x, [20])] * 3, causal)

    assert future_leak(normed(causal=False), X) > 0.01
    assert future_leak(normed(causal=True), X) < 1e-6


@pytest.mark.parametrize("probe", [future_leak, lambda layer, x: cache_gap(layer, x, 1)])
def test_a_layer_that_returns_one_tensor_is_told_how_to_wrap_it(probe):
    with pytest.raises(ValueError, match=r"\(f\(x\), None, None\)"):
        probe(lambda x, cache: x.cumsum(1), X)
