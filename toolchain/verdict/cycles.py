"""A leak that is a cycle through a type without tp_traverse says so."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.findings.grouping.group import parts
from toolchain.findings.model import Finding, Result
from toolchain.record.model import Record

# Such a cycle is reported by the object of that type. The probe also lists, with no blocks, the member that stands
# for any other cycle: stored results know the leak by that one's id.
FORMER_ROOT = "another member of a cycle"


def rule(record: Record, result: Result) -> Result:
    formers = [one for one in result.set_aside if one.reason == FORMER_ROOT]
    return replace(
        result,
        findings=tuple(_explained(finding, formers) for finding in result.findings),
        set_aside=tuple(one for one in result.set_aside if one.reason != FORMER_ROOT),
    )


def _untraversed(finding: Finding) -> list[str | int]:
    return [part.details["untraversed"] for part in parts(finding) if "untraversed" in part.details]


def _explained(finding: Finding, formers: list[Finding]) -> Finding:
    if not (types := _untraversed(finding)):
        return finding
    hint = (
        f"This is a reference cycle through {types[0]}, which has no tp_traverse, so the collector cannot free it. "
        "Give the type Py_TPFLAGS_HAVE_GC, tp_traverse and tp_clear."
    )
    aliases = {one.id for one in formers if types[0] in _untraversed(one)} - {finding.id}
    return replace(
        finding,
        details={**finding.details, "hint": hint},
        aliases=tuple(sorted({*finding.aliases, *aliases})),
    )
