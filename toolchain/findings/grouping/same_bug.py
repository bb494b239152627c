"""Findings with different ids that are one bug: those of one line, and undefined behaviour with its crash."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolchain.findings.identity import cycle, is_own
from toolchain.findings.model import Finding, Frame, Report
from toolchain.findings.vocabulary.names import stable

_FAMILIES = {"address": "fault", "undefined": "fault", "leak": "leak"}
# The checks after which a program goes on to do the very thing that ends it.
_CRASHES = {
    "null": ("segv",),
    "integer-divide-by-zero": ("fpe",),
    "unreachable": ("segv", "ill", "trap"),
    "return": ("segv", "ill", "trap"),
}
_BAD_POINTERS = (
    "null",
    "nonnull-attribute",
    "alignment",
    "pointer-overflow",
    "object-size",
    "bounds",
    "vptr",
)
_SIGNALS = ("segv", "bus", "fpe", "ill", "trap")


class _Sighting(NamedTuple):
    owner: int
    report: Report
    frames: list[Frame]  # the project's, in the stack of the fault


def clusters(findings: Sequence[Finding]) -> list[list[Finding]]:
    sightings = [
        _Sighting(index, report, frames)
        for index, finding in enumerate(findings)
        for report in finding.variants or (finding,)
        # Under injection, the failed call that is blamed tells bugs apart, wherever they end.
        if report.sanitizer in _FAMILIES and "blamed" not in report.details
        if (frames := _own_frames(report))
    ]
    members = [[index] for index in range(len(findings))]
    for one, other in (*_on_one_line(sightings), *_with_their_crashes(sightings)):
        if (kept := members[one]) is not (joined := members[other]):
            kept += joined
            for index in joined:
                members[index] = kept
    return [[findings[index] for index in same] for first, same in enumerate(members) if same[0] == first]


def _own_frames(report: Report) -> list[Frame]:
    frames = cycle(report) or [
        frame for stack in report.stacks[:1] for frame in stack.frames if is_own(frame)
    ]
    return [frame for frame in frames if frame.origin == "project"] or frames


def _on_one_line(sightings: Sequence[_Sighting]) -> Iterator[tuple[int, int]]:
    seen: dict[tuple[object, ...], dict[str, int]] = {}
    for owner, report, (frame, *_) in sorted(sightings, key=lambda one: bool(one.frames[0].function)):
        if frame.file and frame.line:
            path = _tidy(frame.file)
            line = _FAMILIES[report.sanitizer], report.injected is None, posixpath.basename(path), frame.line
            for scope in _scopes(report, frame):
                owners = seen.setdefault((line, scope), {})
                yield from ((other, owner) for known, other in owners.items() if _same_path(known, path))
                owners.setdefault(path, owner)
            if report.sanitizer == "address":
                unnamed = seen.get((line, "no stack"), {})
                yield from ((other, owner) for known, other in unnamed.items() if _same_path(known, path))


def _scopes(report: Report, frame: Frame) -> Iterator[object]:
    """Macros and templates put several functions on one line. So does a log of several builds, by chance."""
    if report.sanitizer == "undefined":
        yield "undefined"
    yield ("function", stable(frame.function)) if frame.function else "no stack"
    if frame.module:
        yield "module"


def _with_their_crashes(sightings: Sequence[_Sighting]) -> Iterator[tuple[int, int]]:
    crashes = [one for one in sightings if one.report.sanitizer == "address" and one.report.kind in _SIGNALS]
    for error in sightings if crashes else ():
        if error.report.sanitizer == "undefined":
            yield from ((crash.owner, error.owner) for crash in crashes if _follows(crash, error))


def _follows(crash: _Sighting, error: _Sighting) -> bool:
    """The compiler may move the access a few lines, and a bad pointer may be handed on before it is used."""
    cause, effect, site = error.report, crash.report, error.frames[0]
    if cause.injected != effect.injected:
        return False
    if cause.tests and effect.tests and set(cause.tests).isdisjoint(effect.tests):
        return False
    through_null = "near_null" in effect.details
    if "uninitialised" in cause.details and cause.kind in _BAD_POINTERS:
        is_fatal = effect.kind in ("segv", "bus") and not through_null
    else:
        is_fatal = effect.kind in _CRASHES.get(cause.kind, ()) and (cause.kind != "null" or through_null)
    if is_fatal and any(_same_function(frame, crash.frames[0]) for frame in error.frames[:2]):
        return True
    if is_fatal and not site.function:  # UBSan printed no stack
        return _lines_after(site, crash.frames[0]) in range(1, 6)
    return is_fatal and any(_lines_after(site, caller) == 0 for caller in crash.frames[1:3])


def _same_function(one: Frame, other: Frame) -> bool:
    return bool(one.function) and one.function == other.function and _same_file(one, other)


def _lines_after(first: Frame, second: Frame) -> int | None:
    return second.line - first.line if first.line and second.line and _same_file(first, second) else None


def _same_file(one: Frame, other: Frame) -> bool:
    return _same_path(_tidy(one.file or ""), _tidy(other.file or ""))


def _same_path(one: str, other: str) -> bool:
    """UBSan names a file as the compiler was given it, and a stack by its whole path."""
    return one.endswith(other) or other.endswith(one)


def _tidy(file: str) -> str:
    steps = posixpath.normpath(file.replace("\\", "/")).split("/")
    return "".join(f"/{step}" for step in steps if step not in ("", ".."))
