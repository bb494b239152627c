"""Which of the installed packages are native, and which of those a program loads."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from toolchain.base.files import write_atomic
from toolchain.environment import tree
from toolchain.environment.dependencies.names import package_in
from toolchain.environment.model import Workspace
from toolchain.environment.suspects.imports import imported_names
from toolchain.environment.venvs.venv import Venv, recorded_files

_LIBRARY = re.compile(r"\.so(\.\d+)*$")
# They run the tests, and are no part of the program.
_TOOLS = re.compile(r"pytest(-.*)?|coverage|hypothesis|sanenv-probe")
_LOADED = "loaded-packages.json"


class Installed(NamedTuple):
    version: str
    libraries: tuple[str, ...]  # relative to site-packages
    modules: frozenset[str]  # the first two parts of their names, since packages may share the first
    requires: frozenset[str]  # without extras


class _Loaded(msgspec.Struct, frozen=True):
    format: int = 1
    packages: frozenset[str] = frozenset()


def installed_in(venv: Venv) -> dict[str, Installed]:
    versions, installed = venv.packages(), {}
    for name, info in venv.distributions().items():
        if not _TOOLS.fullmatch(name):
            files = [file for file, _ in recorded_files(info)]
            libraries = tuple(filter(_LIBRARY.search, files))
            modules = frozenset(_module_of(file) for file in files if file.endswith((".py", ".so")))
            installed[name] = Installed(versions[name], libraries, modules, frozenset(_requires(info)))
    return installed


def _module_of(file: str) -> str:
    return ".".join(part.partition(".")[0] for part in file.split("/")[:2]).removesuffix(".__init__")


def _requires(info: Path) -> Iterator[str]:
    with suppress(OSError):
        head = (info / "METADATA").read_text(errors="replace").partition("\n\n")[0]
        lines = re.findall(r"(?m)^Requires-Dist: *(?!.*\bextra *==)(.*)", head)
        yield from filter(None, map(package_in, lines))


def choose_suspects(venv: Venv, own: Collection[str]) -> tuple[str, ...]:
    """The native packages that the program imports, those that these require, and any that a run has loaded."""
    workspace, installed = venv.workspace, installed_in(venv)
    project = workspace.settings.project
    imported = imported_names(project, tree.list_sources(project), workspace.command)
    imported = {".".join(name.split(".")[:length]) for name in imported for length in (1, 2)}
    # What the project requires but never imports is not loaded.
    waiting = [name for name, one in installed.items() if name not in own and one.modules & imported]
    reached = {*waiting, *_loaded(workspace)}
    for name in waiting:
        waiting += (more := (installed[name].requires & installed.keys()) - reached)
        reached |= more
    native = sorted(name for name, one in installed.items() if one.libraries)
    if reached.isdisjoint(native) and set(own).isdisjoint(native):  # it gets at them in some other way
        return tuple(native)
    return tuple(name for name in native if name in reached and name not in own)


def _loaded(workspace: Workspace) -> frozenset[str]:
    try:
        return msgspec.json.decode((workspace.folder / _LOADED).read_bytes(), type=_Loaded).packages
    except (OSError, msgspec.DecodeError):
        return frozenset()


def remember_loaded(workspace: Workspace, packages: Iterable[str]) -> list[str]:
    """Returns those that are news."""
    known = _loaded(workspace)
    if new := sorted(set(packages) - known):
        write_atomic(workspace.folder / _LOADED, msgspec.json.encode(_Loaded(packages=known.union(new))))
    return new
