"""Says when a test may have failed only because it ran under a sanitizer."""

from __future__ import annotations

import re

from toolchain.findings.model import Result
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.verdict.adding import added, some

_MEASURES_MEMORY = re.compile(
    r"ru_maxrss|getrusage|memory_(full_)?info|/proc/self/stat(m|us)|Vm(RSS|Size|HWM)|getallocatedblocks"
    r"|(?<![a-z])([ru]ss|memory_?usage|mem_?usage)(?![a-z])",
    re.IGNORECASE,
)


def rule(record: Record, result: Result) -> Result:
    tests = [test for test, one in progress.endings(record).items() if _MEASURES_MEMORY.search(one.failure)]
    if not tests or "address" not in record.description.sanitizers:
        return result
    hint = (
        f"{some(tests)} failed while measuring memory, which ASan inflates by keeping freed blocks in quarantine; "
        "leave such tests out with --deselect, as the leak check does their job"
    )
    return added(result, [hint])
