"""Figures made for one explorer each."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from course_utils.visuals._charts import draw_bars, listing
from course_utils.visuals._picture import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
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


def _plane(axes: Axes, reach: float) -> None:
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.axhline(0, color=PALE, zorder=0)
    axes.axvline(0, color=PALE, zorder=0)


def _arrow(axes: Axes, tip: np.ndarray, name: str, colour: str) -> None:
    style = {"arrowstyle": "-|>", "color": colour, "lw": 2.2, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", (tip[0], tip[1]), (0, 0), arrowprops=style)
    _name_point(axes, tip, name, colour, above=tip[1] >= 0)


def _name_point(axes: Axes, at: np.ndarray, name: str, colour: str, above: bool = True) -> None:
    offset = (0, 8 if above else -17)
    point = (at[0], at[1])
    axes.annotate(
        label(name), point, offset, textcoords="offset points", ha="center", color=colour
    )


@styled
def arrows(rows: Mapping[str, Any], title: str) -> Picture:
    """Rows of two numbers, as arrows from the origin."""
    figure = canvas(5.6, 3.8)
    axes = figure.subplots()
    _plane(axes, max(3.6, 1.2 * max(np.abs(array(row)).max() for row in rows.values())))
    for (name, row), colour in zip(rows.items(), COLOURS):
        _arrow(axes, array(row), name, colour)
    axes.set(xlabel="first number", ylabel="second number")
    tips = [f"{name} = ({', '.join(map(rounded, array(row)))})" for name, row in rows.items()]
    return to_picture(figure, title, "; ".join(tips) + ".")


@styled
def query_and_blend(
    tokens: Sequence[str], query: Any, keys: Any, weights: Any, values: Any, blend: Any
) -> Picture:
    """One query's three steps, for keys and values that are two numbers wide."""
    query, keys, weights, values, blend = map(array, (query, keys, weights, values, blend))
    colours = (COLOURS * len(tokens))[: len(tokens)]
    figure = canvas(9.6, 3.6)
    left, middle, right = figure.subplots(1, 3, width_ratios=[1.1, 0.8, 1.1])

    _plane(left, 3.9)
    for token, key, colour in zip(tokens, keys, colours):
        _arrow(left, key, token, colour)
    _arrow(left, query, "query", INK)
    left.set(title="1. Compare with the keys", xlabel="noun", ylabel="adjective")

    draw_bars(middle, tokens, weights, colours, 1)
    middle.set(title="2. Share out the weight", xlabel="weight")

    right.fill(*values.T, color="#F2F2F2", zorder=0)
    for token, value, weight, colour in zip(tokens, values, weights, colours):
        right.plot(*np.stack([value, blend]).T, color=colour, linewidth=0.4 + 5 * weight)
        right.scatter(value[0], value[1], color=colour, s=60, zorder=3)
        _name_point(right, value, token, colour, above=value[1] > values[:, 1].min())
    right.scatter(blend[0], blend[1], color=INK, marker="*", s=240, zorder=4, label="blend")
    right.legend(loc="upper right", handletextpad=0)
    right.margins(0.2)
    right.set(title="3. Blend the values", xlabel="furry", ylabel="wants food")

    title = "The query sets the weights, and the weights set the blend"
    summary = f"Weights: {listing(tokens, weights)} Blend: {', '.join(map(rounded, blend))}."
    return to_picture(figure, title, summary)


@styled
def two_questions(pattern: Mapping[str, Any], recovered: Mapping[str, Any]) -> Picture:
    """One row of a pattern, and the share of each of two answers that its blend holds."""
    (first, across), (second, up) = ((name, float(x)) for name, x in recovered.items())
    figure = canvas(8.6, 3.7)
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.1])
    draw_bars(left, pattern, [float(weight) for weight in pattern.values()], BLUE, 1)
    left.set(title="Your pattern", xlabel="weight")

    right.fill([0, 1, 0], [0, 0, 1], color=PALE, zorder=0)
    right.scatter(1, 1, color=GREEN, marker="*", s=260)
    right.text(0.93, 1, "both answers", color=GREEN, ha="right", va="center")
    right.scatter(across, up, color=RED, s=110, zorder=3)
    right.annotate("you", (across, up), (7, 6), textcoords="offset points", color=RED)
    right.set(xlim=(-0.05, 1.2), ylim=(-0.05, 1.12), xlabel=first, ylabel=second)
    right.set(title="Share of each answer recovered", xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    title = f"One pattern, two questions: the shares add up to {across + up:.2f}"
    return to_picture(figure, title, listing(recovered, [across, up]))


def _size(n_bytes: float) -> str:
    for unit, size in [("TB", 1e12), ("GB", 1e9), ("MB", 1e6)]:
        if n_bytes >= size:
            return f"{n_bytes / size:.3g} {unit}"
    return f"{n_bytes / 1e3:.3g} kB"


@styled
def cache_budget(sizes: Mapping[str, int], chosen: str, budget: float) -> Picture:
    """Each model's cache in bytes against a budget in bytes, with one model picked out."""
    figure = canvas(8.6, 1.5 + 0.33 * len(sizes))
    axes = figure.subplots()
    fits = sizes[chosen] <= budget
    colours = [(BLUE if fits else RED) if name == chosen else "#C4C4C4" for name in sizes]
    axes.barh([label(name) for name in sizes], list(sizes.values()), color=colours)
    for row, size in enumerate(sizes.values()):
        axes.text(
            1.12,
            row,
            _size(size),
            transform=axes.get_yaxis_transform(),
            ha="right",
            va="center",
        )
    axes.axvline(budget, color=INK, linestyle="--", zorder=2)
    axes.text(budget, 1.01, "budget", transform=axes.get_xaxis_transform(), ha="center")
    axes.set(
        xscale="log", xlim=(1e6, 2e13), xlabel="cache size (each tick is 1,000 times the last)"
    )
    axes.set_xticks([1e6, 1e9, 1e12], ["1 MB", "1 GB", "1 TB"])
    axes.minorticks_off()
    axes.invert_yaxis()
    verdict = "fits in" if fits else "is over"
    title = f"{chosen}: a cache of {_size(sizes[chosen])} {verdict} {_size(budget)}"
    return to_picture(
        figure, title, "; ".join(f"{n}: {_size(s)}" for n, s in sizes.items()) + "."
    )


@styled
def head_groups(kv_head_of: Sequence[int], rows: Any, title: str) -> Picture:
    """Which KV head each query head reads, under one row (n_heads, n_key) of each pattern."""
    rows, groups = array(rows), [int(group) for group in kv_head_of]
    figure = canvas(9.0, 3.6)
    axes = figure.subplots()
    across = np.linspace(-0.32, 0.32, rows.shape[1])

    def box(at: float, height: float, text: str, colour: str) -> None:
        frame = {
            "boxstyle": "round,pad=0.35",
            "facecolor": "white",
            "edgecolor": colour,
            "lw": 2,
        }
        axes.text(at, height, text, ha="center", va="center", bbox=frame)

    for group in sorted(set(groups)):
        colour = COLOURS[group % len(COLOURS)]
        heads = [head for head, own in enumerate(groups) if own == group]
        middle = sum(heads) / len(heads)
        for head in heads:
            heights = rows[head] / rows.max()
            axes.bar(head, 1.05, 0.9, bottom=1.4, color="#F0F0F0")
            axes.bar(head + across, heights, 0.66 / len(across), bottom=1.4, color=colour)
            axes.plot([head, middle], [1, 0], color=colour, linewidth=2)
            box(head, 1, f"Q {head}", colour)
        box(middle, 0, f"KV {group}", colour)
    axes.set_yticks([0, 1, 1.8], ["cached", "query heads", "last token's\nweights"], color=GREY)
    axes.set(xticks=[], xlim=(-0.6, len(groups) - 0.4), ylim=(-0.35, 2.5))
    axes.tick_params(length=0)
    axes.spines[:].set(visible=False)
    return to_picture(figure, title, f"The query heads read KV heads {groups}.")
