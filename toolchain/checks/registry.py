"""Every optional check, in the order of their passes."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolchain.checks.model import Check

if TYPE_CHECKING:
    from toolchain.recipe.settings import Settings

_FOLDERS = (
    "reach",  # first, since it tells the others what to try
    "error_paths",
    "references",
    "calls",
    "misuse",
    "fuzz",
    "races",
    "coverage",  # last, so that it counts the lines of every pass
)

CHECKS: tuple[Check, ...] = tuple(import_module(f"{__package__}.{folder}").CHECK for folder in _FOLDERS)
OPTIONS = tuple(option for check in CHECKS for option in check.options)
KINDS = {name: kind for check in CHECKS for name, kind in check.kinds.items()}


def load_settings(project: Path, flags: Mapping[str, Any] | None = None) -> Settings:
    """With the checks' own. Importing the settings takes a while, and `--help` needs none."""
    from toolchain.recipe.settings import read_settings

    return read_settings(project, flags, OPTIONS)
