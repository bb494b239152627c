"""What a run must have had switched on to be able to show a finding."""

from __future__ import annotations

from collections.abc import Iterable

from toolchain.findings.model import Report, RunInfo

ERROR_PATHS, REFERENCES, DEEP, ASSERTIONS = "error-paths", "references", "deep", "assertions"
FLAGS = (ERROR_PATHS, REFERENCES, DEEP)  # the checks that a plain run lacks, each named as its flag

REFERENCE_KINDS = ("surplus-reference", "missing-reference")
_CHECK_OF_KIND = {
    **dict.fromkeys(REFERENCE_KINDS, REFERENCES),
    "assertion": ASSERTIONS,
    **dict.fromkeys(("unreleased-buffer", "null-argument", "uncaught-exception", "exit"), ERROR_PATHS),
    "allocator-without-gil": None,
    "wrong-allocator-family": None,
}


def needed_for_kind(kind: str) -> str | None:
    """For a kind of the sanitizer "python"."""
    return _CHECK_OF_KIND.get(kind, DEEP)


def needed(report: Report) -> tuple[str, ...]:
    check = needed_for_kind(report.kind) if report.sanitizer == "python" else None
    if report.injected:
        # Failing a call brings its own checks of what the function then returns.
        return (ERROR_PATHS, check) if check and check != DEEP else (ERROR_PATHS,)
    return (check,) if check else ()


def could_show(run: RunInfo, sanitizer: str, checks: Iterable[str]) -> bool:
    watched = "address" if sanitizer == "python" else sanitizer
    return watched in run.sanitizers and set(checks) <= set(run.checks)
