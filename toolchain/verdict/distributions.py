"""Names the installed package, and its version, that a finding in a dependency lies in."""

from __future__ import annotations

from typing import TypeVar

from msgspec.structs import replace

from toolchain.findings.identity import place
from toolchain.findings.model import Finding, Report, Result
from toolchain.record.model import Record

R = TypeVar("R", bound=Report)


def rule(record: Record, result: Result) -> Result:
    libraries = record.description.libraries

    def named(report: R) -> R:
        frame = place(report)
        path = (frame.raw_module or frame.module or "") if frame else ""
        if package := libraries.get(path.partition("/site-packages/")[2]):
            return replace(report, details={**report.details, "distribution": package})
        return report

    def each_named(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        return tuple(replace(named(one), variants=tuple(map(named, one.variants))) for one in findings)

    return replace(result, findings=each_named(result.findings), set_aside=each_named(result.set_aside))
