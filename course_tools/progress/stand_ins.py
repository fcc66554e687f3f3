"""Which of the course's solutions are running in place of the learner's answers."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from typing import Any

from torch import nn

from course_tools.grader.source import functions_in, globals_read

STAND_INS: dict[str, Any] = {}  # what `check` and `recall` have given in place of an answer


def stand_ins_behind(*code: Any) -> list[str]:
    """Name the stand-ins that these functions, classes or modules are, or are built on."""
    reached: dict[int, Any] = {}
    waiting = list(code)
    while waiting:
        if id(value := waiting.pop()) not in reached:
            reached[id(value)] = value
            waiting += _parts_of(value)
    return [name for name, stand_in in STAND_INS.items() if id(stand_in) in reached]


def _parts_of(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        yield from filter(callable, value)
    if isinstance(value, functools.partial):
        yield from (value.func, value.args, list(value.keywords.values()))
    if inspect.ismethod(value):
        yield value.__self__
    if isinstance(value, nn.Module):
        yield from (type(value), *value.children())
    if inspect.isclass(value):
        yield from value.__bases__
    for function in functions_in(value):
        yield from (function.__globals__.get(name) for name in globals_read(function.__code__))
        yield function.__defaults__
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that has no value yet
                yield cell.cell_contents
