"""Says when a test may have failed only because it ran under a sanitizer."""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolchain.findings.model import Result
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.verdict.adding import added, some

_MEASURES_MEMORY = re.compile(
    r"ru_maxrss|getrusage|memory_(full_)?info|/proc/self/stat(m|us)|Vm(RSS|Size|HWM)|getallocatedblocks"
    r"|(?<![a-z])([ru]ss|memory_?usage|mem_?usage)(?![a-z])",
    re.IGNORECASE,
)
_TOO_SLOW = re.compile(r"^E +(Failed: Timeout \(?>|hypothesis\.errors\.DeadlineExceeded)", re.MULTILINE)


def rule(record: Record, result: Result) -> Result:
    return added(result, _hints(record))


def _hints(record: Record) -> Iterator[str]:
    def failed_with(sign: re.Pattern[str]) -> list[str]:
        return [test for test, one in progress.endings(record).items() if sign.search(one.failure)]

    if "address" in record.description.sanitizers and (tests := failed_with(_MEASURES_MEMORY)):
        yield (
            f"{some(tests)} failed while measuring memory, which ASan inflates by keeping freed blocks in "
            "quarantine; leave such tests out with --deselect, as the leak check does their job"
        )
    if tests := failed_with(_TOO_SLOW):
        yield (
            f"{some(tests)} ran into the project's own time limit, and code is several times slower under a "
            "sanitizer; raise that limit, or leave such tests out with --deselect"
        )
