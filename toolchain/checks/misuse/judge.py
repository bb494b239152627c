"""Turns what the scripts showed into findings, and accounts for every callable."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.checks.calls.causes import one_per_cause
from toolchain.checks.calls.findings import Shown, accounted, shown, with_findings
from toolchain.checks.misuse.inside.events import BARE_IN_PYBIND11, PASS, Explored, Planned, Suspect
from toolchain.findings.model import Problem, Result
from toolchain.probe.trials.events import Uncontained
from toolchain.record.model import Record
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.passes import machinery_failed

NOT_TRIED = "the pass ended before its turn"
_PYBIND11 = "pybind11 lets a method run on an object that __new__ alone has made; no code of the project can prevent it"


def rule(record: Record, result: Result) -> Result:
    own = record.passes.get(PASS, Record())
    plan = next(own.events(Planned), None)
    scripts = shown(record, PASS)
    result = with_findings(record, result, one_per_cause(scripts, record, _excuse))
    if plan is None:
        if PASS not in record.description.checks:
            return result
        checks = tuple(check for check in record.description.checks if check != PASS)
        return added(with_run(result, checks=checks), ["no call was varied: only `sanenv test` does that"])
    jobs = list(own.events(Explored))
    left = {name: reason for job in jobs for name, reason in job.left.items()}
    tried = {name for job in jobs for name in job.tried}.intersection(plan.callables) - left.keys()
    left = dict.fromkeys(set(plan.callables) - tried, NOT_TRIED) | left | plan.left
    result = added(result, _remarks(plan, jobs, own, scripts))
    if not tried:
        result = with_run(result, checks=tuple(check for check in record.description.checks if check != PASS))
    return accounted(result, PASS, len(tried) + len(left), len(tried), sum(job.calls for job in jobs), left)


def _excuse(one: Shown) -> str | None:
    return _PYBIND11 if one.script.details.get("cause") == BARE_IN_PYBIND11 else None


def _remarks(
    plan: Planned, jobs: list[Explored], own: Record, scripts: list[Shown]
) -> Iterator[Problem | str]:
    if len(jobs) < plan.jobs and all(one.went_on for one in own.events(Uncontained)):
        yield machinery_failed(PASS, "ended before each call had its turn.")
    for lapse in {job.lapse for job in jobs} - {""}:
        yield machinery_failed(PASS, f"could not check for leaks: {lapse}.")
    if plan.recorder_failures:
        yield f"some of the tests' calls could not be recorded: {some(plan.recorder_failures)}"
    explained = {one.script.callable for one in scripts if one.reports}
    if exits := sorted({name for job in jobs for name in job.exits} - explained):
        yield f"not counted, since no report came with it: a made-up call of {some(exits)} ended the process"
    starved = {one.callable for one in own.events(Suspect) if one.was_starved} - explained
    if starved:
        yield f"not counted, since it dies only when memory is refused (see --error-paths): {some(sorted(starved))}"
    unsteady = {name for job in jobs for name in job.unsteady} | {
        one.script.callable for one in scripts if not one.reports
    }
    if unsteady := unsteady - explained - starved:
        yield f"not counted, since it went wrong among other made-up calls but not by itself: {some(sorted(unsteady))}"
