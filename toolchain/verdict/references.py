"""Adds what the audit of references found, and says which tests it could not audit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from toolchain.findings import checks
from toolchain.findings.group import combine, group, worst_first
from toolchain.findings.identity import identify, place
from toolchain.findings.model import Finding, Injected, Problem, Report, Result
from toolchain.probe.checks.references_events import Audited, Breach, Miscount
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.record.references import PASS, is_placeless_leak
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.attribution import rerun_line
from toolchain.verdict.references_wording import breach_words, miscount_details, miscount_message

_ELSEWHERE = "no line of the project's native code explains it: the count is a dependency's or a test's doing"
_GENERATED = "a fault of Cython's own runtime code, which the project cannot mend"
_BINDING = "a binding library left its own failed call unchecked, which the project cannot mend"
_REPEATED = "it happened only when the audit of references ran the test again"
_FINDS_THE_LINE = (
    "Python code made this object, and native code kept a reference too many. "
    "`sanenv test --references` finds the line of C that took it."
)


def rule(record: Record, result: Result) -> Result:
    if checks.REFERENCES not in record.description.checks:
        return replace(result, findings=tuple(map(_with_hint, result.findings)))
    audit = record.passes.get(PASS, Record())
    ended = list(audit.events(Audited))
    if (
        ended
        and all(event.elsewhere and not event.outcomes for event in ended)
        and not _missed(record, audit)
    ):
        result = added(result, [replace(_nothing_audited(record), code="nothing-to-audit")])
    elif not any(event.outcomes for event in ended):
        ran = tuple(
            name for name in record.description.checks if name not in (checks.REFERENCES, checks.DEEP)
        )
        result = with_run(added(result, [_nothing_audited(record)]), checks=ran)
    else:
        result = added(result, _gaps(record, audit))
    leaks = [finding for finding in result.findings if is_placeless_leak(finding) and not finding.injected]
    reports = [*miscounts(record, audit, {}, leaks), *breaches(record, audit, {})]
    known = {alias for one in (*result.findings, *result.set_aside) for alias in (one.id, *one.aliases)}
    crashes = group(report for report in _crashes(audit) if identify(report) not in known)
    result = replace(
        result,
        findings=tuple(rest for finding in result.findings if (rest := _unexplained(finding, reports))),
        set_aside=(*result.set_aside, *(replace(one, reason=_REPEATED) for one in crashes)),
    )
    return with_reports(result, reports)


def with_reports(result: Result, reports: Iterable[Report]) -> Result:
    by_reason: defaultdict[str | None, list[Report]] = defaultdict(list)
    for report in reports:
        by_reason[_excuse(report)].append(report)
    by_id: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in (*result.findings, *group(by_reason.pop(None, []))):
        by_id[finding.id].append(finding)
    set_aside = (
        replace(one, reason=reason) for reason, excused in by_reason.items() for one in group(excused)
    )
    return replace(
        result, findings=worst_first(map(combine, by_id.values())), set_aside=(*result.set_aside, *set_aside)
    )


def _with_hint(finding: Finding) -> Finding:
    if not is_placeless_leak(finding) or (place(finding) and finding.function) or finding.injected:
        return finding
    return replace(finding, details={"hint": _FINDS_THE_LINE, **finding.details})


def _nothing_audited(record: Record) -> Problem:
    if PASS in record.passes:
        remedy = f"It needs tests that call the extension and can run twice. See passes/{PASS}/logs."
    else:
        remedy = "It needs `sanenv test`, and an ASan recipe that is not free-threaded."
    return Problem(code="not-audited", message="--references audited no test.", remedy=remedy, decisive=False)


def _missed(record: Record, audit: Record) -> list[str]:
    events = list(audit.events(Audited))
    outcomes = {test: outcome for event in events for test, outcome in event.outcomes.items()}
    elsewhere = {test for event in events for test in event.elsewhere}
    return [
        test
        for test, ending in progress.endings(record).items()
        if ending.entered and ending.outcome != "skipped" and test not in elsewhere
        if test not in outcomes or (ending.outcome == "passed" and outcomes[test] != "passed")
    ]


def _gaps(record: Record, audit: Record) -> Iterator[str]:
    events = list(audit.events(Audited))
    elsewhere = {test for event in events for test in event.elsewhere}
    if missed := _missed(record, audit):
        yield f"references not audited in {len(missed)} of the tests, which cannot be run twice: {some(missed)}"
    if elsewhere:
        yield f"{len(elsewhere)} of the tests call no native code of the project in pytest's process, so have no audit"
    if untraced := sum(event.untraced for event in events):
        yield f"the counts of {untraced} more objects drifted, and were too many to trace"


def miscounts(
    record: Record, audit: Record, sites: dict[int, Injected], leaks: list[Finding]
) -> Iterator[Report]:
    for miscount in audit.events(Miscount):
        stacks = (audit.stacks[miscount.calls_key],) if miscount.calls_key else ()
        object_type, aliases = miscount.object_type, tuple[str, ...]()
        if miscount.evidence == "leak":
            leak = next((one for one in leaks if _is_about(miscount, one)), None)
            if leak is None:  # it lives on, in good hands
                continue
            object_type, aliases = leak.object_type or "", (leak.id, *leak.aliases)
        yield Report(
            sanitizer="python",
            kind="surplus-reference" if miscount.amount > 0 else "missing-reference",
            message=miscount_message(miscount, object_type),
            stacks=stacks,
            tests=miscount.tests,
            phases=("import",) if miscount.deed not in ("", "traversed") and not miscount.tests else (),
            object_type=object_type,
            reproduce=rerun_line(next(iter(miscount.tests), None), record),
            details=miscount_details(miscount),
            injected=sites.get(miscount.site),
            aliases=aliases,
        )


def _is_about(miscount: Miscount, leak: Finding) -> bool:
    same_type = miscount.object_type.rpartition(".")[2] == (leak.object_type or "").rpartition(".")[2]
    return same_type and (
        not leak.tests or bool(leak.phases) or not set(leak.tests).isdisjoint(miscount.tests)
    )


def _unexplained(finding: Finding, reports: list[Report]) -> Finding | None:
    """What is left of a leak that is known by type alone, once the tests whose line was found are taken out."""
    explained = {test for report in reports if finding.id in report.aliases for test in report.tests}
    if not explained:
        return finding
    tests = tuple(test for test in finding.tests if test not in explained)
    return replace(finding, tests=tests, variants=()) if tests else None


def breaches(record: Record, audit: Record, sites: dict[int, Injected]) -> Iterator[Report]:
    for breach in audit.events(Breach):
        kind, message, details = breach_words(breach)
        yield Report(
            sanitizer="python",
            kind=kind,
            message=message,
            stacks=(audit.stacks[breach.calls_key],),
            tests=(breach.test,),
            reproduce=rerun_line(breach.test, record),
            details=details,
            injected=sites.get(breach.site),
        )


def _excuse(report: Report) -> str | None:
    frames = [frame for stack in report.stacks for frame in stack.frames if frame.origin == "project"]
    if not report.stacks:
        return _ELSEWHERE
    if _is_the_binding_s(report):
        return _BINDING
    names = [frame.raw_function or frame.function or "" for frame in frames]
    return _GENERATED if names and all(name.startswith("__Pyx_") for name in names) else None


def _is_the_binding_s(report: Report) -> bool:
    """Within one line of the project's, its binding library met the failure and went on."""
    frame, failed = place(report), report.injected
    if report.kind != "call-with-exception" or not frame or not failed:
        return False
    through_glue = any(inner.glue for inner in takewhile(lambda one: one != frame, report.stacks[0].frames))
    return through_glue and (frame.file, frame.line) == (failed.file, failed.line)


def _crashes(audit: Record) -> Iterator[Report]:
    for seen in audit.observations:
        if seen.report.sanitizer == "address" and seen.test and place(seen.report):
            yield replace(seen.report, tests=(seen.test,))
