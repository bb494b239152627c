"""Reads a log line by line, and hands on each report as soon as it ends."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from toolchain.findings.logs import surroundings
from toolchain.findings.logs.draft import MAX_STACKS, Draft
from toolchain.findings.logs.frames import (
    ADDRESSED,
    BARE,
    LIKE_A_FRAME,
    MANGLED,
    FrameCache,
    is_sanitizer_style,
)
from toolchain.findings.logs.headers import LEAKS_FOLLOW, SUMMARY, TOOLS, Header, kind_of, parse_header
from toolchain.findings.logs.lines import MAX_LINE, LineSplitter
from toolchain.findings.logs.loose_ends import Ledger
from toolchain.findings.model import Problem, Report
from toolchain.findings.vocabulary.origin import NO_CONTEXT, Context

MAX_DEPTH = 512
_MAX_OPEN = 64
_SHORTEST_HEADER = 35
_PIECE = 1 << 20
_LEAK_TOTAL = re.compile(r"(\d{1,20}) byte\(s\) leaked in (\d{1,20}) allocation")
_TELLING = re.compile(r"==\d{1,9}==|Sanitizer|ASan|runtime error:|ERROR: | leak|symbol: __")


@dataclass(frozen=True)
class Parsed:
    reports: tuple[Report, ...] = ()
    problems: tuple[Problem, ...] = ()  # text that looks like a report and could not be read
    notes: tuple[str, ...] = ()


def parse_text(text: str, context: Context = NO_CONTEXT) -> Parsed:
    """Every report in the text. A frame in no known module has its address as `offset`."""
    reports: list[Report] = []
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    rest = parse_stream(pieces, reports.append, context, addresses=True)
    return Parsed(tuple(reports), rest.problems, rest.notes)


def parse_stream(
    pieces: Iterable[str],
    emit: Callable[[Report], object],
    context: Context = NO_CONTEXT,
    *,
    source: str = "",
    addresses: bool = False,
) -> Parsed:
    """Pass each report to `emit`, keeping none; the result has only problems and notes."""
    parser, splitter = _Parser(emit, context, Ledger(source), addresses), LineSplitter()
    for lines in splitter.split(pieces):
        parser.read(lines)
        parser.ledger.foreign.read(lines)
    parser.close()
    if splitter.long_lines:
        parser.ledger.note(f"lines longer than {MAX_LINE} characters were read in pieces")
    return Parsed((), parser.ledger.problems(), parser.ledger.notes())


class _Parser:
    def __init__(self, emit: Callable[[Report], object], context: Context, ledger: Ledger, addresses: bool):
        self.emit, self.context, self.ledger, self.addresses = emit, context, ledger, addresses
        self.line_number = 0
        self.drafts: dict[str, Draft] = {}  # by channel
        self.latest: Draft | None = None
        self.frames = FrameCache(context)
        self.test_by_line: dict[int, str] = {}

    def read(self, lines: Iterable[str]) -> None:
        for line in map(str.rstrip, lines):
            self.line_number += 1
            if len(line) < 4 or ("#" in line and self._frame(line)):
                continue
            # Plain substring tests are several times faster than one regular expression.
            if (
                "San" in line
                or "==" in line
                or "runtime error:" in line
                or " leak" in line
                or "ERROR: " in line
                or "symbol: __" in line
                or "(exit " in line
            ) and self._landmark(line):
                continue
            if self.latest and (draft := self._draft_for(line)):
                if draft.read(line):
                    draft.last_line = self.line_number
                elif "0x" in line and not draft.summarized and not self._frame(line, mangled=True):
                    self.ledger.stray_frames += bool(LIKE_A_FRAME.search(line))

    def close(self) -> None:
        for draft in list(self.drafts.values()):
            self._finish(draft)
        for report in self.ledger.leftovers():
            self.emit(report)

    def _draft_for(self, line: str, *, binding: bool = False) -> Draft | None:
        draft = self.latest
        if draft is None:
            return None
        if draft.channel:
            if own := self.drafts.get(surroundings.channel(line)):
                draft = own
                own.bound = own.bound or binding
            elif draft.bound:
                return None
        if self.line_number - draft.last_line > draft.patience:
            self._finish(draft)
            return None
        return draft

    def _frame(self, line: str, *, mangled: bool = False) -> bool:
        match = (MANGLED if mangled else ADDRESSED).search(line)
        addressed = match is not None
        if match is None and (mangled or not (match := BARE.search(line))):
            return False
        number, text = int(match[1]), line[match.end() :]
        frame = self.frames.known.get(text)
        unusual = frame is None or match.start() > _SHORTEST_HEADER
        if unusual and _holds_header(line) and self._landmark(line):
            return True  # another process wrote into the middle of the line
        draft = self.latest
        if draft is None or draft.channel or self.line_number - draft.last_line > 1:
            draft = self._draft_for(line, binding=True)
        if draft is None or not draft.takes(number):
            if mangled or not is_sanitizer_style(text, addressed):
                return False
            if draft and number and not draft.summarized:
                self.ledger.stray_frames += 1
                return True
            draft = self._open(None, line)
        elif (mangled or not (addressed or is_sanitizer_style(text, False))) and not draft.awaits(
            number, self.line_number
        ):
            return False
        frames = draft.frames
        if frames is None or (draft.expected and number <= draft.number):
            frames = draft.open_stack()
            if len(draft.stacks) >= MAX_STACKS:
                self.ledger.note(f"reports were cut at {MAX_STACKS} stacks")
        draft.number, draft.last_line = number, self.line_number
        if len(frames) >= MAX_DEPTH:
            self.ledger.note(f"stacks were cut at {MAX_DEPTH} frames")
            return True
        frame = frame or self.frames.parse(text, addressed)
        if self.addresses and addressed and frame.module is None and frame.function is None:
            frame = replace(frame, offset=int(match[2], 16))
        frames.append(frame)
        draft.last_frame = self.line_number, text, addressed
        return True

    def _landmark(self, line: str) -> bool:
        """Handle a line that begins or ends a report; False for any other."""
        if "\\n" in line and (inner := surroundings.escaped_lines(line)):
            for part in inner:
                self.line_number -= 1
                self.read([part])
            return True
        if "SUMMARY: " in line and (summary := SUMMARY.search(line)):
            self._summary(summary, line)
            return True
        if line.endswith("==ABORTING") and (draft := self._draft_for(line)):
            self._finish(draft)
            return True
        if line.endswith("===="):
            if test := surroundings.glued_test(line):
                self.test_by_line = {self.line_number + 1: test}
            if not (line := line.rstrip("=")):
                return True
        if "==" in line and not _TELLING.search(line):  # a rule, or an assertion
            return False
        if header := parse_header(line):
            self._header(header, line)
            return True
        return self.ledger.read_aside(line, self.line_number)

    def _header(self, header: Header, line: str) -> None:
        current = (
            self._draft_for(line) if header.sanitizer == "runtime" or header.kind == LEAKS_FOLLOW else None
        )
        if header.sanitizer == "runtime" and current and current.absorbs(header, self.line_number):
            return
        if header.kind == LEAKS_FOLLOW:
            if current:
                self._finish(current)
            self.ledger.expect_leaks(self.line_number, line[header.start :])
            return
        draft = self._open(header, line)
        glued = header.start and surroundings.glued_test(line[: header.start])
        if test := glued or self.test_by_line.get(self.line_number):
            draft.tests = (test,)
        if header.bytes is not None:
            self.ledger.count_leak(header.bytes)
        if not header.kind:
            self.ledger.unreadable(self.line_number, line[header.start :])

    def _open(self, header: Header | None, line: str) -> Draft:
        channel = surroundings.channel(line)
        for other in list(self.drafts.values()):
            side_by_side = channel and other.channel and channel != other.channel
            if not side_by_side or len(self.drafts) >= _MAX_OPEN:
                self._finish(other)
        self.latest = self.drafts[channel] = Draft(header, self.line_number, channel)
        return self.latest

    def _summary(self, match: re.Match[str], line: str) -> None:
        sanitizer, text = TOOLS[match[1]], match[2].strip()[:4000]
        draft = self._draft_for(line)
        if total := _LEAK_TOTAL.match(text):
            if draft:
                self._finish(draft)
            if missing := self.ledger.leaks_missing(int(total[1]), int(total[2])):
                self.emit(missing)
            return
        kind, repeated = kind_of(text, sanitizer), self.ledger.repeats_summary(text)
        of_another = draft and draft.header and draft.header.sanitizer not in (sanitizer, "runtime")
        quoting = draft and draft.header and not draft.stacks and self.ledger.has_stack(draft.header.pid)
        if draft is None or draft.summarized or of_another or quoting:
            if repeated or surroundings.is_quoted(line, match.start()):
                return
            draft = self._open(None, line)
        if draft.header is None or not draft.header.kind:
            self.ledger.explained(draft.first_line)
            if not kind:
                self.ledger.unreadable(self.line_number, match[0])
        draft.summarize(sanitizer, kind, text, self.context)

    def _finish(self, draft: Draft) -> None:
        del self.drafts[draft.channel]
        if self.latest is draft:
            self.latest = next(reversed(self.drafts.values()), None)
        if draft.header is None:
            self.ledger.unreadable(draft.first_line, "a stack without the first lines of its report")
        elif draft.header.kind:
            if draft.mend_last_frame(self.context):
                self.ledger.note("a report is cut off inside a frame")
            report = draft.report(draft.header, self.context)
            if self.ledger.admit(report, draft.header.pid, draft.first_line):
                self.emit(report)


def _holds_header(line: str) -> bool:
    return "Sanitizer: " in line or "runtime error:" in line or " leak of " in line
