"""What an environment was last made from, and whether it is still whole."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from toolchain import __version__
from toolchain.base.files import fingerprint, read_text, write_atomic
from toolchain.base.home import store_root
from toolchain.environment import lockfile, tree
from toolchain.environment.building.inputs import (
    Inputs,
)
from toolchain.environment.dependencies import Wanted, read_pyproject
from toolchain.environment.model import Built, Workspace
from toolchain.environment.variables import build_settings_from_environment, project_variables
from toolchain.environment.venvs import probe
from toolchain.environment.venvs.venv import Venv

STATE = "state.json"


class State(msgspec.Struct, frozen=True, kw_only=True):
    """What an environment was last made from. One that cannot be read is simply made again."""

    format: int = 1
    project: str = ""
    recipe: str = ""
    venv: str = ""
    build: str = ""
    flags: str = ""
    probe: str = ""
    tools: tuple[str, ...] = ()  # pytest plugins that sanenv added at some time, and keeps
    sources: tree.Listing = {}
    edited: frozenset[str] = (
        frozenset()
    )  # since the first build; they must look newer than what was generated
    inputs: Inputs = Inputs()
    built: Built | None = None  # None while a build is under way or has failed
    module_times: tuple[int, ...] = ()
    lacks_wheel: bool = False  # the modules were replaced where they are installed


def environments_folder() -> Path:
    return store_root() / "environments"


def read_state(folder: Path) -> State:
    try:
        return msgspec.json.decode((folder / STATE).read_bytes(), type=State)
    except (OSError, msgspec.DecodeError):
        return State()


def remember_missed(workspace: Workspace, modules: Iterable[str]) -> None:
    """The next `prepare` installs the packages that the project names for them."""
    write_atomic(workspace.missed_modules, "\n".join(sorted({*modules, *missed_modules(workspace)})))


def missed_modules(workspace: Workspace) -> tuple[str, ...]:
    return tuple(read_text(workspace.missed_modules).split()) if workspace.missed_modules.exists() else ()


def venv_key(workspace: Workspace, wanted: Wanted, locked: lockfile.Locked) -> str:
    values = workspace.settings.values
    return fingerprint(wanted, values.instrument, values.dependencies, locked.packages)


def build_key(workspace: Workspace, locked: lockfile.Locked) -> str:
    values, interpreter = workspace.settings.values, workspace.interpreter
    how = (
        values.package_dir,
        values.editable,
        values.build_isolation,
        values.before_build,
        values.build_command,
        read_pyproject(workspace.settings.project / values.package_dir).get("build-system"),
    )
    return fingerprint(
        *(
            __version__,
            workspace.folder,
            workspace.root,
            interpreter.compiler.cc,
            interpreter.recipe.compiler.launcher,
        ),
        *(
            build_settings_from_environment(),
            how,
            values.config_settings,
            workspace.followed,
            values.repositories,
        ),
        *(project_variables(workspace, {}), locked.build_packages),
    )


def module_times(built: Built) -> tuple[int, ...]:
    return tuple(os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in built.modules)


def damage_of(venv: Venv, state: State) -> str | None:
    assert state.built is not None
    if module_times(state.built) != state.module_times and not venv.workspace.settings.values.editable:
        return "a module of the project was replaced"
    if state.probe == probe.probe_version() and not probe.is_intact(venv.site_packages):
        return "the probe is incomplete"
    if lost := state.built.packages.keys() - venv.distributions().keys():
        return f"{min(lost)} is missing"
    return f"{name} is missing" if (name := venv.damage()) else None
