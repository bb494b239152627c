"""Applying rules to a result: what they hide moves to `suppressed`, and nothing is dropped."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date

from msgspec.structs import replace

from toolchain.findings.grouping.group import accepting_ids, combine, group, parts, worst_first
from toolchain.findings.model import Finding, Report, Result, RunInfo
from toolchain.suppressions import scope
from toolchain.suppressions.matching import Matcher
from toolchain.suppressions.model import SHIPPED, Document, Rule
from toolchain.suppressions.pattern import matches_everything
from toolchain.suppressions.staleness import mended


def rules_of(documents: Iterable[Document]) -> list[Rule]:
    return [rule for document in documents for rule in document.rules]


def in_force(rule: Rule, runs: Sequence[RunInfo], today: date) -> bool:
    """A scope that cannot be judged, as in a plain log, counts as met: the bare runtime would agree."""
    return not rule.expired(today) and scope.holds(rule.annotation.scope, runs) is not False


def apply(result: Result, documents: Sequence[Document], today: date) -> Result:
    rules = rules_of(documents)
    active = [rule for rule in rules if in_force(rule, result.runs, today)]
    matcher = Matcher(active)
    accepted = {id_: rule for rule in reversed(active) for id_ in rule.ids}
    still_open: list[Finding] = []
    hidden: list[Finding] = []
    used: dict[Rule, None] = {}
    for finding in result.findings:
        by_id = next((accepted[id_] for id_ in accepting_ids(finding) if id_ in accepted), None)
        for rule, share in _split(finding, matcher, by_id).items():
            if rule is None:
                still_open += share
            else:
                used[rule] = None
                hidden += (_credited(piece, rule) for piece in share)
    notes = [*result.notes, *_notes(documents, used, result.runs, today)]
    names = [document.name for document in documents if not document.name.startswith(SHIPPED)]
    gone = [rule for rule in mended(result, active) if rule.file in names]
    return replace(
        result,
        rule_files=tuple(dict.fromkeys([*result.rule_files, *names])),
        mended_rules=tuple(f"{rule.source}: {rule.text if rule.is_native else rule.label}" for rule in gone),
        findings=tuple(still_open),
        suppressed=(*result.suppressed, *hidden),
        notes=tuple(dict.fromkeys(notes)),
    )


def reopen(result: Result, documents: Sequence[Document]) -> Result:
    """Take back what these files hid when the run was made: they may have been edited since."""
    names = {document.name for document in documents}
    kept: list[Finding] = []
    shares = {finding.id: [finding] for finding in result.findings}
    for finding in result.suppressed:
        if (finding.rule_source or "").rpartition(":")[0] in names:
            shares.setdefault(finding.id, []).append(
                replace(finding, rule=None, rule_source=None, reason=None)
            )
        else:
            kept.append(finding)
    return replace(result, findings=worst_first(map(combine, shares.values())), suppressed=tuple(kept))


def _split(finding: Finding, matcher: Matcher, accepted: Rule | None) -> dict[Rule | None, list[Finding]]:
    """The finding's share for each rule, and under None what no rule hides."""
    if finding.sanitizer == "runtime":
        return {None: [finding]}
    shares: dict[Rule | None, list[Report]] = {}
    for report in parts(finding):
        shares.setdefault(matcher.first(report) or accepted, []).append(report)
    if len(shares) == 1:
        return {rule: [finding] for rule in shares}
    return {rule: list(group(share)) for rule, share in shares.items()}


def _credited(finding: Finding, rule: Rule) -> Finding:
    reason = " ".join(filter(None, (rule.annotation.reason, rule.annotation.link)))
    return replace(finding, rule=rule.text, rule_source=rule.source, reason=reason or None)


def _notes(
    documents: Sequence[Document], used: Iterable[Rule], runs: Sequence[RunInfo], today: date
) -> list[str]:
    notes = [
        f"{defect.file}:{defect.line}: {defect.message}. {defect.remedy}"
        for document in documents
        for defect in document.defects
        if defect.handling == "ignored"
    ]
    for rule in rules_of(documents):
        if rule.expired(today):
            notes.append(
                f"{rule.source}: {rule.text} expired on {rule.annotation.expires}, and hides nothing"
            )
    for rule in used:
        if scope.holds(rule.annotation.scope, runs) is None:
            wanted = scope.describe(rule.annotation.scope)
            notes.append(
                f"{rule.source}: {rule.text} was applied, but the input does not say whether {wanted}"
            )
        if rule.is_native and matches_everything(rule.pattern):
            notes.append(f"{rule.source}: {rule.text} hides every report of its type, new ones too")
    return notes
