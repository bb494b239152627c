"""A process that dies is explained by a finding of its own, and by nothing else."""

from __future__ import annotations

import signal
from collections.abc import Iterator

from toolchain.findings.model import Problem, Result
from toolchain.record import progress
from toolchain.record.model import Observation, Process, Record
from toolchain.verdict.adding import added
from toolchain.verdict.excuses import excuse

_REMEDY = "Look for exit, os._exit or a signal there. If memory ran out, try --profile fast."
_TIME_LIMITS = ("pytest_timeout",)  # modules that end the process when a test takes too long


def last_words(record: Record) -> dict[int, Observation]:
    """For each process that a finding or a hang ended, that report."""
    return {seen.process: seen for seen in record.observations if is_fatal(seen) and not excuse(seen, record)}


def is_fatal(seen: Observation) -> bool:
    report = seen.report
    is_crash = report.kind in ("segv", "bus", "fpe", "ill", "stack-overflow")
    return is_crash or (report.sanitizer in ("address", "runtime") and not seen.went_on)


def timed_out(record: Record) -> set[int]:
    hung = {seen.process for seen in record.observations if seen.event == "hang"}
    return hung | {number for number, one in record.processes.items() if one.left_through in _TIME_LIMITS}


def rule(record: Record, result: Result) -> Result:
    return added(result, _unexplained(record))


def _unexplained(record: Record) -> Iterator[Problem]:
    words = last_words(record)
    explained = words.keys() | timed_out(record)
    for number, process in record.processes.items():
        if _died(process) and number not in explained:
            yield _problem(_ending(process.status), process.place)
    for test, attempt in progress.endings(record).items():
        if attempt.outcome == "crashed" and not any(
            seen.test == test and record.processes[seen.process].parent == attempt.process
            for seen in words.values()
        ):
            yield _problem("died", test)


def _died(process: Process) -> bool:
    if process.status is not None and process.status < 0:
        return True
    # A pytest that only forks runners leaves without finishing; so does one that never got a session going.
    return (
        bool(process.runner)
        and process.finished is None
        and process.gave_up is None
        and not process.forks_runners
    )


def _problem(ending: str, place: str | None) -> Problem:
    message = f"A process {ending}{f' during {place}' if place else ''}, and no report says why."
    return Problem(code="unexplained-death", message=message, remedy=_REMEDY)


def _ending(status: int | None) -> str:
    if status is None:
        return "died"
    return f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
