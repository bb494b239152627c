from __future__ import annotations

from collections.abc import Sequence

from toolchain.checks.calls.findings import mishaps
from toolchain.checks.work import Again, Work
from toolchain.findings.model import Finding, Result
from toolchain.record.model import Record
from toolchain.verdict.adding import added

_TESTS_IN_A_RERUN = 3


class VariesCalls(Work):
    """The base of a check whose findings have reproducers. Its `judge` must do without its own pass, as in a rerun."""

    def again(self, finding: Finding) -> Sequence[Again]:
        return [Again({}, finding.tests[:_TESTS_IN_A_RERUN], runs_scripts=True)]


class _Calls(Work):
    def judge(self, record: Record, result: Result) -> Result:
        return added(result, mishaps(record))


WORK = _Calls()
