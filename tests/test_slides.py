"""A deck's shortened code says what the lesson's does, and a route's deck is a talk."""

import ast
import html
import re

import nbformat
import pytest
from nbformat.v4 import new_markdown_cell

from authoring.editions import LESSONS, edition, notebook_path, tagged
from authoring.talks import with_talk_attached
from course_tools.workshop.book.slides import deck
from course_tools.workshop.book.talks import talk
from course_tools.workshop.handouts import ROUTES


def parameters_in(code):
    functions = (n for n in ast.walk(ast.parse(code)) if isinstance(n, ast.FunctionDef))
    return [
        (f.name, [each.arg for each in f.args.args], list(map(ast.unparse, f.args.defaults)))
        for f in functions
    ]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_solution_on_a_slide_has_the_parameters_of_the_real_one(lesson):
    cells = edition(lesson, worked=True).cells
    pieces = re.findall(
        r"(?s)<h3>A solution</h3>(.*?</pre>)", "".join(b for _, b in deck(cells))
    )
    shown = [html.unescape(re.sub("<[^>]*>", "", piece)) for piece in pieces]
    real = [cell.source for cell in tagged(cells, "exercise")]
    assert real
    assert parameters_in("\n".join(shown)) == parameters_in("\n".join(real))


def text_of(body):
    return html.unescape(re.sub("<[^>]*>", " ", body))


@pytest.fixture(scope="module")
def worked():
    return [nbformat.read(notebook_path(lesson, True), 4).cells for lesson in LESSONS]


def test_a_slide_folds_what_its_code_prints(worked):
    (asking,) = (slide.body for slide in deck(worked[1]) if "# compare" in slide.body)
    assert "tensor([" in asking
    assert "tensor([" not in asking.partition("<details>")[0]


def test_a_class_exercise_shows_its_methods_on_a_slide_of_their_own(worked):
    slides = [re.sub("<[^>]*>", "", slide.body) for slide in deck(worked[13])]
    prompt = next(n for n, text in enumerate(slides) if "Exercise: the module" in text)
    task = next(text for text in slides[prompt:] if "def __init__(" in text)
    assert "def forward(" in task
    assert "Exercise" not in task


@pytest.mark.parametrize(("route", "most"), [("90m", 47), ("3h", 85)])
def test_a_talk_is_short_and_mostly_pictures_with_one_idea_on_a_slide(worked, route, most):
    bodies = [slide.body for slide in talk(worked, route)]
    assert len(bodies) <= most
    assert sum("<img" in body for body in bodies) > len(bodies) / 2
    for body in bodies:
        assert body.count("<img") <= 1
        prose = re.sub(r"(?s)<(pre|details|figcaption|script|math).*?</\1>", "", body)
        assert len(re.findall("[A-Za-z]+", text_of(prose))) <= 60, text_of(prose)


@pytest.mark.parametrize("route", ROUTES)
def test_a_talk_sets_its_routes_exercises_and_shows_nothing_else(worked, route):
    cells = [cell for lesson in worked for cell in lesson]
    on_slides = [
        cell
        for cell in cells
        if any(route in slide["routes"] for slide in cell.metadata.get("talk", []))
    ]
    assert tagged(on_slides, route) == on_slides
    assert tagged(on_slides, "exercise") == tagged(tagged(cells, route), "exercise")


def test_the_talk_is_in_no_notebooks_text():
    for worked in (False, True):
        cells = edition(LESSONS[1], worked).cells
        assert not any("Your turn" in cell.source for cell in cells)
        assert any("talk" in cell.metadata for cell in cells) == worked


def markdown_cell(words, *tags):
    return new_markdown_cell(words, metadata={"tags": list(tags)})


def test_of_several_talk_cells_only_the_last_shows_the_next_cell():
    cells = [
        markdown_cell("# 00 · A lesson", "title"),
        markdown_cell("First", "talk", "90m", "3h"),
        markdown_cell("Second", "talk", "3h"),
        markdown_cell("Guess", "predict"),
    ]
    lesson = with_talk_attached(cells)
    shown = {r: [text_of(s.body).split() for s in talk([lesson], r)][1:] for r in ROUTES}
    assert shown == {"90m": [["First"]], "3h": [["First"], ["Second", "Guess"]]}


@pytest.mark.parametrize(
    ("tags", "advice"), [([], "other tags"), (["2h"], "other tags"), (["3h"], "not last")]
)
def test_a_talk_cell_that_would_be_lost_is_refused(tags, advice):
    with pytest.raises(ValueError, match=advice):
        with_talk_attached([markdown_cell("Words", "talk", *tags)])
