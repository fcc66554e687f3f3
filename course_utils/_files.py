"""Find a file on disk, or else download it, and never hand back a damaged one."""

import contextlib
import errno
import io
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.utils import logging as hub_logging
from tqdm import tqdm

from course_utils._disk import sha256_of
from course_utils._progress import progress
from course_utils._sources import SOURCES, HubFile

_DISK_ERRORS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.ENOTDIR, errno.EEXIST)


class Unavailable(OSError):
    """A file could not be had. The message says why, and what to do."""


def fetch(path: str) -> Path:
    """Where one of SOURCES is on disk, or else the archive that holds it."""
    return _in_data_folder(path) or _from_hub(path)


def contents(path: str) -> bytes:
    file = fetch(path)
    if file.suffix != ".zip":
        return file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        return archive.read(path)


def on_disk(path: str) -> Path | None:
    """Like `fetch`, but never downloads."""
    file = SOURCES[path].download
    return _in_data_folder(path) or _intact(_in_hub_cache(file), file.sha256)


def _intact(file: Path | None, sha256: str) -> Path | None:
    if file and sha256_of(file) != sha256:
        raise Unavailable(
            f"{file} is damaged or is another file: its SHA-256 should be {sha256}. "
            "Copy it again, or remove it so that it can be downloaded."
        )
    return file


def _in_data_folder(path: str) -> Path | None:
    folder = os.environ.get("MHA_COURSE_DATA")
    if not folder or not (file := Path(folder).expanduser() / path).exists():
        return None
    return _intact(file, SOURCES[path].sha256)


def _in_hub_cache(file: HubFile) -> Path | None:
    cached = huggingface_hub.try_to_load_from_cache(
        file.repository, file.name, revision=file.revision, repo_type=file.kind
    )
    return Path(cached) if isinstance(cached, str) else None


def _from_hub(path: str) -> Path:
    """The file from Hugging Face's cache on disk, downloaded if it is missing or damaged."""
    file = SOURCES[path].download
    cached = _in_hub_cache(file)
    if cached and sha256_of(cached) == file.sha256:
        return cached

    source = f"{file.name} from huggingface.co ({file.repository})"
    otherwise = f"Or set MHA_COURSE_DATA to an offline kit, or any folder that holds {path}."
    try:
        with progress(f"Downloading {file.name}") as report, _hub_silenced():
            found = huggingface_hub.hf_hub_download(
                file.repository,
                file.name,
                revision=file.revision,
                repo_type=file.kind,
                force_download=bool(cached),
                tqdm_class=_bar_calling(report),
            )
    except Exception as error:  # the hub's, its HTTP client's, or the disk's
        raise Unavailable(f"Could not download {source}: {_why(error)} {otherwise}") from error
    if sha256_of(fresh := Path(found)) != file.sha256:
        for part in (fresh.resolve(), fresh):  # the data, and the cache's link to it
            part.unlink(missing_ok=True)
        raise Unavailable(
            f"The download of {source} had the wrong checksum, and was thrown away. A proxy or "
            f"a wifi login page may be in the way: try another network. {otherwise}"
        )
    return fresh


def _why(error: BaseException) -> str:
    """The cause, which the hub's client may have wrapped in other errors, and the fix."""
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "downloads are off, because of a kit or HF_HUB_OFFLINE. Start without either."
    cause: BaseException | None = error
    while cause:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status == 429:
            return "it is limiting requests from your network. Wait five minutes and try again."
        if status and status >= 400:
            return f"it answered with error {status}. Try later, or on another network."
        if isinstance(cause, OSError) and cause.errno in _DISK_ERRORS:
            return f"{cause.strerror}. Set HF_HOME to a folder with room that you can write to."
        cause = cause.__cause__
    return f"the connection failed or was cut short ({type(error).__name__}). Try again."


@contextlib.contextmanager
def _hub_silenced() -> Iterator[None]:
    """Its notices (no token, no symlinks, retrying) would look like errors in a lesson."""
    level = hub_logging.get_verbosity()
    hub_logging.set_verbosity_error()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        hub_logging.set_verbosity(level)


def _bar_calling(report: Callable[[float], None]) -> type:
    """A tqdm that draws nothing itself, since a text bar fails nbval."""

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.total:
                report(self.n / self.total)

    return Bar
