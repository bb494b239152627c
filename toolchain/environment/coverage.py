"""The build's part in --coverage."""

from __future__ import annotations

from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import SettingsFile


def coverage_flags(interpreter: Interpreter, settings: SettingsFile) -> tuple[list[str], list[str]]:
    if not settings.coverage:
        return [], []
    # Counters that threads share would otherwise be races.
    cflags = ["--coverage", "-fprofile-update=atomic"]
    # As a module's finaliser, the function that saves its counts can be found whatever the module exports.
    return cflags, ["-Wl,-u,__gcov_dump,-fini=__gcov_dump"]
