"""Builds the project and fills its venv."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.console import step
from toolchain.base.errors import SetupError
from toolchain.environment import elf
from toolchain.environment.building import backends
from toolchain.environment.building.failures import no_native_module
from toolchain.environment.dependencies import Wanted, normalise, read_pyproject
from toolchain.environment.dependencies.search import runs_in_place
from toolchain.environment.dependencies.spare import spares
from toolchain.environment.lockfile import Locked
from toolchain.environment.model import Built, Workspace
from toolchain.environment.needs import Needs
from toolchain.environment.releases import instrumented
from toolchain.environment.releases.repositories import check_out
from toolchain.environment.suspects.building import Suspects, instrument_suspects, nothing_to_check
from toolchain.environment.suspects.choosing import installed_in
from toolchain.environment.venvs import local, metadata
from toolchain.environment.venvs.filling import refuse_impossible
from toolchain.environment.venvs.venv import Venv, recorded_files
from toolchain.interpreter.ccache import say_statistics


def install_project(workspace: Workspace, wanted: Wanted, locked: Locked, *, rebuild: bool) -> Built:
    values, version = workspace.settings.values, workspace.interpreter.plan.version
    venv, work = Venv(workspace, workspace.venv), workspace.folder / "work"
    for name, spec in values.repositories.items():
        check_out(name, spec, workspace.repository(name))
    static = read_pyproject(workspace.package_copy).get("project", {})
    declared = normalise(static.get("name", ""))
    needs, notes = Needs(venv, wanted, locked), []
    shares_venv = bool(values.build_command) or values.editable or not values.build_isolation
    builder = venv if shares_venv else Venv(workspace, workspace.folder / "build-venv")
    if shares_venv:
        needs.instrument_the_rest([declared], static.get("dependencies", []))
        notes = needs.install([declared], "pip")
        if needs.wheels:
            venv.install_wheels(needs.wheels)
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
        wheels = []
        # A release of the project itself, given to --instrument, takes the place of the working tree.
        is_built = backends.is_package(workspace.package_copy) and not runs_in_place(workspace.settings)
        if is_built and declared not in needs.instrumented_names:
            kept = None if rebuild or values.editable else next(work.glob("wheel/*.whl"), None)
            if declared and not (shares_venv or values.before_build or (work / "wheel").exists()):
                refuse_impossible(venv, needs.lines, [declared, *needs.instrumented_names], locked)
            wheels.append(wheel := kept or _build(builder, work, locked))
            project = [metadata.wheel_name(wheel)]
            extras = [*wanted.extras, *metadata.extras_named_in(needs.lines, project[0])]
            needs.lines += metadata.requirements_of(wheel, version, extras, wanted.guessed_extras)
            for extra in (*wanted.dispensable_extras, *metadata.extras_named_in(needs.guesses, project[0])):
                needs.guesses += metadata.requirements_of(wheel, version, (), [normalise(extra)])
            for extra in metadata.extras_of(wheel):
                needs.spare += spares(
                    metadata.requirements_of(wheel, version, [extra]), f"the extra `{extra}`"
                )
        elif not (values.instrument or backends.is_package(workspace.package_copy) or _has_needs(wanted)):
            raise SetupError(
                f"{workspace.settings.project / values.package_dir} has no pyproject.toml or setup.py to build",
                "Run sanenv in the project's folder, set package-dir, or name a package with --instrument.",
            )
        needs.instrument_the_rest(project)
        notes = needs.install(project, alone=not shares_venv)
        if wheels := [*needs.wheels, *wheels]:
            venv.install_wheels(wheels)
    own = [*project, *needs.instrumented_names]
    suspects = instrument_suspects(venv, own, needs.lines) if values.dependencies else Suspects()
    built = _survey(venv, builder, project, [*needs.instrumented, *suspects.built], suspects)
    notes += [
        *suspects.notes,
        *needs.broken_pins(built.packages),
        *(note for one in needs.instrumented for note in one.notes),
    ]
    spare = {module for one in needs.spare if one.package not in built.packages for module in one.modules}
    return replace(
        built,
        notes=(*workspace.followed.notes, *wanted.notes, *notes),
        spare_modules=tuple(sorted(spare.difference(wanted.missed))),
    )


def _has_needs(wanted: Wanted) -> bool:
    return any(not line.startswith("pytest") for line in wanted.lines)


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
    origin = local.origin_of(info)
    return origin is not None and origin.resolve().is_relative_to(folder.resolve())


def _survey(
    venv: Venv,
    builder: Venv,
    project: list[str],
    dependencies: list[instrumented.Instrumented],
    suspects: Suspects,
) -> Built:
    workspace, values = venv.workspace, venv.workspace.settings.values
    distributions, packages = venv.distributions(), venv.packages()
    own = [*project, *(metadata.wheel_name(dependency.wheel) for dependency in dependencies)]
    others = [
        info for one in (venv, builder) for name, info in one.distributions().items() if name not in own
    ]
    origins = [*local.origins(others, workspace), *(str(one.origin) for one in dependencies if one.origin)]
    files = [name for package in own for name, _ in recorded_files(distributions[package])]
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
        raise no_native_module(workspace, set(files), nothing_to_check(venv, own, suspects.notes))

    def has_module(package: str) -> bool:
        is_in_copy = package in project and bool(values.editable or values.build_command)
        return is_in_copy or any(".so" in name for name, _ in recorded_files(distributions[package]))

    files_seen = {path: elf.inspect(path, workspace.interpreter.recipe.runtime) for path in modules}
    needed = {name for seen in files_seen.values() for name in seen.needed}
    return Built(
        linked=tuple(sorted(needed - set(map(os.path.basename, modules)))),
        rust_modules=tuple(path for path, seen in files_seen.items() if seen.has_rust),
        is_all_rust=all(seen.has_rust and not seen.has_ubsan for seen in files_seen.values()),
        modules=tuple(modules),
        names=tuple(sorted(name for name in names if name.isidentifier())),
        files=tuple(files),
        source_roots=tuple(str(dependency.source) for dependency in dependencies),
        packages=packages,
        from_source=tuple(own),
        instrumented={name: packages[name] for name in own if has_module(name)},
        local=dict.fromkeys(origins, ""),
        suspects=suspects.names,
        libraries={
            library: f"{name} {one.version}"
            for name, one in installed_in(venv).items()
            if name not in project
            for library in one.libraries
        },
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
