"""Finding the narrowest rule that hides one finding and no other."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from toolchain.findings import needs
from toolchain.findings.grouping.group import own_ids
from toolchain.findings.model import Finding, Report
from toolchain.suppressions.catch_alls import why_catch_all
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.matching import Matcher, Subject, subjects
from toolchain.suppressions.model import Rule
from toolchain.suppressions.pattern import exact
from toolchain.suppressions.rule_types import ACCEPT, TOOL_NAMES, TOOL_OF_TYPE, types_for

# A helper such as xmalloc may have one leaking caller today, and ten tomorrow.
_ALLOCATION_HELPER = re.compile(r"(?:^|::)\w?(?:\w*_)?\w?(?:[mc]|re)?alloc(?:ate)?(?:\(|$)|^\w?strdup$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\$$")  # changes with the build


@dataclass(frozen=True)
class Proposal:
    rule: Rule
    why_by_id: str = ""  # why no native rule would do


def is_the_projects(report: Report) -> bool:
    """An object that the extension kept alive may have no frame of the project, but it has a test."""
    return bool(report.tests) or any(
        frame.origin == "project" for stack in report.stacks for frame in stack.frames
    )


def singles_out(subject: Subject) -> bool:
    """Whether a match here names the code at fault, not a whole file or something that all code shares."""
    if subject.frame is None:
        return True
    if subject.frame.glue:
        return False
    if subject.field == "module":  # a stripped library has no finer name
        return subject.frame.origin == "dependency" and not subject.frame.function
    return subject.field == "function" and subject.frame.origin in ("project", "dependency")


def propose(finding: Finding, evidence: Evidence, tool: str | None = None) -> Proposal:
    """`tool` is the runtime that the file is for: a rule of any other would make the file fatal to it."""
    own = [seen.report for seen in evidence.by_id[finding.id]]
    candidates = [rule for rule in dict.fromkeys(_candidates(own[0])) if not why_catch_all(rule)]
    why = "its stack has no function of its own to name"
    if not any(True for type_ in types_for(own[0]) for _ in subjects(own[0], type_)):
        why = "the runtime has no rule for this kind of report"
    elif finding.injected:
        why, candidates = "a rule by name would also hide what happens when no call fails", []
    elif candidates and tool is None and candidates[0].tool == "sanenv":
        why, candidates = "a rule by name would make the file unfit for a bare runtime", []
    elif candidates and tool is None and candidates[0].type == "interceptor_via_fun":
        why, candidates = "ASan's own rule would hide every bad libc call below that function", []
    elif candidates and tool not in (None, candidates[0].tool):
        wanted = TOOL_NAMES[TOOL_OF_TYPE[candidates[0].type]]
        why, candidates = f"the file is for {TOOL_NAMES[tool or '']}, which stops at a {wanted} rule", []
    for position, rule in enumerate(candidates):
        matcher = Matcher([rule])
        clash = min(evidence.ids_matched_by(rule) - {finding.id}, default="")
        if not clash and all(matcher.first(report) for report in own):
            return Proposal(rule)
        if position == 0:
            why = f"{rule.text} would also hide {clash}" if clash else "its stacks share no function"
    return Proposal(by_id(finding), why)


def by_id(finding: Finding) -> Rule:
    words = list(dict.fromkeys([finding.sanitizer, finding.kind]))
    words += ["in", finding.function] if finding.function else []
    words += [f"({finding.file})"] if finding.file and not finding.file.startswith("/") else []
    words += ["of", finding.object_type] if finding.object_type else []
    if flags := [f"--{check}" for check in needs.needed(finding) if check != needs.ASSERTIONS]:
        words += ["with", *flags]
    if others := own_ids(finding)[1:]:
        words.append(f"(also {' '.join(others)})")
    return Rule(ACCEPT, finding.id, sanitizer=finding.sanitizer, note=" ".join(words))


def _candidates(report: Report) -> Iterator[Rule]:
    """Rules that match the report, those least likely to hide a later bug first."""
    for type_ in types_for(report)[:1]:
        usable = [subject for subject in subjects(report, type_) if _is_usable(subject, report)]
        for subject in sorted(usable, key=_rank):
            is_module = subject.field == "module"
            pattern = exact(PurePosixPath(subject.text).name if is_module else subject.text)
            pattern = f"/{pattern[1:]}" if is_module else _RUST_HASH.sub("::h", pattern)
            yield Rule(type_, pattern, sanitizer=report.sanitizer)


def _is_usable(subject: Subject, report: Report) -> bool:
    if singles_out(subject):
        return True
    is_shared = subject.frame is not None and (subject.frame.origin == "sanitizer" or subject.frame.glue)
    return subject.field == "function" and not is_shared and not is_the_projects(report)


def _rank(subject: Subject) -> tuple[bool, bool, bool]:
    in_project = subject.frame is None or subject.frame.origin == "project"
    return subject.field == "module", not in_project, bool(_ALLOCATION_HELPER.search(subject.text))
