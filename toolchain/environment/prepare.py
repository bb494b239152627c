"""Brings a project's environment up to date, redoing only what changed."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import msgspec
from msgspec.structs import replace

from toolchain.base.console import warn
from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias
from toolchain.base.locks import alone, exclusive, in_use
from toolchain.environment import lockfile, tree
from toolchain.environment.attempts import as_built, build_and_install, refresh_sources
from toolchain.environment.building.inputs import (
    Rebuild,
    collect_inputs,
    needed_rebuild,
    starting_afresh,
)
from toolchain.environment.building.replay import replay
from toolchain.environment.compilers.wrappers import flags_key, write_compilers
from toolchain.environment.dependencies import find_test_dependencies
from toolchain.environment.dependencies.cibuildwheel import build_settings
from toolchain.environment.dependencies.search import project_of
from toolchain.environment.model import Built, CheckFlags, Environment, Workspace
from toolchain.environment.state import (
    STATE,
    State,
    build_key,
    damage_of,
    environments_folder,
    missed_modules,
    module_times,
    read_state,
    venv_key,
)
from toolchain.environment.suspects.choosing import choose_suspects
from toolchain.environment.venvs import local, probe
from toolchain.environment.venvs.venv import Venv
from toolchain.interpreter.cpython_tests import add_cpython_tests
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.profiles import resolve_profiles
from toolchain.recipe.settings import Settings


@contextmanager
def prepare(
    interpreter: Interpreter,
    settings: Settings,
    check_flags: CheckFlags,
    tools: Sequence[str] = (),
    command: Sequence[str] = (),
) -> Iterator[Environment]:
    """The environment, which no other sanenv changes or prunes until the block ends."""
    workspace = replace(_workspace(interpreter, settings, check_flags), command=tuple(command))
    name = workspace.folder.name
    with ExitStack() as held:
        with exclusive(lock_path(name), "this project's environment"):
            built = _update(workspace, tools)
            held.enter_context(in_use(lock_path(f"{name}.use")))
        yield Environment(workspace=as_built(workspace, built), built=built)


def _workspace(interpreter: Interpreter, settings: Settings, check_flags: CheckFlags) -> Workspace:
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
        check_flags=check_flags,
        followed=build_settings(project_of(settings), settings.values),
    )


def _update(workspace: Workspace, tools: Sequence[str]) -> Built:
    settings, values, folder = workspace.settings, workspace.settings.values, workspace.folder
    plan = workspace.interpreter.plan
    locked = lockfile.locked_for(plan, settings.project) if values.locked else lockfile.Locked()
    started, sources = time.time_ns(), tree.list_sources(workspace.root)
    wanted = find_test_dependencies(settings, sources if workspace.root == settings.project else None)
    wanted = replace(wanted, missed=missed_modules(workspace))
    before = read_state(folder)
    now = State(
        project=str(settings.project),
        recipe=plan.recipe.name,
        venv=venv_key(workspace, wanted, locked),
        build=build_key(workspace, locked),
        flags=flags_key(workspace),
        probe=probe.probe_version(),
        tools=tuple(sorted({"pytest", *tools, *(() if values.locked else before.tools)})),
        sources=sources,
    )
    changed = tree.changes(before.sources, now.sources)
    venv = Venv(workspace, workspace.venv)
    damage = damage_of(venv, before) if before.built else None
    if damage:
        warn(f"the stored environment is damaged ({damage}); making it again")
    built = before.built
    rebuild = Rebuild.FROM_SCRATCH if damage else _needed_rebuild(workspace, before, now)
    has_old_dependency = built is not None and local.states(built.local) != built.local
    if has_old_dependency:
        rebuild = max(rebuild, Rebuild.CLEAN)
    if rebuild < Rebuild.FROM_SCRATCH:
        inputs = before.inputs if built else collect_inputs(workspace, before.sources, before.inputs)
        now = replace(now, edited=before.edited.union(changed), inputs=inputs)
    # Scripts may have installed what they built with other flags.
    has_old_flags = before.flags != now.flags and bool(values.before_build or values.build_command)
    new_venv = rebuild is Rebuild.FROM_SCRATCH or has_old_flags or before.venv != now.venv
    new_venv = new_venv or has_old_dependency or not built or _has_other_suspects(venv, built)
    reinstalls = new_venv or (before.probe, before.tools) != (now.probe, now.tools)
    if rebuild is Rebuild.REPLAY:
        replayed = None if reinstalls else _replay(workspace, before, now, changed)
        rebuild = Rebuild.NOTHING if replayed else Rebuild.INCREMENTAL
        now = replayed or now
    elif not (rebuild or reinstalls):
        tree.copy_changes(workspace.root, workspace.copy, changed, first=False)
        now = replace(now, lacks_wheel=before.lacks_wheel)
    if rebuild or reinstalls:
        with alone(lock_path(f"{folder.name}.use"), "this project's environment"):
            (folder / STATE).unlink(missing_ok=True)
            if has_old_flags or has_old_dependency or not built:
                remove_tree(folder / "build-venv")
            if has_old_flags:
                remove_tree(folder / "repositories")
            if values.editable or values.build_command or before.lacks_wheel:  # no wheel to install again
                rebuild = max(rebuild, Rebuild.INCREMENTAL)
            now = replace(now, inputs=starting_afresh(workspace, now.inputs, rebuild))
            refresh_sources(workspace, now, changed, rebuild)
            workspace.log.unlink(missing_ok=True)
            write_compilers(folder / "compilers", workspace)
            if new_venv:
                venv.create()
            write_atomic(folder / STATE, msgspec.json.encode(now))
            wanted = replace(wanted, lines=(*wanted.lines, *now.tools))
            built = build_and_install(workspace, now, built, wanted, locked, rebuild)
            built = replace(built, local=local.states(built.local, used_at=started))
            if rebuild:
                now = replace(now, inputs=collect_inputs(workspace, now.sources, now.inputs))
            probe.install_probe(venv.site_packages, workspace, built)
    assert built is not None
    if edited := [workspace.root / name for name in (now.sources if new_venv or rebuild else changed)]:
        add_cpython_tests(workspace.interpreter, values, edited, venv.site_packages)
    now = replace(now, built=built, module_times=module_times(built))
    if now != before:
        write_atomic(folder / STATE, msgspec.json.encode(now))
    if values.locked:
        lockfile.check_installed(locked, built, settings.project)
    return built


def _has_other_suspects(venv: Venv, built: Built) -> bool:
    own = set(built.from_source) - set(built.suspects)
    return venv.workspace.settings.values.dependencies and choose_suspects(venv, own) != built.suspects


def _needed_rebuild(workspace: Workspace, before: State, now: State) -> Rebuild:
    if before.build != now.build or not workspace.copy.is_dir():
        return Rebuild.FROM_SCRATCH
    if (
        not before.built or before.flags != now.flags
    ):  # a build that failed or was killed cannot be built upon
        return Rebuild.CLEAN
    return needed_rebuild(workspace, before.inputs, before.sources, now.sources, set(before.built.files))


def _replay(workspace: Workspace, before: State, now: State, changed: list[str]) -> State | None:
    values, folder = workspace.settings.values, workspace.folder
    if values.editable or values.build_command:
        return None
    assert before.built is not None
    with alone(lock_path(f"{folder.name}.use"), "this project's environment"):
        write_atomic(folder / STATE, msgspec.json.encode(now))  # with nothing built, should this be cut short
        tree.copy_changes(workspace.root, workspace.copy, changed, first=False)
        inputs = replay(workspace, before.built, now.inputs, now.inputs.compiled.intersection(changed))
    return replace(now, inputs=inputs, lacks_wheel=True) if inputs else None
