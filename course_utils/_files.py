"""Find a file on disk, or else download it, and never hand back a damaged one."""

import contextlib
import errno
import io
import os
import ssl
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

_PATIENCE_SECONDS = 10
_DISK_ERRORS = (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.ENOTDIR, errno.EEXIST)


class _NotTheHub(Exception):
    pass


class Unavailable(OSError):
    """A file could not be had. The message says why, and what to do."""

    @property
    def timed_out(self) -> bool:
        return any(isinstance(cause, TimeoutError) for cause in _causes(self))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and each one that it wraps, as the hub's client wraps many."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def fetch(path: str) -> Path:
    """Find one of SOURCES on disk, or the archive that holds it, downloading if need be."""
    return _in_data_folder(path) or _from_hub(path)


def contents(path: str) -> bytes:
    file = fetch(path)
    if file.suffix != ".zip":
        return file.read_bytes()
    with zipfile.ZipFile(file) as archive:
        return archive.read(path)


def on_disk(path: str) -> Path | None:
    """Find one of SOURCES on disk, or give None. Nothing is downloaded."""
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
            report(0)
            _knock(file)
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


def _knock(file: HubFile) -> None:
    """See whether the hub answers at all, since a download would retry for minutes."""
    address = huggingface_hub.hf_hub_url(
        file.repository, file.name, repo_type=file.kind, revision=file.revision
    )
    if not huggingface_hub.get_hf_file_metadata(address, timeout=_PATIENCE_SECONDS).commit_hash:
        raise _NotTheHub


def _why(error: BaseException) -> str:
    """Put a failed download's cause and its fix into words."""
    if huggingface_hub.constants.HF_HUB_OFFLINE:
        return "downloads are off, because of a kit or HF_HUB_OFFLINE. Start without either."
    for cause in _causes(error):
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status == 429:
            return "it is limiting requests from your network. Wait five minutes and try again."
        if status and status >= 400:
            return f"it answered with error {status}. Try later, or on another network."
        # Windows says "not found" of a folder that cannot be made.
        has_no_folder = isinstance(cause, FileNotFoundError) and cause.filename
        if isinstance(cause, OSError) and (cause.errno in _DISK_ERRORS or has_no_folder):
            return f"{cause.strerror}. Set HF_HOME to a folder with room that you can write to."
        if isinstance(cause, _NotTheHub):
            return "something else answered, such as a wifi login page. Log in with a browser."
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                "its certificate is not trusted, so a proxy or a wifi login page may be in the "
                "way. Log in with a browser, or set SSL_CERT_FILE to your network's "
                "certificate."
            )
        if isinstance(cause, TimeoutError):
            return (
                "it did not answer in time. A firewall may be in the way: try another network."
            )
    return f"the connection failed or was cut short ({type(error).__name__}). Try again."


@contextlib.contextmanager
def _hub_silenced() -> Iterator[None]:
    """Hide the hub's notices, such as "no token", which would look like errors."""
    level = hub_logging.get_verbosity()
    hub_logging.set_verbosity_error()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        hub_logging.set_verbosity(level)


def _bar_calling(report: Callable[[float], None]) -> type:
    """A tqdm that draws nothing itself, since a text bar fails nbval.

    One download may make several, each at its own pace, so only the furthest is reported.
    """
    furthest = 0.0

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **kwargs | {"file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            nonlocal furthest
            super().update(n)
            if self.total:
                report(furthest := max(furthest, self.n / self.total))

    return Bar
