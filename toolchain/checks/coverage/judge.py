"""Adds which lines ran, and names what could not be counted."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.checks.coverage.inside.watcher import LinesCounted
from toolchain.findings.model import Coverage, FileCoverage, Result
from toolchain.record.model import Record
from toolchain.verdict.adding import added, some


def rule(record: Record, result: Result) -> Result:
    counted = next(record.events(LinesCounted), None)
    if counted is None:
        return result
    files = tuple(
        FileCoverage(file=file, covered=ran, missed=missed, beyond_tests=counted.beyond_tests.get(file, ()))
        for file, ran, missed in counted.files
    )
    covered = sum(len(one.covered) for one in files)
    notes = []
    if counted.unread:
        notes.append(f"not in the coverage, since the build removed its .gcno files: {some(counted.unread)}")
    elif not files:
        notes.append("no coverage: the build compiled no C, C++ or Cython of the project's own")
    lines = covered + sum(len(one.missed) for one in files)
    return added(replace(result, coverage=Coverage(lines=lines, covered=covered, files=files)), notes)
