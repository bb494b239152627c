"""Why a report may be none of the project's to mend. Such a report is counted under `set_aside`."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise

from toolchain.findings.model import Report
from toolchain.record.model import Observation, Record
from toolchain.verdict import api_rules, cycles
from toolchain.verdict.attribution import during_import

INHERITED = "allocated before a fork: the parent's own check decides"
_FOUND_BY_THE_PROBE = {
    "owned": "a live Python object owns it, through memory that LeakSanitizer does not scan",
    "handle": "its address is held as a live Python int, a tagged pointer or an offset",
    "former-root": cycles.FORMER_ROOT,
    "immortal": "an immortal object, which CPython never frees, not even with its subinterpreter",
    "struct-sequence": "CPython's own: a cycle through a struct sequence, which its collector never sees",
}
_RAW_ALLOCATOR = re.compile(r"PyMem_Raw(M|C|Re)alloc")
_ANY_ALLOCATOR = re.compile(r"_?Py(Mem|Object)_\w*alloc")
_ORDERING_KINDS = ("data-race", "lock-order", "mutex", "thread-leak", "signal")


def has_project_frame(report: Report) -> bool:
    return any(frame.origin == "project" or frame.glue for stack in report.stacks for frame in stack.frames)


def _not_lost(seen: Observation, record: Record) -> str | None:
    return _FOUND_BY_THE_PROBE.get(seen.excuse) or (INHERITED if seen.inherited else None)


def _abandoned_lock(seen: Observation, record: Record) -> str | None:
    functions = (frame.function for stack in seen.report.stacks for frame in stack.frames)
    if (
        seen.report.kind == "leak"
        and "PyThread_allocate_lock" in functions
        and not has_project_frame(seen.report)
    ):
        return "a lock that CPython abandons, by design, in a forked process"
    return None


def _interpreter_leak(seen: Observation, record: Record) -> str | None:
    """An extension can lose an object that Python code made, or its contents, but neither is raw memory."""
    report = seen.report
    if report.kind != "leak" or report.object_type or not report.stacks:
        return None
    is_raw = False
    for frame, caller in pairwise(report.stacks[0].frames):
        if caller.origin not in {"interpreter", "sanitizer"}:
            return None
        if _RAW_ALLOCATOR.fullmatch(frame.function or ""):
            is_raw = not _ANY_ALLOCATOR.match(caller.function or "")
        if is_raw and (caller.function or "").startswith("_PyEval_Eval"):
            return "CPython's own: raw memory that it took for itself, in a call from Python code"
    return None


def _import_leak(seen: Observation, record: Record) -> str | None:
    if seen.report.kind != "leak" or not during_import(seen, record.description):
        return None
    if not has_project_frame(seen.report):
        return "a one-time allocation during an import"
    if record.description.fail_import_leaks:
        return None
    return "a one-time allocation during the project's import (--profile strict makes it fail)"


def _deliberate_abort(seen: Observation, record: Record) -> str | None:
    process = record.processes[seen.process]
    if seen.event != "abort" or process.runner or process.parent is None or record.description.command:
        return None
    turns = {attempt.outcome for attempt in record.attempts if attempt.test == seen.test}
    if "crashed" in turns:  # the child was the test itself
        return None
    if not has_project_frame(seen.report):
        return "a child process aborted, outside the project's code"
    if turns == {"passed"} and "assertion" not in seen.report.details:
        return "a child process aborted, and the test that started it passed"
    return None


def _race_elsewhere(seen: Observation, record: Record) -> str | None:
    report = seen.report
    is_about_order = report.sanitizer == "thread" and any(word in report.kind for word in _ORDERING_KINDS)
    if is_about_order and not _project_takes_part(report):
        return "within the interpreter or a dependency, with no code of the project on either side"
    return None


def _project_takes_part(report: Report) -> bool:
    """A project frame above Python code that it called does not count."""
    for stack in report.stacks:
        if stack.role != "thread-creation":
            for frame in stack.frames:
                if frame.origin == "project" or frame.glue:
                    return True
                if (frame.function or "").startswith("_PyEval_Eval"):
                    break
    return False


_EXCUSES: tuple[Callable[[Observation, Record], str | None], ...] = (
    _not_lost,
    _abandoned_lock,
    _import_leak,
    _interpreter_leak,
    _deliberate_abort,
    _race_elsewhere,
    api_rules.broken_elsewhere,
)


def excuse(seen: Observation, record: Record) -> str | None:
    return next(filter(None, (reason(seen, record) for reason in _EXCUSES)), None)
