"""Choosing the rule that `add` and `triage` write into a given file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import PurePosixPath

from toolchain.base.errors import ConfigError
from toolchain.findings.model import Finding, Result, RunInfo
from toolchain.suppressions import scope
from toolchain.suppressions.audit import Hidden, hidden_by
from toolchain.suppressions.editing import append
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.grammar import require_usable
from toolchain.suppressions.hiding import apply, in_force, reopen
from toolchain.suppressions.model import Annotation, Document, Rule
from toolchain.suppressions.narrowing import by_id, propose


@dataclass(frozen=True)
class Addition:
    document: Document  # with the rule in it
    rule: Rule
    is_new: bool
    why_by_id: str
    hides: tuple[Hidden, ...]


@dataclass(frozen=True)
class Adoption:
    document: Document  # with the rules in it
    rules: tuple[Rule, ...]


def plan(
    document: Document,
    finding: Finding,
    annotation: Annotation,
    evidence: Evidence,
    today: date,
    tool_if_new: str | None = None,
) -> Addition:
    """`tool_if_new` reserves a file for one runtime, where neither its rules nor its name do."""
    runs = evidence.result.runs
    _check(document, [finding], annotation, runs, today)
    proposal = propose(finding, evidence, _tool_of(document) or tool_if_new)
    rule = replace(proposal.rule, annotation=annotation)
    twin = next((old for old in document.rules if old.text == rule.text and in_force(old, runs, today)), None)
    changed = document if twin else append(document, rule)
    return Addition(
        changed, twin or changed.rules[-1], not twin, proposal.why_by_id, hidden_by(rule, evidence)
    )


def plan_all(document: Document, result: Result, annotation: Annotation, today: date) -> Adoption:
    """By id, which hides nothing else, suits every sanitizer, and leaves the file fit for a bare runtime."""
    _check(document, result.findings, annotation, result.runs, today)
    still_open = apply(reopen(result, [document]), [document], today).findings
    ordered = sorted(still_open, key=lambda f: (f.file or "~", f.function or "", f.kind, f.id))
    rules = tuple(replace(by_id(finding), annotation=annotation) for finding in ordered)
    return Adoption(append(document, *rules) if rules else document, rules)


def _check(
    document: Document,
    findings: Sequence[Finding],
    annotation: Annotation,
    runs: Sequence[RunInfo],
    today: date,
) -> None:
    require_usable(document)
    if failure := next((finding for finding in findings if finding.sanitizer == "runtime"), None):
        raise ConfigError(
            f"{failure.id} is a failure of the sanitizer itself", "It cannot be hidden; mend its cause."
        )
    if annotation.expires and annotation.expires < today:
        raise ConfigError(f"{annotation.expires} is in the past", "A rule that has expired hides nothing.")
    if runs and all(scope.holds(annotation.scope, [run]) is False for run in runs):
        message = f"the run that has this finding is not in the scope {scope.describe(annotation.scope)}"
        raise ConfigError(message, f"It used Python {runs[0].python} and {runs[0].compiler}.")


def _tool_of(document: Document) -> str | None:
    """The runtime that the file is for, by its first rule, or else by its name."""
    if tool := next((rule.tool for rule in document.rules if rule.tool), None):
        return tool
    # Not "asan": that is what people call any file for a run under ASan, leak rules included.
    named = re.search(r"(?<![a-z])(lsan|ubsan|tsan)(?![a-z])", PurePosixPath(document.name).name.lower())
    return named[1] if named else None
