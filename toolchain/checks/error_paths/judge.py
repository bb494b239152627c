"""Turns what the failed calls led to into findings, and accounts for every site that was reached."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from toolchain.checks.error_paths import CHECK
from toolchain.checks.error_paths.faults import Failure, at_the_owner, broken_rule, folded, one_report
from toolchain.checks.error_paths.inside.events import NEED_AN_ARGUMENT, PASS, SitePlanned, Tried
from toolchain.checks.error_paths.owners import set_aside
from toolchain.checks.error_paths.sites import checking_frame, injected_at
from toolchain.findings.grouping.group import group, worst_first
from toolchain.findings.identity import identify
from toolchain.findings.model import ErrorPaths, Injected, Left, Problem, Report, Result
from toolchain.record.model import Observation, Record
from toolchain.symbols.source_files import SourceFiles
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.attribution import attributed, rerun_line
from toolchain.verdict.excuses import excuse
from toolchain.verdict.passes import machinery_failed

TURNED_AWAY = "an argument that would fail it was put in, and did not get that far"
NO_ARGUMENT = "its operand was no argument of a test's call, so no other could be put in"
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
    # The last two bits of a site's number are its cause, and a call that failed in one way is not left.
    ways = sorted(
        ((_why_left(site, attempts[number]), number) for number, site in sites.items()), reverse=True
    )
    states = {f"{number & ~3:x}": reason for reason, number in ways}
    left = Counter(filter(None, states.values()))
    counts = ErrorPaths(reached=len(states), failed=len(states) - left.total(), left=dict(left), sites=states)
    # The last attempt at a site is the one in a process of its own, if it needed one.
    failed = [
        (sites[number], done) for number in sites if (done := [t for t in attempts[number] if t.failed])
    ]
    result = _with_findings([(site, done[-1]) for site, done in failed], record, result)
    remarks: list[Problem | str] = [*_notes(failed, trials), *_problems(counts, record)]
    named = (
        Left(check=CHECK.name, name=_name(site, trials), reason=reason)
        for number, site in sites.items()
        if (reason := states[f"{number & ~3:x}"])
    )
    return added(replace(result, error_paths=counts, left=(*result.left, *dict.fromkeys(named))), remarks)


def _name(site: SitePlanned, trials: Record) -> str:
    injected = injected_at(site.call, site.cause, trials.stacks[str(site.site)].frames)
    return f"{injected.call} in {injected.function} at {_place(injected)}"


def survived(record: Record) -> list[tuple[SitePlanned, Tried, Injected]]:
    """The failures that the process lived through."""
    trials = record.passes.get(PASS, Record())
    sites = {site.site: site for site in trials.events(SitePlanned)}
    last = {tried.site: tried for tried in trials.events(Tried) if tried.failed}
    return [
        (sites[number], tried, _failure(sites[number], tried, trials).injected)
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
    if site.cause in NEED_AN_ARGUMENT:
        return TURNED_AWAY if attempts else NO_ARGUMENT
    return NOT_IN_A_FORK if all(tried.ending in {"hung", "died"} for tried in attempts) else NOT_AGAIN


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
    sources = SourceFiles(record.description.source_roots)
    judged: dict[object, tuple[Report, str | None]] = {}
    for site, tried in failed:
        observed = [seen for seen in by_process[tried.process] if seen.event != "hang"]
        if not tried.alone or any(seen.in_probe for seen in observed):
            continue
        reports = (attributed(seen, record) for seen in observed if not excuse(seen, trials))
        symptoms = [report for report in reports if identify(report) not in known]
        if symptoms := [*symptoms, *_broken_rules(tried, trials, is_explained=bool(observed))]:
            failure = _failure(site, tried, trials)
            failure = replace(failure, checker=checking_frame(site.call, failure.frames, sources))
            if tried.control:
                control = (attributed(seen, record) for seen in by_process[tried.control])
                more = _blocks(symptoms) - _blocks(control)
                failure = replace(failure, leaks_anyway=frozenset(_blocks(symptoms).keys() - more.keys()))
            report, reason = one_report(symptoms, failure)
            rerun = rerun_line(tried.test, record, "--fail-at", _place(failure.injected))
            # Of two ways to fail one call that come to the same, the later takes less.
            judged[site.site & ~3, identify(report)] = (
                replace(report, tests=(tried.test,), phases=(), reproduce=rerun),
                reason,
            )
    own = [report for report, reason in judged.values() if not reason]
    findings = worst_first([*result.findings, *map(at_the_owner, group(folded(own)))])
    excused = ((report, reason) for report, reason in judged.values() if reason)
    return set_aside(replace(result, findings=findings), excused)


def _blocks(reports: Iterable[Report]) -> Counter[str]:
    return sum((Counter({identify(report): report.count}) for report in reports), Counter())


def _broken_rules(tried: Tried, trials: Record, *, is_explained: bool) -> Iterator[Report]:
    if tried.panic_at:
        panic = broken_rule("panic", trials.stacks[tried.panic_at].frames)
        said = tried.panic_message.partition("PyErr {")[0].partition("\n")[0].rstrip(": ")
        yield replace(panic, message=f'{panic.message} It said "{said}".') if said else panic
    elif tried.complaint:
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
