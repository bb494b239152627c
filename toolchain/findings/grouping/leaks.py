"""Folds indirect leaks under the direct leak that most likely holds them."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.findings.grouping.tally import Sum
from toolchain.findings.identity import identify, is_own, place
from toolchain.findings.model import Report


def fold_indirect(reports: list[Report]) -> list[Report]:
    """A log does not say who points to whom, so the allocation stacks decide.

    A block that the project allocated far from every direct leak may be part of a cycle: it stays a leak.
    """
    if not any(report.indirect for report in reports):
        return reports
    kept = [report for report in reports if not report.indirect]
    roots = [index for index, report in enumerate(kept) if report.kind == "leak"]
    roots.sort(key=lambda index: -(kept[index].bytes or 0))
    by_id: dict[str, int] = {}
    by_function: dict[str, int] = {}
    by_tests: dict[tuple[str, ...], int] = {}
    for index in roots:
        by_id.setdefault(identify(kept[index]), index)
        for function in _functions(kept[index]):
            by_function.setdefault(function, index)
    for index in sorted(roots, key=lambda index: place(kept[index]) is not None):
        by_tests.setdefault(kept[index].tests, index)
    sums: dict[int, Sum] = {}
    for report in reports:
        if not report.indirect:
            continue
        root = by_id.get(identify(report))
        if root is None and place(report):
            root = next((by_function[name] for name in _functions(report) if name in by_function), None)
        elif root is None:
            root = by_tests.get(report.tests)
        share: dict[str, str | int] = {"indirect_bytes": report.bytes or 0, "indirect_blocks": report.count}
        if root is None:
            kept.append(replace(report, indirect=False, details={**report.details, **share}))
        else:
            sums.setdefault(root, Sum(kept[root])).add(replace(report, details=share))
    for index, total in sums.items():
        kept[index] = total.total()
    return kept


def _functions(report: Report) -> list[str]:
    frames = report.stacks[0].frames if report.stacks else ()
    return [
        frame.function for frame in frames if frame.function and frame.function != "main" and is_own(frame)
    ]
