"""Reads a suppression file as its author meant it, and records where the bare runtime would differ."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import dropwhile, takewhile

from toolchain.base.errors import ConfigError, suggest
from toolchain.suppressions import comments
from toolchain.suppressions.model import BOM, Annotation, Defect, Document, Rule, Severity
from toolchain.suppressions.rule_types import ACCEPT, SANITIZER_OF_TOOL, TOOL_OF_TYPE

WIDE_ENCODINGS = ("utf-16", "utf-32")

_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
# Not every `#` starts a note: gcc names a lambda `{lambda()#1}`.
_NOTE = re.compile(r"(?:^|\s)(?:#|//\s)|#(?!\d)")
_INVISIBLE = re.compile("[\ufeff\u200b-\u200d\u2060\x1a]")
_FINDING_ID = re.compile(r"[0-9a-f]{12}")
_UNPREFIXED_EXPIRY = re.compile(r"(?:expires?|expiry|until)\s*[:=]?\s*\d{4}-\d\d-\d\d", re.I)
_STOPS = "the bare runtime stops with 'failed to parse suppressions'"


def visible(line: str) -> str:
    """A line without its end, its margins and the unseen characters that pasting brings."""
    return _INVISIBLE.sub("", line).replace("\xa0", " ").strip()


def _is_disabled_rule(line: str) -> bool:
    type_, colon, pattern = visible(line).lstrip("#").lstrip().partition(":")
    return bool(colon) and type_ in TOOL_OF_TYPE and not pattern.startswith(" ")


def parse(text: str, name: str, encoding: str = "utf-8") -> Document:
    """Never fails: what is wrong is in the document's defects."""
    lines = tuple(_LINE.findall(text.removeprefix(BOM)))
    reader = _Reader(name)
    if encoding.startswith(WIDE_ENCODINGS):
        reader.mendable(
            "fatal", "encoding", f"the file is {encoding[:6].upper()}: {_STOPS}", "Save it as UTF-8."
        )
    elif text.startswith(BOM):
        reader.mendable("fatal", "bom", f"byte order mark: {_STOPS}", "Save the file as UTF-8 without one.")
    for number, line in enumerate(lines, 1):
        reader.read(number, line, is_last=number == len(lines))
    reader.end_block()
    return Document(
        name=name,
        lines=lines,
        rules=tuple(reader.rules),
        defects=tuple(sorted(reader.defects, key=lambda defect: defect.line)),
        has_bom=text.startswith(BOM),
        encoding=encoding,
        declares_format=reader.declares_format,
    )


def require_usable(document: Document) -> None:
    """Stop at a line whose meaning would have to be guessed."""
    if refused := [defect for defect in document.defects if defect.handling == "refused"]:
        first = refused[0]
        more = f" `sanenv suppress lint` lists {len(refused) - 1} more." if refused[1:] else ""
        raise ConfigError(f"{first.file}:{first.line}: {first.message}", first.remedy + more)


class _Block:
    """A run of comment lines. It describes the rules that follow, up to the next blank line or comment."""

    def __init__(self) -> None:
        self.numbers = range(0)
        self.annotation = Annotation()
        self.prose: list[str] = []
        self.limiting_lines: list[int] = []
        self.has_rules = False

    def first_paragraph(self) -> str:
        return " ".join(takewhile(bool, dropwhile(lambda text: not text, self.prose)))


class _Reader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.number = 1
        self.rules: list[Rule] = []
        self.defects: list[Defect] = []
        self.declares_format = False
        self.block = _Block()

    def defect(self, severity: Severity, code: str, message: str, remedy: str) -> Defect:
        return Defect(self.name, self.number, severity, code, message, remedy)

    def mendable(self, severity: Severity, code: str, message: str, remedy: str) -> None:
        self.defects.append(replace(self.defect(severity, code, message, remedy), fixable=True))

    def refuse(self, severity: Severity, code: str, message: str, remedy: str) -> None:
        self.defects.append(replace(self.defect(severity, code, message, remedy), handling="refused"))

    def read(self, number: int, line: str, *, is_last: bool) -> None:
        self.number = number
        content = visible(line)
        self._check_bytes(line, content, is_last)
        try:
            if "\0" in line:
                self.refuse(
                    "error", "binary", "NUL byte: the bare runtime reads no further", "Save as UTF-8."
                )
            elif not content:
                self.end_block()
            elif content.startswith("#"):
                self._comment(content)
            else:
                self._rule(content)
        except ConfigError as error:
            self.refuse("error", "bad-field", error.message, error.remedy)

    def end_block(self) -> None:
        if not self.block.has_rules:
            message = "this field applies to no rule"
            remedy = "Put it directly above its rule, with no blank line between."
            self.defects += [
                Defect(self.name, number, "error", "stray-field", message, remedy, handling="ignored")
                for number in self.block.limiting_lines
            ]
        self.block = _Block()

    def _check_bytes(self, line: str, content: str, is_last: bool) -> None:
        as_runtime = line.lstrip(" \t").rstrip(" \t\r\n")
        if line.endswith("\r") and not is_last:
            if not any(defect.code == "cr-line-end" for defect in self.defects):
                message = "lines end in a lone CR: the bare runtime reads them as one line"
                self.mendable("error", "cr-line-end", message, "Use LF line ends.")
        elif not as_runtime and "\r" in line:
            self.mendable("fatal", "blank-crlf", f"blank line that ends in CRLF: {_STOPS}", "End it with LF.")
        if as_runtime != content and not as_runtime.startswith("#"):
            stops = not content or as_runtime.partition(":")[0] != content.partition(":")[0]
            effect = _STOPS if stops else "the bare runtime takes it as part of the pattern"
            message = f"invisible character in {as_runtime!a}: {effect}"
            self.mendable("fatal" if stops else "error", "invisible", message, "Delete it.")

    def _comment(self, content: str) -> None:
        name, value = comments.split_field(content)
        if name == comments.FORMAT_FIELD:
            self.declares_format = True
            comments.check_format(value)
        elif name == comments.ACCEPT_FIELD:
            self._accept(value)
        elif _is_disabled_rule(content):
            self.block.has_rules = True  # the comments above are its own, not the next block's
        else:
            self._describe(name, value)

    def _describe(self, name: str, value: str) -> None:
        if self.block.has_rules:
            self.end_block()
        block = self.block
        block.numbers = range(block.numbers.start or self.number, self.number + 1)
        if name:
            block.annotation = comments.with_field(block.annotation, name, value)
            if name in comments.LIMITING_FIELDS:
                block.limiting_lines.append(self.number)
            return
        block.prose.append(value if any(map(str.isalnum, value)) else "")
        if _UNPREFIXED_EXPIRY.match(value):
            message = "this date is only a comment: the rule never expires"
            remedy = "Write '# sanenv-expires: YYYY-MM-DD'."
            self.defects.append(self.defect("warning", "plain-expiry", message, remedy))

    def _accept(self, value: str) -> None:
        self.block.has_rules = True
        finding_id, *words = value.split() or [""]
        if not _FINDING_ID.fullmatch(finding_id.lower()):
            raise ConfigError(
                f"'{finding_id}' is not a finding's id", "Copy the 12 characters from a report."
            )
        known = words and words[0] in (*SANITIZER_OF_TOOL.values(), "memory")
        self._add(
            ACCEPT, finding_id.lower(), words[0] if known else "", " ".join(words), self.block.annotation
        )

    def _rule(self, content: str) -> None:
        self.block.has_rules = True
        written_type, colon, rest = content.partition(":")
        type_ = written_type.strip().lower()
        if not colon or type_ not in TOOL_OF_TYPE:
            self._refuse_type(content, type_ if colon else "")
            return
        if type_ != written_type:
            self.mendable(
                "fatal", "type-spelling", f"unknown type '{written_type}': {_STOPS}", f"Write '{type_}'."
            )
        marker = _NOTE.search(rest)
        pattern, note = (rest[: marker.start()], rest[marker.end() :].strip()) if marker else (rest, "")
        if not pattern.strip():
            effect = "takes the note for one" if marker else "hides every report of this type"
            message = f"'{type_}:' has no pattern: the bare runtime {effect}; sanenv ignores the line"
            defect = self.defect("error", "empty-pattern", message, "Name a function, or delete the line.")
            self.defects.append(replace(defect, fixable=True, handling="ignored"))
            return
        if pattern[0].isspace():
            message = "space after the colon: the bare runtime takes it as part of the pattern"
            self.mendable("error", "space-after-colon", message, f"Write '{type_}:{pattern.strip()}'.")
        annotation = self.block.annotation
        if marker:
            message = (
                "trailing comment: the bare runtime takes it as part of the pattern, and matches nothing"
            )
            self.mendable("error", "trailing-comment", message, "Move it to the line above.")
            name, value = comments.split_field(note)
            annotation = comments.with_field(annotation, name or "reason", value)
        self._add(type_, pattern.strip(), SANITIZER_OF_TOOL[TOOL_OF_TYPE[type_]], note, annotation)

    def _refuse_type(self, content: str, type_: str) -> None:
        if content == "{" or type_ in ("memcheck", "fun", "obj"):
            message, remedy = (
                "this looks like a Valgrind or ignore-list entry",
                "Write 'leak:FUNCTION' instead.",
            )
        elif re.fullmatch(r"[\w-]+", type_):
            message = f"unknown type '{type_}'"
            remedy = (
                "Write 'shift-base' or 'shift-exponent'."
                if type_ == "shift"
                else suggest(type_, TOOL_OF_TYPE)
            )
        else:
            message, remedy = (
                f"'{content[:60]}' is not a rule",
                "Write TYPE:PATTERN, or start the line with '#'.",
            )
        self.refuse("fatal", "unknown-type", f"{message}: {_STOPS}", remedy)

    def _add(self, type_: str, pattern: str, sanitizer: str, note: str, annotation: Annotation) -> None:
        annotation = replace(annotation, reason=annotation.reason or self.block.first_paragraph())
        self.rules.append(
            Rule(type_, pattern, annotation, self.name, self.number, sanitizer, note, self.block.numbers)
        )
