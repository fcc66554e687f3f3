"""The slides, as a presenter works them."""

import re

import pytest
from playwright.sync_api import expect

from authoring.editions import LESSONS

pytestmark = pytest.mark.browser
IN_VIEW = "Math.round(scrollY / innerHeight)"


def test_the_slides_are_the_lessons_own_and_move_by_key(page, visit):
    visit(LESSONS[2])
    page.get_by_role("link", name="Slides").click()
    page.wait_for_url("**/*.slides.html")
    slides = page.locator("section")
    expect(slides.first).to_contain_text("why not make it wider?")
    page.keyboard.press("ArrowRight")
    expect(slides.nth(1)).to_be_in_viewport(ratio=0.9)
    source = LESSONS[2].read_text("utf-8")
    for words, count in {
        "Predict.": 2 * source.count("**Predict.**"),  # asked, and then beside its answer
        "Answer.": source.count("**Predict.**"),
        "Exercise:": source.count("### Exercise"),
        "A solution": source.count("### Exercise"),
        "✓ Right.": source.count('["quiz"'),
    }.items():
        found = slides.filter(has=page.get_by_text(re.compile(re.escape(words))))
        expect(found).to_have_count(count)
    expect(page.get_by_alt_text("Same width, same parameters")).to_have_count(1)


def test_a_deck_moves_by_key_while_it_is_still_loading(page, pages):
    page.route("**/explorers.js", lambda route: None)  # which never arrives
    page.goto((pages / f"{LESSONS[2].stem}.slides.html").as_uri(), wait_until="commit")
    second = page.locator("section").nth(1)
    expect(second).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(second).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.readyState") != "complete"


def test_tab_stays_on_the_slide_in_view(page, visit):
    visit("3h.slides")
    quizzes = page.locator("section", has_text="✓ Right.")
    quizzes.first.locator("summary").first.click()
    quizzes.nth(1).scroll_into_view_if_needed()
    page.keyboard.press("Tab")
    expect(quizzes.nth(1).locator("summary").first).to_be_focused()


def test_tab_never_leaves_a_slide_of_the_talk(page, visit):
    visit("90m.slides")
    for number in range(page.locator("section").count()):
        for key in ["Tab", "Tab", "Shift+Tab", "Shift+Tab"]:
            page.keyboard.press(key)
        has_focus = "[...slides].indexOf(document.activeElement.closest('section'))"
        assert page.evaluate(f"[{IN_VIEW}, {has_focus}]") == [number, number]
        page.keyboard.press("PageDown")


def test_a_slider_has_the_arrow_keys_only_from_tab_until_escape(page, visit):
    visit("3h.slides")
    slider = page.get_by_role("slider")
    page.locator("section", has=slider).scroll_into_view_if_needed()
    here = page.evaluate(IN_VIEW)
    for key in ["Tab", "ArrowRight"]:
        page.keyboard.press(key)
    assert (slider.input_value(), page.evaluate(IN_VIEW)) == ("1", here)
    for key in ["Escape", "ArrowRight"]:
        page.keyboard.press(key)
    assert (slider.input_value(), page.evaluate(IN_VIEW)) == ("1", here + 1)
    page.keyboard.press("ArrowLeft")
    slider.click()
    page.keyboard.press("ArrowRight")
    assert (slider.input_value(), page.evaluate(IN_VIEW)) == ("2", here + 1)


@pytest.mark.parametrize("route", ["90m", "3h"])
def test_a_talk_has_the_formulas_and_what_gpt2_wrote_and_an_ending(page, visit, route):
    visit(f"{route}.slides")
    for name in ["Attention", "MultiHead"]:
        expect(page.locator(".formula", has_text=name).first).to_be_attached()
    slides = page.locator("section")
    expect(slides.filter(has_text="waited for the food to arrive")).to_have_count(1)
    expect(slides.nth(-3)).to_contain_text("Why not one big head?")
    page.keyboard.press("End")
    expect(page.get_by_text("Where to go on")).to_be_in_viewport()
    slides.last.get_by_role("link", name="Lesson 08").click()
    expect(page.locator("h1")).to_contain_text("What heads learn")


def test_an_exercise_in_a_talk_hides_its_solution_until_asked(page, visit):
    visit("90m.slides")
    slide = page.locator("section", has_text="def split_heads")
    assert "x.reshape" not in slide.inner_text()
    slide.get_by_text("A solution").click()
    assert "x.reshape" in slide.inner_text()


def test_every_slide_fits_a_projector(page, pages):
    page.set_viewport_size({"width": 1280, "height": 720})
    overflowing = """[...document.querySelectorAll("section")]
        .filter((s) => s.scrollHeight > s.clientHeight || s.scrollWidth > s.clientWidth)
        .map((s) => s.querySelector("header").textContent)"""
    for deck in pages.glob("*.slides.html"):
        page.goto(deck.as_uri())
        assert page.evaluate(overflowing) == [], deck.name
