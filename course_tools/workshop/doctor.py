"""One report on an installation. Whatever might crash runs in a process of its own."""

import contextlib
import os
import platform
import runpy
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from course_tools.workshop.material import MATERIAL
from course_utils._sources import SOURCES

_PACKAGES = (
    "mha-course torch numpy matplotlib jupyterlab ipykernel ipywidgets anywidget "
    "huggingface_hub safetensors tokenizers chardet transformers sphinx furo"
).split()
_REINSTALL = (
    "Delete the .venv folder and run `python start.py`, or install the course again in a new "
    "environment. Your notebooks are not touched."
)
_KERNEL = """
import shutil, sys
from jupyter_client.kernelspec import get_kernel_spec
program = get_kernel_spec("python3").argv[0]
is_own = program in ("python", "python3", "python%d.%d" % sys.version_info[:2])
print(sys.executable if is_own else shutil.which(program) or program)
"""
# In this order, because two copies of OpenMP in one process crash only once both are in use.
_MATMUL_AND_PLOT = """
import io, torch
x = torch.ones(256, 256) @ torch.ones(256, 256)
assert x.mean() == 256
from matplotlib.figure import Figure
figure = Figure()
figure.subplots().imshow(x.numpy() @ x.numpy())
figure.savefig(io.BytesIO())
print("torch", torch.__version__, "on", torch.get_num_threads(), "threads")
"""
_COURSE = """
from course_utils.exercises import audit, grade
import course_utils.experiments, course_utils.visuals, tokenizers
tokenizers.Tokenizer(tokenizers.models.BPE()).encode("cat")
print("loads")
"""
_WIDGETS = """
import os, anywidget, ipywidgets
from jupyter_core.paths import jupyter_path
for name in ["@jupyter-widgets/jupyterlab-manager", "anywidget"]:
    places = jupyter_path("labextensions", *name.split("/"))
    assert any(map(os.path.isdir, places)), f"JupyterLab has no extension {name}"
print("both JupyterLab extensions are installed")
"""


class _Finding(NamedTuple):
    status: str  # "ok", "note" or "FAIL"
    subject: str
    detail: str
    fix: str = ""


def doctor() -> int:
    failures = 0
    for group in (_software, _disk, _files):
        for status, subject, detail, fix in group():
            line = f"{status:<5}{subject}: {detail}" + (f"\n     Fix: {fix}" if fix else "")
            print(line.replace(f"{Path.home()}{os.sep}", f"~{os.sep}"))  # it will be pasted
            failures += status == "FAIL"
    print(f"\nChecks failed: {failures}." if failures else "\nNo check failed.")
    return int(failures > 0)


def _probe(subject: str, code: str, fix: str = _REINSTALL) -> _Finding:
    try:
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-c", code],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=180,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"},
        )
    except subprocess.TimeoutExpired:
        return _Finding("FAIL", subject, "no answer in 3 minutes", fix)
    if done.returncode == 0:
        return _Finding("ok", subject, done.stdout.strip())
    if "OMP: Error" in done.stderr:
        fix = "Two packages have each brought OpenMP. Use `python start.py`, outside conda."
    elif "DLL" in done.stderr or "WinError 126" in done.stderr:
        fix = f"Install Microsoft's Visual C++ Redistributable. If that fails: {fix}"
    last_words = done.stderr.strip().splitlines()[-1:] or ["it crashed with no message"]
    return _Finding("FAIL", subject, f"{last_words[0]} (exit status {done.returncode})", fix)


def _software() -> Iterator[_Finding]:
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    yield _Finding("ok", "Python", f"{platform.python_version()} on {system}, {sys.executable}")
    if obstacle := runpy.run_path(str(MATERIAL / "start.py"))["no_torch_here"]():
        yield _Finding("note", "Platform", obstacle)  # another version of torch may do

    versions = {}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    yield _Finding("ok", "Versions", ", ".join(f"{name} {v}" for name, v in versions.items()))
    if missing := [name for name in _PACKAGES if name not in [*versions, "jupyterlab", "furo"]]:
        yield _Finding("FAIL", "Not installed", ", ".join(missing), _REINSTALL)

    kernel = _probe("The kernel's Python", _KERNEL)
    # Not resolved: every environment's python is a link to the same one.
    if kernel.status == "ok" and Path(kernel.detail).parent != Path(sys.executable).parent:
        fix = f'Run: "{sys.executable}" -m ipykernel install --sys-prefix'
        fix += ". If that is not enough, first run: jupyter kernelspec remove python3"
        kernel = _Finding("FAIL", kernel.subject, f"{kernel.detail} is another Python", fix)
    yield kernel
    yield _probe("A matmul, then a plot", _MATMUL_AND_PLOT)
    yield _probe("The course's code", _COURSE)
    if "jupyterlab" in versions:
        yield _probe("Widgets", _WIDGETS)
    else:
        fix = "If you have no other notebook server, run: pip install jupyterlab"
        yield _Finding("note", "JupyterLab", "not installed", fix)


def _disk() -> Iterator[_Finding]:
    for subject, folder in {"here": Path.cwd(), "at home": Path.home()}.items():
        with contextlib.suppress(OSError):
            free = shutil.disk_usage(folder).free / 1e9
            status = "ok" if free > 1 else "note" if free > 0.1 else "FAIL"
            fix = "" if status == "ok" else "Free some space. The four models take 1.2 GB."
            yield _Finding(status, f"Free disk {subject}", f"{free:.1f} GB", fix)


def _files() -> Iterator[_Finding]:
    try:
        from course_utils._files import Unavailable, on_disk
    except Exception as error:
        yield _Finding("FAIL", "Models and texts", f"cannot look: {error}", _REINSTALL)
        return
    for path in SOURCES:
        try:
            found = on_disk(path)
        except Unavailable as error:
            yield _Finding("FAIL", path, "damaged", str(error))
            continue
        if found:
            yield _Finding("ok", path, "present and intact")
        else:
            fix = "The lesson that needs it downloads it. With no network, use an offline kit."
            yield _Finding("note", path, "not on disk", fix)
