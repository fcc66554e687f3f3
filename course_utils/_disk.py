"""Checking and writing files. Imports only the standard library."""

import contextlib
import hashlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

DRAFTS = ".draft-" + 8 * "[0-9a-f]"  # a glob for the names that `replacing` gives


def sha256_of(path: Path) -> str | None:
    """Give the file's SHA-256, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write. Readers of `path` see the old file or the new, never a part.

    The draft is an ordinary file beside it, and so takes the folder's permissions. One from
    `tempfile` would stay its owner's alone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def cache_folder() -> Path:
    return Path(os.environ.get("MHA_COURSE_CACHE") or "~/.cache/mha-course").expanduser()
