"""Recognises the patterns with which memory is filled before the program writes to it."""

from __future__ import annotations

import re

FILLERS = {
    "0xbe": "ASan fills new heap blocks",
    "0xfe": "gcc fills local variables",
    "0xaa": "clang fills local variables",
}

_MEMBER_OFFSET = 4096  # how far from a filled pointer its struct's members may lie
_NUMBER = re.compile(r"(?<![\w.])(?:0x[0-9a-f]{8,16}|-?\d{8,20})(?![\w.])")
_FILLED = [(pattern, int(pattern[2:] * 4, 16), int(pattern[2:] * 8, 16)) for pattern in FILLERS]
# Most messages have none of the patterns' first digits, in any base or sign.
_STARTS = {f"{abs(n)}"[:8] for _, a, b in _FILLED for n in (a, a - (1 << 32), b, b - (1 << 64))}
_LIKELY = re.compile("|".join([*_STARTS, *(f"{a:x}" for _, a, _ in _FILLED)]))
_NARROW = re.compile(r"load of value (190|254|170),")
# The patterns as a float and as a double. clang fills those with a NaN, which could be any.
_FLOATS = {"-0.372549 ": "0xbe", "-1.83255e-06 ": "0xbe", "-1.69474e+38 ": "0xfe", "-5.31401e+303 ": "0xfe"}


def pattern_in(text: str) -> str | None:
    """The key of FILLERS whose pattern one of the text's numbers is."""
    if narrow := _NARROW.match(text):
        return hex(int(narrow[1]))
    if text.startswith("-") and (pattern := _FLOATS.get(text[: text.find(" ") + 1])):
        return pattern
    for number in _NUMBER.findall(text) if _LIKELY.search(text) else ():
        pattern = _pattern_of(int(number, 16 if "x" in number else 10))
        # Alternating bits are also a mask that programs shift on purpose.
        if pattern and not (pattern == "0xaa" and text.startswith("left shift")):
            return pattern
    return None


def _pattern_of(value: int) -> str | None:
    for pattern, narrow, wide in _FILLED:
        if value in (narrow, narrow - (1 << 32)) or abs(value % (1 << 64) - wide) <= _MEMBER_OFFSET:
            return pattern
    return None
