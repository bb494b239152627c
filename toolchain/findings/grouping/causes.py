"""Distinct findings that one change may well mend together."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from toolchain.findings.identity import own_frame
from toolchain.findings.model import Finding

_RELATIONS = {
    "free": "freed at the same line",
    "allocation": "allocated at the same line",
    "previous-access": "races with the same line",
}


def shared(one: Finding, other: Finding) -> str:
    """What the two have in common, in words; empty for nothing."""
    theirs = _causes(other)
    return next((words for key, words in _causes(one).items() if key in theirs), "")


def together(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Each finding that leads, in the order given, with the later ones that share a cause with it."""
    groups: list[list[Finding]] = []
    group_of: dict[Hashable, int] = {}
    for finding in findings:
        causes = _causes(finding)
        if led := [group_of[key] for key in causes if key in group_of]:
            groups[min(led)].append(finding)
        else:
            group_of |= dict.fromkeys(causes, len(groups))
            groups.append([finding])
    return groups


def _causes(finding: Finding) -> dict[Hashable, str]:
    causes: dict[Hashable, str] = {}
    if site := finding.injected:
        causes[site] = "the same call fails"
    freed = any(stack.role == "free" for stack in finding.stacks)
    for stack in finding.stacks[1:]:
        is_telling = stack.role in _RELATIONS and not (freed and stack.role == "allocation")
        if is_telling and (frame := own_frame(stack)) and frame.line:
            causes[stack.role, frame.file, frame.line] = _RELATIONS[stack.role]
    if finding.function:
        causes[finding.function, finding.file] = "in the same function"
    # What takes more to happen stays further down.
    return {(finding.severity, site and site.cause, key): words for key, words in causes.items()}
