"""What each release exported still works, and what its users stored still opens.

Each folder in tests/released was written by the commit that it is named after. Never edit one.
"""

import csv
import dataclasses
import json
import os
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import start
from authoring.editions import ROOT
from authoring.surface import surface
from course_utils import cli, core
from course_utils import visuals as show
from course_utils.exercises import Verdict, recall, report
from course_utils.experiments import TinyModel, ablation_sweep, hunt

RELEASES = sorted((ROOT / "tests" / "released").iterdir())
LESSON = "notebooks/01_one_head.ipynb"
TEXT = "The hungry cat under the table waited"


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def stored(request, tmp_path):
    return Path(shutil.copytree(request.param, tmp_path / "stored"))


def test_every_exported_name_takes_the_arguments_that_it_did(stored):
    today = surface()
    for name, released in json.loads((stored / "surface.json").read_text()).items():
        assert name in today
        if released is not None:
            released = [each for each in released if not each.split()[1].startswith("_")]
            assert len(today[name]) >= len(released), name
            for then, now in zip(released, today[name]):  # a default may be added
                assert then in (now, now.partition("=")[0]), name
            assert all("=" in added for added in today[name][len(released) :]), name


def test_results_keep_their_fields():
    assert dataclasses.astuple(Verdict("wrong", "a", "b"))[:3] == ("wrong", "a", "b")
    assert {"png", "description", "width"} <= set(vars(show.bars({"a": 1}, "Title", x="x")))
    fields = {"n_heads", "w_token", "w_position", "blocks", "w_logits"}
    assert fields <= set(vars(TinyModel(1, 1)))


@pytest.mark.download
def test_a_model_and_a_hunt_keep_their_fields(gpt2):
    assert (len(gpt2.blocks), gpt2.n_heads, gpt2.n_kv_heads, gpt2.context) == (12, 12, 12, 1024)
    block, x = gpt2.blocks[0], torch.ones(1, 2, 768)
    assert (x @ block.w_qkv + block.b_qkv).shape == (1, 2, 2304)
    for result in (x @ block.w_o + block.b_o, block.norm_1(x), block.norm_2(x), block.mlp(x)):
        assert result.shape == x.shape
    weights = block.mlp.w_in, block.mlp.b_in, block.mlp.w_out, block.mlp.b_out
    assert torch.allclose(core.mlp(x, *weights), block.mlp(x), atol=1e-3)
    found = hunt(gpt2, "verb to subject", 2)
    assert {"texts", "answers", "heads", "rules", "rule_names"} <= set(vars(found))


def test_calls_beyond_the_documented_shapes_still_work():
    ones, sizes = torch.ones, {"n_blocks": 1, "n_kv_heads": 1, "d_head": 4}
    assert core.dot(np.ones(3), np.ones(3)) == 3
    assert core.dot(ones(2, 3), ones(3)) == 6
    assert core.variance_explained(np.arange(3.0), np.arange(3.0)) == 1
    assert (core.ceiling(0, 3), core.ceiling(1.5, 3)) == (0, 0.5)
    assert core.cache_bytes(sizes, 1e3, 1, 0.5) == 4000
    assert core.rotate(ones(2, 4), -0.5).shape == (2, 4)
    assert core.causal_mask(0, 3).shape == (0, 3)
    assert core.mlp(ones(2), ones(2, 3), 0, ones(3, 2), 0).shape == (2,)
    assert core.gpt2_block(ones(2), *[torch.neg] * 4).tolist() == [4, 4]
    assert core.attention(ones(3, 2, 4), ones(2, 4), ones(1, 2, 5), None)[0].shape == (3, 2, 5)
    wide_values = ones(1, 2, 4), ones(4, 4), ones(4, 4), ones(4, 6), ones(6, 3), 2
    assert core.multi_head_attention(*wide_values)[0].shape == (1, 2, 3)
    assert core.cached_attention(*wide_values)[0].shape == (1, 2, 3)


@pytest.mark.parametrize(
    ("command", "called", "given"),
    [
        ("start F --no-launch", "start.lay_out", []),
        ("start F --port=8899", "start.launch", [["--port=8899"]]),
        ("kit F", "kit.make_kit", [[None], [None]]),
        (
            "kit F --platform windows macos linux linux-arm --python 3.12 3.13",
            "kit.make_kit",
            [["windows", "macos", "linux", "linux-arm"], ["3.12", "3.13"]],
        ),
        ("export F", "export.export", []),
    ],
)
def test_the_command_keeps_its_flags(command, called, given, tmp_path, monkeypatch):
    calls = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(f"course_tools.workshop.{called}", lambda *a, **_: calls.append(a) or 0)
    assert cli.main(command.split()) == 0
    assert calls == [(tmp_path.resolve() / "F", *given)]


@pytest.fixture
def second(tmp_path):
    """What release 93e9124 stored, which has kinds of file that the first had not."""
    return Path(shutil.copytree(ROOT / "tests/released/93e9124", tmp_path / "stored"))


@pytest.fixture
def third(tmp_path):
    """What release 677612d stored."""
    return Path(shutil.copytree(ROOT / "tests/released/677612d", tmp_path / "stored"))


@pytest.mark.parametrize("release", ["93e9124", "677612d"])
def test_every_command_still_lists_its_flags_and_their_choices(release, capsys):
    pinned = ROOT / "tests/released" / release / "flags.json"
    for command, flags in json.loads(pinned.read_text()).items():
        with pytest.raises(SystemExit):
            cli.main([command, "--help"])
        said = capsys.readouterr().out
        for flag, choices in flags.items():
            wanted = [word for word in flag.split() if word.startswith("-")] + choices
            assert all(word in said for word in wanted), (command, flag)


def test_a_plain_install_brings_jupyterlab():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert any(need.startswith("jupyterlab") for need in project["dependencies"])


@pytest.mark.parametrize(
    ("kind", "lesson", "passed"), [("route", 3, "split_heads"), ("handout", 14, "window_mask")]
)
def test_a_route_or_handout_keeps_its_choices_and_passes(
    second, kind, lesson, passed, monkeypatch, capsys
):
    (path,) = (second / kind).glob("notebooks/*.ipynb")
    edited = path.read_bytes()
    assert cli.main(["start", str(second / kind), "--no-launch"]) == 0
    assert path.read_bytes() == edited
    assert path.with_name("solutions").exists() == (kind == "route")
    assert path.with_name("12_masks_and_cross_attention.ipynb").exists() == (kind == "handout")
    monkeypatch.chdir(path.parent)
    report(lesson)
    assert f"✓ passed: `{passed}`" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("kind", "lesson", "passed"),
    [
        ("course", 11, ["future_leak", "faults", "design"]),
        ("course", 17, ["softmax_backward", "attention_backward"]),
        ("selection", 3, ["split_heads"]),
        ("unfolded", 0, ["dot", "softmax"]),
    ],
)
def test_an_update_keeps_a_folders_choices_and_exactly_its_passes(
    third, kind, lesson, passed, monkeypatch, capsys
):
    notebooks = third / kind / "notebooks"
    edited = {path: path.read_bytes() for path in notebooks.glob("*.ipynb")}
    assert cli.main(["start", str(third / kind), "--no-launch"]) == 0
    assert {path: path.read_bytes() for path in edited} == edited
    assert any(notebooks.glob("12_*.ipynb")) == (kind != "selection")
    assert (notebooks / "results").exists() == (kind == "unfolded")
    monkeypatch.chdir(notebooks)
    report(lesson)
    assert set(re.findall(r"✓ passed: `(\w+)`", capsys.readouterr().out)) == set(passed)


def test_an_unfolded_lesson_keeps_the_files_that_its_cells_run(third):
    lesson = third / "unfolded/notebooks/00_start_here.ipynb"
    files = [
        lesson.parent / n for n in re.findall(r"results/[\w-]+\.py", lesson.read_text("utf-8"))
    ]
    before = [file.read_bytes() for file in files]
    assert cli.main(["start", str(third / "unfolded"), "--no-launch"]) == 0
    assert before and [file.read_bytes() for file in files] == before


def rows_in(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_marking_again_gives_the_same_marks_and_grade_in_the_same_place(third):
    marks, grades = third / "marks/marks.csv", third / "marks/grades.csv"
    old_marks, (header, *_, old_grade) = rows_in(marks), rows_in(grades)
    arguments = [str(third / "course"), "--csv", str(marks), "--grades", str(grades)]
    assert cli.main(["mark", *arguments]) == 0
    assert all(row in rows_in(marks) for row in old_marks if row[2])
    new_header, new_grade = rows_in(grades)
    assert (new_header, new_grade[-3:]) == (header, old_grade[-3:])  # lessons 11 and 17
    assert new_grade[2].isdecimal()
    assert set(marks.parent.glob("*.csv")) == {marks, grades}


def test_marking_again_gives_the_same_table_in_the_same_place(second):
    before = rows_in(table := second / "marks/marks.csv")
    arguments = [str(second / "course/notebooks"), "--csv", str(table), "--seconds", "200"]
    assert cli.main(["mark", *arguments]) == 0
    assert rows_in(table)[: len(before)] == before
    assert list(table.parent.glob("*.csv")) == [table]


def test_doctor_is_still_a_command(monkeypatch):
    monkeypatch.setattr("course_tools.workshop.doctor.doctor", lambda: 7)
    assert cli.main(["doctor"]) == 7


def test_an_edited_notebook_still_gives_its_answers(stored, monkeypatch):
    monkeypatch.chdir(stored / "course" / "notebooks")
    assert recall("attention") is not core.attention
    assert recall("one_head") is core.one_head  # this answer has its queries and keys swapped


def test_a_course_folder_keeps_its_edits_and_takes_updates(stored):
    folder = stored / "course"
    edited = (folder / LESSON).read_bytes()
    assert cli.main(["start", str(folder), "--no-launch"]) == 0
    assert (folder / LESSON).read_bytes() == edited
    assert (folder / "docs/shapes.md").read_bytes() == (ROOT / "docs/shapes.md").read_bytes()


@pytest.mark.download
def test_saved_sweeps_are_found_and_still_right(stored, model, monkeypatch):
    def computed(*_):
        pytest.fail("The saved result was not used.")

    monkeypatch.setenv("MHA_COURSE_CACHE", str(stored / "sweeps"))
    tokens = model.encode(TEXT)
    for swept, heads, method in [
        (model, [(0, 1), (5, 5)], "zero"),
        (model.without([(3, 3)]), [(0, 1)], "mean"),
    ]:
        wanted = {head: swept.perplexity(tokens, [head], method) for head in heads}
        saved = ablation_sweep(swept, tokens, heads, method, watch=computed)
        assert saved == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("release", ["93e9124", "677612d"])
def test_a_saved_atlas_is_still_known_for_one(release, tmp_path):
    saved = Path(shutil.copy(ROOT / "tests/released" / release / "atlas.html", tmp_path))
    show.atlas_of(torch.eye(2)[None, None], ["newer", "words"]).save(saved)
    assert "newer" in saved.read_text("utf-8")


def test_a_kit_is_still_accepted(stored, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    start.use_kit(stored / "kit")
    assert os.environ["MHA_COURSE_DATA"] == str(stored / "kit")
    assert os.environ["PIP_FIND_LINKS"] == (stored / "kit" / "wheels").as_uri()
