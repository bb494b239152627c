"""Finds the `return` by which a C function left, from the last line at which it was seen."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from toolchain.findings.model import Stack
from toolchain.symbols.source_files import SourceFiles

_NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.S)
_WAY_OUT = re.compile(r"\breturn\b\s*([^;]*);|\bPy_RETURN_\w+|\bgoto\s+(\w+)|^}", re.M)
_FAILURE = re.compile(r"\(?\s*(?:NULL|nullptr|-\s*1|PyErr_\w+\(.*\))\s*\)?", re.S)
_MACRO = re.compile(r"^\s*[A-Z][A-Z_0-9]*\(", re.M)  # as a statement, it may hide a return
_GENERATED = (".pyx", ".pxd", ".pxi", ".rs")  # their compilers write the ways out


def way_out(taken: Stack, last_seen: Stack, raised: bool, sources: SourceFiles) -> tuple[Stack, ...]:
    """In the innermost function that was running both when the reference was taken and when it was last seen."""
    takers = {frame.function for frame in taken.frames if frame.origin == "project"}
    frame = next(
        (one for one in last_seen.frames if one.origin == "project" and one.function in takers), None
    )
    path = frame and frame.line and not str(frame.file).endswith(_GENERATED) and sources.find(frame)
    if not (frame and frame.line and path) or not (
        line := next_return(sources.lines(path), frame.line, raised)
    ):
        return ()
    frames = (replace(frame, line=line, column=None),)
    return (Stack(role="return", frames=frames),)


def next_return(lines: Sequence[str], start: int, raised: bool) -> int | None:
    """Every call and access is seen, so only tests of local variables came after that line. None if in doubt."""
    code = _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(lines))
    position = sum(len(line) + 1 for line in code.split("\n")[: start - 1])
    jumps, candidates = set(), []
    while (found := _WAY_OUT.search(code, position)) and found[0] != "}":
        if raised and _MACRO.search(code[position : found.start()]):
            return None
        position, line = found.end(), code.count("\n", 0, found.start()) + 1
        if label := found[2]:
            if raised and label not in jumps and (target := re.search(rf"\b{label}\s*:", code[position:])):
                jumps.add(label)
                position += target.end()
        elif raised and found[1] is not None:
            return line
        elif not raised and not _FAILURE.fullmatch(found[1] or ""):
            if line == start and not code[: found.start()].rstrip().endswith((")", "else")):
                return line
            candidates.append(line)
    return candidates[0] if len(candidates) == 1 else None
