"""Brings a project's environment up to date, redoing only what changed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from toolchain import __version__
from toolchain.base.console import say, warn
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import fingerprint, read_text, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias, store_root
from toolchain.base.locks import alone, exclusive, in_use
from toolchain.environment import lockfile, tree
from toolchain.environment.building.failures import BuildFailed, advice, is_in_the_code
from toolchain.environment.building.inputs import (
    Inputs,
    Rebuild,
    collect_inputs,
    forget_objects,
    needed_rebuild,
    starting_afresh,
    watch_reads,
)
from toolchain.environment.building.notes import build_notes, wraps_usually
from toolchain.environment.building.replay import replay
from toolchain.environment.compilers.record import BuildRecord
from toolchain.environment.compilers.wrappers import flags_key, write_compilers
from toolchain.environment.dependencies import Wanted, find_test_dependencies, read_pyproject
from toolchain.environment.dependencies.cibuildwheel import build_settings
from toolchain.environment.dependencies.search import project_of
from toolchain.environment.install import install_project
from toolchain.environment.model import Built, CheckFlags, Environment, Workspace
from toolchain.environment.suspects.choosing import choose_suspects
from toolchain.environment.variables import build_settings_from_environment, project_variables
from toolchain.environment.venvs import local, probe
from toolchain.environment.venvs.venv import Venv
from toolchain.interpreter.cpython_tests import add_cpython_tests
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
        yield Environment(workspace=_as_built(workspace, built), built=built)


def _as_built(workspace: Workspace, built: Built | None) -> Workspace:
    is_dropped = built is not None and built.lacks_followed
    return replace(workspace, followed=workspace.followed.dropped()) if is_dropped else workspace


def remember_missed(workspace: Workspace, modules: Iterable[str]) -> None:
    """The next `prepare` installs the packages that the project names for them."""
    write_atomic(workspace.missed_modules, "\n".join(sorted({*modules, *_missed(workspace)})))


def _missed(workspace: Workspace) -> tuple[str, ...]:
    return tuple(read_text(workspace.missed_modules).split()) if workspace.missed_modules.exists() else ()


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
    wanted = replace(wanted, missed=_missed(workspace))
    before = read_state(folder)
    now = State(
        project=str(settings.project),
        recipe=plan.recipe.name,
        venv=_venv_key(workspace, wanted, locked),
        build=_build_key(workspace, locked),
        flags=flags_key(workspace),
        probe=probe.probe_version(),
        tools=tuple(sorted({"pytest", *tools, *(() if values.locked else before.tools)})),
        sources=sources,
    )
    changed = tree.changes(before.sources, now.sources)
    venv = Venv(workspace, workspace.venv)
    damage = _damage(venv, before) if before.built else None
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
            _refresh_sources(workspace, now, changed, rebuild)
            workspace.log.unlink(missing_ok=True)
            write_compilers(folder / "compilers", workspace)
            if new_venv:
                venv.create()
            write_atomic(folder / STATE, msgspec.json.encode(now))
            wanted = replace(wanted, lines=(*wanted.lines, *now.tools))
            built = _install_somehow(workspace, now, built, wanted, locked, rebuild)
            built = replace(built, local=local.states(built.local, used_at=started))
            if rebuild:
                now = replace(now, inputs=collect_inputs(workspace, now.sources, now.inputs))
            probe.install_probe(venv.site_packages, workspace, built)
    assert built is not None
    if edited := [workspace.root / name for name in (now.sources if new_venv or rebuild else changed)]:
        add_cpython_tests(workspace.interpreter, values, edited, venv.site_packages)
    now = replace(now, built=built, module_times=_module_times(built))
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


def _install_somehow(
    workspace: Workspace,
    state: State,
    last: Built | None,
    wanted: Wanted,
    locked: lockfile.Locked,
    rebuild: Rebuild,
) -> Built:
    """A build that fails on top of the last one, or with settings meant for a container, may still succeed without."""
    ways = [(_as_built(workspace, last), rebuild)] if rebuild < Rebuild.CLEAN else []
    ways.append((workspace, Rebuild.CLEAN))
    if workspace.followed:
        ways.append((replace(workspace, followed=workspace.followed.dropped()), Rebuild.CLEAN))
    errors: list[SetupError] = []
    for way, how in ways:
        if errors:
            say(
                "the build failed; starting afresh"
                + ("" if way is workspace else ", without cibuildwheel's settings")
            )
            _refresh_sources(way, state, [], how)
        try:
            return replace(
                _install(way, wanted, locked, rebuild=bool(how)), lacks_followed=way is not workspace
            )
        except SetupError as error:
            error.remedy = advice(error, way)
            errors.append(error)
            if not isinstance(error, BuildFailed):
                raise
            if is_in_the_code(error, workspace.folder / "work"):
                break
    raise errors[0]


def _install(workspace: Workspace, wanted: Wanted, locked: lockfile.Locked, *, rebuild: bool) -> Built:
    built = install_project(workspace, wanted, locked, rebuild=rebuild)
    notes = (*built.notes, *build_notes(workspace, built))
    return replace(built, notes=notes, wraps_usually=wraps_usually(workspace, built))


def _venv_key(workspace: Workspace, wanted: Wanted, locked: lockfile.Locked) -> str:
    values = workspace.settings.values
    return fingerprint(wanted, values.instrument, values.dependencies, locked.packages)


def _build_key(workspace: Workspace, locked: lockfile.Locked) -> str:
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


def _module_times(built: Built) -> tuple[int, ...]:
    return tuple(os.stat(path).st_mtime_ns if os.path.exists(path) else 0 for path in built.modules)


def _damage(venv: Venv, state: State) -> str | None:
    assert state.built is not None
    if _module_times(state.built) != state.module_times and not venv.workspace.settings.values.editable:
        return "a module of the project was replaced"
    if state.probe == probe.probe_version() and not probe.is_intact(venv.site_packages):
        return "the probe is incomplete"
    if lost := state.built.packages.keys() - venv.distributions().keys():
        return f"{min(lost)} is missing"
    return f"{name} is missing" if (name := venv.damage()) else None


def _refresh_sources(workspace: Workspace, state: State, changed: list[str], rebuild: Rebuild) -> None:
    root, copy, work = workspace.root, workspace.copy, workspace.folder / "work"
    if not rebuild:
        tree.copy_changes(root, copy, changed, first=False)
        return
    if rebuild is Rebuild.FROM_SCRATCH:
        remove_tree(work)
        remove_tree(workspace.folder / "build-venv")
    kept = []
    if rebuild is Rebuild.INCREMENTAL:
        forget_objects(workspace, changed)
        tree.forget_linked(work / "build")
        kept = tree.cython_output(copy, changed)
    else:
        remove_tree(work / "build")
        BuildRecord(work).forget()
    tree.copy_afresh(root, copy, state.sources, kept)
    times = {name: state.sources[name][1] for name in state.edited & state.sources.keys()}
    # Newer than the last build, even if saved during it, and in their own order.
    latest = sorted(times.keys() & changed, key=times.__getitem__, reverse=True)
    now = time.time_ns()
    times |= {name: now - 1000 * place for place, name in enumerate(latest)}
    # Cargo reruns a build script only for the inputs that the script declares.
    times |= {name: now for name in state.sources if os.path.basename(name) == "build.rs"}
    for name, modified in times.items():
        with suppress(OSError):
            os.utime(copy / name, ns=(0, modified), follow_symlinks=False)
    tree.lend_history(root, copy)
    watch_reads(workspace, state.sources)
