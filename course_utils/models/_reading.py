"""Read a learner's text file, whatever program saved it."""

import os
from pathlib import Path

import chardet

_MOST_BYTES = 50_000_000  # a long novel is about 3 MB
_SAVE_AS_TEXT = "Open it, and save or export it as plain text in UTF-8."
_NOT_TEXT = {
    b"%PDF-": "a PDF",
    b"PK\x03\x04": "a Word document, or another zipped file",
    b"\xd0\xcf\x11\xe0": "a Word document, or another Office file",
    b"{\\rtf": "a rich text (RTF) document",
}
_SUFFIXES = {".pdf": "a PDF", ".doc": "a Word document", ".docx": "a Word document"}


def read_text(path: str | os.PathLike, encoding: str | None = None) -> str:
    """The text of a file of up to 50 MB, with "\\n" for every line end.

    The encoding is detected, unless `encoding` names it. A few words in an old code page may
    be too little to go on.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f'path is {path!r}. Pass the name of a file, such as "story.txt".')
    file = Path(path).expanduser()
    raw = _bytes_of(file)
    _refuse_documents(file, raw)

    encoding = encoding or _encoding_of(raw)
    if encoding is None:
        raise ValueError(
            f"{file.name} is not text, or its encoding cannot be told. If you know it, say so, "
            f'as in read_text(path, encoding="utf-16-le"). Or: {_SAVE_AS_TEXT}'
        )
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise ValueError(f'There is no encoding {encoding!r}. Try "utf-8".') from None
    except UnicodeError:
        raise ValueError(
            f"{file.name} does not read as {encoding}: it is damaged, or in another encoding. "
            f"Pass the right one as encoding=. Or: {_SAVE_AS_TEXT}"
        ) from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding_of(raw: bytes) -> str | None:
    # By default chardet reads only the start, and also weighs DOS and Mac code pages, which
    # short texts in Windows-1252 are taken for.
    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(raw, max_bytes=_MOST_BYTES, encoding_era=era, prefer_superset=True)
    return found["encoding"]


def _refuse_documents(file: Path, raw: bytes) -> None:
    kinds = [kind for start, kind in _NOT_TEXT.items() if raw.startswith(start)]
    if kind := _SUFFIXES.get(file.suffix.lower()) or next(iter(kinds), None):
        raise ValueError(f"{file.name} is {kind}, not plain text. {_SAVE_AS_TEXT}")


def _bytes_of(file: Path) -> bytes:
    try:
        if not file.is_file():
            problem = "is a folder" if file.is_dir() else "does not exist as a file"
            raise ValueError(f"{file} {problem}. Pass a file's path, from {Path.cwd()}.")
        if (size := file.stat().st_size) > _MOST_BYTES:
            raise ValueError(
                f"{file.name} is {size / 1e6:,.1f} MB, and the limit is "
                f"{_MOST_BYTES / 1e6:.0f} MB. Save a part of it as a smaller file."
            )
        return file.read_bytes()
    except OSError as error:
        raise ValueError(
            f"{file} cannot be read ({error.strerror}). Copy it next to this notebook."
        ) from None
