"""Builds the project and fills its venv."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.console import step
from toolchain.base.errors import SetupError
from toolchain.environment import elf
from toolchain.environment.building import backends
from toolchain.environment.dependencies import Wanted, normalise, read_pyproject
from toolchain.environment.lockfile import Locked
from toolchain.environment.model import Built, Workspace
from toolchain.environment.releases import instrumented
from toolchain.environment.releases.repositories import check_out
from toolchain.environment.venvs import metadata
from toolchain.environment.venvs.filling import install_dependencies
from toolchain.environment.venvs.venv import Venv, recorded_files
from toolchain.interpreter.ccache import say_statistics


def install_project(workspace: Workspace, wanted: Wanted, locked: Locked, *, rebuild: bool) -> Built:
    values, version = workspace.settings.values, workspace.interpreter.plan.version
    venv, work = Venv(workspace, workspace.venv), workspace.folder / "work"
    for name, spec in values.repositories.items():
        check_out(name, spec, workspace.repository(name))
    dependencies = [
        instrumented.instrumented_wheel(line, workspace, locked.packages) for line in values.instrument
    ]
    wheels = [dependency.wheel for dependency in dependencies]
    lines, dispensable, notes = wanted.needed, list(wanted.dispensable), []
    install = partial(install_dependencies, venv, plugins=wanted.plugins, locked=locked)
    for wheel in wheels:
        extras = metadata.extras_named_in([*wanted.lines, *values.instrument], metadata.wheel_name(wheel))
        lines += metadata.requirements_of(wheel, version, extras)
    own = [metadata.wheel_name(wheel) for wheel in wheels]
    declared = normalise(read_pyproject(workspace.package_copy).get("project", {}).get("name", ""))
    shares_venv = bool(values.build_command) or values.editable or not values.build_isolation
    builder = venv if shares_venv else Venv(workspace, workspace.folder / "build-venv")
    if shares_venv:
        notes = install([*lines, "pip"], dispensable, own=[*own, *filter(None, [declared])])
        if wheels:
            venv.install_wheels(wheels)
    project: list[str] = []
    if values.build_command:
        with step("running the build command") as update:
            backends.run_scripts(venv, work, update, values.before_build, values.build_command)
        say_statistics(work)
        project = [
            name
            for name, info in venv.distributions().items()
            if _is_from(info, workspace.copy) or name == declared
        ]
    else:
        # A release of the project itself, given to --instrument, stands in for the working tree.
        if backends.is_package(workspace.package_copy) and declared not in own:
            kept = None if rebuild or values.editable else next(work.glob("wheel/*.whl"), None)
            wheels.append(wheel := kept or _build(builder, work, locked))
            project = [metadata.wheel_name(wheel)]
            extras = [*wanted.extras, *metadata.extras_named_in(lines, project[0])]
            lines += metadata.requirements_of(wheel, version, extras, wanted.guessed_extras)
            for extra in (*wanted.dispensable_extras, *metadata.extras_named_in(dispensable, project[0])):
                dispensable += metadata.requirements_of(wheel, version, (), [normalise(extra)])
        if not wheels:
            raise SetupError(
                f"{workspace.settings.project / values.package_dir} has no pyproject.toml or setup.py to build",
                "Run sanenv in the project's folder, set package-dir, or name a package with --instrument.",
            )
        notes = install(lines, dispensable, own=own + project)
        venv.install_wheels(wheels)
    built = _survey(venv, builder, own, project, dependencies)
    return replace(built, notes=(*wanted.notes, *notes, *built.notes))


def _build(builder: Venv, work: Path, locked: Locked) -> Path:
    workspace, values = builder.workspace, builder.workspace.settings.values
    with step("building the project") as update:
        if builder.path != workspace.venv and builder.damage():
            builder.create()
        if values.before_build:
            builder.install(["pip"], "pip")
            backends.run_scripts(builder, work, update, values.before_build)
        pins = locked.packages if builder.path == workspace.venv else locked.build_packages
        options = {"config": values.config_settings, "editable": values.editable, "pins": pins}
        return backends.build_wheel(workspace.package_copy, builder, work, update, **options)  # type: ignore[arg-type]


def _is_from(info: Path, folder: Path) -> bool:
    origin = info / "direct_url.json"
    text = origin.read_text() if origin.exists() else ""
    return folder.as_uri() in text or folder.resolve().as_uri() in text


def _survey(
    venv: Venv,
    builder: Venv,
    own: list[str],
    project: list[str],
    dependencies: list[instrumented.Instrumented],
) -> Built:
    workspace, values = venv.workspace, venv.workspace.settings.values
    distributions = venv.distributions()
    files = [name for package in own + project for name, _ in recorded_files(distributions[package])]
    paths = [os.path.realpath(venv.site_packages / name) for name in files]
    names = {name.partition("/")[0].partition(".")[0] for name in files}
    if values.editable or values.build_command:
        left = _libraries_in([workspace.copy, workspace.folder / "work" / "build"])
        if values.editable or not any(map(elf.is_library, paths)):
            paths += left
            names |= {_top_level_name(Path(path)) for path in left} | {
                name.replace("-", "_") for name in project
            }
    modules = sorted(set(filter(elf.is_library, paths)))
    if not modules:
        raise SetupError(
            "the build made no native module, so there is nothing to check",
            f"If the package falls back to pure Python when its compiler fails, see why in {workspace.log}. "
            "To check a dependency, name it with --instrument.",
        )
    return Built(
        modules=tuple(modules),
        names=tuple(sorted(name for name in names if name.isidentifier())),
        files=tuple(files),
        source_roots=tuple(str(dependency.source) for dependency in dependencies),
        packages=venv.packages(),
        own_packages=tuple(project),
        build_packages={} if builder is venv else builder.packages(),
        in_place=bool(values.build_command) and not project,
    )


def _libraries_in(folders: Iterable[Path]) -> list[str]:
    paths = (path for folder in folders for path in folder.rglob("*.so*"))
    return [
        os.path.realpath(path) for path in paths if not any(part.startswith("lib.") for part in path.parts)
    ]


def _top_level_name(module: Path) -> str:
    while (module.parent / "__init__.py").exists():
        module = module.parent
    return module.name.partition(".")[0]
