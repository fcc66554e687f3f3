"""Controls above a picture that is redrawn as they move.

The controls and the picture travel in one output. `interact` and `Output` fail under nbval, and
a picture in an output of its own goes stale after a reload. A dragged slider makes no queue:
ipywidgets sends its next value only when the kernel has dealt with the last.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import anywidget
import ipywidgets
import traitlets

from course_utils._cards import note_html
from course_utils.core.checks import heads_of
from course_utils.visuals._widgets import Waking, source_of


@dataclass(frozen=True)
class _Slider:
    low: float
    high: float
    start: float
    step: float


def slider(low: float, high: float, start: float, step: float = 1) -> _Slider:
    """A control for `explore`. It gives whole numbers if all four arguments are whole."""
    if not low <= start <= high or step <= 0:
        raise ValueError(
            f"A slider from {low} to {high} cannot start at {start} with steps of {step}. "
            "Start between the ends, with a step above 0."
        )
    return _Slider(low, high, start, step)


class _Switches(anywidget.AnyWidget):
    _esm = source_of("switches.js")
    _css = source_of("widgets.css")
    shape: Any = traitlets.List().tag(sync=True)
    value: Any = traitlets.List().tag(sync=True)


def head_switches(model: Any, off: Iterable[tuple[int, int]] = ()) -> _Switches:
    """A control for `explore`: a grid that gives the [block, head] pairs switched off."""
    heads = [list(head) for head in heads_of(model, off)]
    return _Switches(shape=[len(model.blocks), model.n_heads], value=heads)


def _control(name: str, spec: Any) -> Any:
    if isinstance(spec, _Switches):
        return spec
    look = {
        "description": name.replace("_", " "),
        "style": {"description_width": "9em"},
        "layout": {"width": "48em" if isinstance(spec, str) else "26em", "max_width": "98%"},
    }
    if isinstance(spec, _Slider):
        whole = all(
            isinstance(n, Integral) for n in (spec.low, spec.high, spec.start, spec.step)
        )
        kind = ipywidgets.IntSlider if whole else ipywidgets.FloatSlider
        limits = {"min": spec.low, "max": spec.high, "step": spec.step}
        return kind(spec.start, **limits, **look)
    if isinstance(spec, str):
        return ipywidgets.Text(spec, continuous_update=False, **look)
    if isinstance(spec, list | dict) and spec:
        options = spec.items() if isinstance(spec, dict) else [(str(o), o) for o in spec]
        return ipywidgets.Dropdown(options=list(options), **look)
    raise ValueError(
        f"{name}={spec!r} is not a control. Pass slider(...), a list or dict of choices "
        "(the first is the start), or a str to edit."
    )


class _View(Waking):
    _esm = source_of("waking.js", "explorer.js")
    value = traitlets.Unicode().tag(sync=True)  # HTML, in which all text has been escaped


class _Explorer:
    def __init__(self, draw: Callable, specs: dict[str, Any]) -> None:
        self._draw, self._specs = draw, specs
        self._controls = {name: _control(name, spec) for name, spec in specs.items()}
        self._error: Exception | None = None
        self._shown = self._drawing()  # an error here belongs to the cell, and is raised
        self._view = _View(value=self._shown._as_html())
        panel = ipywidgets.Box(list(self._controls.values()), layout={"flex_flow": "row wrap"})
        self._widget = ipywidgets.VBox([panel, self._view])
        self._widget.add_class("mha-explorer")
        for control in self._controls.values():
            control.observe(self._redraw, "value")

    def _drawing(self) -> Any:
        drawing = self._draw(**{name: c.value for name, c in self._controls.items()})
        if not hasattr(drawing, "_as_html"):
            raise ValueError(
                "An explorer's function must return a figure or a table from visuals."
            )
        return drawing

    def _redraw(self, _: Any) -> None:
        try:
            self._shown, self._error = self._drawing(), None
            self._view.value = self._shown._as_html()
            self._view._update_still(self._shown)
        except Exception as error:  # otherwise JupyterLab shows it only as a badge in its log
            self._error = error
            kind = "" if isinstance(error, ValueError) else f"{type(error).__name__}: "
            self._view.value = note_html("bad", "Cannot draw this.", f"{kind}{error}")

    def __repr__(self) -> str:
        return f"Explorer ({', '.join(self._controls)}). {self._shown!r}"

    def _ipython_display_(self) -> None:
        self._view._display(self._widget, repr(self), self._shown)


def explore(draw: Callable, /, **controls: Any) -> _Explorer:
    """Show `draw(**values)`, a figure or a table, with a control for each of its arguments.

    A control is slider(...), head_switches(...), a list or dict of choices, or a str to edit.
    """
    return _Explorer(draw, controls)
