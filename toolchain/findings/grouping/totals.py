"""Adds up what several runs measured. A line or call site that two shards share counts once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from toolchain.findings.model import Coverage, ErrorPaths, FileCoverage, VariedCalls


def merge_error_paths(shares: Sequence[ErrorPaths]) -> ErrorPaths | None:
    if len(shares) < 2:
        return shares[0] if shares else None
    if any(len(share.sites) != share.reached for share in shares):
        return ErrorPaths(
            reached=sum(share.reached for share in shares),
            failed=sum(share.failed for share in shares),
            left=dict(sum((Counter(share.left) for share in shares), Counter[str]())),
        )
    sites: dict[str, str] = {}
    for share in shares:
        for site, why_left in share.sites.items():
            sites[site] = why_left and sites.get(site, why_left)
    left = Counter(filter(None, sites.values()))
    return ErrorPaths(reached=len(sites), failed=len(sites) - left.total(), left=dict(left), sites=sites)


def merge_varied_calls(shares: Sequence[VariedCalls]) -> VariedCalls | None:
    """Only those that were left have names, so a callable that two shards met counts twice."""
    if not shares:
        return None
    return VariedCalls(
        callables=sum(share.callables for share in shares),
        tried=sum(share.tried for share in shares),
        calls=sum(share.calls for share in shares),
        left=tuple(dict.fromkeys(left for share in shares for left in share.left)),
    )


def merge_coverage(shares: Sequence[Coverage]) -> Coverage | None:
    if len(shares) < 2:
        return shares[0] if shares else None
    files = merged_files(file for share in shares for file in share.files)
    covered = sum(len(file.covered) for file in files)
    return Coverage(lines=covered + sum(len(file.missed) for file in files), covered=covered, files=files)


def merged_files(files: Iterable[FileCoverage]) -> tuple[FileCoverage, ...]:
    by_name: dict[str, list[FileCoverage]] = {}
    for file in files:
        by_name.setdefault(file.file, []).append(file)

    def merged(name: str, parts: list[FileCoverage]) -> FileCoverage:
        covered = {line for part in parts for line in part.covered}
        by_tests = {line for part in parts for line in set(part.covered) - set(part.beyond_tests)}
        return FileCoverage(
            file=name,
            covered=tuple(sorted(covered)),
            missed=tuple(sorted({line for part in parts for line in part.missed} - covered)),
            beyond_tests=tuple(sorted(covered - by_tests)),
        )

    return tuple(merged(name, parts) for name, parts in sorted(by_name.items()))
