"""What test runners and CI systems put around a report's lines."""

from __future__ import annotations

import re

# The part of a prefix that names one of several interleaved jobs: ctest, xdist, compose, docker build.
_CHANNEL = re.compile(
    r"(?:\S{0,12}\d\d:\d\d:\d\d\S{0,16} )?"
    r"(\d{1,5}:(?!\d)|\[[a-z][\w.-]{0,40}\]|[\w.-]{1,40} {1,40}\||#\d{1,4}(?= \d+\.\d))"
)
_TEST_ID = re.compile(r"(?<!\S)([^\s:]{1,300}\.py::[\w:]{1,300}(?:\[.{0,300}\])?) +=*$")
_ESCAPED_BREAK = re.compile(r"\\n(?: {1,12}#\d{1,6} |={2,80}\d{0,9}=|READ |WRITE |\\n|SUMMARY)")


def channel(line: str) -> str:
    match = _CHANNEL.match(line) if line[:1] not in "= " else None
    return match[1] if match else ""


def glued_test(before: str) -> str | None:
    """The test that `pytest -v -s` had begun to print when the report started on the same line."""
    match = _TEST_ID.search(before[-1000:]) if ".py::" in before else None
    return match[1] if match else None


def escaped_lines(line: str) -> list[str] | None:
    """The lines of a report that sits inside a repr() or a JSON string."""
    if not _ESCAPED_BREAK.search(line):
        return None
    return line.replace("\\r\\n", "\\n").replace("\\'", "'").split("\\n")


def is_quoted(line: str, start: int) -> bool:
    """Whether the text at `start` opens a string, as in the source of a test or a `grep` command."""
    return start > 0 and line[start - 1] in "'\"`"
