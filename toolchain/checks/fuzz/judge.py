"""Adds what the reproducers showed, and accounts for every target and for every fault that the search met."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.checks.calls.causes import one_per_cause
from toolchain.checks.calls.findings import accounted, shown, with_findings
from toolchain.checks.fuzz import FUZZ
from toolchain.checks.fuzz.inside import events
from toolchain.findings.model import Problem, Result
from toolchain.probe.trials.events import Uncontained
from toolchain.record.model import Record
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.passes import machinery_failed

NO_TIME = "the time ran out before its turn"


def rule(record: Record, result: Result) -> Result:
    result = with_findings(record, result, one_per_cause(shown(record, FUZZ.key), record))
    own = record.passes.get(events.PASS, Record())
    if (plan := next(own.events(events.Planned), None)) is None:
        return _unclaimed(result)
    rounds = list(own.events(events.Round))
    tried = {plan.callables[one.target] for one in rounds if one.is_search}
    tried |= {plan.callables[one.target] for one in own.events(events.FaultMet) if one.reason != events.HUNG}
    reasons = {plan.callables[one.target]: one.reason for one in own.events(events.HarnessLeft) if one.reason}
    left = plan.left | {name: reasons.get(name, NO_TIME) for name in plan.callables if name not in tried}
    result = added(result, [*plan.notes, *_mishaps(plan, own), *_unconfirmed(plan, own, record)])
    result = result if tried else _unclaimed(result)
    return accounted(
        result, FUZZ.key, len(tried | left.keys()), len(tried), sum(one.calls for one in rounds), left
    )


def _unclaimed(result: Result) -> Result:
    words = (word for run in result.runs for word in run.checks if word != FUZZ.key)
    return with_run(result, checks=tuple(words))


def _mishaps(plan: events.Planned, own: Record) -> Iterator[Problem]:
    is_refused = any(not one.went_on for one in own.events(Uncontained))
    if sum(1 for _ in own.events(events.JobEnded)) < plan.jobs and not is_refused:
        yield machinery_failed(events.PASS, "ended before its time.")


def _unconfirmed(plan: events.Planned, own: Record, record: Record) -> Iterator[Problem | str]:
    met = list(own.events(events.FaultMet))
    if slow := sorted({plan.callables[one.target] for one in met if one.reason == events.HUNG}):
        yield f"some fuzzed calls were ended after a second, or at 2 GB, which is no finding: {some(slow)}"
    faults = [one for one in met if one.reason != events.HUNG]
    shrunk = list(record.passes.get(events.SHRINKING_PASS, Record()).events(events.FaultShrunk))
    if len(shrunk) < len(faults):
        yield machinery_failed(events.SHRINKING_PASS, "ended before each input had run alone.")
    unshown = [faults[one.number] for one in shrunk if not one.lines and not one.is_repeat]
    if growing := sorted({plan.callables[one.target] for one in unshown if one.reason == events.LEAKED}):
        yield f"some fuzzed calls kept memory that stays reachable, which is no leak: {some(growing)}"
    if files := sorted({one.stored for one in unshown if one.reason != events.LEAKED}):
        yield f"went wrong in the search, but not alone, or only for want of memory: {some(files)}"
    if silent := [one.script.path for one in shown(record, FUZZ.key) if not one.reports]:
        yield f"went wrong alone, but showed nothing in a new process: {some(silent)}"
