"""Each report becomes a finding, a hang, or something set aside with its reason."""

from __future__ import annotations

from collections import defaultdict

from msgspec.structs import replace

from toolchain.findings.grouping.group import group
from toolchain.findings.identity import identify
from toolchain.findings.model import Report, Result
from toolchain.record.model import Observation, Record
from toolchain.verdict.attribution import attributed
from toolchain.verdict.excuses import INHERITED, excuse


def rule(record: Record, result: Result) -> Result:
    hangs: list[Report] = []
    by_reason: defaultdict[str | None, list[Report]] = defaultdict(list)
    for seen in _without_repeats(record):
        report = attributed(seen, record)
        if seen.event == "hang":
            message = f"no end after {record.description.timeout:g} s"
            hangs.append(replace(report, kind="timeout", message=message, details={}))
        else:
            by_reason[excuse(seen, record)].append(report)
    if inherited := by_reason.pop(INHERITED, []):
        counted = {identify(report) for reports in by_reason.values() for report in reports}
        by_reason[INHERITED] = [report for report in inherited if identify(report) not in counted]
    findings = group(by_reason.pop(None, []))
    set_aside = (
        replace(one, reason=reason) for reason, reports in by_reason.items() for one in group(reports)
    )
    return replace(result, findings=findings, set_aside=tuple(set_aside), hangs=group(hangs))


def _without_repeats(record: Record) -> list[Observation]:
    """The second run, for leaks, meets the first one's other faults again; those are counted already."""
    second_runs = {process.pid for process in record.processes.values() if process.second_run}
    if not second_runs:
        return list(record.observations)

    def is_second(seen: Observation) -> bool:
        return (seen.context.pid if seen.context else record.processes[seen.process].pid) in second_runs

    def key(seen: Observation) -> tuple[str, object]:
        context = seen.context
        return identify(seen.report), (context.test, context.phase, context.during) if context else None

    first = {key(one) for one in record.observations if not (is_second(one) or one.inherited or one.excuse)}
    return [one for one in record.observations if not is_second(one) or key(one) not in first]
