"""A run's folder: what the probe reads and writes there, and the variables that lead every process to it."""

from __future__ import annotations

import json
import marshal
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.console import warn
from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, read_bytes, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias, store_root
from toolchain.base.locks import exclusive
from toolchain.environment.model import Environment
from toolchain.interpreter.stock import BLIND_SPOTS
from toolchain.recipe.managed import managed_options
from toolchain.recipe.profiles import Resolved

BOARD_SIZE = 1024 * 12  # a header and the probe's seats
_MARKER = ".sanenv-results"
_CONTENTS = (
    "findings.json",
    "session.json",
    "journal.jsonl",
    "durations.json",
    "probe.marshal",
    "plan.json",
    "board",
    "logs",
)
# Not `-m toolchain`, which would prefer a folder of that name in the user's project.
_MAIN = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import toolchain.__main__"
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """session.json, format 1: all that is needed to make sense of the folder later."""

    format: int = 1
    project: str
    root: str
    workspace: str
    workspace_alias: str
    interpreter: str
    recipe: str
    python: str
    compiler: str
    symbolizer: str | None
    sanitizers: tuple[str, ...]
    packages: dict[str, str]
    modules: tuple[str, ...]
    names: tuple[str, ...]
    source_roots: tuple[str, ...]
    notes: tuple[str, ...]
    fail_import_leaks: bool
    timeout: float
    suppressions: tuple[str, ...]
    baseline: str
    invocation: tuple[str, ...]  # the command, up to where a test's name would go
    command: tuple[str, ...] = ()  # of `sanenv run`
    expects_tests: bool = True
    shard: tuple[int, int] | None = None


def read_description(folder: Path) -> Description:
    try:
        return msgspec.json.decode(read_bytes(folder / "session.json"), type=Description)
    except msgspec.DecodeError as error:
        raise ConfigError(f"{folder / 'session.json'}: {error}", "Give its logs folder instead.") from error


class Session:
    def __init__(self, folder: Path, environment: Environment, profile: Resolved) -> None:
        self.folder = folder
        self.environment = environment
        self.profile = profile
        self.alias = plain_alias(folder)
        recipe = environment.interpreter.recipe
        self.checks_leaks = (
            "leak" in recipe.sanitizers and profile.detects_leaks and not recipe.python.free_threaded
        )

    def begin(self, *, supervised: bool = True, **description: Any) -> None:
        environment, interpreter = self.environment, self.environment.interpreter
        workspace = environment.workspace.folder.resolve()
        (self.folder / "logs").mkdir()
        (self.folder / "journal.jsonl").touch()
        (self.folder / "board").write_bytes(bytes(BOARD_SIZE))
        stock = interpreter.plan.stock_python
        probe = {
            "logs": str(self.alias / "logs"),
            "scratch": str(workspace / "scratch"),
            "leaks": self.checks_leaks,
            "python_frames": self.profile.python_frames,
            "pool": not (stock or self.profile.check_runner),  # a stock interpreter has no frame pointers
            "free_lists": interpreter.recipe.has_free_lists,
            "supervised": supervised,
            "report_command": [sys.executable, "-E", "-c", _MAIN, "report", str(self.folder)],
            "project_modules": (*environment.built.modules, f"{workspace}/source/", f"{workspace}/work/"),
            "quiet_folders": (
                *_SYSTEM_FOLDERS,
                f"{interpreter.prefix}/",
                f"{store_root()}/compilers/",
                *([f"{stock.parent.parent}/lib/"] if stock else []),
            ),
        }
        write_atomic(self.folder / "probe.marshal", marshal.dumps(probe, 2))
        write_atomic(self.folder / "session.json", msgspec.json.encode(self._describe(description)))
        self.plan()

    def _describe(self, given: Mapping[str, Any]) -> Description:
        environment, interpreter = self.environment, self.environment.interpreter
        workspace, settings, recipe = environment.workspace, environment.settings, interpreter.recipe
        notes = [*self.profile.notes, *environment.built.notes]
        if recipe.python.stock:
            notes.append(BLIND_SPOTS)
        elif recipe.runtime == "address" and recipe.python.free_threaded:
            notes.append(
                "not checked: leaks, and the memory of Python objects (free-threaded builds use mimalloc)"
            )
        elif recipe.runtime == "address" and recipe.has_free_lists:
            notes.append("not checked: use after free of floats, tuples, lists and dicts (free lists are on)")
        roots = settings.project, workspace.root, workspace.project_copy, workspace.folder / "work" / "build"
        return Description(
            project=str(settings.project),
            root=str(workspace.root),
            workspace=str(workspace.folder.resolve()),
            workspace_alias=str(workspace.folder),
            interpreter=str(interpreter.prefix),
            recipe=recipe.name,
            python=interpreter.plan.version,
            compiler=str(interpreter.compiler),
            symbolizer=interpreter.compiler.symbolizer,
            sanitizers=tuple(name for name in recipe.sanitizers if name != "leak" or self.checks_leaks),
            packages=environment.built.packages,
            modules=environment.built.modules,
            names=environment.built.names,
            source_roots=tuple(
                dict.fromkeys([*(str(root.resolve()) for root in roots), *environment.built.source_roots])
            ),
            notes=tuple(notes),
            fail_import_leaks=self.profile.fail_import_leaks,
            timeout=settings.values.timeout if self.profile.timeouts else 0,
            suppressions=tuple(map(str, (*settings.suppressions, *self.profile.suppressions))),
            baseline=settings.values.baseline,
            **given,
        )

    def plan(self, **orders: Any) -> None:
        """Tell the next pytest what to run."""
        usual: dict[str, Any] = {
            "resume": False,
            "only": None,
            "skip_collectors": [],
            "shard": None,
            "durations": {},
            "has_arguments": True,
        }
        limit = {"max_crashes": self.environment.settings.values.max_crashes}
        write_atomic(self.folder / "plan.json", json.dumps(usual | limit | orders))

    def record(self, event: str, **fields: object) -> None:
        with (self.folder / "journal.jsonl").open("a") as journal:
            journal.write(json.dumps({"event": event, "pid": 0, "time": time.time_ns(), **fields}) + "\n")

    def managed_options(self) -> dict[str, dict[str, str]]:
        return managed_options(
            self.environment.interpreter.compiler.symbolizer, str(self.alias), self.checks_leaks
        )

    def variables(self) -> dict[str, str]:
        variables = {"SANENV_SESSION": str(self.alias), "PY_IGNORE_IMPORTMISMATCH": "1"}
        variables |= self.profile.variables(self.managed_options())
        python = self.environment.interpreter.recipe.python
        if python.free_threaded:
            variables["PYTHON_GIL"] = "0"
        elif python.debug:
            variables["PYTHONMALLOC"] = "malloc"  # the debug hooks' padding would hide small overflows
        return variables


@contextmanager
def claim_folder(wanted: Path, *, is_default: bool) -> Iterator[Path]:
    """An empty results folder, held until the block ends. Only what an earlier run wrote is removed."""
    folder = wanted.resolve()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if is_default and not os.access(nearest, os.W_OK):
        folder = store_root() / "results" / fingerprint(folder)
        warn(f"{nearest} is read-only; results go to {folder}")
    with exclusive(lock_path(f"out-{fingerprint(folder)}"), str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARKER).exists():
            if taken := [name for name in _CONTENTS if name != "findings.json" and (folder / name).exists()]:
                raise ConfigError(
                    f"{folder} already holds '{taken[0]}', which is not sanenv's", "Choose another --out."
                )
            if not any(folder.iterdir()):
                write_atomic(folder / ".gitignore", "*\n")
            (folder / _MARKER).touch()
        for name in _CONTENTS:
            remove_tree(folder / name)
        yield folder
