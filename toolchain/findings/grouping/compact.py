"""Keeps findings small and portable, without losing a name that a suppression rule could match."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from toolchain.findings.identity import is_own, place
from toolchain.findings.model import Frame, Report, Stack

_KEPT_WHOLE = 16  # the innermost frames of a finding's stack
# A folder of the store, or of the link that stands in for a store whose path is not plain.
_STORE = re.compile(
    r"/.*?(?:/v1/(?:interpreters|environments|wheels)/[0-9a-f]{16}|/v1/compilers/(?:gcc|clang)-[^/]+"
    r"|/sanenv-\d+/[0-9a-f]{16}(?:/(?:interpreters|environments|wheels))?(?:/[0-9a-f]{16})?)/"
)
_PATH = re.compile(r"(?<!\S)/[^:]+")
_SCAFFOLDING = re.compile(r"^.*/(?=site-packages/)|^(?:source|work/build)/")


def without_store(report: Report) -> Report:
    stacks = (replace(stack, frames=tuple(map(_without_store, stack.frames))) for stack in report.stacks)
    details = report.details
    if "assertion" in details:
        details = {**details, "assertion": _PATH.sub(lambda path: _short(path[0]), str(details["assertion"]))}
    return replace(report, stacks=tuple(stacks), details=details)


def _short(path: str) -> str:
    store = _STORE.match(path)
    return _SCAFFOLDING.sub("", path[store.end() :]) if store else path


@lru_cache(maxsize=20_000)
def _without_store(frame: Frame) -> Frame:
    def matched(path: str | None) -> str | None:
        return f"/.../{path[found.end() :]}" if path and (found := _STORE.match(path)) else path

    raw_file = frame.raw_file
    if frame.file and _STORE.match(frame.file):
        raw_file = None if frame.origin == "python" else raw_file or frame.file
        frame = replace(frame, file=_short(frame.file))
    return replace(frame, raw_file=matched(raw_file), raw_module=matched(frame.raw_module))


def appearance(report: Report) -> Hashable:
    """Equal for two reports of one bug only if they point to one line, and every rule treats them alike."""
    at = place(report)
    stacks = report.stacks if report.sanitizer == "thread" else report.stacks[:1]
    seen: list[Hashable] = [at and (at.file, at.line), report.injected, report.details.get("severity")]
    for stack in stacks:
        native = [frame for frame in stack.frames if frame.origin != "python"]
        top = _innermost(native)
        visible = native if _rules_see_callers(report) else [f for f in native if is_own(f)][:2]
        seen += [stack.role, tuple(map(_names, top)), frozenset(map(_names, visible))]
        if at is None:  # the Python frames are the only location there is
            seen.append(tuple(frame for frame in stack.frames if frame.origin == "python"))
    return tuple(seen)


def as_finding(report: Report) -> Report:
    """Far from the fault, the interpreter's frames go round in circles: each is kept once."""
    return replace(report, stacks=tuple(_once_each(stack, _KEPT_WHOLE) for stack in report.stacks))


def as_variant(report: Report) -> Report:
    """Of the callers that no rule sees, only the project's are kept."""
    stacks = []
    for index, stack in enumerate(report.stacks):
        own = [number for number, frame in enumerate(stack.frames) if is_own(frame)]
        is_seen = _rules_see_callers(report) and (index == 0 or report.sanitizer == "thread")
        if own and not is_seen:
            callers = [f for f in stack.frames[own[0] :] if is_own(f) or f.origin == "python"]
            stack = _with_only(stack, [*stack.frames[: own[0]], *callers])
        stacks.append(_once_each(stack, own[0] if own else _KEPT_WHOLE))
    return replace(report, stacks=tuple(stacks))


def _rules_see_callers(report: Report) -> bool:
    """UBSan's rules see one frame, and ASan's only a fault inside one of its own functions."""
    if report.sanitizer == "address":
        return any(frame.origin == "sanitizer" for stack in report.stacks[:1] for frame in stack.frames[:1])
    return report.sanitizer != "undefined"


def _innermost(frames: Sequence[Frame]) -> Sequence[Frame]:
    """The sanitizer's frames at the top, and their caller."""
    return frames[: next((n for n, frame in enumerate(frames, 1) if frame.origin != "sanitizer"), None)]


def _names(frame: Frame) -> tuple[str | None, ...]:
    return (
        frame.raw_function or frame.function,
        frame.raw_file or frame.file,
        frame.raw_module or frame.module,
    )


def _once_each(stack: Stack, whole: int) -> Stack:
    kept, seen = [], set()
    for number, frame in enumerate(stack.frames):
        names = _names(frame)
        if number < whole or frame.origin != "interpreter" or names not in seen:
            kept.append(frame)
            seen.add(names)
    return _with_only(stack, kept)


def _with_only(stack: Stack, frames: Sequence[Frame]) -> Stack:
    return replace(stack, frames=tuple(frames), left_out=stack.left_out + len(stack.frames) - len(frames))
