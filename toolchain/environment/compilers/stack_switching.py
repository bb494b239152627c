"""Finds code that moves the stack pointer by hand, as coroutine libraries do. ASan cannot follow it."""

from __future__ import annotations

import re
from pathlib import Path

from toolchain.environment import tree

# Inline assembly that sets the pointer from an operand; stepping over the red zone by a constant is harmless.
_MOVES_STACK = {
    "x86_64": re.compile(rb'"\s*(?:add|mov|xchg)q?\s+[^"\n,$]*%[\d\[][^"\n,]*,\s*%%rsp\b'),
    "aarch64": re.compile(rb'"\s*(?:add\s+sp\s*,|mov)\s*sp\s*,\s*%'),
}
_C_OR_CXX = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx")


def file_that_switches_stacks(source: Path, architecture: str) -> str:
    """The first one, or nothing."""
    names = sorted(name for name in tree.list_sources(source) if name.endswith(_C_OR_CXX))
    return next(
        (name for name in names if switches_stacks(tree.read_unnoticed(source / name), architecture)), ""
    )


def switches_stacks(code: bytes, architecture: str) -> bool:
    moves_stack = _MOVES_STACK.get(architecture)
    return bool(moves_stack and b"asm" in code and moves_stack.search(code))
