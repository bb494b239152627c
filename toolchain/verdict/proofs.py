"""A sanitizer counts as checked only where the processes that held the project's code showed it at work."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.findings.model import Problem, Result
from toolchain.record import progress
from toolchain.record.model import Process, Record
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.deaths import is_fatal

_NAMES = {"address": "memory errors", "leak": "leaks", "thread": "races"}
_REMEDY = (
    "Look for PYTHONMALLOC, PYTHON_GIL, sanitizer options or an allocator hook in the command and the tests."
)


def rule(record: Record, result: Result) -> Result:
    result = added(result, _objections(record))
    checked = tuple(name for name in record.description.sanitizers if _was_checked(name, record))
    is_complete = all(run.complete for run in result.runs) and not result.problems
    if not checked:  # the other checks stand on the sanitizers
        result = with_run(result, checks=())
    return with_run(result, sanitizers=checked, complete=is_complete)


def _witnesses(record: Record) -> list[Process]:
    return [process for process in record.processes.values() if process.has_project]


def _is_main(process: Process) -> bool:
    """Not a child, whose options are its parent's business."""
    return bool(process.runner) or process.parent is None


def _was_checked(sanitizer: str, record: Record) -> bool:
    # UBSan is compiled in, and has no switch but the options that `_objections` looks at.
    shown_by = sanitizer if sanitizer in _NAMES else None
    witnesses = _witnesses(record)
    if any(_is_main(process) and shown_by in process.lapses for process in witnesses):
        return False
    return (
        any(shown_by is None or shown_by in process.proved for process in witnesses)
        or any(seen.report.sanitizer == sanitizer for seen in record.observations)
        or any(
            one.program and (sanitizer != "leak" or one.options.detects_leaks)
            for one in record.processes.values()
        )
        or progress.is_empty_shard(record)
    )


def _objections(record: Record) -> Iterator[Problem | str]:
    asked = record.description.sanitizers
    runtime = "thread" if "thread" in asked else "address"
    for process in record.processes.values():
        if process.has_project or process.program:
            yield from process.options.notes
            if process.options.suppressions and not process.options.overruled:
                message = f"A process hid reports, uncounted, with {some(process.options.suppressions)}."
                remedy = "Name that file in the suppressions setting instead."
                yield Problem(code="check-lapsed", message=message, remedy=remedy, decisive=False)
    for process in _witnesses(record):
        lapses = dict(process.lapses)
        if runtime not in process.proved:
            lapses.setdefault(runtime, "it never showed that the sanitizer was at work")
        if not process.options.detects_leaks:  # as the user asked, and as the notes say
            lapses.pop("leak", None)
        for sanitizer, how in lapses.items():
            if _is_main(process):
                message = f"A process was not checked for {_NAMES[sanitizer]}: {how}."
                yield Problem(code="check-lapsed", message=message, remedy=_REMEDY, decisive=False)
            else:
                yield f"not checked: {_NAMES[sanitizer]} in a child process, where {how}"
    if "leak" in asked:
        yield from _missed_leak_checks(record)


def _missed_leak_checks(record: Record) -> Iterator[Problem | str]:
    if tests := progress.unchecked_for_leaks(record):
        yield Problem(
            code="leaks-not-checked",
            message=f"The leak check missed {len(tests)} of the tests: {some(tests)}.",
            remedy="Their process ended before the check. Mend the crash, or use --profile no-leaks.",
            decisive=False,
        )
    witnesses, crashed = _witnesses(record), {seen.process for seen in record.observations if is_fatal(seen)}
    missed = [
        process
        for process in witnesses
        if not (process.runner or process.number in crashed or "leak" in {*process.proved, *process.lapses})
    ]
    mains = [process for process in witnesses if _is_main(process)]
    if mains and all(process in missed and (process.status or 0) >= 0 for process in mains):
        yield Problem(
            code="leaks-not-checked",
            message="The command ended without its leak check.",
            remedy="Look for exec, C's _exit or atexit._clear in it, or use --profile no-leaks.",
            decisive=False,
        )
    elif missed:
        what = "child processes" if all(process.parent for process in missed) else "processes"
        yield f"not checked for leaks: {len(missed)} {what} that were killed or replaced themselves"
