"""Stop a learner's code that would never end. Tracing needs no signal, so Windows can too."""

import dis
import functools
import os
import sys
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from torch import Tensor

_PYTHON_AND_THE_COURSE = (
    "<frozen",
    sysconfig.get_path("stdlib") + os.sep,
    f"{Path(os.__file__).parent}{os.sep}",  # Homebrew's Python reaches it by another path
    *(f"{package}{os.sep}" for package in Path(__file__).parents[2].glob("course_*")),
)
_LINES_BEFORE_THE_CLOCK = 200  # so that a slow import, or one slow call, is not called a loop
_LARGE_TENSOR = 2_000_000  # no case needs so many numbers


class Stopped(BaseException):
    """Ends an answer. It is no Exception, so that `except Exception` cannot swallow it."""


@functools.cache
def _is_a_library(file: str) -> bool:
    is_installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return bool(is_installed) or file.startswith(_PYTHON_AND_THE_COURSE)


def is_learners(code: CodeType) -> bool:
    return not _is_a_library(code.co_filename)


def _has_an_empty_loop(code: CodeType) -> bool:
    """Look for a loop like `while True: pass`, which never starts a new line."""
    # Jumps back by at most one instruction. This runs on every call, so it is kept to bytes.
    jump = dis.opmap["JUMP_BACKWARD"]
    return any(bytes([jump, distance]) in code.co_code for distance in (1, 2))


class Watch:
    """Count the learner's lines as they run, and raise Stopped in one that is over a limit.

    `seconds` are of this thread's own work, so a busy machine stops no more than an idle one.
    `called` collects the code of each library function that runs inside the learner's.
    """

    def __init__(
        self,
        seconds: float,
        most_lines: float = float("inf"),
        on_line: Callable[[FrameType], None] | None = None,
    ) -> None:
        self._seconds, self._most_lines, self._on_line = seconds, most_lines, on_line
        self._deadline, self._depth = float("inf"), 0
        self._large_sizes = [_LARGE_TENSOR]
        self.n_lines = 0
        self.called: list[CodeType] = []

    def __enter__(self) -> "Watch":
        self._usual = sys.gettrace()
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: Any) -> None:
        sys.settrace(self._usual)

    def _on_call(self, frame: FrameType, *_: Any) -> Any:
        if _is_a_library(frame.f_code.co_filename):
            if self._depth:
                self.called.append(frame.f_code)
            return None
        frame.f_trace_opcodes = _has_an_empty_loop(frame.f_code)
        self._depth += 1
        return self._in_frame

    def _in_frame(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "return":
            self._depth -= 1
        elif event in ("line", "opcode"):
            self.n_lines += 1
            if self.n_lines == _LINES_BEFORE_THE_CLOCK:
                self._deadline = time.thread_time() + self._seconds
            if self.n_lines > 30 and self.n_lines % 4 == 0 and self._is_over_a_limit(frame):
                raise Stopped
            if self._on_line:
                self._on_line(frame)
        return self._in_frame

    def _is_over_a_limit(self, frame: FrameType) -> bool:
        """Check the lines and the time, and look for a tensor that will fill the memory."""
        sizes = (each.numel() for each in frame.f_locals.values() if type(each) is Tensor)
        if (size := max(sizes, default=0)) > self._large_sizes[-1]:
            self._large_sizes.append(size)
        keeps_growing = len(self._large_sizes) > 3
        is_late = self.n_lines > self._most_lines or time.thread_time() > self._deadline
        return keeps_growing or is_late
