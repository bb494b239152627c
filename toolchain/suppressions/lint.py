"""What is wrong with suppression files, judged without a run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from toolchain.suppressions.catch_alls import why_catch_all
from toolchain.suppressions.model import Defect, Document, Rule, Severity
from toolchain.suppressions.pattern import PatternIndex, covers, matches_everything, matches_nothing
from toolchain.suppressions.rule_types import RUNTIME_NAMES, TOOL_NAMES

_PLAIN_TEXT = "Only `*`, a leading `^` and a closing `$` are special."
_MISREADINGS = [
    (re.compile(r"\$."), "the runtime discards what follows the first `$`", "Write `*` for a `$` in a name."),
    (re.compile(r"(?<!operator)(?<=.)\^"), "`^` is plain text unless it comes first", _PLAIN_TEXT),
    (
        re.compile(r"\\|\?|^\^?\.[*+]|_\.[*+]|\[\w-\w|(?<!operator)(?<!\|)\|"),
        "this looks like a regular expression, and is compared as plain text",
        _PLAIN_TEXT,
    ),
    (re.compile(r"""^(["']).*\1$"""), "the quotes are part of the pattern", "Delete them."),
    (
        re.compile(r"\.\w+:\d+(:\d+)?\$?$"),
        "file names are compared without line numbers",
        "Name the function.",
    ),
    (re.compile(r"\+0x[0-9a-f]+\)?$"), "modules are compared without offsets", "Delete the offset."),
    (re.compile(r"\s(--|;|/\*)\s"), "the note is part of the pattern", "Move it to a `#` line above."),
]


def lint(documents: Sequence[Document]) -> list[Defect]:
    """The files are judged together, as a run would use them."""
    rules = [rule for document in documents for rule in document.rules]
    defects = [defect for document in documents for defect in (*document.defects, *_mixed_tools(document))]
    neighbours = _Neighbours(rules)
    for number, rule in enumerate(rules):
        defects += _of_pattern(rule)
        defects += _redundancy(number, rule, neighbours)
    order = {document.name: index for index, document in enumerate(documents)}
    return sorted(defects, key=lambda defect: (order[defect.file], defect.line))


def _defect(rule: Rule, severity: Severity, code: str, message: str, remedy: str) -> Defect:
    return Defect(rule.file, rule.line, severity, code, message, remedy)


def _mixed_tools(document: Document) -> Iterator[Defect]:
    tools = [(rule, rule.tool) for rule in document.rules if rule.tool]
    first = next((tool for _, tool in tools if tool in RUNTIME_NAMES), None)
    for rule, tool in tools:
        if first and tool != first:
            message = (
                f"'{rule.type}' is a type of {TOOL_NAMES[tool]}: the bare {TOOL_NAMES[first]} stops at it"
            )
            remedy = "Keep one file for each sanitizer, or hand the runtime a `sanenv suppress export`."
            yield _defect(rule, "fatal", "mixed-tools", message, remedy)


def _of_pattern(rule: Rule) -> Iterator[Defect]:
    if not rule.is_native:
        return
    misread = next((entry[1:] for entry in _MISREADINGS if entry[0].search(rule.pattern)), None)
    if matches_nothing(rule.pattern):
        yield _defect(rule, "error", "never-matches", f"'{rule.text}' can match no name", _PLAIN_TEXT)
    elif misread:
        yield _defect(rule, "error", "pattern-syntax", f"'{rule.text}': {misread[0]}", misread[1])
    if rule.type == "undefined":
        message = "'undefined' is one rare check, not all of UBSan's"
        yield _defect(rule, "error", "never-matches", message, "Name the check, such as 'alignment'.")
    if "broad" not in rule.annotation.allow and (why := why_catch_all(rule)):
        remedy = "It can hide your own bugs; `sanenv suppress audit` shows which."
        yield _defect(rule, "warning", "catch-all", f"'{rule.text}' matches {why}", remedy)


class _Neighbours:
    """For each rule, the others that may make it needless."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._by_text: dict[tuple[str, str], dict[object, tuple[int, Rule]]] = {}
        for number, rule in enumerate(rules):
            # Of those that are in force at the same times, the first stands for all.
            term = rule.annotation.scope, rule.annotation.expires
            self._by_text.setdefault((rule.type, rule.pattern), {}).setdefault(term, (number, rule))
        # A rule that matches everything is reported once, not at every other rule.
        self._index = PatternIndex(
            r.pattern for r in rules if r.is_native and not matches_everything(r.pattern)
        )

    def twin(self, number: int, rule: Rule) -> Rule | None:
        same = self._by_text[rule.type, rule.pattern].values()
        return next((other for at, other in same if at < number and _outlasts(other, rule)), None)

    def wider(self, number: int, rule: Rule) -> Rule | None:
        """Of two rules that hide the same, the later one is the needless one."""
        found = [
            (at, other)
            for pattern in (self._index.covering(rule.pattern) if rule.is_native else ())
            for at, other in self._by_text.get((rule.type, pattern), {}).values()
            if at != number and _outlasts(other, rule)
            if at < number or not (covers(rule.pattern, pattern) and _outlasts(rule, other))
        ]
        return min(found, key=lambda item: item[0])[1] if found else None


def _redundancy(number: int, rule: Rule, neighbours: _Neighbours) -> Iterator[Defect]:
    def place(other: Rule) -> str:
        return f"line {other.line}" if other.file == rule.file else other.source

    if twin := neighbours.twin(number, rule):
        defect = _defect(rule, "warning", "duplicate", f"'{rule.text}' repeats {place(twin)}", "Delete one.")
        says_nothing_new = rule.annotation == twin.annotation or not (rule.comments or rule.note)
        yield replace(defect, fixable=twin.file == rule.file and says_nothing_new)
    elif wider := neighbours.wider(number, rule):
        message = f"'{rule.text}' hides nothing that '{wider.text}' ({place(wider)}) does not"
        yield _defect(
            rule, "warning", "shadowed", message, "Delete the wider rule if you can, else this one."
        )


def _outlasts(wide: Rule, narrow: Rule) -> bool:
    """Whether `wide` is in force whenever `narrow` is."""
    first, second = wide.annotation, narrow.annotation
    return set(first.scope) <= set(second.scope) and (first.expires or date.max) >= (
        second.expires or date.max
    )
