import copy
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from authoring.editions import ROOT
from course_tools.audit.report import audit
from course_utils import core
from course_utils.exercises import mystery_layers

LEAK = "leak from the future"
X = torch.randn(2, 7, 16, generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Layer(nn.Module):
    """In the style of public code, with one fault or none."""

    def __init__(self, fault=None):
        super().__init__()
        self.fault, self.qkv, self.out = fault, nn.Linear(16, 48), nn.Linear(16, 16)
        if fault == "list":
            self.extra = [nn.Linear(16, 16)]
        if fault == "scaled parameter":
            self.gain = nn.Parameter(torch.ones(16)) * 0.5
        self.register_buffer("n_calls", torch.zeros(()))

    def forward(self, x, real=None, cache=None):
        self.n_calls += 1
        self.last, fault = x, self.fault
        if fault == "batch":
            x = x - x.mean(dim=0)
        if fault == "batch size":
            x = x / len(x)
        if fault == "list":
            x = self.extra[0](x)
        if fault == "scaled parameter":
            x = x * self.gain
        if fault == "positions":
            x = x + torch.arange(x.shape[1])[:, None] + (cache[0].shape[2] if cache else 0)
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 4)).permute(2, 0, 3, 1, 4)
        if fault == "zeroed" and real is not None:
            k, v, real = k * real[:, None, :, None], v * real[:, None, :, None], None
        if cache is not None:
            k, v = torch.cat([cache[0], k], 2), torch.cat([cache[1], v], 2)
        n, m = q.shape[2], k.shape[2]
        scale = {"no scale": 1, "by d_model": 0.25, "negative": -0.5}.get(fault, 0.5)
        scores = torch.einsum("bhqd,bhkd->bhqk", q * scale, k)
        shift = {"late": m - n + 1, "top left": 0}.get(fault, m - n)
        allowed = torch.ones(n, m).tril(shift).bool()
        if (fault == "replaced" and real is not None) or (
            fault == "training" and self.training
        ):
            allowed = torch.ones(n, m).bool()
        if fault == "pads in training" and self.training:
            real = None
        if fault == "prefix":
            allowed[:, :2] = True
        if real is not None and fault != "pads":
            allowed = allowed & real[:, None, None]
        if fault == "rows" and real is not None:
            allowed = torch.ones(n, m).tril().bool() & real[:, None, :, None]
        pattern = scores.masked_fill(~allowed, -torch.inf if fault == "nan" else -1e4).softmax(
            -1
        )
        if fault == "nan gradient":
            pattern = (scores + torch.where(allowed, 0, -torch.inf)).softmax(-1).nan_to_num()
        pattern = nn.functional.dropout(pattern, 0.3, self.training or fault == "dropout")
        blends = (pattern @ v).transpose(1, 2).flatten(2)
        return self.out(blends.detach() if fault == "detach" else blends), (k, v)


def audited(layer):
    return audit(layer, X, padded=layer, cached=lambda x, cache: layer(x, None, cache))


@pytest.mark.parametrize(
    ("fault", "found"),
    [
        (None, []),
        ("late", [LEAK, "cache changes the result"]),
        ("prefix", [LEAK, "padding changes the result", "cache changes the result"]),
        ("replaced", [LEAK, "padding changes the result"]),
        ("training", [LEAK]),
        ("batch size", ["mixing across the batch"]),
        ("zeroed", ["pads are read"]),
        ("pads in training", ["pads are read"]),
        ("positions", ["padding changes the result"]),
        ("list", ["unregistered weights"]),
        ("scaled parameter", ["unregistered weights"]),
        ("negative", ["wrong scale"]),
        ("batch", ["mixing across the batch"]),
        ("pads", ["pads are read"]),
        ("rows", ["pads are read"]),
        ("nan", ["NaN from an empty row"]),
        ("nan gradient", ["NaN from an empty row"]),
        ("top left", ["cache changes the result"]),
        ("dropout", ["randomness in eval"]),
        ("detach", ["parameters with no gradient"]),
        ("no scale", ["wrong scale"]),
        ("by d_model", ["wrong scale"]),
    ],
)
def test_a_planted_fault_is_found_and_no_other(fault, found):
    report = audited(Layer(fault))
    assert report.faults == found, report
    assert bool(report) == (not found)
    assert repr(report).count(" See lesson ") == len(found)
    assert all(name in repr(report).partition("\n")[0] for name in found)


def test_the_layer_is_left_as_it_was():
    layer = Layer()
    layer.out.eval()
    before, dice, x = copy.deepcopy(layer.state_dict()), torch.get_rng_state(), X.clone()
    with torch.no_grad():
        assert audit(lambda x: layer.forward(x), x).faults == []
    torch.testing.assert_close(layer.state_dict(), before)
    assert (layer.training, layer.out.training, hasattr(layer, "last")) == (True, False, False)
    assert all(weight.grad is None for weight in layer.parameters())
    assert torch.equal(torch.get_rng_state(), dice)
    assert torch.equal(x, X)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("need_weights", [False, True])
def test_torchs_own_layers_are_healthy(dtype, need_weights):
    x = X.to(dtype)
    module = nn.MultiheadAttention(16, 4, dropout=0.5, batch_first=True, dtype=dtype)

    def layer(x, real=None):
        pads = None if real is None else ~real
        future = ~core.causal_mask(x.shape[1], x.shape[1])
        return module(x, x, x, pads, need_weights, attn_mask=future)

    report = audit(layer, x, padded=None if need_weights else layer)
    assert report.faults == [], report
    assert "wrong scale" not in report.not_checked
    assert report or dtype == torch.bfloat16, report
    block = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True, dtype=dtype)
    assert audit(block, x[:1], False, lambda x, real: block(x, None, ~real)).faults == []


def test_forgetting_batch_first_is_found():
    module = nn.MultiheadAttention(16, 4)
    assert audit(lambda x: module(x, x, x), X, False).faults == ["mixing across the batch"]


def is_green(report):
    return "76,160,40" in report._repr_html_()


def test_a_pass_on_a_stand_in_is_not_green_and_says_whose_code_ran():
    report = audited(Layer())
    assert (report.stand_ins, is_green(report)) == ([], True)
    report.stand_ins = ["DecoderAttention", "<b>"]
    assert report
    assert not is_green(report)
    assert "&lt;b&gt;" in report._repr_html_()
    assert repr(report).partition("\n")[0] == (
        "This ran on the course's stand-in for `DecoderAttention`, `<b>`, and says nothing of "
        "your code."
    )
    faulty = audited(Layer("late"))
    faulty.stand_ins = ["rotate"]
    assert repr(faulty).startswith("Faults found")


class Cache:
    def __init__(self):
        self.seen = []


class Stateful(Layer):
    """It writes to a tensor attribute in place, as Meta's Llama does."""

    def __init__(self):
        super().__init__()
        self.store, self.history, self.kept = torch.zeros(2, 7, 16), [], Cache()

    def forward(self, x):
        self.history.append(x)
        self.kept.seen.append(random.random() + np.random.rand())
        self.store[: len(x), : x.shape[1]] = self.out(x)
        return super().forward(self.store[: len(x), : x.shape[1]].clone())[0]


def test_a_cache_in_plain_attributes_is_left_as_it_was():
    layer = Stateful()
    store, dice = layer.store, (random.getstate(), np.random.get_state()[1].tolist())
    report = audit(layer, X)
    assert report, report
    assert layer.store is store
    assert (store.grad_fn, bool(store.any()), layer.history) == (None, False, [])
    assert layer.kept.seen == []
    assert dice == (random.getstate(), np.random.get_state()[1].tolist())
    layer(X).sum().backward()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compiled", [torch.jit.script, torch.compile])
def test_a_compiled_layer_is_audited_and_left_in_its_mode(compiled):
    block = compiled(nn.TransformerEncoderLayer(16, 4, 32, batch_first=True))
    assert audit(block, X).faults == [LEAK]
    assert all(module.training for module in block.modules())


def test_what_was_not_asked_for_is_said_and_does_not_fail():
    with torch.inference_mode():
        report = audit(Layer().requires_grad_(False), X)
    assert report, report
    assert is_green(report)
    assert {"pads are read", "parameters with no gradient"} <= set(report.not_checked)
    assert "(pass cached=" in report._repr_html_()


@pytest.mark.parametrize("name", ["padded", "cached", "reference"])
@pytest.mark.parametrize("broken", [lambda *_: {}["<b>"], lambda *_: None])
def test_a_function_that_raises_is_a_fault(name, broken):
    names = ["pads are read", "cache changes the result", "differs from the reference"]
    report = audit(Layer(), X, **{name: broken}, expect=names)
    assert report.faults == ["raises an error"]
    assert f"`{name}` raised" in report.findings["raises an error"]
    assert not report
    assert not is_green(report)
    assert "<b>'" not in report._repr_html_()


def test_a_backward_pass_that_raises_is_a_fault():
    layer = Layer()
    report = audit(lambda x: layer(x)[0].exp().mul_(2), X)
    assert "The backward pass raised" in report.findings["raises an error"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("hidden_by", ["bfloat16", "residual", "zeros"])
def test_a_leak_that_is_hard_to_see_never_passes(hidden_by, seed):
    torch.manual_seed(seed)
    dtype = torch.bfloat16 if hidden_by == "bfloat16" else torch.float32
    block = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True, dtype=dtype)
    if hidden_by == "zeros":
        nn.init.zeros_(block.self_attn.out_proj.weight)

    def with_residual(x):
        return 100 * x + block.self_attn(x, x, x)[0]

    x = torch.randn(2, 128 if hidden_by == "bfloat16" else 16, 64, dtype=dtype)
    report = audit(with_residual if hidden_by == "residual" else block, x)
    assert LEAK in report.faults + report.inconclusive, report
    assert not report
    assert not is_green(report)


def test_a_layer_for_one_length_is_inconclusive():
    module, future = nn.MultiheadAttention(16, 4, batch_first=True), ~core.causal_mask(7, 7)

    def layer(x, real=None):
        return module(x, x, x, None if real is None else ~real, False, future)

    report = audit(layer, X, padded=layer)
    assert (report.faults, bool(report)) == ([], False)
    assert "any batch size and length" in report.not_checked["pads are read"]


def test_expect_excuses_only_what_it_names():
    for expect in (["wrong scale"], "wrong scale"):
        report = audit(Layer("no scale"), X, expect=expect)
        assert (bool(report), report.faults) == (True, [])
        assert "Expected: wrong scale. Dot products" in repr(report)
    assert not audit(Layer("late"), X, expect=["wrong scale"])


@pytest.mark.parametrize("n_query", [5, 7])
def test_cross_attention_is_audited_on_the_text_that_is_read(n_query):
    module, queries = (
        nn.MultiheadAttention(16, 4, batch_first=True),
        torch.randn(2, n_query, 16),
    )

    def layer(x, real=None):
        return module(queries[: len(x)], x, x, None if real is None else ~real, False)

    report = audit(layer, X, False, layer)
    assert report, report
    assert audit(layer, X, False, lambda x, real: layer(x)).faults == ["pads are read"]


def test_padding_the_wrong_text_in_cross_attention_is_explained():
    module, other = nn.MultiheadAttention(16, 4, batch_first=True), torch.randn(2, 5, 16)
    report = audit(
        lambda x: module(x, other, other),
        X,
        False,
        lambda x, real: module(x, other, other, ~real),
    )
    assert "the text that is read" in report.findings["raises an error"]


def test_an_overflow_is_not_taken_for_an_empty_row():
    report = audit(Layer().half(), 1000 * X.half())
    assert report.faults == ["overflow"], report
    assert "float16" in report.findings["overflow"]


def test_it_finds_the_capstones_faults():
    x, layers = torch.randn(2, 6, 20), mystery_layers()
    assert {name for name, f in layers.items() if not audit(f, x, cached=f)} == set("BCDEGH")
    healthy = layers["healthy"]
    passed = [name for name, f in layers.items() if audit(f, x, cached=f, reference=healthy)]
    assert passed == ["healthy"]


def test_a_fault_after_weights_are_converted_is_not_blamed_on_the_conversion():
    reference = Layer()
    for fault, words in {None: "No fault", "no scale": "differ at the scale"}.items():
        port = copy.deepcopy(reference)
        port.fault = fault
        for weights in port.qkv.parameters():  # reverse each head's query and key columns
            by_head = weights.data[:32].unflatten(0, (8, 4))
            by_head.copy_(by_head.flip(1))
        assert words in repr(audit(port, X, reference=reference))


def test_a_reference_that_cannot_be_followed_still_counts():
    layer = Layer()
    report = audit(layer, X, reference=lambda x: x.cumsum(1))
    assert "could not be lined up" in report.findings["differs from the reference"]
    assert not audit(layer, X, reference=lambda x: layer(x)[0] * torch.nan)
    assert not audit(layer, X, reference=lambda x: layer(x)[0][..., :8])


def test_the_audit_imports_neither_the_grader_nor_transformers():
    code = "import sys, course_tools.audit.report; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    others = [f"course_tools.{name}" for name in ("grader", "exercises", "progress")]
    assert not {"transformers", *others} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((Layer, X), {}, "modules that are made"),
        ((Layer(), X), {"reference": X}, "reference is tensor"),
        ((Layer(), X, Layer()), {}, "causal takes True or False"),
        ((Layer(), X[0]), {}, "must be rows"),
        ((Layer(), X[:, :1]), {}, "at least 3"),
        ((nn.MultiheadAttention(16, 4), X), {}, "wrap it"),
        ((lambda x: x.sum(1), X), {}, "did not give an output"),
        ((Layer(), X), {"expect": ["scale"]}, "Choose from: leak"),
        ((Layer(), X), {"expect": ["raises an error"]}, "expect cannot hold"),
    ],
)
def test_bad_arguments_are_explained(arguments, options, words):
    with pytest.raises(ValueError, match=words):
        audit(*arguments, **options)
