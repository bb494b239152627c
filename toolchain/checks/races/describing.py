"""Makes a race's report say what a reader needs: which call made each access, on which line, and to what."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from toolchain.checks.races import blame
from toolchain.checks.races.fields import field_of
from toolchain.checks.races.scripts import calls_in
from toolchain.findings.identity import own_frame
from toolchain.findings.logs.frames import make_frame
from toolchain.findings.model import Frame, Report, Stack
from toolchain.record.model import Record
from toolchain.record.reading import frame_context, symbolized
from toolchain.symbols.source_files import SourceFiles

_NEIGHBOURS = [sign * distance for distance in range(1, 160, 3) for sign in (-1, 1)]
_PAIRED_DETAILS = (("access", "previous_access"), ("size", "previous_size"))


def described(reports: Sequence[Report], record: Record) -> list[Report]:
    sources = SourceFiles(record.description.source_roots)
    lines = _nearest_lines(reports, record)
    return [_describe(_with_lines(one, lines), sources) if blame.is_race(one) else one for one in reports]


def other_side_first(report: Report) -> Report:
    """Which came first was sanenv's choice, and says nothing."""
    one, other, *rest = report.stacks
    details = dict(report.details)
    for now, earlier in _PAIRED_DETAILS:
        if now in details and earlier in details:
            details[now], details[earlier] = details[earlier], details[now]
    stacks = replace(other, role=one.role), replace(one, role=other.role), *rest
    return replace(report, stacks=stacks, details=details)


def source_line(frame: Frame, sources: SourceFiles) -> str:
    path = sources.find(frame)
    lines = sources.lines(path) if path else []
    return lines[frame.line - 1] if frame.line and frame.line <= len(lines) else ""


def _describe(report: Report, sources: SourceFiles) -> Report:
    details, calls = dict(report.details), calls_in(str(report.details.get("script", "")))
    if "variable" in details:
        details["variable"] = _plain_variable(str(details["variable"]))
    elif str(details.get("cause", "")).startswith("argument"):
        details["memory"] = f"the {str(details['cause']).partition(' ')[2]} that was passed"
    else:
        frames = filter(None, map(blame.own_access, blame.sides(report)))
        if name := field_of([(source_line(frame, sources), frame.column) for frame in frames]):
            details["memory"] = f"the field '{name}'"
    stacks = (_labelled(stack, calls) for stack in report.stacks if stack.role != "thread-creation")
    return replace(report, details=details, stacks=tuple(stacks))


def _labelled(stack: Stack, calls: Sequence[str]) -> Stack:
    access, by, thread = stack.label.partition(" by ")
    if stack.role not in ("access", "previous-access") or not by or len(calls) != 2:
        return replace(stack, label="") if stack.role == "allocation" else stack
    access = re.sub(r"^previous | at 0x\w+", "", access.lower())
    return replace(stack, label=f"{access}, in `{calls[not thread.startswith('main')]}`")


def _plain_variable(symbol: str) -> str:
    """clang calls a function's static `function.name`, and numbers the pieces of one that it has split."""
    name = re.sub(r"(\.\d+)+$", "", symbol).rpartition(".")[2]
    if name.startswith("__pyx_v_"):
        name = name.removeprefix("__pyx_v_")
        while scope := re.match(r"\d+", name):
            name = name[scope.end() + int(scope[0]) + 1 :]
    return name or symbol


def _nearest_lines(reports: Sequence[Report], record: Record) -> dict[Frame, Frame]:
    """An access that the optimiser made out of several has no line. The nearest instruction with one gives it."""
    frames = (own_frame(stack) for report in reports for stack in blame.sides(report))
    lacking = list(
        {frame for frame in frames if frame and not frame.line and frame.offset and frame.raw_module}
    )
    context = frame_context({module.path for module in record.modules if module.is_own}, record.description)
    around = [
        Stack(
            role="",
            frames=tuple(
                make_frame("", "", frame.raw_module or "", (frame.offset or 0) + step, context)
                for step in _NEIGHBOURS
            ),
        )
        for frame in lacking
    ]
    if not around:
        return {}
    (named,) = symbolized(
        [Report(sanitizer="thread", kind="", stacks=tuple(around))], context, record.description
    )
    nearest = {}
    for frame, stack in zip(lacking, named.stacks, strict=True):
        if near := next((one for one in stack.frames if one.line and one.function == frame.function), None):
            nearest[frame] = replace(frame, file=near.file, line=near.line, column=None)
    return nearest


def _with_lines(report: Report, lines: dict[Frame, Frame]) -> Report:
    stacks = (
        replace(one, frames=tuple(lines.get(frame, frame) for frame in one.frames)) for one in report.stacks
    )
    return replace(report, stacks=tuple(stacks)) if lines else report
