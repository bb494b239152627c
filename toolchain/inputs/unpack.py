"""Opens files, folders and archives, and yields the plain files inside as streams."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, cast

from toolchain.base.errors import ConfigError

MAX_UNPACKED = 2 << 30
MAX_RATIO, RATIO_FROM = 500, 256 << 20
MAX_LINES = 40_000_000
MAX_NESTING = 4
MAX_MEMBERS = 100_000
BLOCK = 1 << 20
RESULT_FILE = "findings.json"
SESSION_FILE = "session.json"

_BINARY = (
    b"\x7fELF",
    b"\xcf\xfa\xed\xfe",
    b"MZ\x90",
    b"\x89PNG",
    b"%PDF",
    b"\xff\xd8\xff",
    b"!<arch>\n",
    b"7z\xbc",
)
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, OSError)
_JOB_LOG = re.compile(r"-?\d+_([^/]+)\.txt")


class Damaged(Exception):
    """A compressed stream ends early or is corrupt; what came before is good."""


@dataclass
class Member:
    name: str
    start: bytes  # the first block
    blocks: Iterator[bytes]  # all blocks, the first included

    @property
    def binary(self) -> bool:
        return self.start.startswith(_BINARY)


class Unpacker:
    """Unpacks one input, within limits that no real log comes near."""

    def __init__(self, name: str) -> None:
        self.notes: list[str] = []
        self._name = name
        self._packed = self._unpacked = self._lines = 0

    def members(self, stream: IO[bytes], name: str, depth: int = 0) -> Iterator[Member]:
        if depth > MAX_NESTING:
            raise ConfigError(f"{name}: archives nested more than {MAX_NESTING} deep", "Unpack it first.")
        start, blocks = _peek(self._blocks(stream, name, depth))
        reader = cast("IO[bytes]", io.BufferedReader(_BlockReader(blocks)))
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield from self._archive(reader, name, depth, zipped=True)
        elif start[257:262] == b"ustar" and b"\0" in start[:257]:
            yield from self._archive(reader, name, depth, zipped=False)
        elif inner := _decompressor(start, reader):
            yield from self.members(inner, name, depth + 1)
        else:
            yield Member(name, start, blocks)

    def _blocks(self, stream: IO[bytes], name: str, depth: int) -> Iterator[bytes]:
        read = getattr(stream, "read1", stream.read)  # read1 hands over what precedes any damage
        while True:
            try:
                block = read(BLOCK)
            except Exception as error:
                if depth and (isinstance(error, _DAMAGE) or type(error).__name__ == "ZstdError"):
                    raise Damaged(f"{name}: {error}") from error
                raise
            if not block:
                return
            if depth:
                self._count(block)
            else:
                self._packed += len(block)
            yield block

    def _count(self, block: bytes) -> None:
        self._unpacked += len(block)
        self._lines += max(block.count(b"\n"), block.count(b"\r"))
        allowed = min(MAX_UNPACKED, max(RATIO_FROM, MAX_RATIO * self._packed))
        if self._unpacked > allowed or self._lines > MAX_LINES:
            raise ConfigError(
                f"{self._name}: unpacks to more than {MAX_UNPACKED >> 30} GiB, {MAX_LINES:,} lines "
                f"or {MAX_RATIO} times its size",
                "If it is a real log, unpack it first: plain files have no size limit.",
            )

    def _archive(self, stream: IO[bytes], name: str, depth: int, *, zipped: bool) -> Iterator[Member]:
        with tempfile.TemporaryFile() as copy:  # which members to read depends on the names of all
            shutil.copyfileobj(stream, copy)
            copy.seek(0)
            try:
                if zipped:
                    with zipfile.ZipFile(copy) as zip_:
                        files = [(item.filename, item) for item in zip_.infolist() if not item.is_dir()]
                        for inner, item in self._chosen(files, name):
                            yield from self.members(zip_.open(item), f"{name}/{inner}", depth + 1)
                else:
                    with tarfile.open(fileobj=copy, mode="r:") as tar:
                        entries = [(entry.name, entry) for entry in tar if entry.isfile()]
                        for inner, entry in self._chosen(entries, name):
                            content = cast("IO[bytes]", tar.extractfile(entry))
                            yield from self.members(content, f"{name}/{inner}", depth + 1)
            except (*_DAMAGE, RuntimeError, ValueError) as error:
                message = f"{name}: cannot read this archive: {error}"
                raise ConfigError(message, "Download it again, or unpack it first.") from error

    def _chosen(self, files: list[tuple[str, Any]], archive: str) -> list[tuple[str, Any]]:
        if len(files) > MAX_MEMBERS:
            raise ConfigError(f"{archive}: holds more than {MAX_MEMBERS} files", "Unpack only the logs.")
        wanted, note = choose([name for name, _ in files])
        if note:
            self.notes.append(f"{archive}: {note}")
        return [(name, item) for name, item in files if name in wanted]


def choose(names: Sequence[str]) -> tuple[set[str], str]:
    """Which files of a folder or archive to read so that nothing counts twice, and a note on that."""
    paths = {name: PurePosixPath(name) for name in names if "__MACOSX/" not in name}
    finished = {path.parent for path in paths.values() if path.name == RESULT_FILE}
    # GitHub's log archive has each job's log whole, and again step by step.
    jobs = {path.parent / job[1] for path in paths.values() if (job := _JOB_LOG.fullmatch(path.name))}
    steps = {name for name, path in paths.items() if path.parent in jobs and _JOB_LOG.fullmatch(path.name)}
    wanted = {
        name
        for name, path in paths.items()
        if name not in steps and (path.name == RESULT_FILE or finished.isdisjoint(path.parents))
    }
    return wanted, f"{len(steps)} step logs repeat their jobs' logs, and were not read again" if steps else ""


def _peek(blocks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the beginning to know the file's type, and all blocks again, damage included."""
    start, damage = b"", None
    try:
        while len(start) < 8192 and (block := next(blocks, b"")):
            start += block
    except Damaged as error:
        damage = error

    def again() -> Iterator[bytes]:
        yield start
        if damage:
            raise damage
        yield from blocks

    return start, again()


def _decompressor(start: bytes, stream: IO[bytes]) -> IO[bytes] | None:
    if start.startswith(b"\x1f\x8b"):
        return cast("IO[bytes]", gzip.GzipFile(fileobj=stream, mode="rb"))
    if start.startswith(b"BZh") and start[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return bz2.BZ2File(stream)
    if start.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(stream)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return cast("IO[bytes]", io.BufferedReader(_BlockReader(_zstd_blocks(stream))))
    return None


def _zstd_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """zstandard's own reader takes a cut file for a whole one."""
    import zstandard

    frame = zstandard.ZstdDecompressor().decompressobj()
    while data := stream.read(256):  # small, since a few bytes can unpack to megabytes
        while data:
            if frame.eof:
                frame = zstandard.ZstdDecompressor().decompressobj()
            yield frame.decompress(data)
            data = frame.unused_data if frame.eof else b""
    if not frame.eof:
        raise EOFError("the compressed data ends early")


class _BlockReader(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            self._left = memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size
