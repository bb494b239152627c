"""Whose a race is. The project answers only for an access of its own."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolchain.findings.model import Frame, Report, Stack

ELSEWHERE = "both accesses are CPython's or a dependency's own"
IN_BINDING = "the accesses are a binding library's own"

_SIGNALS = ("segv", "bus", "fpe", "ill", "trap", "abrt", "stack-overflow")
_SIDES = ("access", "previous-access")
# Functions of CPython that take no lock: they work on the caller's memory, or the caller must lock their argument.
_CALLER_LOCKS = re.compile(
    r"PyDict_Next|_PySet_NextEntry|PyList_GetItem|PyByteArray_AsString|PyTuple_SetItem|PyOS_v?snprintf"
    r"|PyArg_Parse(Tuple(AndKeywords)?)?|PyUnicode_Append\w*|PyBytes_Concat\w*|_Py(Bytes|Tuple)_Resize"
    r"|_?Py(Unicode|Bytes)Writer_\w+|PyMem_Raw(Realloc|Free)"
)
# Inline functions that read what CPython fills in later, on objects that are meant to be immutable.
_CPYTHONS_FIELDS = re.compile(r"_?PyUnicode_\w+|PyType_\w+|_?PyObject_TypeCheck|_?Py_(IS_)?TYPE")


def sides(report: Report) -> list[Stack]:
    return [stack for stack in report.stacks if stack.role in _SIDES]


def is_race(report: Report) -> bool:
    return len(sides(report)) == 2


def is_crash(report: Report) -> bool:
    return report.sanitizer != "thread" or report.kind in _SIGNALS


def excuse(report: Report) -> str | None:
    if not is_race(report):
        callers = (_split(stack)[1] for stack in report.stacks[:1])
        return IN_BINDING if any(caller and caller.glue for caller in callers) else None
    if any(map(own_access, sides(report))):
        return None
    callers = (_split(stack)[1] for stack in sides(report))
    return IN_BINDING if any(caller and caller.glue for caller in callers) else ELSEWHERE


def own_access(stack: Stack) -> Frame | None:
    """The project's frame, if it made this access itself and not through code that does its own locking."""
    called, caller = _split(stack)
    if caller is None or caller.glue:
        return None
    if called and _CPYTHONS_FIELDS.fullmatch(called[-1].function or ""):
        return None
    # Headers, templates and crates are compiled into the project's module.
    outside = [frame for frame in called if frame.module != caller.module]
    if not outside or _CALLER_LOCKS.fullmatch(outside[-1].function or ""):
        return caller
    return None


def _split(stack: Stack) -> tuple[Sequence[Frame], Frame | None]:
    """The first frame that is the project's or its binding library's, and what that had called."""
    frames = [frame for frame in stack.frames if frame.origin != "sanitizer"]
    for index, frame in enumerate(frames):
        if frame.origin == "project" or frame.glue:
            return frames[:index], frame
    return frames, None
