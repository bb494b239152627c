"""Turns what the failed calls led to into findings, and accounts for every site that was reached."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from toolchain.checks.error_paths import CHECK
from toolchain.checks.error_paths.faults import Failure, at_the_owner, broken_rule, folded, one_report
from toolchain.checks.error_paths.inside.events import PASS, Argument, SitePlanned, Tried
from toolchain.checks.error_paths.sites import injected_at
from toolchain.findings.grouping.group import group, worst_first
from toolchain.findings.identity import identify
from toolchain.findings.model import ErrorPaths, Injected, Left, Problem, Report, Result
from toolchain.record.model import Observation, Record
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.attribution import attributed, rerun_line
from toolchain.verdict.excuses import excuse
from toolchain.verdict.passes import machinery_failed

BUILT_IN = "given only built-in values, with which it cannot fail"
NOT_AGAIN = "not reached when its test ran by itself"
NOT_IN_A_FORK = "its test hung or died in a forked process, before the call"
NOT_COLLECTED = "its test was not collected a second time"
NOT_TRIED = "the pass ended before its turn"
MISHAPS = (NOT_IN_A_FORK, NOT_COLLECTED, NOT_TRIED)


def rule(record: Record, result: Result) -> Result:
    trials = record.passes.get(PASS)
    if trials is None:
        if CHECK.name not in record.description.checks:
            return result
        checks = tuple(check for check in record.description.checks if check != CHECK.name)
        return added(
            with_run(result, checks=checks), ["no call was made to fail: only `sanenv test` does that"]
        )
    sites = {site.site: site for site in trials.events(SitePlanned)}
    attempts: defaultdict[int, list[Tried]] = defaultdict(list)
    for tried in trials.events(Tried):
        attempts[tried.site].append(tried)
    states = {f"{number:x}": _why_left(site, attempts[number]) for number, site in sites.items()}
    left = Counter(filter(None, states.values()))
    counts = ErrorPaths(reached=len(sites), failed=len(sites) - left.total(), left=dict(left), sites=states)
    # The last attempt at a site is the one in a process of its own, if it needed one.
    failed = [
        (sites[number], done) for number in sites if (done := [t for t in attempts[number] if t.failed])
    ]
    result = _with_findings([(site, done[-1]) for site, done in failed], record, result)
    remarks: list[Problem | str] = [*_notes(failed, trials), *_problems(counts, record)]
    named = (
        Left(check=CHECK.name, name=_name(site, trials), reason=reason)
        for number, site in sites.items()
        if (reason := states[f"{number:x}"])
    )
    return added(replace(result, error_paths=counts, left=(*result.left, *dict.fromkeys(named))), remarks)


def _name(site: SitePlanned, trials: Record) -> str:
    injected = injected_at(site.call, site.cause, trials.stacks[str(site.site)].frames)
    return f"{injected.call} in {injected.function} at {_place(injected)}"


def survived(record: Record) -> list[tuple[int, str, Argument | None, str, Injected]]:
    """The failures that the process lived through: site, test, argument to replace, call, and how to show it."""
    trials = record.passes.get(PASS, Record())
    sites = {site.site: site for site in trials.events(SitePlanned)}
    last = {tried.site: tried for tried in trials.events(Tried) if tried.failed}
    return [
        (
            number,
            tried.test,
            tried.argument,
            sites[number].call,
            _failure(sites[number], tried, trials).injected,
        )
        for number, tried in last.items()
        if tried.ending in {"passed", "raised"}
    ]


def _why_left(site: SitePlanned, attempts: Sequence[Tried]) -> str:
    if any(tried.failed for tried in attempts):
        return ""
    if site.has_test and not attempts:
        return NOT_TRIED
    if attempts and all(tried.ending == "missing" for tried in attempts):
        return NOT_COLLECTED
    if site.cause != "operand" and all(tried.ending in {"hung", "died"} for tried in attempts):
        return NOT_IN_A_FORK
    return BUILT_IN if site.cause == "operand" else NOT_AGAIN


def _failure(site: SitePlanned, tried: Tried, trials: Record) -> Failure:
    frames = trials.stacks[str(site.site)].frames
    return Failure(injected_at(site.call, site.cause, frames), frames, ended_test=tried.ending != "passed")


def _with_findings(failed: Iterable[tuple[SitePlanned, Tried]], record: Record, result: Result) -> Result:
    trials = record.passes[PASS]
    known = {id_ for one in (*result.findings, *result.set_aside) for id_ in (one.id, *one.aliases)}
    known |= {identify(seen.report) for seen in record.observations}
    by_process: defaultdict[int, list[Observation]] = defaultdict(list)
    for seen in trials.observations:
        by_process[seen.process].append(seen)
    by_reason: defaultdict[str | None, list[Report]] = defaultdict(list)
    for site, tried in failed:
        if not tried.alone:
            continue
        observed = [seen for seen in by_process[tried.process] if seen.event != "hang"]
        reports = (attributed(seen, record) for seen in observed if not excuse(seen, trials))
        symptoms = [report for report in reports if identify(report) not in known]
        if symptoms := [*symptoms, *_broken_rules(tried, trials, is_explained=bool(observed))]:
            failure = _failure(site, tried, trials)
            report, reason = one_report(symptoms, failure)
            rerun = rerun_line(tried.test, record, "--fail-at", _place(failure.injected))
            by_reason[reason].append(replace(report, tests=(tried.test,), phases=(), reproduce=rerun))
    findings = [at_the_owner(one) for one in group(folded(by_reason.pop(None, [])))]
    set_aside = (
        replace(one, reason=reason) for reason, reports in by_reason.items() for one in group(reports)
    )
    return replace(
        result, findings=worst_first([*result.findings, *findings]), set_aside=(*result.set_aside, *set_aside)
    )


def _broken_rules(tried: Tried, trials: Record, *, is_explained: bool) -> Iterator[Report]:
    if tried.complaint:
        yield broken_rule(tried.complaint)
    if tried.open_view:
        yield broken_rule("unreleased-buffer", trials.stacks[tried.open_view].frames)
    if tried.ending == "died" and not is_explained:
        yield replace(broken_rule("exit"), details={"status": tried.status})


def _place(injected: Injected) -> str:
    return f"{injected.file}:{injected.line}"


def _notes(failed: Sequence[tuple[SitePlanned, list[Tried]]], trials: Record) -> Iterator[str]:
    noisy = {seen.process for seen in trials.observations}
    unsteady, unchecked = [], []
    for site, (first, *others) in failed:
        last, injected = (others or [first])[-1], _failure(site, first, trials).injected
        if last.ending == "hung":
            yield f"{last.test} hung once {injected.call} had failed at {_place(injected)}, and was ended"
        elif last.alone and last.leaks_unsettled:
            unchecked.append(_place(injected))
        elif (first.suspect or first.leaks_unsettled or first.ending == "died") and not (
            last.alone and (last.suspect or last.ending == "died" or last.process in noisy)
        ):
            unsteady.append(_place(injected))
    if unchecked:
        yield f"not checked for leaks: the failures at {some(list(dict.fromkeys(unchecked)))}"
    if unsteady:
        places = some(list(dict.fromkeys(unsteady)))
        yield f"not counted, since it went wrong only after other failures and not by itself: the failure at {places}"


def _problems(counts: ErrorPaths, record: Record) -> Iterator[Problem]:
    trials = record.passes[PASS]
    is_empty_shard = record.description.shard and not record.attempts
    if NOT_TRIED in counts.left or any(step.status is None for step in trials.steps):
        yield machinery_failed(PASS, "ended before each call had its turn.")
    elif not counts.failed and not is_empty_shard:
        if CHECK.name in record.description.checks:
            message = "No call was made to fail: no test reached one that can."
            remedy = "Only calls in pytest's own process count, and not those made during an import."
        else:
            message = "No call was made to fail: no test reached one that can on the line given to --fail-at."
            remedy = "Give the file and line of the call as they are now, and a test that reaches it."
        yield Problem(code="no-call-failed", message=message, remedy=remedy, decisive=False)
