"""Recording explorers for the web book, and writing it over an earlier one."""

import io
import math

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from PIL import Image

from course_tools.workshop import export, material
from course_tools.workshop.book import recording
from course_utils import cli
from course_utils import visuals as show
from course_utils._disk import write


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


@pytest.fixture
def export_as(tmp_path, monkeypatch):
    """export_as(code, ...) exports one lesson with that code. Its page is its recording."""
    source, book = tmp_path / "installed", tmp_path / "book"
    (source / "notebooks/solutions").mkdir(parents=True)
    for module in (material, export):
        monkeypatch.setattr(module, "MATERIAL", source)

    def record(lessons, site):
        cell = lessons["00_a"][-1]
        write(site / f"_frames/{cell.source}.webp", cell.source)
        cell.metadata.recording = {"frames": [[f"_frames/{cell.source}.webp", "Words", 1]]}
        return []

    def build(lessons, site):
        write(site / "a.html", str(lessons["00_a"][-1].metadata.get("recording", "a still")))

    def run(code, *options, prose=(), can_run=True):
        cells = [*map(new_markdown_cell, prose), new_code_cell(code)]
        nbformat.write(new_notebook(cells=cells), source / "notebooks/solutions/00_a.ipynb")
        failing = lambda *_: ["00_a: No model."]  # noqa: E731
        monkeypatch.setattr(export, "record_explorers", record if can_run else failing)
        assert cli.main(["export", str(book), *options]) == (0 if can_run else 1)
        return (book / "a.html").read_text(), sorted(p.stem for p in book.rglob("*.webp"))

    monkeypatch.setattr(export, "build_site", build)
    return run


def test_recordings_go_on_working_after_a_plain_export_or_one_that_fails(export_as):
    live = export_as("v1", "--live")
    assert "v1.webp" in live[0]
    assert export_as("v1") == live
    assert export_as("v1", prose=["A new paragraph"]) == live
    assert export_as("v1", "--live", can_run=False) == live


def test_another_versions_recordings_are_not_shown_and_only_live_replaces_them(
    export_as, capsys
):
    export_as("v1", "--live")
    assert export_as("v2") == ("a still", ["v1"])
    assert "from another version" in capsys.readouterr().out
    assert export_as("v2", "--live", can_run=False) == ("a still", ["v1"])
    assert export_as("v2", "--live")[1] == ["v2"]


@pytest.mark.parametrize("damaged", ["00_a.json", "v1.webp"])
def test_a_recording_with_a_part_missing_is_a_still(export_as, tmp_path, damaged):
    export_as("v1", "--live")
    (tmp_path / "book/_frames" / damaged).unlink()
    assert export_as("v1")[0] == "a still"


def test_export_keeps_an_edited_page(export_as, tmp_path):
    export_as("v1")
    (tmp_path / "book/a.html").write_text("mine")
    assert export_as("v2", "--live")[0] == "mine"
    assert "v2.webp" in (tmp_path / "book/a.new.html").read_text()
