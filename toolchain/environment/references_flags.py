"""The audit of references sees a function only by a call that it makes, and `return Py_None;` makes none."""

from __future__ import annotations

from collections.abc import Sequence

from toolchain.environment.outlined_checks import audits_references
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import SettingsFile

# As -pg does, these have each function call mcount, which does nothing. Unlike it, they add nothing to a link.
_CALL_AT_ENTRY = {"gcc": ("-fprofile",), "clang": ("-Xclang", "-pg")}


def entry_call_flags(interpreter: Interpreter, settings: SettingsFile) -> tuple[Sequence[str], Sequence[str]]:
    return _CALL_AT_ENTRY[interpreter.compiler.family] if audits_references(interpreter, settings) else (), ()
