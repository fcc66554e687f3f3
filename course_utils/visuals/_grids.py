"""Matrices and attention patterns as coloured grids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import (
    Colormap,
    LinearSegmentedColormap,
    ListedColormap,
    Normalize,
    to_rgb,
)

from course_utils.visuals._picture import (
    BLUE,
    COLOURS,
    INK,
    PALE,
    RED,
    Picture,
    array,
    canvas,
    label,
    rounded,
    styled,
    to_picture,
)

_PAGE_WIDTH, _TALLEST_GRID = 9.6, 5.2  # inches
_MOST_LABELS = 64
_TINTS = ["#F0E442", "#CC79A7", "#BFE3F7", "#8C8C8C"]  # apart from the first heads' colours
Labels = Sequence[Any] | Mapping[str, Sequence[Any]] | None


def shades(*colours: str) -> Colormap:
    return LinearSegmentedColormap.from_list("", list(colours)).with_extremes(bad=PALE)


def _panels(data: Any) -> dict[str, np.ndarray]:
    named = data if isinstance(data, Mapping) else {"": data}
    panels = {str(name): array(values) for name, values in named.items()}
    if not panels or any(panel.ndim != 2 or not panel.size for panel in panels.values()):
        raise ValueError(
            f"Only tables with rows and columns can be drawn, and these have shapes "
            f"{[panel.shape for panel in panels.values()]}. Index down to two axes, as in x[0]."
        )
    return panels


@styled
def matrices(
    data: Any,
    title: str,
    *,
    rows: Sequence[Any] | None = None,
    columns: Labels = None,
    x: str = "",
    y: str = "",
    categories: Sequence[str] | None = None,
) -> Picture:
    """A matrix, or a dict of them side by side on one colour scale.

    `columns` may be a dict, with labels for each matrix. With `categories`, the numbers are
    indices into it, and each has its own colour.
    """
    panels = _panels(data)
    if categories:
        colours: Colormap = ListedColormap((_TINTS * len(categories))[: len(categories)])
        scale = Normalize(-0.5, len(categories) - 0.5)
    else:
        finite = np.concatenate([panel[np.isfinite(panel)] for panel in panels.values()])
        largest = np.abs(finite).max(initial=0) or 1
        signed = bool((finite < 0).any())
        colours = shades(RED, "white", BLUE) if signed else shades("white", BLUE)
        scale = Normalize(-largest if signed else 0, largest)
    return _draw(panels, title, rows, columns, x, y, [colours] * len(panels), scale, categories)


@styled
def patterns(
    data: Any, tokens: Sequence[Any] | None, title: str, *, heads: Sequence[int] | None = None
) -> Picture:
    """A pattern (n_query, n_key), or a dict of them. The queries are the last of `tokens`.

    With no tokens, the axes show positions. `heads` gives each pattern's head number, and so
    its colour.
    """
    panels = _panels(data)
    n_query, n_key = next(iter(panels.values())).shape
    for panel in panels.values():
        future = np.triu(np.ones(panel.shape, dtype=bool), n_key - n_query + 1)
        if not panel[future].any():
            panel[future] = np.nan
    colours = [shades("white", COLOURS[h % len(COLOURS)]) for h in heads or [0] * len(panels)]
    columns = None if tokens is None else list(getattr(tokens, "tolist", lambda: tokens)())
    rows = None if columns is None else columns[-n_query:]
    x, y = "key: the token being read", "query: the reader"
    return _draw(panels, title, rows, columns, x, y, colours, Normalize(0, 1), None)


def _draw(
    panels: dict[str, np.ndarray],
    title: str,
    rows: Sequence[Any] | None,
    columns: Labels,
    x: str,
    y: str,
    colours: list[Colormap],
    scale: Normalize,
    categories: Sequence[str] | None,
) -> Picture:
    widths = [panel.shape[1] for panel in panels.values()]
    n_rows = max(len(panel) for panel in panels.values())
    labels = {n: columns.get(n) if isinstance(columns, Mapping) else columns for n in panels}

    left = 0.55 + 0.09 * _longest(rows) + 0.3 * bool(y)
    room = _PAGE_WIDTH - left - 0.2 * len(panels)
    cell_width = min(max(0.6, (room - _PAGE_WIDTH + 6.4) / sum(widths)), room / sum(widths))
    signed = any((panel < 0).any() for panel in panels.values())
    with_numbers = cell_width > (0.38 if signed else 0.3) and n_rows <= 14
    cell_height = min(0.36, _TALLEST_GRID / n_rows)
    if n_rows == widths[0] and not with_numbers:  # large squares stay square
        cell_width = cell_height = min(cell_width, cell_height)
    longest_column = max(map(_longest, labels.values()))
    slanted = 0.085 * longest_column > cell_width and longest_column > 2
    margins = 1.05 + 0.3 * any(panels) + 0.25 * bool(x) + 0.06 * longest_column * slanted
    figure = canvas(
        max(
            6.4, left + cell_width * sum(widths) + 0.2 * len(panels) + 0.8 * (not with_numbers)
        ),
        cell_height * n_rows + margins,
    )

    all_axes = figure.subplots(1, len(panels), width_ratios=widths, squeeze=False)[0]
    for axes, (name, panel), colour in zip(all_axes, panels.items(), colours):
        axes.imshow(panel, cmap=colour, norm=scale, aspect="auto", interpolation="nearest")
        axes.set_title(label(name))
        axes.spines[:].set(visible=True, color="#BBBBBB")
        axes.tick_params(length=0)
        _tick(axes.xaxis, labels[name], panel.shape[1], cell_width, slanted)
        _tick(axes.yaxis, rows, len(panel), cell_height, False)
        axes.tick_params(labelleft=axes is all_axes[0])
        if with_numbers:
            _write_numbers(axes, panel, colour, scale, cell_width, categories)
    all_axes[0].set_ylabel(y)
    if x and len(panels) == 1:
        all_axes[0].set_xlabel(x)
    elif x:
        figure.supxlabel(x, fontsize=11)
    if not with_numbers and not categories:
        key = colours[0] if len({str(c(1.0)) for c in colours}) == 1 else colormaps["Greys"]
        figure.colorbar(ScalarMappable(scale, key), ax=all_axes, aspect=25, pad=0.02)
    return to_picture(figure, title, " ".join(_summary(*panel) for panel in panels.items()))


def _longest(labels: Sequence[Any] | None) -> int:
    return max((len(label(text)) for text in labels or []), default=0)


def _tick(axis: Any, labels: Sequence[Any] | None, n: int, cell: float, slanted: bool) -> None:
    if labels is not None and len(labels) != n:
        raise ValueError(
            f"There are {len(labels)} labels for {n} rows or columns. Give one each."
        )
    if labels is None or n > _MOST_LABELS:
        axis.set_ticks(range(0, n, 1 if cell > 0.25 else max(1, n // 4)))
        return
    turn = {"rotation": 45 if cell > 0.25 else 90, "ha": "right", "rotation_mode": "anchor"}
    size = min(11, cell * (62 if slanted or axis.axis_name == "y" or n < 16 else 48))
    axis.set_ticks(range(n), map(label, labels), fontsize=size, **(turn if slanted else {}))
    if slanted and cell <= 0.25:
        for text in axis.get_ticklabels():
            text.set_va("center")


def _write_numbers(
    axes: Axes,
    panel: np.ndarray,
    colours: Colormap,
    scale: Normalize,
    cell: float,
    categories: Sequence[str] | None,
) -> None:
    for (row, column), value in np.ndenumerate(panel):
        if np.isnan(value):
            continue
        text = label(categories[int(value)]) if categories else rounded(value)
        shade = to_rgb(colours(scale(value) if np.isfinite(value) else np.nan))
        ink = "white" if np.dot(shade, [0.3, 0.59, 0.11]) < 0.52 else INK
        size = min(11, 105 * cell / max(len(text), 3))
        axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=size)


def _summary(name: str, panel: np.ndarray) -> str:
    heading = f"{name}: " if name else ""
    last = panel[-1]
    if len(last) <= 12:
        ending = "last row " + ", ".join(map(rounded, np.nan_to_num(last, neginf=-np.inf)))
    else:
        ending = f"the last row's largest is {rounded(np.nan_to_num(last).max())}"
    return f"{heading}{panel.shape[0]} by {panel.shape[1]}, {ending}."
