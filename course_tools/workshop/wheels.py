"""Download every wheel that the course needs, for this platform or another.

`pip download --platform` picks dependencies by the markers of the machine that it runs on, so
a Windows kit made on Linux would lack pywinpty. Here pip fetches each wheel alone, and the
dependencies are followed with the target's markers.
"""

import runpy
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

from course_tools.workshop.errors import UsageError
from course_tools.workshop.material import MATERIAL


def _linux(machine: str) -> tuple[list[str], tuple[str, ...]]:
    names = [*(f"manylinux_2_{glibc}" for glibc in range(28, 4, -1)), "manylinux2014"]
    return [f"{name}_{machine}" for name in names], ("linux", "Linux", "posix", machine)


_MARKERS = ("sys_platform", "platform_system", "os_name", "platform_machine")
PLATFORMS = {  # wheel tags, and the values of _MARKERS
    "windows": (["win_amd64"], ("win32", "Windows", "nt", "AMD64")),
    "macos": (["macosx_14_0_arm64"], ("darwin", "Darwin", "posix", "arm64")),
    "linux": _linux("x86_64"),
    "linux-arm": _linux("aarch64"),
}


def pip(*args: str) -> None:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", *args]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        reason = "\n".join(line[:300] for line in done.stderr.strip().splitlines()[-3:])
        raise UsageError(
            f"pip stopped:\n{reason}\nCheck your connection, and that the package is built for "
            "that platform and Python. Then run the same command again."
        )


def download(needs: list[str], folder: Path, platform: str | None, python: str | None) -> None:
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name, parse_wheel_filename

    options, markers = _target(platform, python)
    start = runpy.run_path(str(MATERIAL / "start.py"))
    torch_index = start["torch_index"](
        sys.executable, markers.get("sys_platform", sys.platform)
    )
    wanted: dict[str, Any] = {}
    wheels: dict[str, Path] = {}
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
        fresh = [Requirement(need) for need in needs]
        while fresh:
            changed = set()
            for need in fresh:
                name = canonicalize_name(need.name)
                before = str(wanted.get(name))
                merged = wanted.setdefault(name, Requirement(name))
                merged.specifier &= need.specifier
                merged.extras |= need.extras
                changed |= {name} if str(merged) != before else set()
            for name in changed & set(wheels):
                if parse_wheel_filename(wheels[name].name)[1] not in wanted[name].specifier:
                    wheels.pop(name).unlink()
            missing = changed - set(wheels)
            for names, index in [
                (missing & {"torch"}, torch_index),
                (missing - {"torch"}, list[str]()),
            ]:
                if names:
                    print(f"  {', '.join(sorted(names))}")
                    chosen = [f"{name}{wanted[name].specifier}" for name in names]
                    pip("download", "-d", scratch, *options, *index, *chosen)
            wheels = {parse_wheel_filename(w.name)[0]: w for w in Path(scratch).glob("*.whl")}
            fresh = [
                need
                for name in changed
                for need in map(Requirement, requirements_of(wheels[name]))
                for extra in {"", *wanted[name].extras}
                if not need.marker or need.marker.evaluate(markers | {"extra": extra})
            ]
        for wheel in wheels.values():
            wheel.replace(folder / wheel.name)


def _target(platform: str | None, python: str | None) -> tuple[list[str], dict[str, str]]:
    options, markers = ["--no-deps", "--only-binary=:all:"], dict[str, str]()
    if platform:
        tags, values = PLATFORMS[platform]
        options += [f"--platform={tag}" for tag in tags]
        markers |= dict(zip(_MARKERS, values))
    if python:
        options.append(f"--python-version={python}")
        markers |= {"python_version": python, "python_full_version": f"{python}.0"}
    return options, markers


def requirements_of(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        top = zipfile.Path(archive).iterdir()
        about = next(folder for folder in top if folder.name.endswith(".dist-info"))
        return metadata.PathDistribution(about).requires or []
