"""Adds what the audit of references found, and says which tests it could not audit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from msgspec.structs import replace

from toolchain.checks.error_paths.owners import fault_of, library_of, set_aside
from toolchain.checks.reach.focus import spared_tests
from toolchain.checks.references import DEEP, REFERENCES
from toolchain.checks.references.inside.events import PASS, Audited, Breach, Miscount
from toolchain.checks.references.returns import way_out
from toolchain.checks.references.wording import breach_words, miscount_details, miscount_message
from toolchain.findings.grouping.group import combine, group, worst_first
from toolchain.findings.identity import identify, is_placeless_leak, place
from toolchain.findings.model import Finding, Injected, Left, Problem, Report, Result, Stack
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.symbols.source_files import SourceFiles
from toolchain.verdict.adding import added, some, with_run
from toolchain.verdict.attribution import rerun_line
from toolchain.verdict.passes import machinery_failed

_UNEXPLAINED = (
    "no line of the project's native code explains it: the count is a dependency's or a test's doing"
)
_REPEATED = "it happened only when the audit of references ran the test again"
ELSEWHERE = "no native code of the project ran in pytest's process"
_ONLY_AT_FIRST = "a repeat ran none of the project's native code, as where Python code caches the result"
_UNSTEADY = "a repeat did not end as in the plain pass"
_STUCK = "a repeat took far longer than in the plain pass"
_DIED = "the process died in it"
_UNFINISHED = "the audit did not reach its end"
_NOT_AGAIN = "it was not run again"
_FINDS_THE_LINE = (
    "Python code made this object, and native code kept a reference too many. "
    "`sanenv test --references` finds the line of C that took it."
)


def rule(record: Record, result: Result) -> Result:
    if REFERENCES.key not in record.description.checks:
        return replace(result, findings=tuple(map(_with_hint, result.findings)))
    audit = record.passes.get(PASS, Record())
    ended = list(audit.events(Audited))
    spared = spared_tests(record)
    left = {test: reason for test, reason in _left(record, audit) if test not in spared}
    named = (Left(check=REFERENCES.key, name=test, reason=reason) for test, reason in left.items())
    result = replace(result, left=(*result.left, *named))
    if audit.steps and not ended:
        result = added(result, [machinery_failed(PASS, "never reached its end.")])
    if ended and set(left.values()) == {ELSEWHERE} and not any(event.outcomes for event in ended):
        result = added(result, [replace(_nothing_audited(record), code="nothing-to-audit")])
    elif not any(test not in left for event in ended for test in event.outcomes):
        ran = tuple(name for name in record.description.checks if name not in (REFERENCES.key, DEEP.key))
        result = with_run(added(result, [_nothing_audited(record)]), checks=ran)
    else:
        result = added(result, _gaps(left, audit))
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
    judged = [(report, _excuse(report)) for report in reports]
    by_id: defaultdict[str, list[Finding]] = defaultdict(list)
    for finding in (*result.findings, *group(report for report, reason in judged if not reason)):
        by_id[finding.id].append(finding)
    result = replace(result, findings=worst_first(map(combine, by_id.values())))
    return set_aside(result, ((report, reason) for report, reason in judged if reason))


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


def _left(record: Record, audit: Record) -> Iterator[tuple[str, str]]:
    """The tests that ran in the plain pass and have no audit, each with the reason."""
    ended = next(audit.events(Audited), Audited())
    last = {one.process: one.test for one in audit.attempts if audit.processes[one.process].finished is None}
    is_our_fault = not any(audit.events(Audited)) or any(seen.in_probe for seen in audit.observations)
    reasons = dict.fromkeys([*progress.deaths(record), *(() if is_our_fault else last.values())], _DIED)
    reasons |= dict.fromkeys(ended.only_at_first, _ONLY_AT_FIRST) | dict.fromkeys(ended.stuck, _STUCK)
    reasons |= dict.fromkeys(ended.elsewhere, ELSEWHERE)
    repeated = {attempt.test for attempt in audit.attempts}
    for test, ending in (progress.deaths(record) | progress.endings(record)).items():
        if test in reasons:
            yield test, reasons[test]
        elif ending.entered and ending.outcome != "skipped":
            if is_our_fault:
                yield test, _UNFINISHED
            elif test not in ended.outcomes:
                yield test, _UNSTEADY if test in repeated else _NOT_AGAIN
            elif ending.outcome == "passed" and ended.outcomes[test] != "passed":
                yield test, _UNSTEADY


def _gaps(left: dict[str, str], audit: Record) -> Iterator[str]:
    for reason in dict.fromkeys(left.values()):
        tests = [test for test in left if left[test] == reason]
        names = "" if reason == ELSEWHERE else f": {some(tests)}"
        yield f"references not audited in {len(tests)} of the tests ({reason}){names}"
    if untraced := sum(event.untraced for event in audit.events(Audited)):
        yield f"the counts of {untraced} more objects drifted, and were too many to trace"


def miscounts(
    record: Record, audit: Record, sites: dict[int, Injected], leaks: list[Finding]
) -> Iterator[Report]:
    sources = SourceFiles(record.description.source_roots)
    for miscount in audit.events(Miscount):
        stacks: tuple[Stack, ...] = (audit.stacks[miscount.calls_key],) if miscount.calls_key else ()
        if miscount.action == "taken" and miscount.last_key:
            stacks += way_out(stacks[0], audit.stacks[miscount.last_key], miscount.raised, sources)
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
            phases=("import",) if miscount.action not in ("", "traversed") and not miscount.tests else (),
            object_type=object_type,
            reproduce=rerun_line(next(iter(miscount.tests), None), record, f"--{REFERENCES.key}"),
            needs=(REFERENCES.key,),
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
            reproduce=rerun_line(breach.test, record, f"--{DEEP.key}"),
            needs=(DEEP.key,),
            details=details,
            injected=sites.get(breach.site),
        )


def _excuse(report: Report) -> str | None:
    if not report.stacks:
        return _UNEXPLAINED
    frames = report.stacks[0].frames
    glue = [frame for frame in takewhile(lambda one: one.origin != "project", frames) if frame.glue]
    caller, failed = next((frame for frame in frames if frame.origin == "project"), None), report.injected
    if str(report.details.get("object")).startswith("_cython_"):
        return fault_of("Cython", f"the count of its type {str(report.details['object']).rpartition('.')[2]}")
    if not glue:
        return None
    library = library_of(glue[0])
    if (
        report.kind == "call-with-exception"
    ):  # within one line of the project's, it met the failure and went on
        on_one_line = caller and failed and (caller.file, caller.line) == (failed.file, failed.line)
        return fault_of(library, "it left a failed call of its own unchecked") if on_one_line else None
    # Elsewhere a binding library also takes and drops the references that the project then mishandles.
    if not caller and (library == "Cython" or failed or report.object_type == "type"):
        return fault_of(library, f"a wrong count in {glue[-1].function}")
    return None


def _crashes(audit: Record) -> Iterator[Report]:
    for seen in audit.observations:
        if seen.report.sanitizer == "address" and seen.test and place(seen.report) and not seen.in_probe:
            yield replace(seen.report, tests=(seen.test,))
