"""A rule about Python's allocators that is broken with no code of the project in sight is not the project's to mend."""

from __future__ import annotations

from itertools import takewhile

from toolchain.record.model import Observation, Record

_KINDS = ("allocator-without-gil", "wrong-allocator-family")


def broken_elsewhere(seen: Observation, record: Record) -> str | None:
    if seen.report.kind not in _KINDS:
        return None
    for stack in seen.report.stacks:
        # A project frame above Python code that it called does not count.
        frames = takewhile(lambda frame: not (frame.function or "").startswith("_PyEval_Eval"), stack.frames)
        if any(frame.origin == "project" for frame in frames):
            return None
    return "within the interpreter or a dependency, with no code of the project on the way"
