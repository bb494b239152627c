"""One flat file for one bare runtime."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from toolchain.findings.model import RunInfo
from toolchain.suppressions import comments, scope
from toolchain.suppressions.hiding import in_force, rules_of
from toolchain.suppressions.model import Document, Rule
from toolchain.suppressions.rule_types import RUNTIME_NAMES


@dataclass(frozen=True)
class Export:
    text: str
    left_out: tuple[str, ...]  # one line for each rule that is not in the text, with the cause


def export(documents: Sequence[Document], tool: str | None, runs: Sequence[RunInfo], today: date) -> Export:
    """Without a `tool`: the only one that the rules are for, or else LSan."""
    rules = rules_of(documents)
    tools = {rule.tool for rule in rules if rule.tool and rule.tool in RUNTIME_NAMES}
    tool = tool or (tools.pop() if len(tools) == 1 else "lsan")
    lines = [f"# Written by `sanenv suppress export`, for {tool.upper()}_OPTIONS=suppressions=THIS_FILE."]
    left_out = [
        f"{defect.file}:{defect.line}: {defect.message}"
        for document in documents
        for defect in document.defects
        if defect.handling == "ignored"
    ]
    written: set[str] = set()
    for rule in rules:
        if cause := _why_left_out(rule, tool, runs, today):
            left_out.append(f"{rule.source}: {rule.text} {cause}")
        elif rule.text not in written:
            written.add(rule.text)
            lines += ["", *comments.comment_lines(rule.annotation), rule.text]
    lines.insert(1, comments.FORMAT_LINE)
    return Export("\n".join(lines) + "\n", tuple(left_out))


def _why_left_out(rule: Rule, tool: str, runs: Sequence[RunInfo], today: date) -> str:
    if rule.tool is None:
        return "accepts an id, which only sanenv can do"
    if rule.tool not in RUNTIME_NAMES:
        return "is for a check that only sanenv makes"
    if rule.tool != tool:
        return f"is for {RUNTIME_NAMES[rule.tool]} (--tool {rule.tool})"
    if rule.expired(today):
        return f"expired on {rule.annotation.expires}"
    return "" if in_force(rule, runs, today) else f"is for {scope.describe(rule.annotation.scope)}"
