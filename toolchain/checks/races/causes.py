"""One missing lock is one finding: all races on the objects of one class, on one variable, or on one argument."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from toolchain.checks.races import blame
from toolchain.checks.races.describing import other_side_first
from toolchain.checks.races.pairing import ARGUMENT, NOTHING
from toolchain.checks.races.sightings import is_real_today
from toolchain.findings import severity
from toolchain.findings.grouping.group import combine, group
from toolchain.findings.identity import frame_name, identify, own_frame
from toolchain.findings.model import Finding, Frame, Report


def one_per_lock(reports: Sequence[Report]) -> list[Finding]:
    unshared = {_lines(one) for one in reports if one.details.get("cause") == NOTHING}
    clusters: list[tuple[set[Hashable], list[Report]]] = []
    for report in map(_culprit_first, reports):
        keys, members = set(_keys(report, _lines(report) in unshared)), [report]
        for cluster in [one for one in clusters if not keys.isdisjoint(one[0])]:
            clusters.remove(cluster)
            keys, members = keys | cluster[0], cluster[1] + members
        clusters.append((keys, members))
    return [
        combine([finding for one in sorted(members, key=_lead) for finding in group([one])])
        for _, members in clusters
    ]


def _frames(report: Report) -> list[Frame]:
    if blame.is_race(report):
        return list(filter(None, map(blame.own_access, blame.sides(report))))
    return list(filter(None, map(own_frame, report.stacks[:1])))


def _lines(report: Report) -> frozenset[Hashable]:
    return frozenset((frame.function, frame.file, frame.line) for frame in _frames(report))


def _keys(report: Report, needs_no_object: bool) -> Iterator[Hashable]:
    """Reports that have a key in common have one cause. A function may lack a lock in each of three ways."""
    cause = str(report.details.get("cause", NOTHING))
    scope = NOTHING if needs_no_object or "variable" in report.details else cause.partition(" ")[0]
    yield identify(report)
    yield from ((scope, frame_name(frame)) for frame in _frames(report))
    if "variable" in report.details:
        modules = {frame.file for frame in _frames(report)}
        yield from (("variable", module, report.details["variable"]) for module in modules)
    elif scope not in (NOTHING, ARGUMENT):
        yield cause


def _culprit_first(report: Report) -> Report:
    """An unlocked writer races with itself, and that report leads. Without one, the reader lacks the lock."""
    if not blame.is_race(report):
        return report
    accesses = report.details.get("access"), report.details.get("previous_access")
    one, other = (
        (not blame.own_access(stack), "atomic" in str(access), "write" in str(access))
        for stack, access in zip(blame.sides(report), accesses, strict=True)
    )
    is_same = len({frame.function for frame in _frames(report)}) == 1 and one[0] == other[0]
    return other_side_first(report) if (other[2] > one[2] if is_same else other < one) else report


def _lead(report: Report) -> tuple[object, ...]:
    frames = _frames(report)
    is_with_itself = len(frames) == 2 and frames[0].function == frames[1].function
    depth = sum(frame.origin == "project" for stack in report.stacks[:1] for frame in stack.frames)
    return (
        severity.rank(severity.of_report(report).severity),
        not is_real_today(report),
        report.kind != "data-race",
        not is_with_itself,
        depth,
        [(frame.file or "", frame.line or 0) for frame in frames],
        len(str(report.details.get("script", ""))),
        report.reproducer or "",
    )
