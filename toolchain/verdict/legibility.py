"""All that the processes had to say must have been written, and must be readable."""

from __future__ import annotations

import os
from collections.abc import Iterator

from toolchain.findings.model import Problem, Result
from toolchain.record.model import Record
from toolchain.verdict.adding import added


def rule(record: Record, result: Result) -> Result:
    return added(result, [*_problems(record), *record.damage, *record.remarks])


def _problems(record: Record) -> Iterator[Problem]:
    for process in record.processes.values():
        if process.probe_failure:
            message = f"A process could not finish its checks: {process.probe_failure}"
            remedy = "Check the free space, and the limits that the tests leave a process with."
            yield Problem(code="probe-failed", message=message, remedy=remedy)
    with_lines = {os.path.basename(one.path) for one in record.modules if one.is_own and one.has_lines}
    frames = [
        frame
        for seen in record.observations
        for stack in seen.report.stacks
        for frame in stack.frames
        if frame.module in with_lines
    ]
    if frames and not any(frame.function for frame in frames):
        message = "The reports have no function names: the symbolizer is missing or failed."
        yield Problem(code="no-symbolizer", message=message, remedy="Run `sanenv doctor`.")
