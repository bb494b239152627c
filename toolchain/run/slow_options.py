"""Coverage tracing and benchmark rounds in a project's pytest settings. They take long, and find nothing here."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from toolchain.base.errors import ConfigError
from toolchain.environment.dependencies.pytest_settings import pytest_settings
from toolchain.recipe.settings import Settings
from toolchain.run.releases import is_release

_TRACING = re.compile(r"--cov(=.*)?")
_ROUNDS = {"--benchmark-enable", "--benchmark-only", "--codspeed"}


class SlowOptions(NamedTuple):
    arguments: tuple[str, ...] = ()  # for pytest
    notes: tuple[str, ...] = ()


def slow_options(settings: Settings, arguments: Sequence[str]) -> SlowOptions:
    """They are switched off for a release, and stay in the user's own project. What the user typed always stays."""
    given, file, addopts = [*settings.values.pytest_args, *arguments], "", []
    with suppress(ConfigError, ValueError):  # pytest will say what is wrong
        file, options = pytest_settings([settings.project])
        addopts = shlex.split(options.get("addopts", ""))
    if settings.values.test_command or any("addopts=" in word or word == "-c" for word in given):
        return SlowOptions()
    off: dict[str, tuple[str, ...]] = {}
    is_decided = "--no-cov" in [*given, *addopts] or any(map(_TRACING.fullmatch, given))
    if any(map(_TRACING.fullmatch, addopts)) and not is_decided:
        off["coverage tracing"] = ("--no-cov",)
    if _ROUNDS.intersection(addopts) and _ROUNDS.isdisjoint(given):
        off["benchmark rounds"] = (
            "-o",
            f"addopts={shlex.join(one for one in addopts if one not in _ROUNDS)}",
        )
    if not off:
        return SlowOptions()
    words, what = sum(off.values(), ()), f"{' and '.join(off)}, from addopts in {file}"
    if is_release(settings):
        return SlowOptions(words, (f"switched off, to save time: {what}",))
    return SlowOptions(
        notes=(f"time goes on {what}; to switch that off: sanenv test -- {shlex.join(words)}",)
    )
