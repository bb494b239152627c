"""Joins LSan's records with what the probe found out about their blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from toolchain.findings.model import Report
from toolchain.probe.protocol import LeakGroup


def groups_match(records: Sequence[Report], groups: Sequence[LeakGroup]) -> bool:
    return bool(groups) and sum(group.bytes for group in groups) == sum(
        record.bytes or 0 for record in records
    )


def reports_of(records: Sequence[Report], groups: Sequence[LeakGroup]) -> Iterator[tuple[Report, LeakGroup]]:
    for group in groups:
        record = records[group.record]
        details: dict[str, str | int] = {"untraversed": group.untraversed} if group.untraversed else {}
        if group.held:
            details |= {"indirect_blocks": group.held, "indirect_bytes": group.held_bytes}
        report = replace(
            record,
            count=group.roots + group.held,
            bytes=group.bytes,
            object_type=group.type or None,
            indirect=False,
            details={**record.details, **details},
        )
        yield report, group
