"""The first thing that every Python process in the venv runs."""

import marshal
import os
import sys

from . import ancestry, restart
from .protocol import CONFIG, FOLDER_VARIABLE, Config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start() -> None:
    if hasattr(sys, "_sanenv_started"):  # site can read a venv's .pth files twice
        return
    sys._sanenv_started = True  # type: ignore[attr-defined]
    venv = _read(os.path.join(os.path.dirname(__file__), "venv.marshal"))
    folder = os.environ.get(FOLDER_VARIABLE) or ancestry.folder_of_ancestors() or os.devnull
    config = Config(**_read(f"{folder}/{CONFIG}")) if os.path.exists(f"{folder}/{CONFIG}") else None
    restarted = restart.restore_environment()
    if not restarted:
        restart.restart_if_needed(config, venv["preload"])
    if venv["names"]:
        from . import imports

        imports.prefer_installed(venv["names"], venv["project"], venv["built"])
    if config:
        from . import _native, process

        if process.join(folder, config, restart.foreign_options(config), restarted):
            _native.after_import("unittest", _track_unittest)
            _native.after_import("_pytest.config", process.insist_on_plugin)


def _read(path: str) -> "dict[str, Any]":
    with open(path, "rb") as stream:
        values: dict[str, Any] = marshal.loads(stream.read())
    return values


def _track_unittest(unittest: "Any") -> None:
    from . import unittest_tracking

    unittest_tracking.install(unittest)
