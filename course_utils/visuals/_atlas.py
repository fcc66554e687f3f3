"""The head atlas. Python runs the model once for each text, and atlas.js does all the rest."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anywidget
import numpy as np
import traitlets

from course_utils import core
from course_utils.core.checks import heads_of
from course_utils.models import require_model
from course_utils.visuals._grids import shades
from course_utils.visuals._head_maps import as_grid
from course_utils.visuals._picture import BLUE, Picture, canvas, label, styled, to_picture

_MOST_TOKENS = 64
_SCORES = {
    "previous token": core.previous_token_score,
    "duplicate token": core.duplicate_token_score,
    "induction": core.induction_score,
    "first token": lambda pattern, tokens: pattern[1:, 0].mean(),
}


class _Atlas(anywidget.AnyWidget):
    _esm = (Path(__file__).parent / "atlas.js").read_text(encoding="utf-8")
    _css = (Path(__file__).parent / "widgets.css").read_text(encoding="utf-8")
    text = traitlets.Unicode().tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)
    start: Any = traitlets.List().tag(sync=True)
    view: Any = traitlets.Dict().tag(sync=True)  # one trait, so that its parts arrive together

    def __init__(self, model: Any, text: str, scores: Mapping, head: tuple[int, int]) -> None:
        self._model, self._scores = model, scores
        super().__init__(text=text, start=list(head), view=self._view_of(text))
        self.observe(self._retyped, "text")

    def _view_of(self, text: str) -> dict[str, Any]:
        tokens = self._model.encode(text)
        if len(tokens) < 2:
            problem = "One token can only read itself" if len(tokens) else "There is no text"
            raise ValueError(f"{problem}. Type a few words.")
        if len(tokens) > _MOST_TOKENS:
            raise ValueError(
                f"That is {len(tokens):,} tokens, and the atlas shows at most {_MOST_TOKENS}. "
                "Shorten the text."
            )
        patterns = self._model.patterns(tokens).detach()
        shape, grids = tuple(patterns.shape[:2]), {}
        for name, score in _SCORES.items():
            with contextlib.suppress(ValueError):  # two of them need a token that repeats
                grids[name] = [[score(own, tokens) for own in block] for block in patterns]
        for name, score in self._scores.items():
            mine = callable(score)
            grids[name] = (
                [[score(own, tokens) for own in b] for b in patterns] if mine else score
            )
        tables = {str(name): as_grid(grid, shape).ravel() for name, grid in grids.items()}
        self._patterns = patterns.numpy()
        return {
            "pieces": self._model.pieces(tokens),
            "shape": list(shape),
            "weights": (self._patterns * 65535).round().astype("<u2").tobytes(),
            "scores": [
                [name, [float(value) if np.isfinite(value) else None for value in table]]
                for name, table in tables.items()
            ],
        }

    def _retyped(self, _: Any) -> None:
        try:
            self.view, self.message = self._view_of(self.text), ""
        except Exception as error:  # otherwise JupyterLab shows it only as a badge in its log
            self.message = f"{error} The atlas still shows the text before."

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict, dict]:
        data, metadata = _snapshot(
            self._patterns, self.view["pieces"], *self.start
        )._repr_mimebundle_()
        live: Any = super()._repr_mimebundle_(**kwargs)
        return live[0] | data, metadata


@styled
def _snapshot(patterns: np.ndarray, pieces: list[str], block: int, head: int) -> Picture:
    """What a reader sees where the widget does not run."""
    n_blocks, n_heads, n, _ = patterns.shape
    framed = np.pad(patterns, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan)
    sheet = framed.transpose(0, 2, 1, 3).reshape(n_blocks * (n + 1), -1)
    figure = canvas(9.6, 5.4)
    left, right = figure.subplots(1, 2, width_ratios=[1.3, 1])
    look: dict[str, Any] = {"cmap": shades("white", BLUE), "vmin": 0, "vmax": 1}
    left.imshow(sheet, extent=(-0.5, n_heads - 0.5, n_blocks - 0.5, -0.5), **look)
    left.set(xticks=range(n_heads), yticks=range(n_blocks), xlabel="head", ylabel="block")
    right.imshow(np.where(np.tri(n), patterns[block, head], np.nan), **look)
    names, size = [label(piece) for piece in pieces], min(10, 190 / n)
    right.set_xticks(range(n), names, rotation=90, fontsize=size)
    right.set_yticks(range(n), names, fontsize=size)
    right.set(title=f"head {block}.{head}", xlabel="key: the token being read")
    title = f"The head atlas: {n_blocks * n_heads} patterns on one text"
    return to_picture(figure, title, f"Head {block}.{head} is enlarged, on: {''.join(pieces)}")


def atlas(
    model: Any,
    text: str,
    scores: Mapping[str, Any] | None = None,
    head: tuple[int, int] = (0, 0),
) -> _Atlas:
    """Every head's pattern on `text` (2 to 64 tokens), to explore by pointer or keyboard.

    `scores` adds ways to colour and sort the heads. Each is a (block, head) table, a dict
    {(block, head): number}, or a function of (pattern, tokens). `head` starts pinned.
    """
    require_model(model)
    return _Atlas(model, text, scores or {}, heads_of(model, [head])[0])
