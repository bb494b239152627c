"""What each rule hides in some runs, and whether it should."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date
from typing import Literal

import msgspec

from toolchain.base.errors import Exit
from toolchain.suppressions import scope
from toolchain.suppressions.catch_alls import why_catch_all
from toolchain.suppressions.evidence import Evidence, Seen
from toolchain.suppressions.hiding import rules_of
from toolchain.suppressions.matching import Matcher, Subject
from toolchain.suppressions.model import Document, Rule
from toolchain.suppressions.narrowing import is_the_projects, propose, singles_out
from toolchain.suppressions.pattern import matches, matches_everything

Status = Literal["used", "over-broad", "stale", "expired", "unproven", "out-of-scope", "ignored"]
FAULTS = ("over-broad", "stale", "expired", "ignored")

_MAKERS = {"str": "PyUnicode_New", "bytes": "_PyBytes_FromSize", "tuple": "PyTuple_New"}
_Hits = dict[Seen, list[Subject]]


class Hidden(msgspec.Struct, frozen=True, kw_only=True):
    """A finding, or the share of it that a rule matches."""

    id: str
    kind: str
    function: str | None
    file: str | None
    line: int | None
    count: int
    bytes: int
    tests: tuple[str, ...]
    project: bool
    set_aside: bool
    replacement: str | None = None  # under an over-broad rule: one that hides this finding alone


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    rule: str
    file: str
    line: int
    status: Status
    explanation: str = ""
    reason: str = ""
    link: str = ""
    expires: date | None = None
    scope: tuple[str, ...] = ()
    findings: tuple[Hidden, ...] = ()
    bytes: int = 0
    tests: tuple[str, ...] = ()
    runtime_count: int = 0  # what the logs' tables of suppressions used credit to it
    runtime_bytes: int = 0


class Audit(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = 1
    rules: tuple[Verdict, ...] = ()
    problems: tuple[str, ...] = ()  # why the evidence is worth nothing

    @property
    def exit_code(self) -> Exit:
        if any(verdict.status in FAULTS for verdict in self.rules):
            return Exit.FINDINGS
        return Exit.UNCHECKED if self.problems else Exit.CLEAN


def audit(documents: Sequence[Document], evidence: Evidence, today: date) -> Audit:
    """Each rule is judged alone, so that one which another rule shadows is not taken for stale."""
    rules = rules_of(documents)
    hits = _hits(rules, evidence)
    verdicts = [_verdict(rule, hits[rule], evidence, today) for rule in rules]
    verdicts += [
        Verdict(
            rule=document.lines[defect.line - 1].strip(),
            file=defect.file,
            line=defect.line,
            status="ignored",
            explanation=defect.message,
        )
        for document in documents
        for defect in document.defects
        if defect.handling == "ignored"
    ]
    order = {document.name: index for index, document in enumerate(documents)}
    verdicts.sort(key=lambda verdict: (order[verdict.file], verdict.line))
    return Audit(rules=tuple(verdicts), problems=_problems(evidence))


def hidden_by(rule: Rule, evidence: Evidence) -> tuple[Hidden, ...]:
    return _summaries(list(_hits([rule], evidence)[rule]))


def _problems(evidence: Evidence) -> tuple[str, ...]:
    problems = [problem.message for problem in evidence.result.problems if problem.decisive]
    if any(finding.sanitizer == "runtime" for finding in evidence.result.findings):
        problems.append("the sanitizer itself failed")
    if evidence.is_empty and not problems:
        problems.append("the input holds no run, no report and no table of suppressions used")
    return tuple(problems)


def _hits(rules: Sequence[Rule], evidence: Evidence) -> dict[Rule, _Hits]:
    hits: dict[Rule, _Hits] = {rule: {} for rule in rules}
    matcher = Matcher(rules)
    for seen in evidence.seen:
        for rule, subject in matcher.all(seen.report):
            hits[rule].setdefault(seen, []).append(subject)
    for rule, found in hits.items():
        if not rule.is_native:
            found.update({seen: [] for seen in evidence.accepted_by(rule)})
    return hits


def _near_misses(rule: Rule, hits: _Hits, evidence: Evidence) -> str:
    """A resized object has the stack of its last realloc, in which the function that made it is missing."""
    types = {kind for kind, maker in _MAKERS.items() if rule.type == "leak" and matches(rule.pattern, maker)}
    functions = {
        seen.finding.function
        for seen in evidence.seen
        if seen not in hits and seen.report.object_type in types and seen.finding.function
        if any("realloc" in (frame.function or "") for frame in seen.report.stacks[0].frames)
    }
    return ", ".join(sorted(functions))


def _verdict(rule: Rule, hits: _Hits, evidence: Evidence, today: date) -> Verdict:
    annotation = rule.annotation
    uses = [use for use in evidence.runtime_use if use.rule == rule.text]
    count = sum(use.times for use in uses)
    status, explanation = _status(rule, hits, count, evidence, today)
    may_be_wide = status in ("used", "stale", "unproven") and "broad" not in annotation.allow
    if may_be_wide and (what := why_catch_all(rule)):
        explanation = "; ".join(filter(None, (explanation, f"it could hide new bugs, as it matches {what}")))
        if near := _near_misses(rule, hits, evidence):
            explanation += f"; the same kind of leak in {near} escapes it only because the object was resized"
    hidden = () if status == "out-of-scope" else _summaries(list(hits))
    if status == "over-broad":
        hidden = tuple(
            item
            if item.set_aside
            else msgspec.structs.replace(
                item, replacement=propose(evidence.by_id[item.id][0].finding, evidence).rule.text
            )
            for item in hidden
        )
    return Verdict(
        rule=rule.text,
        file=rule.file,
        line=rule.line,
        status=status,
        explanation=explanation,
        reason=annotation.reason,
        link=annotation.link,
        expires=annotation.expires,
        scope=tuple(condition.text for condition in annotation.scope),
        findings=hidden,
        bytes=sum(item.bytes for item in hidden),
        tests=tuple(sorted({test for item in hidden for test in item.tests})),
        runtime_count=count,
        runtime_bytes=sum(use.bytes for use in uses),
    )


def _status(
    rule: Rule, hits: _Hits, runtime_count: int, evidence: Evidence, today: date
) -> tuple[Status, str]:
    annotation, runs = rule.annotation, evidence.result.runs
    if rule.expired(today):
        return "expired", f"its last day was {annotation.expires}"
    if runs and all(scope.holds(annotation.scope, [run]) is False for run in runs):
        return "out-of-scope", f"it is for {scope.describe(annotation.scope)}"
    if "broad" not in annotation.allow and (why := _why_broad(rule, hits)):
        return "over-broad", why
    if "broad" not in annotation.allow and runtime_count and (what := why_catch_all(rule)):
        return "over-broad", f"it matches {what}; a run without it would show what that hides"
    if hits and all(seen.set_aside for seen in hits):
        return "used", "sanenv sets these aside anyway; the bare runtime needs the rule"
    if hits or runtime_count:
        return "used", ""
    if "stale" in annotation.allow:
        return "unproven", "it matched nothing, which its comment allows"
    if doubt := evidence.doubt(rule):
        return "unproven", f"it matched nothing, but {doubt}"
    return "stale", "it matched nothing in a run of the whole suite"


def _why_broad(rule: Rule, hits: _Hits) -> str:
    own = {seen: where for seen, where in hits.items() if where and not seen.set_aside}
    own = {seen: where for seen, where in own.items() if is_the_projects(seen.report)}
    if not own:
        return ""
    if matches_everything(rule.pattern):
        return "it matches any name"
    for where in own.values():
        if not any(map(singles_out, where)):
            subject = where[0]
            if subject.field == "function":
                return f"it hides the project's findings through {subject.text}, which any code may reach"
            return f"it hides the project's findings by {subject.field}, not by function"
    functions = {seen.finding.function or seen.finding.id for seen in own}
    return f"it hides the project's findings in {len(functions)} functions" if len(functions) > 1 else ""


def _summaries(matched: Sequence[Seen]) -> tuple[Hidden, ...]:
    shares: dict[tuple[str, bool], list[Seen]] = {}
    for seen in matched:
        shares.setdefault((seen.finding.id, seen.set_aside), []).append(seen)
    summaries = [
        Hidden(
            id=finding_id,
            kind=share[0].finding.kind,
            function=share[0].finding.function,
            file=share[0].finding.file,
            line=share[0].finding.line,
            count=sum(seen.report.count for seen in share),
            bytes=sum(seen.report.bytes or 0 for seen in share),
            tests=tuple(sorted({test for seen in share for test in seen.report.tests})),
            project=not set_aside and any(is_the_projects(seen.report) for seen in share),
            set_aside=set_aside,
        )
        for (finding_id, set_aside), share in shares.items()
    ]
    return tuple(sorted(summaries, key=lambda item: (not item.project, item.set_aside, -item.bytes)))
