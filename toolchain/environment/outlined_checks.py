"""The audit of references sees each write to a count, so ASan's checks must be calls instead of inline code."""

from __future__ import annotations

from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import SettingsFile

CHECKS_AS_CALLS = "asan-instrumentation-with-call-threshold=0"


def audits_references(interpreter: Interpreter, settings: SettingsFile) -> bool:
    return (settings.references or settings.deep) and interpreter.recipe.runtime == "address"


def outlining_flags(interpreter: Interpreter, settings: SettingsFile) -> tuple[list[str], list[str]]:
    if not audits_references(interpreter, settings):
        return [], []
    if interpreter.compiler.family == "gcc":
        return [f"--param={CHECKS_AS_CALLS}"], []
    return ["-mllvm", f"-{CHECKS_AS_CALLS}", "-Qunused-arguments"], []
