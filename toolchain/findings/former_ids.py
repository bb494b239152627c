"""The ids that earlier releases gave a report. They stay as aliases, since baselines and rules hold them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from toolchain.findings.identity import identify
from toolchain.findings.model import Frame, Report
from toolchain.findings.vocabulary import known
from toolchain.findings.vocabulary.names import is_rust


def with_former_ids(report: Report) -> Report:
    former = as_read_before(report)
    if former is report and report.kind != "stack-overflow":
        return report
    ids = {identify(one, by_cycle=False) for one in (report, former)} - {identify(report)}
    return replace(report, aliases=tuple(sorted({*report.aliases, *ids}))) if ids else report


def as_read_before(report: Report) -> Report:
    """The same object, if nothing in it was read differently."""
    stacks = tuple(replace(stack, frames=frames_before(stack.frames)) for stack in report.stacks)
    return report if stacks == report.stacks else replace(report, stacks=stacks)


def frames_before(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    return tuple(_before(frame) if frame.origin == "project" else frame for frame in frames)


@lru_cache(maxsize=20_000)
def _before(frame: Frame) -> Frame:
    if known.TYPE_CASTER.match(frame.function or ""):
        return replace(frame, origin="dependency", glue=True)
    raw = frame.raw_function or ""
    if raw.startswith("_Z") and not is_rust(raw, frame.file):  # what the symbolizer could not demangle
        return replace(frame, function=raw, raw_function=None)
    return frame
