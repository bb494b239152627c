"""What the audit of references needs to know of a run."""

from __future__ import annotations

from toolchain.findings.model import Report

PASS = "references"
FAILING_PASS = "references_failing"  # the same audit, with calls made to fail


def is_placeless_leak(report: Report) -> bool:
    """Of an object that the project's native code did not make, so that only its type is known."""
    frames = (frame for stack in report.stacks for frame in stack.frames)
    return (
        report.kind == "leak"
        and bool(report.object_type)
        and "untraversed" not in report.details
        and not any(frame.origin == "project" for frame in frames)
    )
