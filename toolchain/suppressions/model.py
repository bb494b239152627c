"""A suppression file, as text and as rules."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import date
from typing import Literal

from toolchain.findings import needs
from toolchain.suppressions.rule_types import ACCEPT, API_TYPES, TOOL_OF_TYPE
from toolchain.suppressions.scope import Condition

BOM = "\ufeff"
SHIPPED = "<sanenv>/"  # how the names of sanenv's own files start
_OTHER_IDS = re.compile(r"\(also((?: [0-9a-f]{12})+)\)$")

Severity = Literal["fatal", "error", "warning"]
"""The bare runtime stops; the line does not do what it seems to; the line works, but is unwise."""


@dataclass(frozen=True)
class Annotation:
    """What the comments above a rule say about it."""

    reason: str = ""
    link: str = ""
    expires: date | None = None  # the last day on which the rule hides
    scope: tuple[Condition, ...] = ()
    allow: frozenset[str] = frozenset()  # "broad", "stale": meant, so that lint and audit let it pass


@dataclass(frozen=True)
class Rule:
    type: str
    pattern: str  # for ACCEPT, the finding's id
    annotation: Annotation = Annotation()
    file: str = ""
    line: int = 0
    sanitizer: str = ""  # whose reports it hides; an ACCEPT rule need not say
    note: str = ""  # the text that follows the pattern or id on its line
    comments: range = range(0)  # the line numbers of the comment block that it shares with its neighbours

    @property
    def text(self) -> str:
        return f"{self.type}:{self.pattern}"

    @property
    def label(self) -> str:
        return f"{self.pattern} {self.note}".rstrip()

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def is_native(self) -> bool:
        return self.type != ACCEPT

    @property
    def ids(self) -> tuple[str, ...]:
        """Those that it accepts: its own, and any that its note ends with, as "(also ID ID)"."""
        others = _OTHER_IDS.search(self.note)
        return () if self.is_native else (self.pattern, *(others[1].split() if others else ()))

    @property
    def checks(self) -> tuple[str, ...]:
        """What a run must have had on to meet what the rule hides. An accepted id's note names the flags."""
        if self.type in API_TYPES:
            return tuple(filter(None, [needs.needed_for_kind(self.type)]))
        words = () if self.is_native else self.note.split()
        return tuple(word[2:] for word in words if re.fullmatch("--[a-z-]+", word))

    @property
    def tool(self) -> str | None:
        return TOOL_OF_TYPE.get(self.type)

    def expired(self, today: date) -> bool:
        return self.annotation.expires is not None and self.annotation.expires < today


@dataclass(frozen=True)
class Defect:
    """Something wrong with one line."""

    file: str
    line: int
    severity: Severity
    code: str
    message: str
    remedy: str
    fixable: bool = False
    # What sanenv does with the line: reads it as it was meant, skips it with a note, or stops.
    handling: Literal["read", "ignored", "refused"] = "read"


@dataclass(frozen=True)
class Document:
    name: str
    lines: tuple[str, ...]  # with their line ends, without a byte order mark
    rules: tuple[Rule, ...] = ()
    defects: tuple[Defect, ...] = ()
    has_bom: bool = False
    encoding: str = "utf-8"
    declares_format: bool = False

    @property
    def text(self) -> str:
        return (BOM if self.has_bom else "") + "".join(self.lines)

    @property
    def newline(self) -> str:
        """The line end that most lines have."""
        ends = [line[len(line.rstrip("\r\n")) :] for line in self.lines]
        return max(("\n", "\r\n", "\r"), key=ends.count)
