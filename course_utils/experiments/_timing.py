"""Timing several ways of doing one thing, side by side."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

from course_utils._progress import progress
from course_utils.core.checks import positive

Name = TypeVar("Name")


def time_each(
    ways: Mapping[Name, Callable[[], object]], rounds: int = 5, threads: int = 1
) -> dict[Name, float]:
    """The median milliseconds that each function takes, after one call to warm it up.

    The functions take turns, so a busy moment on the machine slows all of them. One thread is
    the default because, on a busy machine, threads that wait for each other can make a small
    job look a hundred times slower than it is.
    """
    positive(rounds=rounds, threads=threads)
    times: dict[Name, list[float]] = {name: [] for name in ways}
    usual_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with progress("Timing") as report:
            for turn in range(rounds + 1):
                for index, (name, way) in enumerate(ways.items()):
                    report((turn + index / len(ways)) / (rounds + 1))
                    start = time.perf_counter()
                    way()
                    times[name].append(1000 * (time.perf_counter() - start))
    finally:
        torch.set_num_threads(usual_threads)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}
