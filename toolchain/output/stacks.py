"""Which frames of a stack are worth showing at first, and how they read."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from itertools import groupby

from toolchain.findings.identity import cycle, is_own, own_frame
from toolchain.findings.model import Finding, Frame, Report, Result, Stack
from toolchain.findings.vocabulary.known import ALLOCATOR
from toolchain.output.wording import counted, position
from toolchain.symbols.source_files import SourceFiles

_MOST_NATIVE, _MOST_PYTHON = 4, 3
_TEST_MACHINERY = re.compile(r"(?:^|/)(?:_pytest|pluggy|xdist|execnet|probe|pytest)/|^<frozen |/runpy\.py$")
_HEADINGS = {
    "allocation": "allocated",
    "free": "freed",
    "previous-access": "earlier access",
    "thread-creation": "thread started",
    "mutex-creation": "mutex created",
    "stack-frame": "variable's frame",
    "registration": "defined",
    "store": "stored",
    "injected": "the call that failed",
    "return": "still held when it returns",
}


@dataclass(frozen=True)
class Run:
    """Neighbouring frames that are all shown, or all folded."""

    frames: tuple[Frame, ...]
    folded: bool
    caption: str = ""


def sources_of(result: Result) -> SourceFiles:
    return SourceFiles(root for run in result.runs for root in run.source_roots)


def heading(report: Report, stack: Stack) -> str:
    if stack.label and (report.sanitizer == "thread" or stack.role in ("other", "thread-creation")):
        return re.sub(r" at 0x[0-9a-f]+| \(0x[0-9a-f]+\)| here$| at$", "", stack.label)
    if stack.role == "access":
        return "freed again" if report.kind == "double-free" else str(report.details.get("access", "at"))
    return _HEADINGS.get(stack.role, stack.role)


def focus(report: Report, stack: Stack) -> Frame | None:
    """The frame whose source is shown."""
    if (calls := cycle(report)) and stack is report.stacks[0]:
        return next(frame for frame in stack.frames if frame == calls[0])
    return own_frame(stack) or next((stack.frames[index] for index in _python_frames(stack)), None)


def runs(stack: Stack, focused: Frame | None, all_frames: bool = False) -> list[Run]:
    frames = stack.frames
    if all_frames:
        return [Run(frames, False)] if frames else []
    own = [index for index, frame in enumerate(frames) if is_own(frame)]
    foreign = [index for index, frame in enumerate(frames) if frame.origin not in ("sanitizer", "python")]
    native = (
        own or [index for index in foreign if not ALLOCATOR.match(frames[index].function or "")] or foreign
    )
    shown = {*native[:_MOST_NATIVE], *_python_frames(stack)[:_MOST_PYTHON]}
    shown.update([index for index in own if frames[index].origin == "project"][:1])
    shown.update([frames.index(focused)] if focused else ())
    result: list[Run] = []
    left_out = dict.fromkeys([index for index in foreign if index not in shown][-1:], stack.left_out)
    for visible, members in groupby(enumerate(frames), lambda item: item[0] in shown):
        indexes = [index for index, _ in members]
        chunk = tuple(frames[index] for index in indexes)
        number = len(chunk) + sum(left_out.get(index, 0) for index in indexes)
        result.append(Run(chunk, not visible, "" if visible else _caption(chunk, number, leading=not result)))
    return result


def frame_name(frame: Frame) -> str:
    return frame.function or ("" if frame.file else "(no symbol)")


def frame_place(frame: Frame, sources: SourceFiles | None = None) -> str:
    if frame.file:
        inside = sources.relative(frame) if sources and frame.origin in ("project", "python") else None
        return position(inside or posixpath.normpath(frame.file), frame.line)
    offset = f"+{frame.offset:#x}" if frame.offset is not None else ""
    return f"({frame.module}{offset})" if frame.module else ""


def finding_place(finding: Finding, sources: SourceFiles) -> str:
    return frame_place(Frame(function=finding.function, file=finding.file, line=finding.line), sources)


def finding_file(finding: Finding, sources: SourceFiles) -> str:
    return frame_place(Frame(function=finding.function, file=finding.file), sources)


def _python_frames(stack: Stack) -> list[int]:
    """The places of the Python frames, those outside the standard library and other packages first."""
    files = {index: frame.file or "" for index, frame in enumerate(stack.frames) if frame.origin == "python"}
    telling = [index for index, file in files.items() if not _TEST_MACHINERY.search(file)]
    # `python -c` is worth showing only where nothing else is: it also starts the scripts of findings.
    telling = [index for index in telling if files[index] != "<string>"] or telling
    return sorted(telling, key=lambda index: files[index].startswith(("/", "site-packages/", "lib/python3")))


def _caption(frames: tuple[Frame, ...], number: int, *, leading: bool) -> str:
    origins = {frame.origin for frame in frames} - {"sanitizer", "system"}
    kind = "interpreter " if origins == {"interpreter"} else ""
    # The outermost of the first frames is the call that the code below made.
    called = frames[-1].function if leading else None
    if not called:
        return counted(number, f"{kind}frame")
    called = re.sub(r"^_+(?:interceptor_(?:trampoline_)?|[atm]san_(?=mem))", "", called)
    return f"inside {called}" + (f" ({counted(number, f'{kind}frame')})" if number > 1 else "")
