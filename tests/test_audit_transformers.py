"""The audit on tiny random models from transformers, and the recipes in docs/audit.md."""

import re
from unittest import mock

import pytest
import torch
import transformers

from authoring.audit_score import DIFFERS, audited
from authoring.editions import ROOT
from authoring.planted_bugs import BUGS, LAYERS
from course_tools.audit.report import audit

PAGE = (ROOT / "docs" / "audit.md").read_text("utf-8")


def run_the_recipes():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, names)
    return names


@pytest.fixture(scope="module")
def recipes():
    return run_the_recipes()


@pytest.mark.parametrize(("family", "kernel"), LAYERS)
def test_a_healthy_model_passes_every_check(family, kernel):
    report = audited(family, kernel, None, seed=0)
    assert report, str(report)
    assert not report.not_checked
    assert list(report.expected) == (["wrong scale"] if family == "deepseek_v3" else [])


@pytest.mark.parametrize(
    ("bug", "family", "kernel", "words"),
    [
        (
            "rotary layout",
            "llama",
            "eager",
            "pairs columns (0, 1), and the reference pairs (0, 8)",
        ),
        ("rotary layout", "deepseek_v3", "sdpa", "the rotary layout differs"),
        ("rotary absent", "mistral", "sdpa", "queries: only the reference gives them a rot"),
        ("rotary on queries only", "qwen3", "eager", "keys: only the reference gives them"),
        ("rotary base", "qwen3", "sdpa", "the rotary speeds differ"),
        ("queries one position on", "gpt_oss", "eager", "positions are offset by +1"),
        ("KV heads tiled", "llama", "sdpa", "keys: the KV heads are in another order. Head 1"),
        ("value heads reversed", "deepseek_v3", "eager", "values: the KV heads are in another"),
        ("keys and values swapped", "gemma3_text", "eager", "keys and values are swapped"),
        ("scale missing", "qwen3", "sdpa", "✗ wrong scale"),
        ("scale missing", "gemma3_text", "eager", "✗ wrong scale"),
        ("scale twice", "deepseek_v3", "eager", "differ at the scale: it is 0.146"),
        (
            "window one too wide",
            "mistral",
            "sdpa",
            "up to 5 keys, and in the reference up to 4",
        ),
        ("window ignored", "gpt_oss", "eager", "the window's edge differs"),
        ("diagonal hidden", "llama", "sdpa", "only the reference lets query 0 read key 0"),
        ("sinks dropped", "gpt_oss", "eager", "pattern: its rows add up to other totals"),
        ("merged without the transpose", "llama", "eager", "differ at the output"),
        ("positions restart in the cache", "llama", "sdpa", "The position does not move on"),
        ("square mask on a chunk", "mistral", "eager", "aligned at the top left"),
        ("pad mask dropped after the prompt", "llama", "sdpa", "The pads are forgotten"),
        ("pad mask cut to the new tokens", "llama", "eager", "The pads are forgotten"),
        ("pads counted after the prompt", "qwen3", "sdpa", "pads are counted after the prompt"),
        ("keys in another rotary layout", "deepseek_v3", "eager", "are rotated differently"),
        ("angles in another layout", "llama", "sdpa", "changes the lengths"),
        (
            "soft cap dropped after the prompt",
            "gemma2",
            "eager",
            "sometimes absent in `cached`",
        ),
        ("pads zeroed, not masked", "mistral", "sdpa", "✗ pads are read"),
    ],
)
def test_a_planted_bug_is_named(bug, family, kernel, words):
    report = audited(family, kernel, BUGS[bug], seed=0)
    assert words in repr(report)
    assert (DIFFERS in report.faults) == bool(BUGS[bug].stage)


def test_a_dropped_soft_cap_is_found_behind_a_norm():
    report = audited("gemma2", "eager", BUGS["soft cap dropped"], seed=0)
    assert "absent in the layer, and 50 in the reference" in report.findings[DIFFERS]


@pytest.mark.parametrize(
    ("family", "sizes"),
    [
        ("gpt2", {}),  # learned positions
        ("bloom", {}),  # ALiBi
        ("gpt_neox", {"intermediate_size": 32}),  # a quarter of each head is rotated
        ("gptj", {"rotary_dim": 8}),  # and interleaved
        ("smollm3", {"intermediate_size": 32, "no_rope_layers": [0]}),  # no positions
    ],
)
def test_the_docs_recipe_passes_other_kinds_of_position(family, sizes, recipes):
    sizes = sizes | {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1}
    sizes |= {"vocab_size": 8} | dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"])
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(family, **sizes)
    )
    model.get_input_embeddings().requires_grad_(False)
    with mock.patch.dict(recipes, model=model):
        recipes["test_attention"]()


def test_the_docs_recipe_finds_a_model_that_forgets_its_pads(recipes):
    model = recipes["model"]

    def forgetful(attention_mask, cache, **inputs):
        return model(attention_mask=None if cache else attention_mask, cache=cache, **inputs)

    with (
        mock.patch.dict(recipes, model=forgetful),
        pytest.raises(AssertionError, match="The pads are forgotten"),
    ):
        recipes["test_attention"]()


@pytest.mark.parametrize("kernel", ["eager", "sdpa"])
@pytest.mark.parametrize(
    ("kind", "faults", "inconclusive"),
    [
        ("GPT2", ["padding changes the result"], []),  # it is given no position_ids
        ("Bert", [], []),
        ("T5", [], ["wrong scale"]),
    ],
)
def test_older_models_need_only_what_expect_can_state(kind, faults, inconclusive, kernel):
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1}
    sizes |= {"vocab_size": 9, "bos_token_id": 0, "eos_token_id": 0}
    sizes |= {"d_kv": 16, "d_ff": 32} if kind == "T5" else {"intermediate_size": 32}
    config = getattr(transformers, f"{kind}Config")(**sizes, attn_implementation=kernel)
    torch.manual_seed(0)
    model = getattr(transformers, "T5EncoderModel" if kind == "T5" else f"{kind}Model")(config)

    def layer(x, real=None):
        return model(inputs_embeds=x, attention_mask=real)

    unused = ["parameters with no gradient"]  # the embedding table
    report = audit(layer, torch.randn(2, 7, 64), kind == "GPT2", layer, expect=unused)
    assert (report.faults, report.inconclusive) == (faults, inconclusive), str(report)
    assert list(report.expected) == unused


def test_the_recipes_in_the_docs_run_and_print_what_the_docs_show(capsys):
    run_the_recipes()["test_attention"]()
    printed = capsys.readouterr().out
    for shown in re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL):
        assert shown in printed
