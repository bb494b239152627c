"""Bytes as text, and text made safe to show."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator

BYTE_ORDER_MARK = "\ufeff"

_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WORKFLOW_COMMAND = re.compile(r"^(\s*):(?=:)|#(?=#(?:vso)?\[)", re.MULTILINE)
_HOLE = re.compile(rb"\A\0{4,}")  # of a log that was truncated under its writer


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows-1252", _as_windows_1252)


def encoding_of(start: bytes) -> str:
    """The UTF codec for bytes that start so. It keeps a byte order mark as a character."""
    name = json.detect_encoding(_HOLE.sub(b"", start)).removesuffix("-sig")
    return f"{name}-{'le' if start[0] == 0xFF else 'be'}" if name in ("utf-16", "utf-32") else name


def decode_blocks(blocks: Iterable[bytes]) -> Iterator[str]:
    """Text without its byte order mark. Bytes that are not valid in UTF-8 are read as Windows-1252."""
    blocks = iter(blocks)
    start = next(blocks, b"")
    encoding = encoding_of(start)
    decoder = codecs.getincrementaldecoder(encoding)("windows-1252" if encoding == "utf-8" else "replace")
    yield decoder.decode(start).removeprefix(BYTE_ORDER_MARK)
    yield from map(decoder.decode, blocks)
    yield decoder.decode(b"", True)


def decode(data: bytes) -> str:
    return "".join(decode_blocks([data]))


def decode_exactly(data: bytes) -> tuple[str, str]:
    """For a file that is written back: its text, byte order mark and all, and the codec that gives the same bytes."""
    encoding = encoding_of(data)
    try:
        return data.decode(encoding), encoding
    except UnicodeDecodeError:
        if encoding != "utf-8":
            raise
        return data.decode("latin-1"), "latin-1"


def inert(text: str, keep: str = "\n\t") -> str:
    """Text in which no terminal, CI runner or XML parser finds anything to obey. Controls in `keep` stay."""
    text = _UNSAFE.sub(lambda c: c[0] if c[0] in keep else c[0].encode("unicode_escape").decode(), text)
    return _WORKFLOW_COMMAND.sub(lambda match: f"{match[0]} ", text)


def inert_line(text: str) -> str:
    return inert(text, keep="")
