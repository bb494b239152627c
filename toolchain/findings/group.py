"""From many reports to a few findings, worst first."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from toolchain.findings import ubsan
from toolchain.findings.identity import identify, lacks_stack, place
from toolchain.findings.leaks import fold_indirect
from toolchain.findings.model import Finding, Report
from toolchain.findings.names import basename
from toolchain.findings.tally import Sum, Tally

_SANITIZER_ORDER = ("runtime", "address", "memory", "thread", "python", "undefined", "leak")
_CORRUPTING = ("use-after", "double-free", "bad-free")


def group(reports: Iterable[Report]) -> tuple[Finding, ...]:
    tally = Tally()
    for report in reports:
        for part in parts(report) if isinstance(report, Finding) else (report,):
            tally.add(_as_report(part))
    by_id: dict[str, list[Report]] = {}
    for report in _rank_stackless(fold_indirect(tally.reports())):
        by_id.setdefault(identify(report), []).append(report)
    return worst_first(_finding(id_, members) for id_, members in by_id.items())


def parts(finding: Finding) -> tuple[Report, ...]:
    """The reports that a suppression rule is tried on. Any of them group to the finding's id again."""
    return finding.variants or (finding,)


def combine(findings: Sequence[Finding]) -> Finding:
    """One finding from several with the same id."""
    if len(findings) == 1:
        return findings[0]
    findings = sorted(findings, key=_remoteness)
    total = Sum(findings[0])
    for finding in findings[1:]:
        total.add(finding)
    variants = _variants(_as_report(part) for finding in findings for part in parts(finding))
    combined = total.total()
    assert isinstance(combined, Finding)
    aliases = tuple(alias for alias in combined.aliases if alias != combined.id)
    return replace(combined, aliases=aliases, variants=tuple(variants) if len(variants) > 1 else ())


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    def rank(finding: Finding) -> tuple[int, int, bool, int, str, int, str]:
        corrupts = finding.details.get("access") == "write" or any(w in finding.kind for w in _CORRUPTING)
        order = _SANITIZER_ORDER.index(finding.sanitizer)
        where = finding.file or "", finding.line or 0, finding.id
        return _remoteness(finding), order, not corrupts, -(finding.bytes or 0), *where

    return tuple(sorted(findings, key=rank))


def _remoteness(report: Report) -> int:
    """What it takes to meet the fault: nothing, an exception, or running out of memory."""
    return 0 if report.injected is None else 1 if report.injected.cause == "exception" else 2


def _as_report(report: Report) -> Report:
    if type(report) is Report:
        return report
    return Report(**{name: getattr(report, name) for name in Report.__struct_fields__})


def _variants(reports: Iterable[Report]) -> list[Report]:
    tally = Tally()
    for report in reports:
        frames = report.stacks[0].frames if report.stacks else ()
        if place(report):  # else the Python frames are the only location there is
            # Thousands of tests may reach one native stack; they are listed in `tests`.
            frames = tuple(frame for frame in frames if frame.origin != "python")
        tally.add_as((frames, report.injected), report)
    return sorted(tally.reports(), key=_remoteness)


def _finding(id_: str, members: list[Report]) -> Finding:
    variants = _variants(members)
    total = Sum(variants[0])
    for variant in variants[1:]:
        total.add(variant)
    whole = total.total()
    whole = replace(whole, aliases=tuple(alias for alias in whole.aliases if alias != id_))
    frame = place(whole)
    return Finding(
        **{name: getattr(whole, name) for name in Report.__struct_fields__},
        id=id_,
        function=frame.function if frame else None,
        file=frame.file if frame else None,
        line=frame.line if frame else None,
        variants=tuple(variants) if len(variants) > 1 else (),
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
