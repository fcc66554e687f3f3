"""A result that the prose quotes is tied to its run."""

import re

import pytest
import torch
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from authoring import quotes
from authoring.editions import LESSONS, edition, tagged
from authoring.running import run

lessons = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)


@pytest.mark.parametrize(
    ("words", "true", "false"),
    [
        ("42% of it", 0.4239, 0.12),
        ("42% of it", 0.4151, 0.4251),
        ("about 0.4", torch.tensor(0.44), torch.tensor(0.46)),
        ("9,504 pairs, or −3", [9504, -3], [9504, 3]),
        ("from 0.6 to 1", (0.62, 1), 0.62),
        ("2.2 of them", 2.2, float("nan")),
        ("in the twenties", True, torch.tensor(False)),
        ("a third", [True, True], 1 / 3),  # words with no digits need a condition
    ],
)
def test_a_run_must_round_to_what_the_words_say(words, true, false):
    quotes.compare({words: true})
    with pytest.raises(AssertionError, match=re.escape(f'The prose says "{words}"')):
        quotes.compare({words: false})


@pytest.mark.parametrize(
    "new", ["12% of it", "142% of it", "0.42% of it", "42% of it, 42% of it"]
)
def test_a_change_to_the_prose_of_lesson_01_is_refused(new):
    cells = edition(LESSONS[1], worked=True).cells
    quotes.find_in_prose(cells)
    for cell in cells:
        cell.source = cell.source.replace("42% of it", new)
    with pytest.raises(AssertionError, match='"42% of it" once'):
        quotes.find_in_prose(cells)


def test_the_build_compares_a_quote_and_leaves_no_trace_of_it(tmp_path):
    def cell(source, quoted):
        return new_code_cell(source, metadata={"quoted": quoted})

    book = new_notebook()
    book.cells = [
        cell("import torch\nbefore = torch.get_rng_state()", '{"under 1": torch.rand(1) < 1}'),
        new_markdown_cell("Prose"),
        cell("leak = 0.12\nbefore.equal(torch.get_rng_state())", '{"42% of it": leak}'),
    ]
    with pytest.raises(AssertionError, match='says "42% of it", and this run measured 0.12'):
        run(book, tmp_path)
    (output,) = book.cells[2].outputs
    assert (output.execution_count, output.data["text/plain"]) == (2, "True")


@lessons
def test_each_percentage_in_an_answer_is_tied_and_no_learner_sees_that(lesson):
    cells = edition(lesson, worked=True).cells
    tied = " ".join(cell.metadata.get("quoted", "") for cell in cells)
    for answer in tagged(cells, "explanation"):
        assert [
            each for each in re.findall(r"[\d.]+%", answer.source) if each not in tied
        ] == []
    shown = [cell.source for cell in cells]
    assert not any(cell.metadata.get("quoted") in shown for cell in cells)
    assert not any("quoted" in cell.metadata for cell in edition(lesson, worked=False).cells)
