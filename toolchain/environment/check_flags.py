"""The flags that deeper checks add to a project's build. A check registers its function here."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from toolchain.environment.coverage import coverage_flags
from toolchain.environment.outlined_checks import outlining_flags
from toolchain.environment.references_flags import entry_call_flags
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import SettingsFile

CheckFlags = Callable[[Interpreter, SettingsFile], tuple[Sequence[str], Sequence[str]]]
"""Gives the flags for compiling and for linking, both empty when the check is off.

It is called several times in each run. A header or object that it names must exist when it returns, at a plain path
that changes with the content: the flags are the key of the build. A build system's feature tests go without them.
"""

CHECK_FLAGS: tuple[CheckFlags, ...] = (
    coverage_flags,
    outlining_flags,
    entry_call_flags,
)


def check_flags(interpreter: Interpreter, settings: SettingsFile) -> tuple[list[str], list[str]]:
    added = [flags_of(interpreter, settings) for flags_of in CHECK_FLAGS]
    return [flag for flags, _ in added for flag in flags], [flag for _, flags in added for flag in flags]
