"""Where a debugger is to stop for a finding. Places are offsets in modules, which hold for one build."""

from __future__ import annotations

import posixpath

from msgspec import Struct

from toolchain.findings.grouping.group import parts
from toolchain.findings.identity import is_own, own_frame
from toolchain.findings.model import Finding, Frame, Report
from toolchain.findings.vocabulary import known

_CALLERS = 4
# The checks of the C API that report while the guilty call is still on the stack.
_CAUGHT_IN_THE_ACT = ("assertion", "allocator-without-gil", "wrong-allocator-family")


class Place(Struct, frozen=True):
    module: str
    offset: int  # inside the call instruction, or of the one that faulted
    line: int | None


class Stop(Struct, frozen=True, kw_only=True):
    place: Place
    callers: tuple[Place, ...]
    python: tuple[str, int] | None  # the innermost Python frame's file name and line


def is_reported_at_once(finding: Finding) -> bool:
    """If not, as with a leak, the debugger has to stop where it begins."""
    return finding.kind in _CAUGHT_IN_THE_ACT if finding.sanitizer == "python" else finding.kind != "leak"


def stops(finding: Finding) -> list[Stop]:
    return list(filter(None, map(_stop, (finding, *parts(finding)))))


def _stop(report: Report) -> Stop | None:
    for stack in report.stacks:
        frames = [frame for frame in stack.frames if frame.module and frame.offset is not None]
        if (own := own_frame(stack)) in frames:
            chain = [frame for frame in frames[frames.index(own) :] if is_own(frame)]
        else:
            chain = list(filter(_is_telling, frames))
        if chain:
            place, *callers = (Place(f.module or "", f.offset or 0, f.line) for f in chain[: _CALLERS + 1])
            python = [
                (posixpath.basename(f.file), f.line)
                for f in stack.frames
                if _is_python(f) and f.file and f.line
            ]
            return Stop(place=place, callers=tuple(callers), python=next(iter(python), None))
    return None


def _is_python(frame: Frame) -> bool:
    return frame.origin == "python"


def _is_telling(frame: Frame) -> bool:
    return frame.origin != "sanitizer" and not known.ALLOCATOR.match(frame.function or "")
