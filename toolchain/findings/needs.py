"""Which check a finding comes from, and what a run must have had switched on to be able to show it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from msgspec.structs import replace

from toolchain.findings.model import Finding, Report, Result, RunInfo

R = TypeVar("R", bound=Report)

TESTS = "tests"  # the plain pass
ASSERTIONS = "assertions"  # a setting of the build, with no flag

# Suppression rules, and results that do not record `check`, name only the kind.
_ERROR_PATHS, _REFERENCES, _DEEP = "error-paths", "references", "deep"
_WRONG_RESULTS = ("null-without-exception", "result-with-exception")
_NEED_OF_KIND = {
    **dict.fromkeys(("surplus-reference", "missing-reference"), _REFERENCES),
    **dict.fromkeys(("unreleased-buffer", "null-argument", "uncaught-exception", "exit"), _ERROR_PATHS),
    **dict.fromkeys(("allocator-without-gil", "wrong-allocator-family"), None),
    "assertion": ASSERTIONS,
}


def marked(result: Result, check: str) -> Result:
    """What has no check yet is this one's."""

    def mark(report: R) -> R:
        needs = report.needs or (() if check == TESTS else (check,))
        return report if report.check else replace(report, check=check, needs=needs)

    def mark_all(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(replace(mark(one), variants=tuple(map(mark, one.variants))) for one in findings)

    return replace(result, findings=mark_all(result.findings), set_aside=mark_all(result.set_aside))


def found_by(report: Report) -> str:
    needs = needed(report)
    older = _REFERENCES if {_REFERENCES, _DEEP} & set(needs) else _ERROR_PATHS if report.injected else TESTS
    return report.check or older


def needed_for_kind(kind: str) -> str | None:
    """For a kind of the sanitizer "python"."""
    return _NEED_OF_KIND.get(kind, _DEEP)


def needed(report: Report) -> tuple[str, ...]:
    if report.needs:
        return report.needs
    check = needed_for_kind(report.kind) if report.sanitizer == "python" else None
    if report.injected:
        # Failing a call brings its own checks of what the function then returns.
        more = () if check in (None, _ERROR_PATHS) or report.kind in _WRONG_RESULTS else (str(check),)
        return (_ERROR_PATHS, *more)
    return (check,) if check else ()


def could_show(run: RunInfo, sanitizer: str, checks: Iterable[str]) -> bool:
    watched = "address" if sanitizer == "python" else sanitizer
    return watched in run.sanitizers and set(checks) <= set(run.checks)
