"""Builds from a renewed copy of the sources, and in another way if that fails."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from msgspec.structs import replace

from toolchain.base.console import say
from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree
from toolchain.environment import lockfile, tree
from toolchain.environment.building.failures import BuildFailed, advice, is_in_the_code
from toolchain.environment.building.inputs import (
    Rebuild,
    forget_objects,
    watch_reads,
)
from toolchain.environment.building.notes import build_notes, wraps_usually
from toolchain.environment.compilers.record import BuildRecord
from toolchain.environment.dependencies import Wanted
from toolchain.environment.install import install_project
from toolchain.environment.model import Built, Workspace
from toolchain.environment.state import State


def as_built(workspace: Workspace, built: Built | None) -> Workspace:
    is_dropped = built is not None and built.lacks_followed
    return replace(workspace, followed=workspace.followed.dropped()) if is_dropped else workspace


def build_and_install(
    workspace: Workspace,
    state: State,
    last: Built | None,
    wanted: Wanted,
    locked: lockfile.Locked,
    rebuild: Rebuild,
) -> Built:
    """A build that fails on top of the last one, or with settings meant for a container, may still succeed without."""
    ways = [(as_built(workspace, last), rebuild)] if rebuild < Rebuild.CLEAN else []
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
            refresh_sources(way, state, [], how)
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


def refresh_sources(workspace: Workspace, state: State, changed: list[str], rebuild: Rebuild) -> None:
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
