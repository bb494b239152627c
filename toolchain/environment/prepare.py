"""Brings a project's environment up to date, redoing only what changed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from toolchain import __version__
from toolchain.base.console import warn
from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias, store_root
from toolchain.base.locks import alone, exclusive, in_use
from toolchain.environment import lockfile, probe_install, released, tree
from toolchain.environment.dependencies import Wanted, find_test_dependencies
from toolchain.environment.model import Built, Environment, Workspace
from toolchain.environment.stand_ins import extension_flags, write_compilers
from toolchain.environment.variables import project_variables
from toolchain.environment.venv import Venv
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.profiles import resolve_profiles
from toolchain.recipe.settings import Settings

STATE = "state.json"


class State(msgspec.Struct, frozen=True, kw_only=True):
    """What an environment was last made from. One that cannot be read is simply made again."""

    format: int = 1
    project: str = ""
    recipe: str = ""
    venv: str = ""
    build: str = ""
    probe: str = ""
    tools: tuple[str, ...] = ()  # pytest plugins that sanenv added at some time, and keeps
    sources: tree.Listing = {}
    built: Built | None = None  # None while a build is under way or has failed
    module_times: tuple[int, ...] = ()


def environments_folder() -> Path:
    return store_root() / "environments"


def read_state(folder: Path) -> State:
    try:
        return msgspec.json.decode((folder / STATE).read_bytes(), type=State)
    except (OSError, msgspec.DecodeError):
        return State()


@contextmanager
def prepare(interpreter: Interpreter, settings: Settings, tools: Sequence[str] = ()) -> Iterator[Environment]:
    """The environment, which no other sanenv changes or prunes until the block ends."""
    workspace = _workspace(interpreter, settings)
    name = workspace.folder.name
    with ExitStack() as held:
        with exclusive(lock_path(name), "this project's environment"):
            built = _update(workspace, tools)
            held.enter_context(in_use(lock_path(f"{name}.use")))
        yield Environment(workspace=workspace, built=built)


def _workspace(interpreter: Interpreter, settings: Settings) -> Workspace:
    package = (settings.project / settings.values.package_dir).resolve()
    if not package.is_dir() or not package.is_relative_to(settings.project):
        raise ConfigError(
            f"{settings.source}: package-dir: {package} is not a folder of the project", "Correct it."
        )
    environments_folder().mkdir(parents=True, exist_ok=True)
    name = fingerprint(settings.project, interpreter.plan.key, interpreter.recipe.name)
    return Workspace(
        folder=plain_alias(environments_folder()) / name,
        interpreter=interpreter,
        settings=settings,
        root=tree.source_root(settings.project, package),
        build_options=resolve_profiles(settings, interpreter.recipe, "build").variables(),
    )


def _update(workspace: Workspace, tools: Sequence[str]) -> Built:
    settings, values, folder = workspace.settings, workspace.settings.values, workspace.folder
    plan = workspace.interpreter.plan
    locked = lockfile.locked_for(plan, settings.project) if values.locked else lockfile.Locked()
    wanted = find_test_dependencies(settings)
    before = read_state(folder)
    now = State(
        project=str(settings.project),
        recipe=plan.recipe.name,
        venv=_venv_key(workspace, wanted, locked),
        build=_build_key(workspace, locked),
        probe=probe_install.probe_version(),
        tools=tuple(sorted({"pytest", *tools, *(() if values.locked else before.tools)})),
        sources=tree.list_sources(workspace.root),
    )
    changed = tree.changes(before.sources, now.sources)
    venv = Venv(workspace, workspace.venv)
    damage = _damage(venv, before) if before.built else None
    if damage:
        warn(f"the stored environment is damaged ({damage}); making it again")
    from_scratch = bool(damage) or before.build != now.build or not workspace.copy.is_dir()
    built = before.built
    rebuild = from_scratch or not built or any(tree.affects_build(name, built.files) for name in changed)
    new_venv = from_scratch or before.venv != now.venv or (not built and venv.damage() is not None)
    if rebuild or new_venv or (before.probe, before.tools) != (now.probe, now.tools):
        from toolchain.environment.install import install_project

        with alone(lock_path(f"{folder.name}.use"), "this project's environment"):
            (folder / STATE).unlink(missing_ok=True)
            if rebuild:
                # A copy that lost files, or a build that was killed, cannot be built upon.
                lost = any(not os.path.lexists(f"{workspace.copy}/{name}") for name in before.sources)
                _refresh_sources(
                    workspace, now.sources, changed, from_scratch=from_scratch or lost or not built
                )
            else:
                tree.copy_changes(workspace.root, workspace.copy, changed, first=False)
            workspace.log.unlink(missing_ok=True)
            write_compilers(folder / "compilers", workspace.interpreter, values)
            if new_venv:
                venv.create()
            write_atomic(folder / STATE, msgspec.json.encode(now))
            wanted = msgspec.structs.replace(wanted, lines=(*wanted.lines, *now.tools))
            built = install_project(workspace, wanted, locked, rebuild=rebuild)
            probe_install.install_probe(venv.site_packages, workspace, built)
    else:
        tree.copy_changes(workspace.root, workspace.copy, changed, first=False)
    assert built is not None
    now = msgspec.structs.replace(now, built=built, module_times=_module_times(built))
    if now != before:
        write_atomic(folder / STATE, msgspec.json.encode(now))
    if values.locked:
        lockfile.check_installed(locked, built, settings.project)
    return built


def _venv_key(workspace: Workspace, wanted: Wanted, locked: lockfile.Locked) -> str:
    values = workspace.settings.values
    instrumented = [
        (line, released.local_state(line, workspace.settings.project)) for line in values.instrument
    ]
    return fingerprint(wanted, instrumented, locked.packages)


def _build_key(workspace: Workspace, locked: lockfile.Locked) -> str:
    values, interpreter = workspace.settings.values, workspace.interpreter
    how = (
        values.package_dir,
        values.editable,
        values.build_isolation,
        values.before_build,
        values.build_command,
    )
    return fingerprint(
        *(
            __version__,
            workspace.folder,
            workspace.root,
            interpreter.compiler.cc,
            interpreter.recipe.compiler.launcher,
        ),
        *(extension_flags(interpreter, values), how, values.config_settings, values.repositories),
        *(project_variables(workspace, {}), locked.build_packages),
    )


def _module_times(built: Built) -> tuple[int, ...]:
    return tuple(os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in built.modules)


def _damage(venv: Venv, state: State) -> str | None:
    assert state.built is not None
    if _module_times(state.built) != state.module_times and not venv.workspace.settings.values.editable:
        return "a module of the project was replaced"
    if state.probe == probe_install.probe_version() and not probe_install.is_intact(venv.site_packages):
        return "the probe is incomplete"
    if lost := state.built.packages.keys() - venv.distributions().keys():
        return f"{min(lost)} is missing"
    return f"{name} is missing" if (name := venv.damage()) else None


def _refresh_sources(
    workspace: Workspace, sources: tree.Listing, changed: list[str], *, from_scratch: bool
) -> None:
    if from_scratch:
        for name in ("source", "work", "build-venv"):
            remove_tree(workspace.folder / name)
    only_python = all(name in sources and name.endswith(".py") and "setup" not in name for name in changed)
    tree.copy_changes(
        workspace.root, workspace.copy, sources if from_scratch else changed, first=from_scratch
    )
    if not from_scratch and not only_python:
        tree.forget_compiled(workspace.package_copy, {workspace.copy / name for name in sources})
    tree.forget_linked(workspace.folder / "work" / "build")
    tree.lend_history(workspace.root, workspace.copy)
