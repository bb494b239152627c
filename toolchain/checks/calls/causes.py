"""Many scripts, and many places, may show one fault. It is one finding, which lists the other places."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec.structs import replace

from toolchain.checks.calls.findings import Shown
from toolchain.findings.grouping.group import combine, group
from toolchain.findings.identity import frame_name, identify, is_own, place
from toolchain.findings.model import Finding, Report
from toolchain.record.model import Record

_WORST_FIRST = ("runtime", "address", "thread", "python", "undefined", "leak")
_OF_LIFETIME = ("heap-use-after-free", "double-free")  # seldom of one cause with a fault of another kind
_BY_NUMBER = (" number", " huge")  # how a cause ends
_PARTICULAR = (*_BY_NUMBER, " answers")
_SLOT = re.compile(r"argument \S+|the value")
_OF_THE_LIBRARY = "within the binding library, with no code of the project involved"


def one_per_cause(
    scripts: Sequence[Shown], record: Record, excuse: Callable[[Shown], str | None] = lambda script: None
) -> list[Finding]:
    """Scripts are joined by their `details["cause"]`, and by the function that goes wrong. `excuse` sets one aside.

    A cause may start with its sort and a colon. One function can have faults of two sorts.
    """
    known = {identify(seen.report) for seen in record.observations}
    lines = {_line(seen.report) for seen in record.observations if _is_in_lambda(seen.report)}
    by_reason: defaultdict[str | None, list[list[Report]]] = defaultdict(list)
    for script in scripts:
        reports = [one for one in script.reports if identify(one) not in known and _line(one) not in lines]
        for faults in _faults(list(map(_named, reports))):
            by_reason[excuse(script) or _library_excuse(faults)].append(faults)
    findings = [_finding(same) for same in _joined(by_reason.pop(None, []))]
    return findings + [replace(_finding(same), reason=reason) for reason, same in by_reason.items()]


def _line(report: Report) -> Hashable:
    frame = place(report)
    return report.kind, frame and frame.file, frame and frame.line


def _is_in_lambda(report: Report) -> bool:
    frame = place(report)
    return frame is not None and (frame.function or "").endswith("operator()")


def _named(report: Report) -> Report:
    """The lambdas of a binding file all have one name, so the callable tells them apart."""
    name = report.details.get("callable")
    return (
        replace(report, details={**report.details, "bound_as": name})
        if name and _is_in_lambda(report)
        else report
    )


def _faults(reports: list[Report]) -> Iterator[list[Report]]:
    """Of one script, the worst report first. A leak beside a worse fault is taken to come of it."""
    ordered = sorted(
        reports, key=lambda one: (_WORST_FIRST.index(one.sanitizer), not place(one), -(one.bytes or 0))
    )
    if faults := [one for one in ordered if one.kind != "leak"] or ordered:
        # The overflow is what to mend, and it shows even if the script is ended before it does harm.
        overflow = next((one for one in faults if _leads_to(one, faults[0])), None)
        yield sorted(faults, key=lambda one: one is not overflow)


def _leads_to(overflow: Report, harm: Report) -> bool:
    """Whether a varied number overflowed, and then did harm in another function."""
    here, there = place(overflow), place(harm)
    return (
        overflow.kind == "signed-integer-overflow"
        and harm.sanitizer == "address"
        and _is_by_number(harm)
        and bool(here and there and frame_name(here) != frame_name(there))
    )


def _library_excuse(reports: list[Report]) -> str | None:
    frames = [frame for report in reports for stack in report.stacks for frame in stack.frames]
    is_glue_only = any(frame.glue for frame in frames) and not any(map(is_own, frames))
    # A wrong result has no stack but that of the library's dispatcher, and a leaked object may be held anywhere.
    return _OF_THE_LIBRARY if is_glue_only and reports[0].sanitizer in ("address", "undefined") else None


def _keys(reports: list[Report]) -> Iterator[Hashable]:
    is_leak, cause = reports[0].kind == "leak", str(reports[0].details.get("cause", ""))
    sort = _sort(reports)
    if cause:
        yield cause, is_leak
    if "returned NULL without" in reports[0].message and cause.endswith(_PARTICULAR):
        # No stack shows the helper that failed silently. Its callers all do, for the same particular value.
        frame = place(reports[0])
        yield frame and frame.file, _SLOT.sub("", str(reports[0].details.get("varied")))
    for report in reports[:1] if is_leak else reports:
        frame = place(report)
        if frame and (is_leak or report.kind == "panic" or _is_in_lambda(report)):
            yield sort, frame.file, frame.line
        elif frame:
            yield sort, frame_name(frame), reports[0].kind in _OF_LIFETIME and not _is_stray(reports[0])
        elif is_leak:
            yield sort, report.details.get("untraversed") or report.details.get("callable"), is_leak


def _is_by_number(report: Report) -> bool:
    return str(report.details.get("cause", "")).endswith(_BY_NUMBER)


def _is_stray(report: Report) -> bool:
    """An index far out of bounds may land in any freed block, as the heap happens to lie."""
    frames = (frame for stack in report.stacks if stack.role == "free" for frame in stack.frames)
    return report.kind == "heap-use-after-free" and _is_by_number(report) and not any(map(is_own, frames))


def _joined(faults: list[list[Report]]) -> list[list[list[Report]]]:
    """An id is in one finding only: that of its plainest script."""
    sorts: dict[str, str] = {}
    groups: list[tuple[set[Hashable], list[list[Report]]]] = []
    for reports in sorted(faults, key=lambda reports: _rank(reports[0])):
        keys: set[Hashable] = {(id_ := identify(reports[0]))}
        if sorts.setdefault(id_, _sort(reports)) == _sort(reports):
            keys.update(_keys(reports))
        same = [one for one in groups if not keys.isdisjoint(one[0])]
        groups = [one for one in groups if keys.isdisjoint(one[0])]
        members = [*(one for _, each in same for one in each), reports]
        groups.append((keys.union(*(theirs for theirs, _ in same)), members))
    return [members for _, members in groups]


def _sort(reports: list[Report]) -> str:
    return str(reports[0].details.get("cause", "")).rpartition(": ")[0]


def _rank(report: Report) -> tuple[object, ...]:
    script, is_remote = str(report.details.get("script")), report.details.get("severity") == "low"
    return (
        is_remote,
        _WORST_FIRST.index(report.sanitizer),
        _is_stray(report),
        report.kind == "heap-buffer-overflow" and _is_by_number(report),  # a crash gives the steadier id
        not place(report),
        -int(str(report.details.get("precedence", 0))),
        script.count("\n"),
        len(script),
        script,
    )


def _finding(faults: list[list[Report]]) -> Finding:
    leading = sorted((reports[0] for reports in faults), key=_rank)
    harms = [one for first, *rest in faults for one in rest[:1] if _leads_to(first, one)]
    whole = combine([group([report])[0] for report in (*leading, *sorted(harms, key=_rank))])
    lesser = {identify(report) for reports in faults for report in reports}
    return replace(whole, aliases=tuple(sorted({*whole.aliases, *lesser} - {whole.id})))
