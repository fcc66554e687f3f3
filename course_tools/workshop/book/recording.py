"""Run the lessons, and draw each explorer at every combination of its controls' stops."""

import contextlib
import hashlib
import io
import itertools
import math
import multiprocessing
import os
import sys
import tempfile
import tomllib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image

from course_tools.workshop.book.saved_recordings import FOLDER
from course_utils._disk import write

MOST_FRAMES = 300  # for one explorer
PREPARED = tomllib.loads(Path(__file__).with_name("stops.toml").read_text("utf-8"))


def record_explorers(lessons: dict[str, list[Any]], site: Path) -> list[str]:
    """Put each recording in its cell's metadata, and list the lessons that could not be run."""
    problems, spawn = [], multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pool = ProcessPoolExecutor(2, spawn, max_tasks_per_child=1)
        stack.callback(pool.shutdown, cancel_futures=True)
        jobs = {stem: pool.submit(_run, stem, cells, site) for stem, cells in lessons.items()}
        for stem, job in jobs.items():
            if error := job.exception():
                problems.append(f"{stem}: {error}")
                continue
            for index, recording in job.result().items():
                lessons[stem][index].metadata["recording"] = recording
    return problems


def _run(stem: str, cells: list[Any], site: Path) -> dict[int, dict[str, Any]]:
    """Run a lesson as far as its last explorer, in a process and a folder of its own."""
    explorers = [i for i, cell in enumerate(cells) if "show.explore(" in cell.source]
    if not explorers:
        return {}
    print(f"{stem}: running the lesson", flush=True)
    os.environ["OMP_NUM_THREADS"] = str(max(1, (os.cpu_count() or 1) // 2))
    from course_utils import visuals

    recordings: dict[int, dict[str, Any]] = {}

    def explore(draw: Callable, /, **controls: Any) -> None:
        recordings[index] = record(stem, draw, controls, site)

    visuals.explore = explore  # type: ignore[assignment]
    variables = {"__name__": "__main__", "display": lambda *_: None}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for index, cell in enumerate(cells[: explorers[-1] + 1]):  # noqa: B007
            with contextlib.redirect_stdout(io.StringIO()):
                exec(cell.source if cell.cell_type == "code" else "", variables)
    return recordings


def record(stem: str, draw: Callable, controls: dict[str, Any], site: Path) -> dict[str, Any]:
    """Give the controls, and a frame for each combination, with the last control innermost."""
    stops = stops_of(draw, controls)
    count = math.prod(map(len, stops.values()))
    frames = []
    for number, values in enumerate(
        itertools.product(*(s.values() for s in stops.values())), 1
    ):
        picture = draw(**dict(zip(stops, values)))
        frames.append([_saved(picture.png, site), picture.description, picture.width])
        if number % 50 == 0 or number == count:
            print(f"{stem}: {number} of {count} pictures", file=sys.__stdout__, flush=True)
    described = [
        {"name": name, "stops": list(stops[name]), "start": getattr(spec, "start", None)}
        for name, spec in controls.items()
    ]
    return {"controls": described, "frames": frames}


def stops_of(draw: Callable, controls: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Choose each control's stops, with few enough combinations in all."""
    prepared = PREPARED.get(draw.__name__, {})
    stops = {name: _stops(spec, prepared.get(name)) for name, spec in controls.items()}
    strides = {
        n: 1 for n, spec in controls.items() if hasattr(spec, "step") and n not in prepared
    }
    every = {name: list(stops[name].values()) for name in strides}
    while math.prod(map(len, stops.values())) > MOST_FRAMES:
        name = max(strides, key=lambda name: len(stops[name]))  # the longest slider
        strides[name] *= 2
        stops[name] = _stops(controls[name], [*every[name][:: strides[name]], every[name][-1]])
    return stops


def _stops(spec: Any, prepared: Any) -> dict[str, Any]:
    """Give {label: value} for one control. Any but a slider starts at its first."""
    if hasattr(spec, "step"):
        steps = range(round((spec.high - spec.low) / spec.step) + 1)
        kind = type(spec.low + spec.start + spec.step)  # whole numbers only if all of these are
        values = prepared or [spec.low + n * spec.step for n in steps]
        return {f"{value:g}": kind(value) for value in sorted({spec.start, *values})}
    if isinstance(spec, str):
        return {text: text for text in [spec, *prepared]}
    if isinstance(spec, list | dict):
        return spec if isinstance(spec, dict) else {str(option): option for option in spec}
    choices = [spec.value, *prepared]  # of heads to switch off
    return {", ".join(f"{b}.{h}" for b, h in heads) or "none": heads for heads in choices}


def _saved(png: bytes, site: Path) -> str:
    name, webp = f"{FOLDER}/{hashlib.sha256(png).hexdigest()[:16]}.webp", io.BytesIO()
    Image.open(io.BytesIO(png)).save(webp, "webp", quality=85, method=2)
    write(site / name, webp.getvalue())
    return name
