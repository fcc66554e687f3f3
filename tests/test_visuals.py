import io

import ipywidgets
import matplotlib
import pytest
import torch
from PIL import Image, ImageColor

from authoring.editions import ROOT
from course_utils import visuals as show
from course_utils.visuals import _atlas, _colours, _head_maps, _sheets, _widgets

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
AWKWARD = ["<b>", r"$\frac$", "🐈", "猫", "a\nb"]
CAUSAL = torch.tensor([[[[1.0, 0.0], [0.5, 0.5]]]])


def test_a_learners_text_stays_text():
    picture = show.patterns(torch.eye(5), AWKWARD, '"<b> $x^$ 猫')
    assert picture.png.startswith(b"\x89PNG")
    assert "<b>" not in picture._as_html()
    table = show.table({text: {text: text} for text in AWKWARD})._repr_html_()
    assert "<b>" not in table
    assert "&lt;b&gt;" in table


def test_drawing_changes_neither_the_data_nor_matplotlibs_settings():
    pattern, before = torch.eye(3, dtype=torch.float64), matplotlib.rcParams["font.size"]
    first = show.patterns(pattern, "abc", "Title")
    assert torch.equal(pattern, torch.eye(3, dtype=torch.float64))
    assert matplotlib.rcParams["font.size"] == before
    with matplotlib.rc_context({"figure.facecolor": "black"}):
        assert show.patterns(pattern, "abc", "Title").png == first.png


def test_a_figure_describes_its_numbers():
    picture = show.bars({"a": 0.25, "b": float("inf")}, "Title", x="x")
    assert repr(picture) == "Figure: Title. a: 0.25; b: ∞."
    assert "−∞" in repr(show.matrices([[1.0, -torch.inf]], "Masked"))


def test_a_small_number_keeps_its_digits():
    assert repr(show.table({"row": {"a": 0.001, "b": -2e-7, "c": 0.0}})).endswith(
        "0.001 | −2e−07 | 0"
    )


def test_a_curve_whose_name_starts_with_an_underscore_is_in_the_legend():
    def drawn(name):
        return show.curves({"a": {0: 1}, name: {0: 2}}, "Title", x="x", y="y").png

    assert drawn("_under") != drawn("_other")


def test_live_draws_the_results_so_far_and_then_clears(monkeypatch):
    shown = []
    monkeypatch.setattr(_head_maps, "passing_output", lambda: shown.append)
    with show.live(lambda results: show.head_map(results, "So far", unit="x")) as watch:
        watch({(0, 1): 0.5}, 12)
    assert "About 15 seconds left" in shown[0]
    assert "0.1: 0.50" in shown[0]
    assert shown[1:] == [None]


def test_an_explorer_shows_its_errors_in_place():
    def draw(n):
        return show.bars({"1 / n": 1 / n}, "Title", x="x")

    explorer = show.explore(draw, n=show.slider(0, 4, 2))
    explorer._controls["n"].value = 0
    assert "ZeroDivisionError" in explorer._view.value
    explorer._controls["n"].value = 4
    assert "1 / n: 0.25" in explorer._view.value


def test_live_keeps_its_picture_when_it_is_stopped(monkeypatch):
    shown = []
    monkeypatch.setattr(_head_maps, "passing_output", lambda: shown.append)

    def stopped_after_two():
        with show.live(lambda results: show.head_map(results, "So far", unit="x")) as watch:
            watch({(0, 1): 0.5}, 12)
            watch({(0, 1): 0.5, (0, 2): 0.75}, 12)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        stopped_after_two()
    assert "0.2: 0.75" in shown[-1]


DRAWINGS = {
    "bars": lambda n: show.bars({"a": n / 9}, f"Title {n}", x="x", limit=1),
    "patterns": lambda n: show.patterns({f"head {n}": torch.eye(3) / n}, "abc", "Title"),
    "head_map": lambda n: show.head_map(torch.eye(3) / n, "Title", unit="x"),
    "arrows": lambda n: show.arrows({"a": [1 / n, 1]}, "Title"),
    "clocks": lambda n: show.clocks([1, 0, n, 1], [0, 1, 1, 0], "Title"),
    "two_questions": lambda n: show.two_questions({"a": 1 / n}, {"b": 1 / n, "c": 0}),
    "cache_budget": lambda n: show.cache_budget({"a": n * 10**9}, "a", 4e9),
}


@pytest.mark.parametrize("draw", DRAWINGS.values(), ids=DRAWINGS)
def test_a_figure_redrawn_in_place_keeps_no_trace_of_the_last(draw):
    _sheets.kept_sheet.cache_clear()
    fresh, other, again = draw(1), draw(2), draw(1)
    assert _sheets.kept_sheet.cache_info().misses == 1
    assert fresh.png == again.png != other.png


def test_names_at_the_same_tip_do_not_collide(monkeypatch):
    boxes, picture = [], _sheets.Sheet.picture

    def spy(sheet, *arguments):
        boxes.extend(mark.get_window_extent() for mark in sheet.marks() if mark.get_text())
        return picture(sheet, *arguments)

    monkeypatch.setattr(_sheets.Sheet, "picture", spy)
    show.arrows({"cat": [1, -1], "query": [1, -1], "dog": [1.1, -1]}, "Title")
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]


@pytest.mark.parametrize(
    ("size", "words"),
    [(16_010_000_000, "is 10 MB over the 16 GB"), (999_900_000_000, "a cache of 1 TB is")],
)
def test_a_budgets_title_makes_sense(size, words):
    assert words in repr(show.cache_budget({"a": size}, "a", 16e9))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: show.patterns(torch.ones(1, 2, 2), "ab", "Title"), "two axes"),
        (lambda: show.patterns(torch.ones(2, 2), "abc", "Title"), "3 labels for 2"),
        (lambda: show.atlas_of((None, None), "ab"), 'attn_implementation="eager"'),
        (lambda: show.atlas_of([torch.ones(2, 1, 1, 1)], ["a"]), "of 2 texts"),
        (lambda: show.atlas_of(torch.ones(1, 2, 2), ["a", "b"]), "add an axis"),
        (lambda: show.atlas_of(torch.ones(1, 1, 1, 2), ["a"]), "the other text's as keys"),
        (lambda: show.atlas_of(torch.ones(1, 1, 2, 2), "ab"), "one string"),
        (lambda: show.atlas_of(-torch.ones(1, 1, 1, 1), ["a"]), "after the softmax"),
        (lambda: show.atlas_of(torch.ones(1, 1, 1, 1), ["a"]).save("mine.ipynb"), "web page"),
        (lambda: show.atlas_of(torch.ones(1, 1, 1, 1), ["a"], head=1), "Pass .block, head"),
        (lambda: show.atlas_of(torch.ones(1, 1, 1, 1), ["a"], scores=[[1]]), "needs a name"),
        (lambda: show.atlas_of(torch.ones(1, 1, 1, 1), None), "tokens is None"),
        (lambda: show.atlas_of(CAUSAL.mT, ["a", "b"]), "look transposed"),
        (lambda: show.bars({}, "Title", x="x"), "nothing to draw"),
        (lambda: show.slider(0, 1, 5), "between the ends"),
        (lambda: show.explore(lambda n: n, n=3), "not a control"),
        (lambda: show.explore(lambda n: n, n=[3]), "must return a figure"),
    ],
)
def test_bad_arguments_are_explained(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_an_atlas_of_patterns_takes_generators_and_scores():
    scores = {"corner": lambda pattern, tokens: pattern[-1, 0], "table": [[3.0]]}
    view = show.atlas_of((block for block in CAUSAL), iter("ab"), scores=scores).view
    assert view["scores"][-2:] == [["corner", [0.5]], ["table", [3.0]]]


def test_the_atlases_still_picture_has_grey_lines_between_its_heads():
    blank = torch.eye(8).expand(3, 3, 8, 8)  # white, but for the diagonal
    png = _atlas._snapshot(show.atlas_of(blank, list("abcdefgh"))._data, 0, 0).png
    colours = {colour: n for n, colour in Image.open(io.BytesIO(png)).getcolors(2**24)}
    assert colours.get(ImageColor.getrgb(_colours.MUTED), 0) > 10_000


def test_save_says_where_and_overwrites_only_an_atlas(tmp_path, capsys):
    atlas, path = show.atlas_of(CAUSAL, ["a", "b"]), tmp_path / "view.html"
    path.write_bytes((ROOT / "tests/released/93e9124/atlas.html").read_bytes())
    for _ in range(2):
        atlas.save(path)
        assert str(path) in capsys.readouterr().out
    path.write_text("<!doctype html><p>My own page")
    with pytest.raises(ValueError, match="not a saved atlas"):
        atlas.save(path)
    assert path.read_text().endswith("My own page")


def test_an_explorer_shows_under_ipywidgets_7(monkeypatch):
    """There a box has no `_repr_mimebundle_`."""
    shown = []
    monkeypatch.delattr(ipywidgets.Widget, "_repr_mimebundle_", raising=False)
    monkeypatch.setattr(_widgets, "display", lambda data, **_: shown.append(data))
    explorer = show.explore(DRAWINGS["bars"], n=show.slider(1, 4, 2))
    explorer._ipython_display_()
    assert shown[0][_widgets._VIEW]["model_id"] == explorer._widget.model_id


def test_long_labels_under_several_patterns_are_slanted_so_that_they_do_not_collide(
    monkeypatch,
):
    sheets = []
    monkeypatch.setattr(_sheets.Sheet, "picture", lambda sheet, *_: sheets.append(sheet))
    words = "• Mrs Okafor Lindqvist fed the cat and Mrs Okafor".split()
    show.patterns({"one": torch.eye(10), "two": torch.eye(10)}, words, "Title")
    labels = [label for axes in sheets[0].axes for label in axes.get_xticklabels()]
    assert [label.get_rotation() for label in labels] == [45] * 20
