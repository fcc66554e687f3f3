"""List every file in a class's download, and work out whose it is.

An archive's members are copied to numbered files in a temporary folder, so no name that a
student chose is ever used as a path.
"""

import itertools
import re
import shutil
import time
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from course_tools.exercises.catalogue import NOTEBOOKS
from course_tools.workshop.errors import UsageError

MOST_IN_ALL, MOST_IN_ONE = (20_000, 2000), (2000, 200)  # files, and megabytes unpacked
MOST_ZIPS_DEEP = 3
_CLUTTER = re.compile(  # what Jupyter, macOS, Windows and the tools leave behind
    r"(^|/)(\._|\.mha-course|(\.ipynb_checkpoints|\.virtual_documents|__MACOSX|\.DS_Store"
    r"|Thumbs\.db|desktop\.ini|\.git|\.venv|__pycache__|notebooks/results)(/|$))"
)
_CANVAS = (
    r"(?i)(?P<folder>(.*?/)??)(?P<whole>(?P<name>[^/]*?)(_late)?_(?P<user>\d+)_"
    r"((?P<file>\d+)_[^/]+|(link|text)\.html))"
)
_MOODLE = r"([^/]+?)_(\d+)_assignsubmission_"
_ADDED_TO_A_COPY = r"(\.new\d*|\.from-checkout\d*|-Copy\d+)+(?=\.ipynb)"  # by start or Jupyter
_NOT_A_NAME = rf"(?i)(\.(ipynb|zip)\b.*|\.\w+)$|{'|'.join(NOTEBOOKS.values())}| ?\(\d+\)"


@dataclass
class Handed:
    """One file, named by its place in the download. With no `path`, `problem` says why."""

    name: str
    path: Path | None
    saved_at: float = 0
    problem: tuple[str, str] = "", ""  # a status, and its reason
    student: tuple[str, str] = "", ""  # a name, and the number that Canvas or Moodle gave
    upload: int = 0  # Canvas numbers its files in the order in which they came
    own_name: str = ""  # without what Canvas added

    def is_a_copy_of(self, other: "Handed") -> bool:
        first, second = (re.sub(_ADDED_TO_A_COPY, "", f.own_name) for f in (self, other))
        return first == second and self.own_name != other.own_name


def files_in(download: Path, scratch: Path, outputs: list[Path]) -> list[Handed]:
    """List the files, but not those that this command has written among them."""
    places = (scratch / str(number) for number in itertools.count())
    room = list(MOST_IN_ALL)
    if download.is_dir():
        found = list(_in_a_folder(download, outputs))
        files = [each for file in found for each in _opened(file, places, [room])]
    elif not download.exists():
        raise UsageError(f"There is no {download}. Pass a folder, a zip or a notebook.")
    elif _is_a_zip(download.name):
        files = list(_in_a_zip(download, "", places, [room]))
    else:
        files = [Handed(download.name, download)]
    if not files:
        raise UsageError(f"There is nothing in {download}. Pass the class's download.")
    _name_the_students(files, download.stem)
    return files


def _is_a_zip(name: str) -> bool:
    return ".zip" in PurePosixPath(name.lower()).suffixes


def _in_a_folder(top: Path, outputs: list[Path]) -> Iterator[Handed]:
    for path in sorted(top.rglob("*")):
        name = path.relative_to(top).as_posix()
        if _CLUTTER.search(name) or any(map(path.is_relative_to, outputs)):
            continue
        if path.is_file():
            yield Handed(name, path, path.stat().st_mtime)
        elif not path.is_dir() or all(_CLUTTER.search(p.name) for p in path.glob("*")):
            yield Handed(f"{name}/", None, problem=("empty", ""))


def _opened(file: Handed, places: Iterator[Path], rooms: list[list[int]]) -> list[Handed]:
    """Give the file, or what is in it. A bad archive costs only its own row."""
    if not (file.path and _is_a_zip(file.name)):
        return [file]
    try:
        inside = list(
            _in_a_zip(file.path, f"{file.name}/", places, [*rooms, list(MOST_IN_ONE)])
        )
    except UsageError as error:
        return [Handed(file.name, None, problem=("refused", str(error)))]
    return inside or [Handed(file.name, None, problem=("empty", ""))]


def _in_a_zip(
    path: Path, prefix: str, places: Iterator[Path], rooms: list[list[int]]
) -> Iterator[Handed]:
    """Unpack an archive. `rooms` is the files and megabytes left to it and those round it."""
    if len(rooms) > MOST_ZIPS_DEEP + 1:
        raise UsageError(f"The zips are nested over {MOST_ZIPS_DEEP} deep. Unpack one by hand.")
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise UsageError(f"The zip cannot be read ({error}). Get it again.") from None
    with archive:
        named, folders = {}, set()
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")
            if name.endswith("/") or _CLUTTER.search(name):
                folders.add(PurePosixPath(_CLUTTER.split(name)[0]))
            else:
                named[member] = name
        _take_room(
            rooms, len(named) + len(folders), sum(member.file_size for member in named) / 1e6
        )
        for member, name in sorted(named.items(), key=lambda pair: pair[1]):
            file = _copy(archive, member, prefix + name, next(places))
            yield from _opened(file, places, rooms)
    paths = [*map(PurePosixPath, named.values()), *folders]
    used = {parent for each in paths for parent in each.parents}
    for folder in sorted(folders - used - {PurePosixPath()}):
        yield Handed(f"{prefix}{folder}/", None, problem=("empty", ""))


def _take_room(rooms: list[list], n_files: int, megabytes: float) -> None:
    """Go by the sizes that the zip declares, past which `zipfile` never reads."""
    if any(n_files > files_left or megabytes > left for files_left, left in rooms):
        limits = "{:,} files and {:,} MB in all, and {:,} and {:,} MB for each student's zip"
        raise UsageError(
            f"The zip is too large, at {n_files:,} files and {megabytes:,.0f} MB unpacked. The "
            f"limits are {limits.format(*MOST_IN_ALL, *MOST_IN_ONE)}. Unpack it by hand."
        )
    for room in rooms:
        room[:] = room[0] - n_files, room[1] - megabytes


def _copy(archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str, place: Path) -> Handed:
    try:
        with archive.open(member) as source, place.open("wb") as copy:
            shutil.copyfileobj(source, copy)
    except Exception as error:  # a password, or any decompressor's complaint
        return Handed(name, None, problem=("unreadable", str(error)))
    return Handed(name, place, time.mktime((*member.date_time, 0, 0, -1)))


def _name_the_students(files: list[Handed], default: str) -> None:
    """Go by a name from Canvas or Moodle, or else by the first part of a path that differs."""
    paths = [file.name.rstrip("/").split("/") for file in files]
    depth = 0  # of the folders that wrap the whole class
    while all(len(path) > depth + 1 and path[depth] == paths[0][depth] for path in paths):
        depth += 1
    for file, path in zip(files, paths):
        name = re.sub(_ADDED_TO_A_COPY, "", path[depth])
        if file.name.count("/") == depth or _is_a_zip(name):  # and so not a folder's
            name = re.sub(_NOT_A_NAME, "", name).strip("_- ")
        file.student, file.own_name = (name or (path[0] if depth else default), ""), file.name
        if moodle := re.search(_MOODLE, file.name):
            file.student = moodle[1], moodle[2]
    _name_from_canvas([file for file in files if not file.student[1]], depth)


def _name_from_canvas(files: list[Handed], depth: int) -> None:
    """Tell Canvas's names from students' own, such as hw_1_2_ann or ann/hw_1_2_final.

    Canvas never uses a file's number twice, and puts the whole class in one folder.
    """
    found = [(file, match) for file in files if (match := re.match(_CANVAS, file.name))]
    names, users = defaultdict(set), defaultdict(set)
    for _, match in found:
        names[match["user"], match["file"]].add(match["whole"])
        users[match["folder"]].add(match["user"])
    for file, match in found:
        is_unique = not match["file"] or len(names[match["user"], match["file"]]) == 1
        if is_unique and (
            match["folder"].count("/") == depth or len(users[match["folder"]]) > 1
        ):
            file.student, file.upload = (match["name"], match["user"]), int(match["file"] or 0)
            file.own_name = file.name[match.end("user") :].split("_", 2)[-1]
