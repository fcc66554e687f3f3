"""Both models against transformers, the independent oracle."""

import re

import huggingface_hub
import numpy as np
import pytest
import torch
from torch.testing import assert_close

from course_utils import core
from course_utils import visuals as show
from course_utils.experiments import ablation_sweep, hunt
from course_utils.models import (
    _forward,
    _replacements,
    _texts,
    _tokens,
    calibration_text,
    load_model,
    standard_passage,
)

pytestmark = pytest.mark.download
TEXT = "The hungry cat under the table waited"


@pytest.mark.parametrize("length", [1, 7, 300])
def test_logits_and_patterns_agree(model, oracle, length):
    tokens = model.encode(_texts.own_passage())[:length]
    theirs = oracle(tokens[None], output_attentions=True)
    assert_close(model.logits(tokens), theirs.logits[0], atol=1e-3, rtol=0)
    assert_close(model.patterns(tokens), torch.cat(theirs.attentions), atol=1e-4, rtol=0)


def test_greedy_text_is_identical(model, oracle):
    prompt = model.encode(TEXT)
    theirs = oracle.generate(prompt[None], max_new_tokens=40, do_sample=False)[0]
    assert torch.equal(model.generate(prompt, 40), theirs)
    assert torch.equal(model.generate(prompt, 0), prompt)


def test_cached_chunks_equal_the_full_pass(model):
    tokens, rows, cache = model.encode(TEXT + " for"), [], None
    for start, stop in [(0, 4), (4, 7), (7, 8)]:
        logits, cache = model.step(tokens[start:stop], start, cache)
        rows.append(logits)
    assert_close(torch.cat(rows), model.logits(tokens), atol=1e-3, rtol=0)


def test_the_perplexities_that_the_lessons_quote(name, model, oracle):
    on_wikitext, on_own = {"gpt2": (26.958, 22.546), "smollm2": (14.612, 16.865)}[name]
    text, is_wikitext = standard_passage()
    passages = {_texts.own_passage(): on_own, text: on_wikitext if is_wikitext else on_own}
    for passage, quoted in passages.items():
        tokens = model.encode(passage)[:512]
        assert len(tokens) == 512
        theirs = oracle(tokens[None], labels=tokens[None]).loss.exp().item()
        assert model.perplexity(tokens) == pytest.approx(theirs, abs=1e-3)
        assert theirs == pytest.approx(quoted, abs=0.005)


def test_a_long_text_is_attended_to_in_pieces_with_the_same_result(model, monkeypatch):
    tokens = model.encode(TEXT)
    whole = model.logits(tokens)
    monkeypatch.setattr(_replacements, "LONGEST_PATTERN", 3)
    assert_close(model.logits(tokens), whole, atol=1e-3, rtol=0)
    assert_close(model.fused().logits(tokens), whole, atol=1e-3, rtol=0)
    with pytest.raises(ValueError, match="at most 3"):
        model.patterns(tokens)


def test_the_cache_holds_only_the_kv_heads(name, model):
    _, cache = model.step(model.encode(TEXT), 0, None)
    held = sum(tensor.untyped_storage().nbytes() for pair in cache for tensor in pair)
    ungrouped = 2 * len(model.blocks) * model.n_heads * 7 * 64 * 4
    assert ungrouped / held == {"gpt2": 1, "smollm2": 3}[name]


def test_the_atlas_works_on_either_model(model):
    atlas = show.atlas(model, "a b b", {"mine": {(1, 2): 0.5}, "f": lambda p, t: p[1, 0]})
    scores = dict(atlas.view["scores"])
    assert len(scores["induction"]) == len(model.blocks) * model.n_heads
    assert scores["mine"][model.n_heads + 2] == 0.5
    assert "Head 0.0 is enlarged, on: a b b" in repr(atlas)


def test_the_calibration_text_is_long_enough_and_apart(gpt2):
    for text, is_wikitext in {standard_passage(), (_texts.own_passage(), False)}:
        calibration = calibration_text(is_wikitext)
        assert len(gpt2.encode(calibration)) >= (4096 if is_wikitext else 2048)
        assert not any(text[at : at + 40] in calibration for at in range(0, 4000, 40))


def test_every_block_runs_the_callers_attention_with_no_network(name, model, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail())
    shapes = []

    def attention(q, k, v):
        shapes.append(tuple(q.shape))
        return core.grouped_attention(q, k, v)

    tokens = model.encode(TEXT)
    assert_close(load_model(name, attention).logits(tokens), model.logits(tokens))
    assert shapes == [(1, model.n_heads, 7, 64)] * len(model.blocks)


def test_the_model_runs_on_the_learners_functions(name, model, monkeypatch):
    called = []
    attention = {"gpt2": "grouped_attention", "smollm2": "rotary_attention"}[name]
    for function in ["gpt2_block", attention, "merge_heads"]:

        def counted(*args, function=function):
            called.append(function)
            return getattr(core, function)(*args)

        monkeypatch.setattr(_forward, function, counted)
    model.logits(model.encode(TEXT))
    assert called == ["gpt2_block", attention, "merge_heads"] * len(model.blocks)


def test_numpy_integers_count_as_integers(gpt2):
    assert torch.equal(gpt2.generate([5], np.int64(2)), gpt2.generate([5], 2))
    as_numpy = hunt(gpt2, "verb to subject", np.int64(2), np.int64(1))
    assert as_numpy.texts == hunt(gpt2, "verb to subject", 2, 1).texts


def test_a_long_text_is_encoded_in_stretches_with_the_same_tokens(model, monkeypatch):
    text = (
        _texts.own_passage() + "a  b\r\n\r\n 12 345 \u00a0 猫\n猫 's <|endoftext|> \n  x \t y "
    )
    whole = model._tokenizer.encode(text, add_special_tokens=False).ids
    shortest = _tokens._STRETCH.pattern.replace("20000", "1")
    monkeypatch.setattr(_tokens, "_STRETCH", re.compile(shortest, re.DOTALL))
    assert len(_tokens._STRETCH.findall(text)) > 500
    assert model.encode(text).tolist() == whole


def test_text_survives_the_tokenizer(model):
    text = " <b>$x$ 猫 🐈\r\n<|endoftext|>"
    assert model.decode(model.encode(text)) == text


def test_the_pieces_that_lesson_00_shows(gpt2):
    assert gpt2.pieces(gpt2.encode(TEXT)) == ["The", *(f" {w}" for w in TEXT.split()[1:])]
    pieces = gpt2.pieces(gpt2.encode("The famished ocelot pounced"))
    assert "|".join(pieces) == "The| fam|ished| o|cel|ot| p|ounced"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: load_model("gpt5"), "gpt2"),
        (lambda m: m.encode(["a"]), "Pass a str"),
        (lambda m: m.logits("text"), "model.encode"),
        (lambda m: m.logits(m.encode("")), "no tokens"),
        (lambda m: m.logits([[1, 2]]), "1-D"),
        (lambda m: m.logits([1.5]), "token numbers"),
        (lambda m: m.logits([-1]), "0 to 50256"),
        (lambda m: m.perplexity([5]), "two tokens"),
        (lambda m: m.perplexity([5] * 1025), "at most 1,024"),
        (lambda m: m.generate([5] * 1000, 25), "at most 1,024"),
        (lambda m: m.generate([5], -1), "0 or more"),
        (lambda m: m.step([5], 0, m.step([5], 0, None)[1]), "start=1"),
        (lambda m: load_model(["gpt2"]), "smollm2"),
        (lambda m: m.perplexity([5, 6], [(12, 0)]), "no head 12.0"),
        (lambda m: m.perplexity([5, 6], [(0, -1)]), "from 0 to 11"),
        (lambda m: m.perplexity([5, 6], (5, 1)), "pairs"),
        (lambda m: m.perplexity([5, 6], method="noise"), '"zero" or "mean"'),
        (lambda m: ablation_sweep(m, [5, 6], [], "noise"), '"zero" or "mean"'),
        (lambda m: ablation_sweep(m, [5, 6], [(0, 12)]), "no head 0.12"),
        (lambda m: ablation_sweep(m, []), "no tokens"),
        (lambda m: ablation_sweep(m, [5]), "two tokens"),
        (lambda m: ablation_sweep(m, [5] * 1025), "at most 1,024"),
        (lambda m: m.logits([5], lambda *_: None), "must return a tensor"),
        (lambda m: m.using(lambda *_: None).logits([5]), "three things"),
        (lambda m: m.fused().patterns([5]), "no pattern"),
        (lambda m: load_model("gpt2", lambda q, k, v: v).logits([5]), "two things"),
        (lambda m: hunt(m, "rhyme"), "Choose from"),
        (lambda m: hunt("gpt2", "verb to subject"), "load_model"),
        (lambda m: ablation_sweep(torch.nn.Linear(1, 1), [5, 6]), "load_model"),
        (lambda m: show.atlas(torch.nn.Linear(1, 1), "a b"), "load_model"),
        (lambda m: show.head_switches(None), "load_model"),
        (lambda m: show.atlas(m, ""), "no text"),
        (lambda m: show.atlas(m, "cat"), "One token"),
        (lambda m: show.atlas(m, "a " * 70), "at most 64"),
        (lambda m: show.atlas(m, "a b", {"x": torch.ones(3)}), "one per head"),
    ],
)
def test_bad_arguments_are_explained(gpt2, call, words):
    with pytest.raises(ValueError, match=words):
        call(gpt2)


def test_a_lone_part_of_a_character_is_called_so(gpt2):
    assert gpt2.pieces(gpt2.encode("猫")[:1]) == ["(part of a character)"]
