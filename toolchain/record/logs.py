"""Reads a run's logs: the sanitizers' reports, joined with the probe's notes on who caused each."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.text import decode, decode_blocks
from toolchain.findings.grouping.tally import Tally
from toolchain.findings.logs.parse import parse_stream, parse_text
from toolchain.findings.model import Frame, Problem, Report, Stack
from toolchain.findings.vocabulary.origin import Context
from toolchain.probe.protocol import NOTE_MARK, Note, PythonStack
from toolchain.record import leaks
from toolchain.record.journal import Journal
from toolchain.record.messages import parse_line, typed
from toolchain.record.model import Observation

_OWN_REPORTS = {"abort", "hang", "rule"}  # the probe writes these itself
_TSAN_TOTAL = b"ThreadSanitizer: reported "
_TEST_RUNNER = re.compile(
    r"/(_pytest|pluggy|xdist|execnet|_sanenv_probe)/|<frozen runpy>|unittest/case\.py \S*_call"
)


class LogReader:
    def __init__(self, journal: Journal, context: Context) -> None:
        self.journal = journal
        self.context = context
        self.problems: list[Problem] = []
        self.notes: list[str] = []

    def read(self, folder: Path) -> Iterator[Observation]:
        for path in sorted(folder.glob("python.*.log"), key=lambda path: path.stat().st_mtime_ns):
            yield from self._annotated(path, int(path.name.split(".")[1]))
        for path in sorted(folder.glob("runtime.*")):
            yield from self._bare(path)

    def _bare(self, path: Path) -> Iterator[Observation]:
        """From a native program, or the runtime's own trouble. Only the file's time tells the test."""
        tally = Tally()
        with path.open("rb") as stream:
            blocks = decode_blocks(iter(lambda: stream.read(1 << 20), b""))
            parsed = parse_stream(blocks, tally.add, self.context, source=path.name)
        self.problems += parsed.problems
        self.notes += parsed.notes
        number = self.journal.number_of(int(path.suffix[1:]) if path.suffix[1:].isdigit() else 0)
        context = self.journal.context_at(path.stat().st_mtime_ns, number)
        yield from (Observation(report=report, process=number, context=context) for report in tally.reports())

    def _annotated(self, path: Path, pid: int) -> Iterator[Observation]:
        for before, text, after in self._segments(path):
            parsed = parse_text(text, self.context) if text.strip() else None
            reports = parsed.reports if parsed else ()
            self.problems += parsed.problems if parsed else ()
            self.notes += parsed.notes if parsed else ()
            if after.event == "leaks":
                yield from self._leaks(reports, after, pid, path)
                continue
            # TSan's note follows its report, and so does the second half of ASan's.
            note = after if after.event in {"stacks", "thread"} else before
            if not reports and before.event in {"address", "undefined", *_OWN_REPORTS}:
                self._lost(path, "a report is missing or unreadable")
            if note.last:
                self.notes.append(
                    "undefined behaviour that very many tests reach lists only the first of them"
                )
            for index, report in enumerate(reports):
                is_own = note.event in _OWN_REPORTS and not index  # the runtime may have had more to say
                yield Observation(
                    report=_with_python(_as_noted(report, note, text) if is_own else report, note),
                    process=self.journal.number_of(pid, note.serial),
                    context=self.journal.contexts.get(note.context),
                    event=note.event if is_own else "",
                    importing=note.importing,
                    went_on=note.went_on,
                    in_probe=_crashed_in_probe(report),
                )

    def _segments(self, path: Path) -> Iterator[tuple[Note, str, Note]]:
        """The text between the notes, each piece with the note before it and the note after it."""
        lines: list[bytes] = []
        before, held = Note(), None
        with path.open("rb") as stream:
            for line in stream:
                if line.startswith(NOTE_MARK):
                    note = self._note(line, path)
                    if note.event == "undefined":
                        held = note  # it may come before a remark in the middle of a report
                        continue
                    yield before, decode(b"".join(lines)), note
                    before, lines, held = note, [], None
                    continue
                if held and b"runtime error:" in line:
                    yield before, decode(b"".join(lines)), held
                    before, lines, held = held, [], None
                if not line.startswith((b"0x", _TSAN_TOTAL) if before.event == "leak-check" else _TSAN_TOTAL):
                    lines.append(line)
        yield before, decode(b"".join(lines)), Note()

    def _note(self, line: bytes, path: Path) -> Note:
        try:
            return typed(Note, parse_line(line[len(NOTE_MARK) :]))
        except ValueError:
            self._lost(path, "one of the probe's notes is damaged")
            return Note()

    def _lost(self, path: Path, what: str) -> None:
        remedy = "Read that log; a full disk or a second crash can cause this."
        self.problems.append(
            Problem(code="damaged-log", message=f"logs/{path.name}: {what}.", remedy=remedy, decisive=False)
        )

    def _leaks(self, reports: tuple[Report, ...], note: Note, pid: int, path: Path) -> Iterator[Observation]:
        records = [report for report in reports if report.kind == "leak"]
        groups = note.groups if leaks.groups_match(records, note.groups) else ()
        if not reports:
            self._lost(path, "leaks were found, but their report is missing")
        process = self.journal.number_of(pid, note.serial)
        # Without its blocks a leak has no test, but it is still a leak.
        yield from (
            Observation(report=one, process=process) for one in reports if one.kind != "leak" or not groups
        )
        for report, group in leaks.reports_of(records, groups):
            yield Observation(
                report=_with_python(report, Note(python=group.python)),
                process=process,
                context=self.journal.contexts.get(group.context),
                importing=group.importing,
                inherited=group.inherited,
                excuse=group.excuse,
            )


def _as_noted(report: Report, note: Note, text: str) -> Report:
    if note.event == "rule":
        return replace(report, sanitizer="python", kind=note.kind, message=note.message, details={})
    if note.event == "abort" and (message := text.partition("==0==ERROR")[0].strip()):
        return replace(report, details={**report.details, "assertion": message[:500]})
    return report


def _with_python(report: Report, note: Note) -> Report:
    known = {"allocation": note.allocation, "free": note.free}
    stacks = [
        replace(
            stack,
            frames=(
                *_without_probe(stack.frames, not index and note.event in _OWN_REPORTS),
                *python_frames(known.get(stack.role, ()) if index else note.python),
            ),
        )
        for index, stack in enumerate(report.stacks)
    ]
    stacks += [
        Stack(role="thread", label="another thread", frames=python_frames(thread))
        for thread in note.threads
        if thread
    ]
    return replace(report, stacks=tuple(stacks))


def _crashed_in_probe(report: Report) -> bool:
    top = [frame for stack in report.stacks[:1] for frame in stack.frames[:1]]
    return report.kind in ("segv", "bus") and any("/_sanenv_probe/" in (one.raw_module or "") for one in top)


def _without_probe(frames: tuple[Frame, ...], is_own_report: bool) -> list[Frame]:
    ours = [index for index, frame in enumerate(frames) if "/_sanenv_probe/" in (frame.raw_module or "")]
    start = ours[0] + 1 if ours and is_own_report else 0
    return [frame for index, frame in enumerate(frames) if index >= start and index not in ours]


def python_frames(stack: PythonStack) -> tuple[Frame, ...]:
    """Python's frames, down to where the test runner's begin."""
    stack = tuple(call for call in stack if "/_sanenv_probe/" not in call[1])
    places = (f"{file} {name}" for name, file, _ in stack)
    end = next((index for index, place in enumerate(places) if index and _TEST_RUNNER.search(place)), None)
    return tuple(
        Frame(function=name, file=file, line=line or None, origin="python")
        for name, file, line in stack[:end]
    )
