"""Whose work is whose, in a class's download as it comes, and how much is unpacked."""

import io
import zipfile

import pytest

from course_tools.workshop.errors import UsageError
from course_tools.workshop.marking import download
from course_tools.workshop.marking.grades import student_from


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


@pytest.fixture
def files(tmp_path):
    def listed(members, as_a_zip=True):
        (scratch := tmp_path / "scratch").mkdir(exist_ok=True)
        (path := tmp_path / "class.zip").write_bytes(zipped(members))
        if not as_a_zip:
            with zipfile.ZipFile(path) as archive:
                archive.extractall(path := tmp_path / "class")
        return download.files_in(path, scratch, [])

    return listed


@pytest.mark.parametrize("as_a_zip", [True, False])
@pytest.mark.parametrize(
    "owners",
    [
        {
            "leeann_11_900_01_one_head.ipynb": ("leeann", "11"),
            "leeann_LATE_11_901_a_1_2_b.ipynb": ("leeann", "11"),
            "o'neil_pat_12_link.html": ("o'neil_pat", "12"),
        },
        {
            "Zoë K_7_assignsubmission_file/a.ipynb": ("Zoë K", "7"),
            "Zoë K_8_assignsubmission_file_/a_1_2_b.ipynb": ("Zoë K", "8"),
            "Al B_9_assignsubmission_file_hw.ipynb": ("Al B", "9"),
            "Cy_10_assignsubmission_onlinetext/onlinetext.html": ("Cy", "10"),
        },
        {
            "week 1/ann/notebooks/a.ipynb": ("ann", ""),
            "week 1/ann/b.ipynb": ("ann", ""),
            "week 1/b.ray/b.ipynb": ("b.ray", ""),
        },
        {
            "ann.ipynb": ("ann", ""),
            "ann (1).ipynb": ("ann", ""),
            "ann_03_many_heads.ipynb": ("ann", ""),
            "b.ray.ipynb.json": ("b.ray", ""),
            "cy.py": ("cy", ""),
        },
        {"ann/01_one_head.ipynb": ("ann", ""), "ann/01_one_head.new.ipynb": ("ann", "")},
        {"ann/hw_1_2_x.ipynb": ("ann", ""), "bob/hw_1_2_x.ipynb": ("bob", "")},
        {"hw_1_2_ann.ipynb": ("hw_1_2_ann", ""), "hw_1_2_bob.ipynb": ("hw_1_2_bob", "")},
    ],
)
def test_each_file_is_given_to_its_student(files, owners, as_a_zip):
    clutter = ["__MACOSX/._a.ipynb", ".DS_Store"]
    found = files(dict.fromkeys([*owners, *clutter], "{}"), as_a_zip)
    assert {file.name: file.student for file in found} == owners


@pytest.mark.parametrize("as_a_zip", [True, False])
def test_a_student_with_nothing_readable_still_has_a_row(files, as_a_zip):
    deep = zipped({"a.ipynb": "{}"})
    for _ in range(3):
        deep = zipped({"again.zip": deep})
    members = {
        "ann.zip": b"half a zip",
        "bob.zip": zipped({}),
        "cy/": "",
        "dee/.ipynb_checkpoints/a.ipynb": "{}",
        "eve.zip": deep,
        "flo.zip": zipped(dict.fromkeys(map(str, range(2001)), "")),
        "gus.zip": zipped({"a.ipynb": "{}"}),
    }
    assert {file.student[0]: file.problem[0] for file in files(members, as_a_zip)} == {
        **dict.fromkeys(["ann", "eve", "flo"], "refused"),
        **dict.fromkeys(["bob", "cy", "dee"], "empty"),
        "gus": "",
    }


def test_an_archive_past_a_limit_is_refused_before_it_is_unpacked(files, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MOST_IN_ONE", (10, 1))
    (file,) = files({"ann.zip": zipped({"zeros": bytes(2_000_000)})})
    assert "too large, at 1 files and 2 MB" in file.problem[1]
    monkeypatch.setattr(download, "MOST_IN_ALL", (10, 1))
    with pytest.raises(UsageError, match="too large"):
        files({"zeros": bytes(2_000_000)})
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 100_000


def test_a_members_name_is_never_a_path(files, tmp_path):
    found = files({"../out.ipynb": "a", "ann\\b.ipynb": "b", "/c.ipynb": "c"})
    assert {file.path.parent for file in found} == {tmp_path / "scratch"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["class.zip", "scratch"]
    assert ("ann", "") in {file.student for file in found}


@pytest.mark.parametrize(
    ("attempts", "counted"),
    [
        ([("a.ipynb", 100, "correct"), ("b.ipynb", 50, "wrong")], "a.ipynb"),
        ([("a (10).ipynb", 0, "wrong"), ("a (9).ipynb", 0, "correct")], "a (10).ipynb"),
        ([("mine.ipynb", 0, "wrong"), ("blank.ipynb", 100, "unattempted")], "mine.ipynb"),
    ],
)
def test_the_latest_attempt_counts(attempts, counted):
    handed = [download.Handed(name, None, saved_at) for name, saved_at, _ in attempts]
    rows = [
        [{"file": n, "lesson": "00", "exercise": "dot", "status": s}] for n, _, s in attempts
    ]
    assert student_from(handed, rows).counted["00"][0]["file"] == counted
