"""Each step must end, and a status other than 0 stands unless the process that gave it has a finding to show."""

from __future__ import annotations

import signal
from collections.abc import Iterator

from toolchain.findings.model import Problem, Result
from toolchain.recipe.managed import SANITIZER_STATUS
from toolchain.record import progress
from toolchain.record.model import Process, Record
from toolchain.verdict.adding import added, with_run
from toolchain.verdict.deaths import last_words
from toolchain.verdict.tests import nothing_ran

NEVER_BEGAN = Problem(
    code="unfinished-run",
    message="The last run failed, or was stopped, before its tests began.",
    remedy="Run it again.",
)
CUT_SHORT = Problem(code="unfinished-run", message="The run was cut short.", remedy="Run it again.")
_TESTS_FAILED, _INTERRUPTED, _NO_TESTS = 1, 2, 5  # pytest's statuses
_SIGNAL_OF = {"abort": signal.SIGABRT, "hang": signal.SIGKILL}


def rule(record: Record, result: Result) -> Result:
    failures = (
        step.status
        for index, step in enumerate(record.steps)
        if step.status and not _is_explained(index, record, result)
    )
    return with_run(added(result, _problems(record)), status=next(failures, 0))


def _problems(record: Record) -> Iterator[Problem]:
    for index, step in enumerate(record.steps):
        if step.status is None:
            yield CUT_SHORT
        elif step.phase and not any(one.program and one.step == index for one in record.processes.values()):
            yield Problem(
                code="nothing-instrumented",
                message=f"The {step.phase} ran no program that this build made.",
                remedy="Have the build make them. CMake and Meson build in $SANENV_BUILD_DIR.",
            )


def _is_explained(index: int, record: Record, result: Result) -> bool:
    status = record.steps[index].status
    processes = [process for process in record.processes.values() if process.step == index]
    words = last_words(record)
    for process in processes:
        if process.runner and not process.is_worker and process.finished == status:
            return _runner_has_a_cause(process, record, result)
        if process.number in words and (process.parent is None or process.runner):
            number = _SIGNAL_OF.get(words[process.number].event)
            if status in ((-number, 128 + number) if number else (SANITIZER_STATUS,)):
                return True
    # ctest and its like have a status of their own for "a program failed".
    programs = [process for process in processes if process.program and process.parent is None]
    reported = {seen.process for seen in record.observations}
    return any(one.number in reported for one in programs) and all(
        one.status == 0 or one.number in reported for one in programs
    )


def _runner_has_a_cause(runner: Process, record: Record, result: Result) -> bool:
    if runner.finished == _TESTS_FAILED:
        return bool(result.tests.failed or result.tests.crashed)
    if runner.finished == _NO_TESTS:
        return progress.is_empty_shard(record) or nothing_ran(record)
    return runner.finished == _INTERRUPTED and bool(progress.fatal_collectors(record))
