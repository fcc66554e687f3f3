"""The head atlas shows every head's pattern. Python runs the model, and atlas.js draws."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import traitlets

from course_utils._atlas_page import may_overwrite, packed, page_with
from course_utils._cards import note
from course_utils._disk import write
from course_utils.core.checks import heads_of
from course_utils.models import require_model
from course_utils.visuals._atlas_data import AtlasData, checked_data
from course_utils.visuals._colours import MUTED, NEUTRAL
from course_utils.visuals._grids import shades
from course_utils.visuals._picture import Picture, canvas, label, styled, to_picture
from course_utils.visuals._widgets import Waking, source_of

_MOST_TOKENS = 64
_MOST_SAVED_BYTES = 500_000  # to keep in a notebook
_MOST_NAMES = 64  # on an axis of the still picture


class _Atlas(Waking):
    _esm = source_of("waking.js", "atlas.js")
    start: Any = traitlets.List().tag(sync=True)  # the pinned (block, head)
    colour_by = traitlets.Unicode().tag(sync=True)
    sort_by = traitlets.Unicode().tag(sync=True)
    view: Any = traitlets.Dict().tag(sync=True)  # one trait, so that its parts arrive together

    def __init__(self, data: AtlasData, head: tuple[int, int], **traits: Any) -> None:
        self._data = data
        super().__init__(start=list(head), view=data.view(), **traits)

    def save(self, path: str | os.PathLike) -> None:
        """Write the atlas to one HTML file that needs no network.

        The pinned head, the sort and the colour are kept. Only a saved atlas is overwritten.
        """
        path = Path(path).expanduser()
        if path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f'{path} is not named as a web page. Use a name like "view.html".')
        if not may_overwrite(path):
            raise ValueError(f"{path} exists, and is not a saved atlas. Choose another name.")
        write(path, page_with(self._packed(), self._data.text))
        note("good", "Saved the atlas", f"as {path.absolute()}")

    def _packed(self) -> dict[str, Any]:
        return packed(self.view, self.start, colour_by=self.colour_by, sort_by=self.sort_by)

    def __repr__(self) -> str:
        return repr(_snapshot(self._data, *self.start))

    def _ipython_display_(self, **_: Any) -> None:
        picture = _snapshot(self._data, *self.start)
        is_small = len(self.view["weights"]) < _MOST_SAVED_BYTES
        for_the_export = {"atlas": self._packed()} if is_small else {}
        self._display(self, repr(picture), picture, **for_the_export)


class _ModelAtlas(_Atlas):
    """This atlas has a model, which it runs again whenever new text is typed."""

    text = traitlets.Unicode().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)

    def __init__(self, model: Any, text: str, scores: Mapping, head: tuple[int, int]) -> None:
        self._model, self._scores = model, scores
        super().__init__(self._data_of(text), head, text=text)
        self.observe(self._retyped, "text")

    def _data_of(self, text: str) -> AtlasData:
        tokens = self._model.encode(text)
        if len(tokens) < 2:
            problem = "One token can only read itself" if len(tokens) else "There is no text"
            raise ValueError(f"{problem}. Type a few words.")
        if len(tokens) > _MOST_TOKENS:
            raise ValueError(
                f"That is {len(tokens):,} tokens, and the atlas shows at most {_MOST_TOKENS}. "
                "Shorten the text."
            )
        patterns, pieces = self._model.patterns(tokens).detach(), self._model.pieces(tokens)
        return AtlasData(patterns, pieces, pieces, tokens, self._scores)

    def _retyped(self, _: Any) -> None:
        try:
            data = self._data_of(self.text)
            self.view, self._data, self.message = data.view(), data, ""
            self._update_still(_snapshot(data, *self.start))
        except Exception as error:  # otherwise JupyterLab shows it only as a badge in its log
            self.message = f"{error} The atlas still shows the text before."


@styled
def _snapshot(data: AtlasData, block: int, head: int) -> Picture:
    """Draw the still picture that a reader sees where the widget does not run."""
    patterns = data.patterns.numpy()
    n_blocks, n_heads, n_query, n_key = patterns.shape
    framed = np.pad(patterns, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    every = framed.transpose(0, 2, 1, 3).reshape(n_blocks * (n_query + 1), -1)
    figure = canvas(9.6, 5.4 if n_blocks > 3 else 4.2)
    left, right = figure.subplots(1, 2, width_ratios=[1.3, 1])
    greys = shades("white", NEUTRAL)
    ruled = greys.with_extremes(bad=MUTED)  # the frames, which part one head from the next
    left.imshow(
        every, ruled, vmin=0, vmax=1, extent=(-0.5, n_heads - 0.5, n_blocks - 0.5, -0.5)
    )
    left.set(xticks=range(n_heads), yticks=range(n_blocks), xlabel="head", ylabel="block")
    visible = np.tri(n_query) if data.is_causal else True
    right.imshow(np.where(visible, patterns[block, head], np.nan), greys, vmin=0, vmax=1)
    for axis, names, turn in [(right.xaxis, data.keys, 90), (right.yaxis, data.queries, 0)]:
        if len(names) <= _MOST_NAMES:
            size = min(10, 190 / max(n_query, n_key))
            axis.set_ticks(range(len(names)), map(label, names), rotation=turn, fontsize=size)
    right.set(title=f"head {block}.{head}", xlabel="key: the token being read")
    title = f"The head atlas: {n_blocks * n_heads} patterns on one text"
    return to_picture(figure, title, f"Head {block}.{head} is enlarged, on: {data.text}")


def atlas(
    model: Any,
    text: str,
    scores: Mapping[str, Any] | None = None,
    head: tuple[int, int] = (0, 0),
) -> _Atlas:
    """Show every head's pattern on `text` (2 to 64 tokens), to explore by pointer or keyboard.

    `scores` adds ways to colour and sort the heads. Each is a (block, head) table, a dict
    {(block, head): number}, or a function of (pattern, tokens). `head` starts pinned.
    """
    require_model(model)
    return _ModelAtlas(
        model, text, {} if scores is None else scores, heads_of(model, [head])[0]
    )


def atlas_of(
    patterns: torch.Tensor | Iterable[Any],
    tokens: Iterable[Any],
    keys: Iterable[Any] | None = None,
    *,
    head: tuple[int, int] = (0, 0),
    scores: Mapping[str, Any] | None = None,
) -> _Atlas:
    """Show the atlas of any model's patterns: causal, bidirectional or cross.

    `patterns` is (block, head, n_query, n_key), or the `attentions` that transformers returns
    for one text. `tokens` labels the queries, and the keys too unless `keys` is given.
    `scores` and `head` are as in `atlas`. A score that is a function is given the pattern, and
    a number for each token, which is the same for equal labels. In cross-attention it is given
    None for those numbers.
    """
    data = checked_data(patterns, tokens, keys, {} if scores is None else scores)
    n_blocks, n_heads = data.patterns.shape[:2]
    if (
        np.shape(head) != (2,)
        or head[0] not in range(n_blocks)
        or head[1] not in range(n_heads)
    ):
        raise ValueError(
            f"There is no head {head}. Pass (block, head), below ({n_blocks}, {n_heads})."
        )
    return _Atlas(data, (int(head[0]), int(head[1])))
