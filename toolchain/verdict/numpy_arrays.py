"""Leaks that were allocated inside a wheel such as NumPy's."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.findings.grouping.group import parts
from toolchain.findings.identity import identify, is_own, is_placeless_leak
from toolchain.findings.model import Finding, Report, Result
from toolchain.record.model import Record


def rule(record: Record, result: Result) -> Result:
    return replace(result, findings=tuple(map(_blamed, result.findings)))


def _blamed(finding: Finding) -> Finding:
    if finding.kind != "leak":
        return finding
    if is_placeless_leak(finding) and _was_made_by_numpy(finding):
        return replace(finding, function=None, file=None, line=None)  # NumPy only made it, for Python code
    former = {identify(cut) for part in parts(finding) if (cut := _as_far_as_the_wheel(part))} - {finding.id}
    return replace(finding, aliases=tuple(sorted({*finding.aliases, *former})))


def _was_made_by_numpy(report: Report) -> bool:
    maker = next((frame for stack in report.stacks[:1] for frame in stack.frames if is_own(frame)), None)
    return maker is not None and "/site-packages/numpy/" in (maker.raw_module or "")


def _as_far_as_the_wheel(report: Report) -> Report | None:
    """The report as it is where the stack ends at the first function without a frame pointer."""
    frames = report.stacks[0].frames if report.stacks else ()
    first = next((frame for frame in frames if frame.origin in ("project", "dependency")), None)
    if first is None or first.origin != "dependency":
        return None
    cut = replace(report.stacks[0], frames=tuple(frame for frame in frames if frame.origin != "project"))
    return replace(report, stacks=(cut,))
