"""Adds up equal reports, so that memory follows the distinct stacks and not the log's length."""

from __future__ import annotations

from collections.abc import Hashable

from msgspec.structs import replace

from toolchain.findings.model import Report
from toolchain.findings.vocabulary import ubsan

_SUMMED_DETAILS = ("indirect_bytes", "indirect_blocks")


class Sum:
    """The first of several reports, with the counts, tests, phases and aliases of all."""

    def __init__(self, first: Report) -> None:
        self.first = first
        self._count, self._bytes, self._reproduce = first.count, first.bytes, first.reproduce
        self._tests, self._phases = dict.fromkeys(first.tests), dict.fromkeys(first.phases)
        self._details, self._aliases = dict(first.details), set(first.aliases)

    def add(self, report: Report) -> None:
        self._count += report.count
        if report.bytes is not None:
            self._bytes = (self._bytes or 0) + report.bytes
        if report.tests or report.phases:
            self._tests.update(dict.fromkeys(report.tests))
            self._phases.update(dict.fromkeys(report.phases))
        if report.aliases:
            self._aliases.update(report.aliases)
        self._reproduce = self._reproduce or report.reproduce
        for name in _SUMMED_DETAILS if report.bytes else ():
            more, so_far = report.details.get(name), self._details.get(name, 0)
            if isinstance(more, int) and isinstance(so_far, int):
                self._details[name] = so_far + more

    def total(self) -> Report:
        return replace(
            self.first,
            count=self._count,
            bytes=self._bytes,
            tests=tuple(self._tests),
            phases=tuple(self._phases),
            reproduce=self._reproduce,
            details=self._details,
            aliases=tuple(sorted(self._aliases)),
        )


class Tally:
    def __init__(self) -> None:
        self.added = 0
        self._sums: dict[Hashable, Sum] = {}

    def add(self, report: Report) -> None:
        """Add a report to those that nothing, not even later symbolizing, could tell from it."""
        self.add_as(
            (
                report.sanitizer,
                report.kind,
                report.indirect,
                report.object_type,
                report.injected,
                report.details.get("subject"),
                report.details.get("blamed"),
                report.details.get("site"),
                report.details.get("rank"),
                report.details.get("severity"),
                report.details.get("variable"),
                ubsan.operation(report.message) if report.sanitizer == "undefined" else None,
                report.message.partition("(0x")[0] if report.kind == "check-failed" else None,
                *[(stack.role, stack.frames) for stack in report.stacks],
            ),
            report,
        )

    def add_as(self, key: Hashable, report: Report) -> None:
        self.added += 1
        if found := self._sums.get(key):
            found.add(report)
        else:
            self._sums[key] = Sum(report)

    @property
    def distinct(self) -> int:
        return len(self._sums)

    def reports(self) -> list[Report]:
        return [found.total() for found in self._sums.values()]
