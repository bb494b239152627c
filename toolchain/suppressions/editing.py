"""Changes to a file's text. Every line that is not the subject of a change stays as it is."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from toolchain.suppressions import comments
from toolchain.suppressions.grammar import WIDE_ENCODINGS, parse, visible
from toolchain.suppressions.lint import lint
from toolchain.suppressions.model import Document, Rule


def rule_lines(*rules: Rule) -> list[str]:
    """Several rules stand under the comments of the first."""
    texts = (
        r.text if r.is_native else f"# {comments.ACCEPT_FIELD}: {comments.one_line(r.label)}" for r in rules
    )
    return [*comments.comment_lines(rules[0].annotation), *texts]


def append(document: Document, *rules: Rule) -> Document:
    lines, newline = list(document.lines), document.newline
    if lines and not lines[-1].endswith(("\n", "\r")):
        lines[-1] += newline
    if not document.declares_format:
        lines += [*_gap(lines, newline), comments.FORMAT_LINE + newline]
    lines += [*_gap(lines, newline), *(line + newline for line in rule_lines(*rules))]
    return _with_lines(document, lines)


def remove(document: Document, rules: Collection[Rule]) -> Document:
    """Delete rules, with the fields that described only them. Prose stays."""
    lines = dict(enumerate(document.lines, 1))
    doomed = {rule.line for rule in rules}
    kept_blocks = {rule.comments for rule in document.rules if rule.line not in doomed}
    newline = document.newline
    next_above: dict[int, int] = {}
    for rule in sorted(rules, key=lambda rule: rule.line):
        del lines[rule.line]
        if rule.comments in kept_blocks:
            continue
        for number in rule.comments:
            if comments.split_field(visible(lines.get(number, "")))[0] in comments.RULE_FIELDS:
                del lines[number]
        above = rule.line - 1
        while above and above not in lines:
            above = next_above.get(above, above - 1)
        next_above[rule.line] = above
        before, after = visible(lines.get(above, "")), visible(lines.get(rule.line + 1, ""))
        if rule.line + 1 in doomed:
            continue
        if above in rule.comments and after:
            lines[rule.line] = _blank(newline)  # or the prose would describe the next rule
        elif not before and not after:
            lines.pop(above or rule.line + 1, None)
    return _with_lines(document, [lines[number] for number in sorted(lines)])


def fix(document: Document) -> Document:
    """Make the bare runtime read the file as sanenv does. What sanenv hides does not change."""
    codes: dict[int, set[str]] = {}
    for defect in document.defects:
        codes.setdefault(defect.line, set()).add(defect.code)
    rule_at = {rule.line: rule for rule in document.rules}
    newline = "\n" if document.newline == "\r" else document.newline
    lines: list[str] = []
    described: Rule | None = None  # the last rule that got comments of its own
    for number, line in enumerate(document.lines, 1):
        faults = codes.get(number, set())
        if rule := rule_at.get(number):
            # A moved note starts a new block, so what the old block said has to be said again.
            if "trailing-comment" in faults and rule.line == rule.comments.stop:
                name, value = comments.split_field(rule.note)
                lines += [f"# {name or 'reason'}: {value}{newline}"] if value else []
                described = rule
            elif "trailing-comment" in faults or _would_misdescribe(described, rule):
                fields = comments.comment_lines(rule.annotation)
                lines += [field + newline for field in fields] or _gap(lines, newline)
                described = rule
        lines.append(_mended(line, rule, faults))
    encoding = "utf-8" if document.encoding.startswith(WIDE_ENCODINGS) else document.encoding
    mended = parse("".join(lines), document.name, encoding)
    repeats = {defect.line for defect in lint([mended]) if defect.code == "duplicate" and defect.fixable}
    return remove(mended, [rule for rule in mended.rules if rule.line in repeats])


def _would_misdescribe(above: Rule | None, rule: Rule) -> bool:
    return above is not None and above.comments == rule.comments and above.annotation != rule.annotation


def _mended(line: str, rule: Rule | None, faults: set[str]) -> str:
    body, content = line.rstrip("\r\n"), visible(line)
    end = "\n" if line.endswith("\r") else line[len(body) :]
    if not content:
        return "\n" if faults or "\r" in line else line
    if "empty-pattern" in faults:
        type_, _, note = content.partition(":")
        return f"#{type_.strip().lower()}:{note.strip()}{end}"
    if rule and rule.is_native and faults - {"bom", "encoding", "cr-line-end"}:
        return rule.text + end
    return (content if "invisible" in faults else body) + end


def _blank(newline: str) -> str:
    """A blank line that ends in CRLF is fatal to the runtime."""
    return "\n" if newline == "\r\n" else newline


def _gap(lines: list[str], newline: str) -> list[str]:
    return [_blank(newline)] if lines and visible(lines[-1]) else []


def _with_lines(document: Document, lines: list[str]) -> Document:
    return parse(replace(document, lines=tuple(lines)).text, document.name, document.encoding)
