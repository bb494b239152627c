"""The findings of the pairs' scripts, the account of what was tried, and what `--threads` does not check."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from toolchain.checks.calls.findings import Shown, accounted, shown, with_findings
from toolchain.checks.calls.passes import scripts_pass
from toolchain.checks.races import RACES, blame
from toolchain.checks.races.causes import one_per_lock
from toolchain.checks.races.describing import described, source_line
from toolchain.checks.races.inside.events import PairsTried, RaceSeen, ThreadsAsked
from toolchain.findings.grouping.group import group
from toolchain.findings.model import Finding, Report, Result
from toolchain.record.model import Record
from toolchain.symbols.source_files import SourceFiles
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.excuses import excuse
from toolchain.verdict.passes import machinery_failed

_WITH_GIL = (
    "--threads is no check for races here: that takes TSan, and a Python without the GIL. "
    "`sanenv test --races` has both"
)
_OWN_OBJECTS = (
    "--threads is no check for races on objects: each thread runs the whole test with objects of its own, and shares "
    "only globals and fixtures. `sanenv test --races` has two threads share each object"
)
_C_API_CALL = re.compile(r"\bPy[A-Z]\w*_\w+\s*\(")


def rule(record: Record, result: Result) -> Result:
    result = added(
        result, (_WITH_GIL if one.has_gil else _OWN_OBJECTS for one in record.events(ThreadsAsked))
    )
    if scripts := shown(record, RACES.key):
        result = with_findings(record, result, _findings(scripts, record))
    if not (account := next(record.events(PairsTried), None)):
        return _without_claim(result)
    result = added(result, _unrepeated(scripts, record))
    if account.failure:
        result = added(result, [machinery_failed(RACES.key, account.failure)])
    else:
        result = accounted(result, RACES.key, account.callables, account.tried, account.calls, account.left)
    return added(result if account.tried else _without_claim(result), account.notes)


def _without_claim(result: Result) -> Result:
    return with_run(
        result, checks=tuple(one for run in result.runs for one in run.checks if one != RACES.key)
    )


def _unrepeated(scripts: Sequence[Shown], record: Record) -> Iterator[str]:
    """Reports that are not known to be the project's, and did not come again."""
    own = record.passes.get(scripts_pass(RACES.key), Record())
    reporting, kept = (
        {one.process for one in own.observations},
        {one.script for one in record.events(RaceSeen)},
    )
    silent = (
        one.script for one in scripts if one.ran.process not in reporting and one.script.path not in kept
    )
    if names := sorted({script.callable for script in silent}):
        yield f"--races got a report or a crash that did not come again in a process of its own, with {some(names)}"


def _findings(scripts: Sequence[Shown], record: Record) -> Iterator[Finding]:
    sources = SourceFiles(record.description.source_roots)
    by_reason: defaultdict[str | None, list[Report]] = defaultdict(list)
    reports = [report for one in scripts for report in one.reports]
    for report in described([*reports, *_unconfirmed(scripts, record)], record):
        by_reason[blame.excuse(report) or _cythons_own(report, sources)].append(report)
    own = record.passes[scripts_pass(RACES.key)]
    for seen in own.observations:
        if reason := excuse(seen, own):
            by_reason[reason].append(seen.report)
    yield from one_per_lock(by_reason.pop(None, []))
    yield from (replace(one, reason=reason) for reason, each in by_reason.items() for one in group(each))


def _unconfirmed(scripts: Sequence[Shown], record: Record) -> Iterator[Report]:
    """TSan saw these, so they are races, though their scripts alone do not show them. They have no reproducer."""
    silent = {one.script.path: one.script for one in scripts if not any(map(blame.is_race, one.reports))}
    for seen in record.events(RaceSeen):
        if script := silent.get(seen.script):
            report = msgspec.json.decode(seen.report, type=Report)
            details = {name: value for name, value in report.details.items() if value != "<null>"}
            varied = f"{script.varied} It showed only after other calls."
            yield replace(report, tests=script.tests, details=details | script.details | {"varied": varied})


def _cythons_own(report: Report, sources: SourceFiles) -> str | None:
    """How a loop or an index reads a list or a dict is Cython's choice, unless the line calls the C API itself."""
    frames = [frame for frame in map(blame.own_access, blame.sides(report)) if frame]
    is_generated = frames and all(
        "__pyx_" in (frame.raw_function or "") and not _C_API_CALL.search(source_line(frame, sources))
        for frame in frames
    )
    is_container = report.details.get("cause") in ("argument list", "argument dict", "argument set")
    return blame.IN_BINDING if is_generated and is_container else None
