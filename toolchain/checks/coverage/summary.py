"""How much ran, and where least."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolchain.findings.model import Coverage, FileCoverage, Result

_LEAST_COVERED = 5


def summary(result: Result) -> Iterator[tuple[str, str]]:
    if total := result.coverage:
        lines = f"{total.lines:,} native line{'s' * (total.lines != 1)}"
        yield "coverage", f"{total.covered:,} of {lines} ran ({share(total.covered, total.lines)})"
        if gains := [(len(file.beyond_tests), file.file) for file in total.files if file.beyond_tests]:
            most = ", ".join(
                f"{name} {count:,}" for count, name in sorted(gains, reverse=True)[:_LEAST_COVERED]
            )
            yield "gained", f"{sum(count for count, _ in gains):,} of them ran only beyond the tests: {most}"
        if least := [file for file in least_covered(total) if file.missed][:_LEAST_COVERED]:
            yield "least run", ", ".join(f"{file.file} {file_share(file)}" for file in least)


def share(covered: int, lines: int) -> str:
    """Rounded down, so that 100% means every line."""
    return f"{covered * 1000 // lines / 10:g}%" if lines else "none"


def file_share(file: FileCoverage) -> str:
    return share(len(file.covered), len(file.covered) + len(file.missed))


def least_covered(coverage: Coverage) -> list[FileCoverage]:
    return sorted(
        (file for file in coverage.files if file.covered or file.missed),
        key=lambda file: (len(file.covered) / (len(file.covered) + len(file.missed)), -len(file.missed)),
    )
