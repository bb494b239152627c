"""session.json: what a run was asked to do, and all that is needed to make sense of its folder later."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_bytes

FILE = "session.json"
PASSES = "passes"  # the folder of further passes
REPRODUCERS = "reproducers"  # the folder of the scripts that findings name
FORMAT = 2  # in format 1 the processes proved nothing, and the settings stand in for their proofs


class Request(msgspec.Struct, frozen=True, kw_only=True):
    """What the user typed."""

    invocation: tuple[str, ...] = ()  # the command, up to where a test's name would go
    arguments: tuple[str, ...] = ()  # for pytest
    command: tuple[str, ...] = ()  # of `sanenv run`
    expects_tests: bool = True
    is_shell: bool = False  # `sanenv env`, where nobody watches and no result is written
    shard: tuple[int, int] | None = None
    only: tuple[str, ...] | None = None  # the tests that `rerun` chose
    jobs: str | None = None  # of -n


class Description(Request, frozen=True, kw_only=True):
    format: int = FORMAT
    flags: dict[str, Any] = {}  # the settings that were given on the command line
    is_set_up: bool = True  # False from the moment that the folder is claimed until the project is built
    project: str = ""
    root: str = ""
    workspace: str = ""
    workspace_alias: str = ""
    copies: str = ""  # the folder of the copies of the tree in which further passes run
    interpreter: str = ""
    recipe: str = ""
    python: str = ""
    compiler: str = ""
    symbolizer: str | None = None
    sanitizers: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()  # as in RunInfo
    wraps_usually: bool = False
    packages: dict[str, str] = {}
    instrumented: dict[str, str] = {}
    libraries: dict[str, str] = {}  # as in Built
    commit: str = ""  # as in RunInfo
    modules: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    source_roots: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    fail_import_leaks: bool = False
    timeout: float = 0
    suppressions: tuple[str, ...] = ()
    baseline: str = ""
    options: dict[str, str] = {}  # ASAN_OPTIONS and its kin, as sanenv set them

    def shown(self, module: str) -> str:
        """A module's path as the user knows it."""
        if "/site-packages/" in module and module.startswith(self.workspace):
            return module.partition("/site-packages/")[2]
        roots = (root for root in self.source_roots if module.startswith(root + os.sep))
        return os.path.relpath(module, root) if (root := next(roots, None)) else module


def read_description(folder: Path) -> Description:
    try:
        description = msgspec.json.decode(read_bytes(folder / FILE), type=Description)
    except msgspec.DecodeError as error:
        raise ConfigError(f"{folder / FILE}: {error}", "Give its logs folder instead.") from error
    if description.format > FORMAT:
        raise ConfigError(f"{folder / FILE}: format {description.format} is not known", "Upgrade sanenv.")
    return description
