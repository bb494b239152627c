"""Suppression files on disk: reading them, applying them to a result, and saving changes."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

from toolchain.base.errors import ConfigError
from toolchain.base.files import shipped, write_atomic
from toolchain.base.text import decode_exactly
from toolchain.findings.model import Result
from toolchain.suppressions import hiding
from toolchain.suppressions.grammar import parse, require_usable
from toolchain.suppressions.model import SHIPPED, Document

MAX_BYTES = 32 << 20
MAX_LINES = 500_000


def shipped_files() -> list[Path]:
    return sorted(shipped("suppressions").glob("*.supp"))


def load_files(paths: Sequence[Path]) -> list[Document]:
    """Raises ConfigError for a file that cannot be read, or a line whose meaning is unclear."""
    documents = [read_document(path) for path in distinct(paths)]
    for document in documents:
        require_usable(document)
    return documents


def apply_files(result: Result, paths: Sequence[Path]) -> Result:
    return hiding.apply(result, load_files(paths), date.today())


def distinct(paths: Sequence[Path]) -> list[Path]:
    by_target: dict[str, Path] = {}
    for path in paths:
        by_target.setdefault(os.path.realpath(path), path)
    return list(by_target.values())


def read_document(path: Path) -> Document:
    """The file with all its defects, however bad."""
    data = _read_within_limits(path)
    try:
        text, encoding = decode_exactly(data)
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: not valid {error.encoding} text", "Save the file as UTF-8.") from error
    if encoding == "latin-1":  # a UTF-8 file to which another editor added a line
        text = text.replace("\xef\xbb\xbf", "\ufeff", data.startswith(b"\xef\xbb\xbf"))
    return parse(text, _shown(path), encoding)


def _read_within_limits(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}", "Check the path and its permissions.") from error
    if len(data) > MAX_BYTES or max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
        raise ConfigError(
            f"{path}: over {MAX_BYTES >> 20} MiB or {MAX_LINES:,} lines, which is too much for a suppression file",
            "Check that it is one, and not a log. To accept a whole earlier result, use --baseline.",
        )
    return data


def read_or_empty(path: Path) -> Document:
    return read_document(path) if path.exists() else parse("", _shown(path))


def change_file(path: Path, change: Callable[[Document], Document]) -> tuple[Document, Document]:
    """Read, change and save as one step; returns the file before and after. A missing file is empty."""
    try:
        with _folder_lock(path):
            before = read_or_empty(path)
            after = change(before)
            if (after.text, after.encoding) != (before.text, before.encoding):
                if path.exists() and not os.access(path, os.W_OK):
                    raise ConfigError(f"{path} is read-only", "Make it writable, or name another file.")
                write_atomic(path, _encoded(after))
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}", "The file was not changed.") from error
    return before, after


def _encoded(document: Document) -> bytes:
    mark = "utf-8" if document.encoding == "latin-1" else document.encoding
    body = "".join(document.lines).encode(document.encoding, "backslashreplace")
    return ("\ufeff".encode(mark) if document.has_bom else b"") + body


@contextmanager
def _folder_lock(path: Path) -> Iterator[None]:
    """Locks the folder: the file is replaced on saving, and a lock file would litter the project."""
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # NFS cannot lock a folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _shown(path: Path) -> str:
    """A name that is the same in every checkout, where there is one."""
    absolute = Path(os.path.abspath(path))
    if absolute.parent == shipped("suppressions"):
        return SHIPPED + absolute.name
    name = absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else path
    return os.fsencode(name).decode(errors="replace")
