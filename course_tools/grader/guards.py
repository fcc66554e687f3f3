"""Keep marking from changing the learner's files and random numbers, or ending their kernel.

These guard against accidents, in an answer or in the edits that are tried on it. They are no
sandbox: they see what Python does, and not what a library does in its native code.
"""

import contextlib
import functools
import inspect
import io
import os
import random
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from course_tools.grader.limits import is_learners

_OPENS_TO_WRITE = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Python's audit events, besides "open", that change a file or start a program which could.
_CHANGES = frozenset(
    """os.remove os.rename os.truncate os.mkdir os.rmdir os.link os.symlink os.utime os.chmod
    os.chown os.system os.exec os.spawn os.posix_spawn os.startfile subprocess.Popen
    shutil.rmtree shutil.copyfile""".split()
)
_marking_threads: list[int] = []  # one entry for each `guarded` block that is open


class ChangeRefused(BaseException):
    """An answer set out to change a file. It is no Exception, so no library catches it."""


def _refuse_changes(event: str, arguments: tuple) -> None:
    """The audit hook. Python calls it for every event, so it returns as soon as it can."""
    if event == "open":
        file, _, flags = arguments
        is_a_change = flags & _OPENS_TO_WRITE and file != os.devnull
    else:
        is_a_change = event in _CHANGES
    if is_a_change and _is_called_by_an_answer():
        raise ChangeRefused(event)


@functools.cache
def _install_the_hook() -> None:
    sys.addaudithook(_refuse_changes)  # which cannot be taken out again


def _is_called_by_an_answer() -> bool:
    """Say whether marking is going on, and no import stands between an answer and this call."""
    if threading.get_ident() not in _marking_threads:
        return False
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return False
        if is_learners(frame.f_code):
            return True
    return False


def _open_without_writing(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
    if set(mode) & set("wax+"):
        return io.BytesIO() if "b" in mode else io.StringIO()
    return open(file, mode, *args, **kwargs)  # noqa: PTH123


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def _give_no_input(*_: Any) -> str:
    raise EOFError("nobody can type while an answer is being checked")


# An answer's copy has these among its variables. In Jupyter, `exit` would end the kernel.
HARMLESS_BUILTINS: dict[str, Callable] = {
    "open": _open_without_writing,
    "input": _give_no_input,
    "breakpoint": _do_nothing,
    "exit": sys.exit,
    "quit": sys.exit,
    "display": lambda *shown, **_: print(*shown),
}
# These raise no audit event, so they are replaced while marking goes on.
_UNSEEN_BY_THE_HOOK: list[tuple[Any, str, Callable]] = [
    (torch, "save", _do_nothing),
    (os, "_exit", sys.exit),
    (os, "abort", sys.exit),
]
# For a notebook that holds one under a name of its own, as after `from torch import save`.
HARMLESS_BY_ID = {id(getattr(owner, name)): safe for owner, name, safe in _UNSEEN_BY_THE_HOOK}


def _harmless_for_answers(real: Callable, harmless: Callable) -> Callable:
    @functools.wraps(real)
    def choose(*args: Any, **kwargs: Any) -> Any:
        chosen = harmless if _is_called_by_an_answer() else real
        return chosen(*args, **kwargs)

    return choose


@contextlib.contextmanager
def _changing_nothing() -> Iterator[None]:
    _install_the_hook()
    with contextlib.ExitStack() as stack:
        if not _marking_threads:
            for owner, name, harmless in _UNSEEN_BY_THE_HOOK:
                replacement = _harmless_for_answers(getattr(owner, name), harmless)
                stack.enter_context(mock.patch.object(owner, name, replacement))
        _marking_threads.append(threading.get_ident())
        stack.callback(_marking_threads.remove, threading.get_ident())
        yield


@contextlib.contextmanager
def _torch_as_it_starts() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch.autocast("cpu", enabled=False))
        # The fused kernels do not check their arguments, and crash on some that do not fit.
        stack.enter_context(sdpa_kernel(SDPBackend.MATH))
        yield


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for seed in (torch.default_generator.manual_seed, random.seed, np.random.seed):
            seed(0)
        yield


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Run with torch as it starts, seeded generators and no writing. Put all back after."""
    no_warnings = warnings.catch_warnings(action="ignore")
    with _changing_nothing(), _torch_as_it_starts(), _seeded(), no_warnings:
        yield
