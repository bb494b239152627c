"""Keeps account of a log's loose ends, so that none of them passes in silence."""

from __future__ import annotations

import re
from collections.abc import Iterable

from toolchain.findings.logs.foreign import ForeignReports
from toolchain.findings.model import Problem, Report

_REMEMBERED = 20_000
_ANNOUNCED = re.compile(r"Sanitizer: ?DEADLYSIGNAL\s*$|Sanitizer: reported [1-9]\d* warnings")
_OWN_VERDICT = re.compile(r"(?:\d findings? \(exit 1\)|Could not check.{0,30} \(exit 3\))$")
_DAMAGED = re.compile(
    r"==\d+== ?ERROR: (?:\w+San|Addr|Leak|Thread|Memory|Undef)|(?:Direct|Indirect) leak of \d+ b"
)


class Ledger:
    def __init__(self, source: str) -> None:
        self.foreign = ForeignReports()
        self.stray_frames = 0
        self._prefix = f"{source}: " if source else ""
        self._notes: dict[str, None] = {}
        self._problems: dict[str, Problem] = {}
        self._unreadable: dict[int, str] = {}
        self._more_unreadable = 0
        self._announced: dict[str, tuple[int, str]] = {}
        self._summaries: set[int] = set()
        self._with_stack: set[str] = set()  # process ids, alone and with each kind
        self._quotations: list[tuple[str, Report]] = []
        self._errors = 0
        self._leaked_bytes = 0
        self._leak_totals: set[tuple[int, int]] = set()

    def note(self, text: str) -> None:
        self._notes[self._prefix + text] = None

    def unreadable(self, line_number: int, text: str) -> None:
        if len(self._unreadable) < _REMEMBERED:
            self._unreadable[line_number] = text.strip()[:120]
        else:
            self._more_unreadable += 1

    def explained(self, line_number: int) -> None:
        self._unreadable.pop(line_number, None)

    def read_aside(self, line: str, line_number: int) -> bool:
        """A runtime's remark that is no report by itself."""
        if "Too many leaks! Only the first" in line:
            self._problems["too-many-leaks"] = Problem(
                code="too-many-leaks",
                message=f"{self._prefix}LeakSanitizer stopped collecting at its limit, so leaks are missing.",
                remedy="Mend the largest leaks, or check fewer tests at a time.",
                decisive=False,
            )
        elif "Sanitizer" in line and (match := _ANNOUNCED.search(line)):
            if "DEADLYSIGNAL" in match[0] or not self._errors:
                self._announced.setdefault(
                    "error", (line_number, line[line.rfind(" ", 0, match.start()) + 1 :][-120:])
                )
        elif match := _DAMAGED.search(line):
            self.unreadable(line_number, line[match.start() :])
        elif "(exit " in line and _OWN_VERDICT.search(line[-60:]):
            self._problems["own-output"] = Problem(
                code="own-output",
                message=f"{self._prefix}this holds sanenv's own report of a failing run, which is not read back.",
                remedy="Give that run's --out folder or findings.json.",
                decisive=False,
            )
        elif "WARNING: " in line and "symbolizer" in line:
            if "Can't write to symbolizer" not in line:  # it then starts another, and says if that fails
                self.note(
                    "the runtime could not start its symbolizer; install llvm-symbolizer for names and lines"
                )
        else:
            return False
        return True

    def expect_leaks(self, line_number: int, text: str) -> None:
        self._announced.setdefault("leak", (line_number, text[:120]))

    def count_leak(self, size: int) -> None:
        self._announced.pop("leak", None)
        self._leaked_bytes += size

    def leaks_missing(self, size: int, blocks: int) -> Report | None:
        """Compare a leak summary with the records before it. With no record at all, it is the report."""
        seen, self._leaked_bytes = self._leaked_bytes, max(0, self._leaked_bytes - size)
        repeated = (size, blocks) in self._leak_totals
        if len(self._leak_totals) < _REMEMBERED:
            self._leak_totals.add((size, blocks))
        self._announced.pop("leak", None)
        if seen >= size or (repeated and not seen):
            return None
        if seen:
            self.note(
                "a leak summary counts more bytes than its records show: the log is cut, or max_leaks is set"
            )
            return None
        message = f"{size} byte(s) leaked in {blocks} allocation(s); the log has none of their stacks"
        return Report(sanitizer="leak", kind="leak", message=message, count=blocks, bytes=size)

    def repeats_summary(self, text: str) -> bool:
        if hash(text) in self._summaries:
            return True
        if len(self._summaries) < _REMEMBERED:
            self._summaries.add(hash(text))
        return False

    def admit(self, report: Report, pid: str | None, line_number: int) -> bool:
        """False for a first line without a stack: test runners quote those, so it waits for the real one."""
        if report.kind == "leak":
            return True
        self._errors += 1
        announced = self._announced.get("error")
        # The signal may come again while it is being reported.
        if announced and (announced[0] <= line_number or report.sanitizer != "undefined"):
            del self._announced["error"]
        if pid is None or len(self._quotations) + len(self._with_stack) >= _REMEMBERED:
            return True
        if report.stacks:
            self._with_stack.add(pid)
            self._with_stack.add(f"{pid} {report.kind}")
            return True
        self._quotations.append((pid, report))
        return False

    def has_stack(self, pid: str | None) -> bool:
        return pid in self._with_stack

    def leftovers(self) -> Iterable[Report]:
        """The reports that only the log's end reveals."""
        quoted = 0
        for pid, report in self._quotations:
            abridged = report.message.endswith("...") and pid in self._with_stack
            if not abridged and f"{pid} {report.kind}" not in self._with_stack:
                yield report
            else:
                quoted += 1
        if quoted:
            self.note(
                f"{quoted} lines only quote the start of a report that is here in full; not counted again"
            )
        if not self._errors and "DEADLYSIGNAL" in self._announced.get("error", (0, ""))[1]:
            yield Report(sanitizer="runtime", kind="deadly-signal", message=self._announced.pop("error")[1])

    def notes(self) -> tuple[str, ...]:
        if self.stray_frames:
            self.note(
                f"stack frames left out, being damaged or out of order: {self.stray_frames:,}; "
                "two processes may share the log"
            )
        return tuple(self._notes)

    def problems(self) -> tuple[Problem, ...]:
        places = sorted([*self._unreadable.items(), *self._announced.values()])
        others = (
            *self._problems.values(),
            *self.foreign.problems(self._prefix, beside_errors=bool(self._errors)),
        )
        if not places:
            return others
        (line_number, text), more = places[0], len(places) - 1 + self._more_unreadable
        unreadable = Problem(
            code="unparsed-report",
            message=f"{self._prefix}line {line_number} looks like a sanitizer report, but could not be read: "
            f"{text}{f' (and {more} more)' if more else ''}",
            remedy="Read the log there. Reports stay whole when the runtime writes them to a file (log_path).",
            decisive=False,
        )
        return (*others, unreadable)
