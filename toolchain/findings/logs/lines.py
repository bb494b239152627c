"""From text, as terminals and CI systems store it, to plain lines of bounded length."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

MAX_LINE = 1 << 16

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\(B)")
# Colour as CI pages, XML, repr() and `cat -v` show it.
_SHOWN_COLOUR = {
    f"{sign}[": re.compile(re.escape(sign) + r"\[[\d;]{0,20}[mK]")
    for sign in ("^[", "\u241b", "\ufffd", "\\x1b", "\\u001b", "\\033", "#x1B")
}
_DOCKER_LINE = re.compile(r'^\{"log":(".*"),"stream":"std(?:out|err)".{0,500}$', re.MULTILINE)


class LineSplitter:
    """Cuts text that arrives in pieces into lines without colour."""

    def __init__(self) -> None:
        self.long_lines = 0
        self._rest = ""

    def split(self, pieces: Iterable[str]) -> Iterator[list[str]]:
        yield from map(self.feed, pieces)
        yield self.feed("", last=True)

    def feed(self, text: str, *, last: bool = False) -> list[str]:
        # NULs come from UTF-16 appended to a UTF-8 log, and from files truncated under their writer.
        text = self._rest + (text.replace("\0", "") if "\0" in text else text)
        held = "\r" if text.endswith("\r") and not last else ""
        if "\r" in text:
            text = text.removesuffix(held).replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
        end = len(text) if last else text.rfind("\n") + 1
        endless = len(text) - end > 2 * MAX_LINE
        if endless:
            end = len(text)
        lines = _plain(text[:end]).split("\n")
        if not lines[-1]:
            lines.pop()
        if lines and max(map(len, lines)) > MAX_LINE:
            lines = [piece for line in lines for piece in self._pieces(line)]
        self._rest = (lines.pop() if endless and lines else text[end:]) + held
        return lines

    def _pieces(self, line: str) -> Iterator[str]:
        """A report may be glued anywhere in a long line, so none of it is thrown away unread."""
        if len(line) <= MAX_LINE:
            yield line
            return
        self.long_lines += 1
        start = 0
        while len(line) - start > MAX_LINE:
            end = start + MAX_LINE
            marks = [
                line.find(word, end - 300, end + 300) for word in ("Sanitizer", "runtime error", " leak of ")
            ]
            if max(marks) >= 0:
                end = min(mark for mark in marks if mark >= 0) - 300
            yield line[start:end]
            start = end
        yield line[start:]


def _plain(text: str) -> str:
    if "{" in text and '{"log":"' in text:
        text = _DOCKER_LINE.sub(_unwrap, text)
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    for sign, colour in _SHOWN_COLOUR.items():
        if sign[0] in text and sign in text:  # one character is found much faster
            text = colour.sub("", text)
    return text.replace("\xa0", " ")  # as copied from a web page


def _unwrap(match: re.Match[str]) -> str:
    try:
        return str(json.loads(match[1])).rstrip("\r\n")
    except ValueError:
        return match[0]
