"""How grave a finding is, and what it takes to happen.

A check that knows better sets `details["severity"]`, `details["takes"]` or both on its reports. The second
completes the words "It takes ...".
"""

from __future__ import annotations

import re
from typing import NamedTuple

from msgspec.structs import replace

from toolchain.findings import needs
from toolchain.findings.model import SEVERITIES, Finding, Report, Severity

# ASan's kinds that leave memory and the process whole in an ordinary build.
_MILD_ADDRESS = re.compile(
    r"odr-violation|.*-mismatch|.*-param-overlap|invalid-.*|allocation-size-too-big|(?:c|p?v|reallocarray-)?alloc-overflow"
)
_CAUSES = {
    "surrogate": "only text with a lone surrogate",
    "bytes": "only bytes that are no valid text",
    "overflow": "only an integer that is too large",
}
_OUT_OF_MEMORY = ("out-of-memory", "rss-limit-exceeded")
_MILD_THREAD = re.compile(r"lock-order|thread-leak|.*mutex|signal-|errno-")
_GRAVE_UNDEFINED = ("bounds", "object-size", "integer-divide-by-zero", "unreachable", "return")
# Taking an address through a null pointer, or casting to the wrong class, touches no memory yet.
_TOUCHES = {"null": ("load ", "store "), "vptr": ("member ",)}
_DEADLY_API = ("exit", "uncaught-exception")
_NOT_FAULTS = ("leak", "timeout", "hang", "panic")


class Rating(NamedTuple):
    severity: Severity
    takes: str


def rank(severity: Severity) -> int:
    """0 is the gravest."""
    return SEVERITIES.index(severity)


def of(finding: Finding) -> Rating:
    """That of its gravest report."""
    if finding.severity:
        return Rating(finding.severity, finding.takes or _takes(finding))
    return min(map(of_report, (finding, *finding.variants)), key=lambda rating: rank(rating.severity))


def rated(finding: Finding) -> Finding:
    severity, takes = of(finding)
    return finding if finding.severity and finding.takes else replace(finding, severity=severity, takes=takes)


def of_report(report: Report) -> Rating:
    return Rating(_severity(report), _takes(report))


def _severity(report: Report) -> Severity:
    if report.sanitizer == "runtime":
        return "high"
    if (given := report.details.get("severity")) in SEVERITIES:
        return given
    if _takes_memory(report):
        return "low"
    return "high" if _is_grave(report) else "medium"


def _takes_memory(report: Report) -> bool:
    return report.injected.cause == "memory" if report.injected else report.kind in _OUT_OF_MEMORY


def _is_grave(report: Report) -> bool:
    if report.kind in _NOT_FAULTS:
        return False
    if "uninitialised" in report.details:
        return True
    if report.sanitizer == "address":
        return not _MILD_ADDRESS.fullmatch(report.kind)
    if report.sanitizer == "thread":
        return not _MILD_THREAD.match(report.kind)
    if report.sanitizer == "undefined":
        return report.kind in _GRAVE_UNDEFINED or report.message.startswith(_TOUCHES.get(report.kind, ()))
    return report.sanitizer == "memory" or report.kind in _DEADLY_API


def _takes(report: Report) -> str:
    if "takes" in report.details:
        return str(report.details["takes"])
    if report.sanitizer == "runtime":
        return ""
    if _takes_memory(report):
        return "running out of memory"
    if report.injected:
        return _CAUSES.get(report.injected.cause, "only an exception from Python code")
    if report.reproducer and needs.found_by(report) != needs.TESTS:
        return "a call that the tests do not make"
    if report.sanitizer == "thread":
        return "several threads at once"
    return "only what the tests already do" if report.tests else "only what this run did"
