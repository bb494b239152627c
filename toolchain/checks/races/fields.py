"""The name of the field that two lines of source race on."""

from __future__ import annotations

import re
from collections.abc import Sequence

_NAME = r"[A-Za-z_]\w*"
_INDEX = r"(?:\s*\[[^\[\]]*\])*"
_MEMBER = re.compile(rf"(?:->|(?<!\.)\.)\s*({_NAME})\b(?!\s*[(!]|::)")
_CHAIN = re.compile(rf"(?:\+\+|--|[*&(\s])*({_NAME}(?:{_INDEX}\s*(?:->|\.)\s*{_NAME}\b(?!\s*\())*)(\s*\()?")
_TARGET = re.compile(rf"({_NAME}){_INDEX}[\s)]*$")
_OBJECT = re.compile(rf"({_NAME}){_INDEX}\s*(?:->|\.)\s*$")
_CHANGE = re.compile(r"(?:[-+*/%&|^]|<<|>>)?=|(?:\+\+|--)(?!\s*[\w(*])")
_NOT_CODE = re.compile(r'"(?:[^"\\]|\\.)*"|/\*.*?(?:\*/|$)|//.*|#.*')
_SELVES = ("self", "this")


def field_of(lines: Sequence[tuple[str, int | None]]) -> str | None:
    """From the text and the column of each access. None unless they agree on one name."""
    code = [(_NOT_CODE.sub(lambda match: " " * len(match[0]), text), column) for text, column in lines]
    members = [set(_MEMBER.findall(text)) for text, _ in code]
    pointed = [_at(text, column) for text, column in code]
    # A pointer that was copied from a field has another name, which says less.
    agreed = [name for name in pointed if name and all(re.search(rf"\b{name}\b", text) for text, _ in code)]
    named = [name for name, known in zip(pointed, members, strict=True) if name in known]
    common = set.intersection(*members) if members else set()
    candidates = set(agreed) & common or common or set(agreed) or set(named)
    return candidates.pop() if len(candidates) == 1 else None


def _at(text: str, column: int | None) -> str | None:
    """Compilers point at the member that is read, at the operator that writes, or at the start of the expression."""
    if not column or column > len(text):
        return None
    before, rest = text[: column - 1], text[column - 1 :]
    if _CHANGE.match(rest):
        target = _TARGET.search(before)
        return target[1] if target else None
    chain = _CHAIN.match(rest)
    if not chain:
        return None
    if chain[2]:  # a call: of a method of the field, or of a function or macro that may touch anything
        owner = _OBJECT.search(before)
        name = owner[1] if owner else None
    else:
        name = re.findall(_NAME, re.sub(r"\[[^\[\]]*\]", "", chain[1]))[-1]
    return None if name in _SELVES else name
