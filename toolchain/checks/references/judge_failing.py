"""Adds what the audit of references found only where a call was made to fail."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.checks.error_paths import ERROR_PATHS
from toolchain.checks.error_paths.judge import survived
from toolchain.checks.references import REFERENCES
from toolchain.checks.references.inside.events import FAILING_PASS, Audited
from toolchain.checks.references.judge import breaches, miscounts, with_reports
from toolchain.findings.grouping.group import parts
from toolchain.findings.identity import identify
from toolchain.findings.model import Left, Report, Result
from toolchain.record.model import Record
from toolchain.verdict.adding import added
from toolchain.verdict.attribution import rerun_line

_TOLD_BY_ERROR_PATHS = ("null-without-exception", "result-with-exception")
_UNSTEADY = "its test did not end alike each time that the call was made to fail"


def rule(record: Record, result: Result) -> Result:
    if (audit := record.passes.get(FAILING_PASS)) is None:
        return result
    result = _without_repeats(result)
    survivors = survived(record)
    sites = {site.site: injected for site, _, injected in survivors}
    known = (*result.findings, *result.set_aside)
    ids = {id_ for finding in known for id_ in (finding.id, *finding.aliases)}
    # One failure that goes wrong is one bug, whatever else follows from it.
    failures = {part.injected for finding in result.findings for part in parts(finding)}
    reports = [
        _replayable(report, record)
        for report in (*miscounts(record, audit, sites, []), *breaches(record, audit, sites))
        if report.injected and report.injected not in failures
        if report.kind not in _TOLD_BY_ERROR_PATHS
        if identify(replace(report, injected=None)) not in ids  # what needs no failed call claims none
    ]
    audited = {test for event in audit.events(Audited) for test in event.outcomes}
    if missed := [injected for _, tried, injected in survivors if tried.test not in audited]:
        names = (f"{one.call} failing at {one.file}:{one.line}" for one in missed)
        left = (Left(check=REFERENCES.key, name=name, reason=_UNSTEADY) for name in dict.fromkeys(names))
        note = f"references not audited on the failing path of {len(missed)} of the call sites"
        result = added(replace(result, left=(*result.left, *left)), [note])
    return with_reports(result, reports)


def _without_repeats(result: Result) -> Result:
    """A function that gets its exception wrong with no failed call does so with one, too."""
    always = {(one.kind, one.function, one.file) for one in result.findings if not one.injected}
    kept = (
        one
        for one in result.findings
        if not (
            one.injected and one.kind in _TOLD_BY_ERROR_PATHS and (one.kind, one.function, one.file) in always
        )
    )
    return replace(result, findings=tuple(kept))


def _replayable(report: Report, record: Record) -> Report:
    assert report.injected
    flags = (
        *(f"--{need}" for need in report.needs if need != ERROR_PATHS.key),
        "--fail-at",
        f"{report.injected.file}:{report.injected.line}",
    )
    return replace(
        report, needs=(ERROR_PATHS.key, *report.needs), reproduce=rerun_line(report.tests[0], record, *flags)
    )
