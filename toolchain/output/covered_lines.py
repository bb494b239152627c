"""Source listings with the lines that ran."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from toolchain.checks.coverage.summary import file_share, least_covered, share
from toolchain.findings.model import Coverage, FileCoverage, Frame
from toolchain.symbols.source_files import SourceFiles

__all__ = ["file_share", "listings", "ranges", "share"]  # for the page's template

MOST_LISTED_LINES = 100_000


class Listing(NamedTuple):
    file: FileCoverage
    lines: list[tuple[int, str, str]]  # number, "ran", "missed" or "", text; empty without the source


def ranges(numbers: tuple[int, ...]) -> str:
    runs = groupby(enumerate(sorted(numbers)), lambda item: item[1] - item[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def listings(coverage: Coverage, sources: SourceFiles) -> Iterator[Listing]:
    room = MOST_LISTED_LINES
    for file in least_covered(coverage):
        path = sources.find(Frame(file=file.file))
        texts = sources.lines(path) if path else []
        if len(texts) > room:
            texts = []
        room -= len(texts)
        states = dict.fromkeys(file.missed, "missed") | dict.fromkeys(file.covered, "ran")
        lines = [(n, states.get(n, ""), text[:400].expandtabs(4)) for n, text in enumerate(texts, 1)]
        yield Listing(file, lines)
