"""Writes an input into its harness's statements, readably however long it is."""

from __future__ import annotations

import re
from collections.abc import Sequence

from toolchain.checks.fuzz.inside.harnesses import DATA, as_text

_INLINE, _LONGEST_UNIT, _FEWEST_REPEATS = 50, 256, 16
_REPEATED = rf"(?s)(.{{1,{_LONGEST_UNIT}}}?)\1{{{_FEWEST_REPEATS - 1}}}"
_SEARCHED = 4096


def with_input(lines: Sequence[str], data: bytes, is_text: bool) -> list[str]:
    """A long input gets a line of its own, before the others."""
    text = written(as_text(data) if is_text else data)
    if len(text) <= _INLINE and not text[-1].isdigit() and " + " not in text:
        return [line.replace(DATA, text) for line in lines]
    name = next(
        name
        for name in ("data", "payload", DATA)
        if name == DATA or not re.search(rf"\b{name}\b", "\n".join(lines))
    )
    return [f"{name} = {text}", *(line.replace(DATA, name) for line in lines)]


def written(value: str | bytes) -> str:
    """An expression for it, in which a long run of one part is a product."""
    text = value if isinstance(value, str) else value.decode("latin-1")
    parts, start = [], 0
    while found := re.compile(_REPEATED).search(text, start, start + _SEARCHED):
        unit, times = found[1], _FEWEST_REPEATS
        while text.startswith(unit, found.start() + times * len(unit)):
            times += 1
        parts += [repr(value[start : found.start()])] * (found.start() > start)
        parts.append(f"{value[found.start() : found.start() + len(unit)]!r} * {times}")
        start = found.start() + times * len(unit)
        if len(parts) > 40:
            break
    return " + ".join(parts + [repr(value[start:])] * (start < len(value) or not parts))
