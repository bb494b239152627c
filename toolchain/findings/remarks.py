"""What a run's build says about its findings."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.findings.grouping.group import parts
from toolchain.findings.model import Finding, Report, Result
from toolchain.findings.vocabulary import ubsan


def with_remarks(result: Result) -> Result:
    """Marks the findings that the project's usual build, which has -fwrapv, would not show."""
    if not result.runs or not all(run.wraps_usually for run in result.runs):
        return result
    return replace(result, findings=tuple(map(_marked, result.findings)))


def _marked(finding: Finding) -> Finding:
    if not all(map(_wraps, parts(finding))):
        return finding
    return replace(finding, details={**finding.details, "only_without_wrapv": 1})


def _wraps(report: Report) -> bool:
    if report.kind == "signed-integer-overflow":
        return ubsan.operation(report.message) != "division" and "uninitialised" not in report.details
    return report.kind == "shift-base" and "uninitialised" not in report.details
