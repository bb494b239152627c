"""From many reports to a few findings, worst first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from toolchain.findings import severity
from toolchain.findings.former_ids import with_former_ids
from toolchain.findings.grouping import causes, compact, same_bug
from toolchain.findings.grouping.leaks import fold_indirect
from toolchain.findings.grouping.tally import Sum, Tally
from toolchain.findings.identity import function_at, identify, lacks_stack, place
from toolchain.findings.model import Finding, Report, Result
from toolchain.findings.vocabulary import ubsan
from toolchain.findings.vocabulary.names import basename

_SANITIZER_ORDER = ("runtime", "address", "memory", "thread", "python", "undefined", "leak")
_CORRUPTING = ("use-after", "double-free", "bad-free")


def group(reports: Iterable[Report]) -> tuple[Finding, ...]:
    tally = Tally()
    for report in reports:
        for part in parts(report) if isinstance(report, Finding) else (report,):
            tally.add(_as_report(part))
    by_id: dict[str, list[Report]] = {}
    for report in _rank_stackless(fold_indirect(tally.reports())):
        by_id.setdefault(identify(report), []).append(with_former_ids(report))
    return join_same_bugs([_finding(id_, members) for id_, members in by_id.items()])


def join_same_bugs(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """The worst of each bug's findings leads it, and the others' ids become its aliases."""
    return worst_first(combine(sorted(same, key=_badness)) for same in same_bug.clusters(findings))


def parts(finding: Finding) -> tuple[Report, ...]:
    """The reports that a suppression rule is tried on. Each groups to the finding's id, or to an alias."""
    return finding.variants or (finding,)


def own_ids(finding: Finding) -> list[str]:
    """The ids that the finding has in a run that meets only some of its parts."""
    found = map(identify, finding.variants if finding.aliases else ())
    return [finding.id, *sorted({id_ for id_ in found if id_ in finding.aliases})]


def accepting_ids(finding: Finding) -> list[str]:
    """Its id and aliases. But to accept a milder fault of a line is not to accept a memory error there."""
    milder = own_ids(finding) if finding.sanitizer == "address" else ()
    return [finding.id, *(alias for alias in finding.aliases if alias not in milder)]


def combine(findings: Sequence[Finding]) -> Finding:
    """One finding from several of the same bug."""
    if len(findings) == 1:
        return findings[0]
    findings = sorted(findings, key=_remoteness)
    total = Sum(findings[0])
    for finding in findings[1:]:
        total.add(finding)
    combined = total.total()
    assert isinstance(combined, Finding)
    aliases = {*combined.aliases, *(finding.id for finding in findings)} - {combined.id}
    variants = _variants(_as_report(part) for finding in findings for part in parts(finding))
    fills = [finding.details["uninitialised"] for finding in findings if "uninitialised" in finding.details]
    details = {**combined.details, "uninitialised": fills[0]} if fills else combined.details
    gravest = min(map(severity.of, findings), key=lambda rating: severity.rank(rating.severity))
    return replace(
        combined,
        aliases=tuple(sorted(aliases)),
        variants=_stored(variants),
        details=details,
        severity=gravest.severity,
        takes=gravest.takes,
    )


def ranked(result: Result, *, afresh: bool = False) -> Result:
    """With a severity on every finding, and the gravest first. `afresh` drops those given so far."""

    def rated(findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(severity.rated(replace(one, severity=None) if afresh else one) for one in findings)

    findings = rated(result.findings)
    ranks = [severity.rank(severity.of(finding).severity) for finding in findings]
    return replace(
        result,
        findings=findings if ranks == sorted(ranks) and not afresh else worst_first(findings),
        suppressed=rated(result.suppressed),
        set_aside=rated(result.set_aside),
        fixed=rated(result.fixed),
        hangs=rated(result.hangs),
    )


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By severity. Within one, those that share a cause follow the worst of them."""

    def rank(finding: Finding) -> tuple[object, ...]:
        return (
            severity.rank(severity.of(finding).severity),
            *_badness(finding)[:-1],
            finding.kind,
            -(finding.bytes or 0),
            finding.file or "",
            finding.line or 0,
            finding.id,
        )

    in_order = sorted(map(severity.rated, findings), key=rank)
    return tuple(finding for related in causes.together(in_order) for finding in related)


def _badness(finding: Finding) -> tuple[int, int, bool, str]:
    corrupts = finding.details.get("access") == "write" or any(word in finding.kind for word in _CORRUPTING)
    return _remoteness(finding), _SANITIZER_ORDER.index(finding.sanitizer), not corrupts, finding.id


def _remoteness(report: Report) -> int:
    """What it takes to meet the fault: nothing, an exception, or something as rare as running out of memory."""
    if report.details.get("severity") == "low":
        return 2
    return 0 if report.injected is None else 2 if report.injected.cause == "memory" else 1


def _as_report(report: Report) -> Report:
    if type(report) is Report:
        return report
    return Report(**{name: getattr(report, name) for name in Report.__struct_fields__})


def _variants(reports: Iterable[Report]) -> list[Report]:
    tally = Tally()
    for report in reports:
        tally.add_as((identify(report), compact.appearance(report)), report)
    return sorted(tally.reports(), key=_remoteness)


def _stored(variants: Sequence[Report]) -> tuple[Report, ...]:
    return tuple(map(compact.as_variant, variants)) if len(variants) > 1 else ()


def _finding(id_: str, members: list[Report]) -> Finding:
    variants = [compact.without_store(variant) for variant in _variants(members)]
    total = Sum(compact.as_finding(variants[0]))
    for variant in variants[1:]:
        total.add(variant)
    whole = total.total()
    whole = replace(whole, aliases=tuple(alias for alias in whole.aliases if alias != id_))
    frame = place(whole)
    return Finding(
        **{name: getattr(whole, name) for name in Report.__struct_fields__},
        id=id_,
        function=function_at(whole, frame) if frame else None,
        file=frame.file if frame else None,
        line=frame.line if frame else None,
        variants=_stored(variants),
    )


def _rank_stackless(reports: list[Report]) -> list[Report]:
    """Without a function's name, the faults of one file are told apart by their order in it.

    That survives line shifts. The same column on another line is taken for the same fault, moved.
    """
    waiting = [
        (report.stacks[0].frames[0], index)
        for index, report in enumerate(reports)
        if report.sanitizer == "undefined"
        and "rank" not in report.details
        and lacks_stack(report)
        and report.stacks[0].frames
    ]
    ranks: dict[tuple[str, str, str], dict[tuple[str, int | None], int]] = {}
    counts: dict[tuple[str, str, str], int] = {}
    for frame, index in sorted(waiting, key=lambda item: (item[0].line or 0, item[0].column or 0)):
        report = reports[index]
        family = (basename(frame.raw_file or frame.file or ""), report.kind, ubsan.operation(report.message))
        seen = ranks.setdefault(family, {})
        rank = seen.get(("line", frame.line)) or (frame.column and seen.get(("column", frame.column)))
        if not rank:
            rank = counts[family] = counts.get(family, 0) + 1
        seen["line", frame.line] = seen["column", frame.column] = rank
        reports[index] = replace(report, details={**report.details, "rank": rank})
    return reports
