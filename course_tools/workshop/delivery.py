"""The one way in which a command writes or removes a file: never one that is not still its own.

A folder's record is {"format": 1, "delivered": {path: SHA-256}}, the version of each file that
was last offered. A file that differs from that has been edited, or was never ours.
"""

import contextlib
import hashlib
import itertools
import json
import posixpath
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from course_tools.workshop.errors import UsageError
from course_utils._disk import DRAFTS, replacing, sha256_of, write

COURSE_RECORD = ".mha-course.json"  # which also marks a folder as a learner's course
OTHER_RECORD = ".mha-course-files.json"


class Delivery:
    def __init__(self, folder: Path, record: dict[str, Any]) -> None:
        self.folder, self.record = folder, record
        self.delivered: dict[str, str | None] = record.setdefault("delivered", {})

    def is_free(self, name: str) -> bool:
        """Say whether a place is empty, or holds only what was last delivered."""
        target = self.folder / name
        if not target.exists() and not target.is_symlink():
            return True
        return self.delivered.get(name, "") == (sha256_of(target) or "unreadable")

    def offer(self, name: str, content: str | bytes) -> Path | None:
        """Write the file, or if that place is taken, write beside it. Returns the place used.

        A version that has been offered before is not put beside it again.
        """
        data = content.encode() if isinstance(content, str) else content
        target, latest = self.folder / name, digest(data)
        place: Path | None = target
        if sha256_of(target) != latest and self.is_free(name):
            write(target, data)
        elif sha256_of(target) != latest:
            is_old_news = self.delivered.get(name) == latest
            place = None if is_old_news else self.put_beside(name, data, "new")
        self.delivered[name] = latest  # last, so that a write which fails is tried again
        return place

    def put_beside(self, name: str, data: bytes, tag: str) -> Path:
        """Write a file under a free name, since an earlier arrival may have been edited too."""
        paths, sha256 = (self.folder / n for n in names_beside(name, tag)), digest(data)
        beside = next(path for path in paths if not path.exists() or sha256_of(path) == sha256)
        write(beside, data)
        return beside

    def insist(self, name: str, source: Path | str) -> None:
        """Write a file or text that is of use only under its own name, or else raise."""
        latest = sha256_of(source) if isinstance(source, Path) else digest(source.encode())
        if sha256_of(self.folder / name) != latest:
            self.require_free(name)
            with replacing(self.folder / name) as draft:
                if isinstance(source, Path):
                    shutil.copyfile(source, draft)
                else:
                    draft.write_bytes(source.encode())
        self.delivered[name] = latest

    def withdraw(self, name: str) -> bool:
        """Remove a file that is still as it was delivered. False if another is left there."""
        if not self.is_free(name):
            return False
        (self.folder / name).unlink(missing_ok=True)
        self.delivered.pop(name, None)
        return True

    def clear_drafts(self) -> None:
        """Remove the half-written files that a command leaves when it is killed."""
        places = {self.folder, *((self.folder / name).parent for name in self.delivered)}
        for place in places:
            for draft in place.glob(DRAFTS):
                draft.unlink(missing_ok=True)

    def require_free(self, name: str) -> None:
        if not self.is_free(name):
            raise UsageError(
                f"{self.folder / name} is in the way: it is not the course's, or has changed "
                "since it was written. Move or delete it, or choose a new or empty folder."
            )


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def names_beside(name: str, tag: str) -> Iterator[str]:
    """Yield a.new.txt, a.new2.txt and so on, for a.txt and the tag "new"."""
    stem, suffix = posixpath.splitext(name)
    return (f"{stem}.{tag}{n if n > 1 else ''}{suffix}" for n in itertools.count(1))


@contextlib.contextmanager
def delivering(folder: Path, record_name: str = OTHER_RECORD) -> Iterator[Delivery]:
    """Open a folder for writing.

    Two commands on one folder take turns. The record is kept even if this one is stopped.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".mha-course.lock"):
        record: dict[str, Any] = {"format": 1}
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads((folder / record_name).read_bytes())
            record = saved | {"delivered": dict(saved["delivered"])}
        delivery = Delivery(folder, record)
        try:
            yield delivery
            delivery.clear_drafts()
        finally:
            if delivery.delivered:
                write(folder / record_name, json.dumps(record, indent=1))
