"""What a lesson changes in its kernel. This runs before torch loads, so it imports no torch."""

import functools
import os
import re
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

from course_utils._cards import kernel_shell, note

_LONGEST_IMPORT_SECONDS = 30  # after this, another press of Stop ends even an import
CELLS_RUN: list[str] = []  # Jupyter's own history leaves out those that nbval runs


@functools.cache
def prepare_for_a_lesson() -> None:
    """Make Stop safe, explain skipped cells, and mention an update. A script is left alone."""
    if not (shell := kernel_shell()):
        return
    # On Linux, a thread of torch's that has finished its share spins 300,000 times before it
    # sleeps. If another program has a core, it spins in the way of the thread that it awaits.
    if "OMP_WAIT_POLICY" not in os.environ:  # which this would override
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    running = shell.get_parent().get("content", {}).get("code", "")
    CELLS_RUN.extend([*shell.history_manager.input_hist_raw, running])
    shell.events.register("pre_run_cell", _note_the_cell)
    shell.set_custom_exc((KeyboardInterrupt,), _say_stopped)
    shell.events.register("pre_run_cell", _let_imports_finish)
    shell.events.register("pre_run_cell", _keep_a_collapsed_cell_out_of_tracebacks)
    shell.events.register("post_run_cell", _explain_a_name_error)
    shell.events.register("post_run_cell", _keep_passes_after_an_error)
    _let_imports_finish()  # for the cell that is running now
    mention_a_newer_version()


def _note_the_cell(info: Any) -> None:
    CELLS_RUN.append(info.raw_cell or "")


def _say_stopped(*_: Any, **__: Any) -> list[str]:
    note("plain", "Stopped.", "You can run this cell again.")
    return []  # in place of the traceback


def _let_imports_finish(_: Any = None) -> None:
    """Delay Stop until an import ends, since one that is cut short leaves its module broken.

    The kernel puts its own handler back after each cell, so this runs before every one.
    """
    presses: list[float] = []

    def on_stop(_: int, frame: FrameType | None) -> None:
        presses.append(time.monotonic())
        frames = (each for each, _ in traceback.walk_stack(frame))
        imports = [each for each in frames if "importlib._bootstrap" in each.f_code.co_filename]
        if not imports or presses[-1] - presses[0] > _LONGEST_IMPORT_SECONDS:
            raise KeyboardInterrupt
        imports[-1].f_trace = _stop_on_return
        sys.settrace(sys.gettrace() or (lambda *_: None))  # or no frame is traced at all

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_stop)


def _stop_on_return(frame: FrameType, event: str, _: Any) -> Any:
    if event == "return":
        raise KeyboardInterrupt
    return _stop_on_return


def _keep_a_collapsed_cell_out_of_tracebacks(info: Any) -> None:
    """Show only the error, as the lines round it would give the result away."""
    if not (info.raw_cell or "").startswith("# Run this cell to "):
        return
    shell = kernel_shell()
    mode = shell.InteractiveTB.mode

    def restore(_: Any) -> None:
        shell.InteractiveTB.set_mode(mode)
        shell.events.unregister("post_run_cell", restore)

    shell.InteractiveTB.set_mode("Minimal")
    shell.events.register("post_run_cell", restore)


def _explain_a_name_error(result: Any) -> None:
    """Follow a NameError with advice, as in a lesson it nearly always means a skipped cell."""
    error = getattr(result, "error_in_exec", None)
    if type(error) is not NameError:
        return
    from course_tools.exercises.catalogue import ADVICE_FOR_NAME

    if advice := ADVICE_FOR_NAME.get(error.name or ""):
        note("plain", "This notebook does not have that function yet.", advice)
    else:
        note(
            "plain",
            "Was a cell skipped, or the kernel restarted?",
            "If the name is spelt right, choose Run > Run All Above Selected Cell. Then "
            "run this one again.",
        )


def _keep_passes_after_an_error(result: Any) -> None:
    """An error or a Stop has replaced the cell's cards, which may have held a pass."""
    if result is not None and not result.success:
        from course_tools.progress.passes import keep_passes_of

        keep_passes_of(result.info.raw_cell or "")


def newest_version_of(file: str, folder: Path = Path()) -> str:
    """Name the last version that `mha-course start` put beside a notebook, or else itself."""
    stem = re.sub(r"(\.new\d*)?\.ipynb$", "", file)
    names = (path.name for path in folder.glob("*.new*.ipynb"))
    arrivals = [
        name for name in names if re.fullmatch(rf"{re.escape(stem)}\.new\d*\.ipynb", name)
    ]
    return max(arrivals, key=lambda name: (len(name), name), default=file)


def mention_a_newer_version() -> None:
    """Say where to go on, if this kernel's notebook has another version beside it."""
    file = Path(os.environ.get("JPY_SESSION_NAME", "")).name
    if (newest := newest_version_of(file)) != file:
        advice = f"Go on in {newest}. Your answers count in either."
        note("plain", "Another version of this lesson is beside this one.", advice)
