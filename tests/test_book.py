"""Recording explorers for the web book, and writing it over an earlier one."""

import io
import math

import pytest
from nbformat.v4 import new_code_cell
from PIL import Image

from course_tools.workshop import export
from course_tools.workshop.book import recording
from course_utils import cli
from course_utils import visuals as show


def recorded(tmp_path, name="draw", **controls):
    def draw(**values):
        return show.Picture(png.getvalue(), repr(list(values.values())), 1)

    Image.new("RGB", (1, 1)).save(png := io.BytesIO(), "png")
    draw.__name__ = name
    return recording.record("lesson", draw, controls, tmp_path)


def test_frames_follow_the_controls_with_the_last_innermost(tmp_path):
    found = recorded(tmp_path, a={"one": 1, "two": 2}, b=show.slider(0, 1, 1, 0.5))
    assert [control["stops"] for control in found["controls"]] == [
        ["one", "two"],
        ["0", "0.5", "1"],
    ]
    assert [words for _, words, _ in found["frames"]][2:4] == ["[1, 1.0]", "[2, 0.0]"]
    assert all((tmp_path / file).exists() for file, _, _ in found["frames"])


def test_too_many_stops_are_thinned_but_not_the_start_or_the_ends(tmp_path):
    found = recorded(tmp_path, a=show.slider(0, 360, 45, 5), b=show.slider(1, 64, 7))
    a, b = (control["stops"] for control in found["controls"])
    assert recording.MOST_FRAMES / 2 < len(found["frames"]) <= recording.MOST_FRAMES
    assert len(found["frames"]) == math.prod([len(a), len(b)])
    assert {"0", "45", "360"} <= set(a)
    assert {"1", "7", "64"} <= set(b)


def test_a_text_box_gets_its_prepared_texts(tmp_path):
    (control,) = recorded(tmp_path, "try_the_circuit", text="a b a")["controls"]
    assert control["stops"][:2] == ["a b a", "red fox red hen red"]


def test_a_lesson_that_cannot_run_is_named_and_costs_only_its_own_explorers(tmp_path):
    explorer = """from course_utils import visuals as show
show.explore(lambda n: show.bars({"a": n}, "Title", x="x"), n=[1, 2])"""
    lessons = {
        "offline": [new_code_cell("raise OSError('No model.')"), new_code_cell(explorer)],
        "fine": [new_code_cell(explorer)],
    }
    assert recording.record_explorers(lessons, tmp_path) == ["offline: No model."]
    assert len(lessons["fine"][0].metadata["recording"]["frames"]) == 2


@pytest.mark.parametrize("live", [[], ["--live"]])
def test_export_keeps_an_edited_page_and_clears_old_frames(tmp_path, monkeypatch, live):
    def export_as(version):
        def build(lessons, site):
            (site / "_frames").mkdir()
            for name in ["a.html", "b.html", f"_frames/{version}.webp"]:
                (site / name).write_text(version)

        monkeypatch.setattr(export, "build_site", build)
        assert cli.main(["export", str(tmp_path), *live]) == bool(live)

    monkeypatch.setattr(export, "record_explorers", lambda *_: ["07: No model."])
    export_as("v1")
    (tmp_path / "a.html").write_text("mine")
    export_as("v2")
    found = {path.name: path.read_text() for path in tmp_path.rglob("[!.]*.*")}
    assert found == {"a.html": "mine", "a.new.html": "v2", "b.html": "v2", "v2.webp": "v2"}
