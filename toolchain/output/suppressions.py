"""What `lint`, `audit`, `add` and `prune` print."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from toolchain.base.text import inert_line
from toolchain.findings.codec import dump_json
from toolchain.output.wording import counted
from toolchain.suppressions.adding import Addition, Adoption
from toolchain.suppressions.audit import Audit, Hidden, Verdict
from toolchain.suppressions.editing import rule_lines
from toolchain.suppressions.model import Defect, Document

_LISTED = 5  # for a rule that is in order; all of the project's are named under one that is not


def as_json(value: object) -> str:
    return dump_json(value).decode().rstrip()


def lint_json(defects: Sequence[Defect], fixed: Sequence[Defect]) -> str:
    return as_json({"schema": 1, "defects": defects, "fixed": fixed})


def lint_text(defects: Sequence[Defect], fixed: Sequence[Defect], rule_count: int) -> str:
    lines = [f"{defect.file}:{defect.line}: fixed: {defect.code}" for defect in fixed]
    for defect in defects:
        lines.append(f"{defect.file}:{defect.line}: {defect.severity}: {defect.message} [{defect.code}]")
        lines.append(f"    {defect.remedy}")
    summary = f"{counted(rule_count, 'rule')}, {counted(len(defects), 'fault')}"
    if fixed:
        summary += f" left, {len(fixed)} fixed"
    if fixable := sum(defect.fixable for defect in defects):
        summary += f"; --fix mends {fixable}"
    return _text([*lines, f"{summary}."])


def audit_text(audit: Audit) -> str:
    lines = [line for verdict in audit.rules for line in _verdict_lines(verdict)]
    tally = Counter(verdict.status for verdict in audit.rules)
    counts = ", ".join(f"{count} {status}" for status, count in tally.most_common())
    lines += [""] * bool(lines) + [counted(len(audit.rules), "rule") + (f": {counts}." if counts else ".")]
    lines += [f"Could not check: {problem}" for problem in audit.problems]
    return _text(lines)


def _verdict_lines(verdict: Verdict) -> Iterator[str]:
    yield f"{verdict.file}:{verdict.line}: {verdict.status}: {verdict.rule}"
    if verdict.explanation:
        yield f"    {verdict.explanation}"
    if verdict.reason:
        yield f"    reason: {verdict.reason}"
    if verdict.runtime_count:
        leaked = f"{counted(verdict.runtime_count, 'block')}, {counted(verdict.runtime_bytes, 'byte')}"
        amount = leaked if verdict.runtime_bytes else counted(verdict.runtime_count, "report")
        yield f"    the runtime hid {amount} with it; a log does not show whose"
    if not verdict.findings:
        return
    aside = sum(item.set_aside for item in verdict.findings)
    amounts = [counted(len(verdict.findings), "finding") + (f" ({aside} set aside)" if aside else "")]
    amounts += [counted(verdict.bytes, "byte")] if verdict.bytes else []
    amounts += [counted(len(verdict.tests), "test")] if verdict.tests else []
    yield f"    {'would hide' if verdict.status == 'expired' else 'hides'} {', '.join(amounts)}"
    named = sum(item.project for item in verdict.findings) if verdict.status == "over-broad" else 0
    listed = verdict.findings[: max(named, _LISTED)]
    for item in listed:
        yield f"      {_hidden_line(item)}"
        if item.replacement:
            by_id = item.replacement.startswith("accept:")
            yield f"        narrower: {f'# sanenv-accept: {item.id}' if by_id else item.replacement}"
    if more := len(verdict.findings) - len(listed):
        yield f"      and {more} more (--format json lists all)"


def _hidden_line(item: Hidden) -> str:
    words = [item.id, item.kind]
    words += [f"in {item.function}"] if item.function else []
    words += [f"at {item.file}" + (f":{item.line}" if item.line else "")] if item.file else []
    facts = [counted(item.bytes, "byte")] if item.bytes else []
    if item.tests:
        facts.append(item.tests[0] + (f" and {len(item.tests) - 1} more" if item.tests[1:] else ""))
    facts += ["set aside"] if item.set_aside else []
    return " ".join(words) + (f" ({', '.join(facts)})" if facts else "")


def addition_text(addition: Addition, *, written: bool) -> str:
    rule = addition.rule
    lines = [f"No native rule will do: {addition.why_by_id}. Accepting by id."] if addition.why_by_id else []
    if addition.is_new:
        lines.append(f"{'Added' if written else 'Would add'} at {rule.source}:")
    else:
        lines.append(f"Nothing added: {rule.source} already has")
    lines += [f"    {line}" for line in rule_lines(rule)]
    lines += ["In this run it hides:", *(f"    {_hidden_line(item)}" for item in addition.hides)]
    return _text(lines)


def adoption_text(adoption: Adoption, *, written: bool) -> str:
    number, name = counted(len(adoption.rules), "finding"), adoption.document.name
    if not adoption.rules:
        return "Nothing added: no finding is open."
    if written:
        return _text([f"Accepted {number} in {name}. Commit it: from now on, only new findings fail."])
    return _text(
        [f"Would accept {number} in {name}:", *(f"    {line}" for line in rule_lines(*adoption.rules))]
    )


def diff_text(before: Document, after: Document) -> str:
    old, new = ([line.rstrip("\r\n") for line in document.lines] for document in (before, after))
    return _text(difflib.unified_diff(old, new, before.name, after.name, lineterm=""))


def _text(lines: Iterable[str]) -> str:
    return "\n".join(map(inert_line, lines))
