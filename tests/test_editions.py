"""The committed notebooks are what the sources build, and have what every lesson promises."""

import re

import nbformat
import pytest

from authoring import build, changes
from authoring.editions import LESSONS, ROOT, edition, notebook_path, quiz, stub
from authoring.published import difference
from authoring.running import WIDGET_VIEW
from course_tools.exercises.catalogue import EXERCISES, LESSON_OF, NOTEBOOKS
from course_tools.workshop.cell_ids import name_of_cell
from course_utils import core
from course_utils.exercises import check
from tests.notebook_plugin import published_or_skip

lessons = pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)


@lessons
@pytest.mark.parametrize("worked", [False, True])
def test_the_edition_is_what_its_source_builds(lesson, worked):
    if said := difference(published_or_skip(lesson, worked), lesson, worked):
        pytest.fail(said, pytrace=False)


@lessons
def test_the_worked_editions_outputs_are_clean(lesson):
    cells = [cell for cell in published_or_skip(lesson, True).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    for cell in cells:
        for output in cell.outputs:
            text = output.get("text") or output.data["text/plain"]
            assert WIDGET_VIEW not in output.get("data", {})
            assert not re.search("standing in|Not this time|Not yet", text)
            assert "image/png" in output.get("data", {}) or "Figure:" not in text


@lessons
def test_the_lesson_has_all_its_parts(lesson):
    source = lesson.read_text(encoding="utf-8")
    names = re.findall(r"from course_utils.core import (\w+)", source)
    assert names == [n for n in EXERCISES if LESSON_OF[n] == int(lesson.name[:2])]
    assert NOTEBOOKS[int(lesson.name[:2])] == lesson.stem
    assert len(names) >= 2
    assert 2 <= source.count('tags=["quiz"') <= (8 if "capstone" in lesson.name else 3)
    for part in [
        "minutes)",
        "**Predict",
        '"explorer"',
        "claim(",
        "## Takeaways",
        "## Sources",
    ]:
        assert part in source
    for cell in edition(lesson, worked=True).cells:
        is_a_module = "exercise" in tags_of(cell) and cell.source.startswith("class ")
        most_lines = 50 if is_a_module else 30  # a module is two functions
        assert cell.cell_type == "markdown" or cell.source.count("\n") <= most_lines


def tags_of(cell):
    return set(cell.metadata.get("tags", []))


@lessons
def test_nothing_between_a_prediction_and_its_answer_gives_it_away(lesson):
    cells = edition(lesson, worked=False).cells
    starts = [i for i, cell in enumerate(cells) if "predict" in tags_of(cell)]
    ends = [i for i, cell in enumerate(cells) if "explanation" in tags_of(cell)]
    assert len(starts) == len(ends) > 0
    for start, end in zip(starts, ends):
        assert "?" in cells[start].source
        assert start < end
        assert cells[end].source.startswith("<details>")
        for cell in cells[start + 1 : end]:
            assert cell.cell_type == "code"
            is_collapsed = cell.metadata.get("jupyter", {}).get("source_hidden")
            if is_collapsed:
                assert cell.source.startswith("# Run this cell to ")
            else:
                assert not re.search(r"claim\(|show\.(bars|curves|matrices|patt)", cell.source)


@lessons
def test_the_worked_edition_says_what_it_is_and_hides_no_answer(lesson):
    cells = edition(lesson, worked=True).cells
    assert "worked edition" in cells[1].source
    assert all("installed" in tags_of(cell) for cell in cells if "jupyter" in cell.metadata)
    assert all("quiz" in tags_of(cell) for cell in cells if "<details>" in cell.source)


@lessons
def test_a_double_click_opens_no_more_than_a_click_would(lesson):
    for cell in edition(lesson, worked=False).cells:
        if re.search("<summary>Solution|✓ Right|✗ No", cell.source):
            assert cell.source.startswith("<details>")
            assert cell.source.count("<details>") == 1


@lessons
def test_the_kernel_is_prepared_before_anything_loads_torch(lesson):
    _, first, *_ = (c for c in edition(lesson, worked=False).cells if c.cell_type == "code")
    assert first.source.startswith("from course_utils.exercises import")


@pytest.mark.parametrize("name", core.__all__)
def test_an_untouched_stub_says_that_the_reference_stands_in(name, capsys):
    namespace = {}
    exec(f"from __future__ import annotations\nfrom torch import nn\n{stub(name)}", namespace)
    assert check(namespace[name]) is getattr(core, name)
    assert re.search(
        "Not tried yet.*reference is standing in", capsys.readouterr().out, re.DOTALL
    )


@pytest.mark.docs
def test_every_local_link_leads_somewhere():
    pages = {
        path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    }
    for lesson in LESSONS:
        for worked in (False, True):
            cells = [
                c.source for c in edition(lesson, worked).cells if c.cell_type == "markdown"
            ]
            pages[notebook_path(lesson, worked)] = "\n".join(cells)
        for worked in ("", "solutions/"):
            assert f"(notebooks/{worked}{lesson.stem}.ipynb)" in pages[ROOT / "README.md"]
    for path, text in pages.items():
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", text):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"


def test_a_quiz_folds_its_marks_and_needs_one_right_answer():
    text = "Which?\n- [ ] `a < b`\n  Because.\n- [x] B\n  Yes,\n  truly.\n- [ ] C\n  No."
    folded = "\n".join(quiz(text))
    assert "<summary>A. <code>a &lt; b</code></summary>\n\n> **✗ No.** Because." in folded
    assert "<summary>B. B</summary>\n\n> **✓ Right.** Yes,\n> truly." in folded
    with pytest.raises(ValueError, match="one"):
        quiz(text.replace("[x]", "[ ]"))


def test_a_lesson_by_itself_says_how_to_install_the_course(monkeypatch):
    first = next(c for c in edition(LESSONS[1], worked=False).cells if c.cell_type == "code")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match="\n%pip install --no-deps"):
        exec(first.source, {})


def test_transformers_is_not_imported_before_the_lesson_that_introduces_it():
    files = [*LESSONS[:16], *ROOT.glob("course_*/**/*.py")]
    importing = re.compile(r"(?m)^ *(import|from) transformers").search
    found = [file for file in files if importing(file.read_text("utf-8"))]
    assert found == [LESSONS[15]]


def test_an_edit_to_prose_keeps_the_outputs_and_runs_nothing(tmp_path, monkeypatch):
    before = published_or_skip(LESSONS[3], worked=True)
    nbformat.write(before, tmp_path / "True.ipynb")
    monkeypatch.setattr(build, "notebook_path", lambda _, worked: tmp_path / f"{worked}.ipynb")
    monkeypatch.setattr(build, "run", lambda *_: 1 / 0)
    monkeypatch.setattr(build, "ROOT", tmp_path)  # for the README's figure
    (tmp_path / "images").mkdir()

    def build_with(old, new):
        def edited(lesson, worked):
            book = edition(lesson, worked)
            for cell in book.cells:
                cell.source = cell.source.replace(old, new)
                cell.id = name_of_cell(cell.source) + cell.id[-2:]
            return book

        monkeypatch.setattr(build, "edition", edited)
        build.build(LESSONS[3])
        return nbformat.read(tmp_path / "True.ipynb", as_version=4).cells

    after = build_with("## Takeaways", "## To take away")
    assert [new.cell_type for old, new in zip(before.cells, after) if old != new] == [
        "markdown"
    ]
    with pytest.raises(ZeroDivisionError):
        build_with("SEED = 0", "SEED = 1")


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (
            "authoring/lessons/03_many_heads.py notebooks/11_capstone.ipynb README.md",
            "--lesson 03 11",
        ),
        ("docs/teaching.md", "--lesson"),
        ("authoring/lessons/03_many_heads.py course_utils/core/_head.py", ""),
        ("notebooks/20_x.ipynb", ""),
        ("notebooks/03_my_own.ipynb", ""),
    ],
)
def test_a_pull_request_is_checked_on_what_it_changed(files, options):
    assert changes.options_for(files.split()) == options.split()
