"""`--instrument`: builds a dependency from its source, once per toolchain."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from toolchain.base.console import Update, step
from toolchain.base.download import without_secrets
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import file_sha256, fingerprint, read_text, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias, store_root
from toolchain.base.locks import exclusive
from toolchain.environment.building.backends import build_wheel
from toolchain.environment.building.failures import BuildFailed, is_in_the_code
from toolchain.environment.compilers.wrappers import flags_key
from toolchain.environment.dependencies.cibuildwheel import build_settings
from toolchain.environment.dependencies.documents import toml_file
from toolchain.environment.dependencies.model import Followed
from toolchain.environment.dependencies.names import package_in, requirement_in
from toolchain.environment.dependencies.search import project_of
from toolchain.environment.model import Workspace
from toolchain.environment.releases.sources import Source, local_source, source_in_lock, unpack
from toolchain.environment.venvs import local
from toolchain.environment.venvs.metadata import wheel_name
from toolchain.environment.venvs.venv import Venv


class Instrumented(msgspec.Struct, frozen=True):
    wheel: Path
    source: Path  # kept, so that reports can show its lines
    origin: Path | None = None  # a file or folder on this machine
    notes: tuple[str, ...] = ()


def is_open(requirement: str) -> bool:
    """Whether it leaves the choice of a release to the project."""
    parsed = requirement_in(requirement)
    if not parsed or parsed.url or requirement.endswith((".tar.gz", ".zip")):
        return False
    return not any(one.operator in {"==", "==="} and "*" not in one.version for one in parsed.specifier)


def as_the_project_has_them(
    requirements: Sequence[str],
    venv: Venv,
    *,
    needed: Sequence[str],
    dispensable: Sequence[str],
    own: Collection[str],
    locked: Sequence[str],
) -> list[str]:
    """Exact requirements for open ones: the releases that would be installed, were they not instrumented."""
    if not requirements:
        return []
    choices = [([*needed, *dispensable], locked), (needed, locked), (needed, ())]
    if any(one.specifier for one in filter(None, map(requirement_in, requirements))):
        choices.append(([], ()))  # the user's own range comes first
    for lines, constraints in choices:
        try:
            resolved = venv.resolve([*requirements, *lines], own, constraints)
        except SetupError:
            if (lines, constraints) == choices[-1]:
                raise
        else:
            break
    exact = {package_in(line): line for line in resolved}
    return [exact.get(package_in(line), line) for line in requirements]


def _local_path(requirement: str, project: Path) -> Path | None:
    text = re.sub(r"^(?:\S+\s*@\s*)?file://(.*)", lambda url: unquote(url[1]), requirement)
    if "/" not in text and not text.endswith((".tar.gz", ".zip")):
        return None
    return next((path.resolve() for path in (Path(text), project / text) if path.exists()), None)


def instrumented_wheel(
    requirement: str, workspace: Workspace, pins: Mapping[str, str], options: Sequence[str] = ()
) -> Instrumented:
    """`options` are lines of a requirements file that say where to look."""
    values, project = workspace.settings.values, workspace.settings.project
    if requirement.partition("#")[0].endswith(".whl"):
        raise SetupError(f"--instrument: '{requirement}' has no source release", "Give an sdist instead.")
    path = _local_path(requirement, project)
    path = path and local.original(path, workspace)
    release = local_source(path) if path else _resolve(requirement, workspace, pins, options)
    flags = flags_key(workspace)
    key = fingerprint(workspace.interpreter.plan.key, flags, values.environment, release.key)
    (store_root() / "wheels").mkdir(exist_ok=True)
    folder = plain_alias(store_root() / "wheels") / key
    source, finished = folder / "source", folder / "finished"
    with exclusive(lock_path(key), f"building {requirement}"):
        name, _, digest = finished.read_text().partition(" ") if finished.exists() else ("", "", "")
        wheel = folder / "wheel" / name
        if not wheel.is_file() or file_sha256(wheel) != digest:
            remove_tree(folder)
            with step(
                f"building {without_secrets(requirement) if '://' in requirement else requirement}"
            ) as update:
                wheel = _build(release, folder, workspace, update)
            write_atomic(finished, f"{wheel.name} {file_sha256(wheel)}")
        finished.touch()
    notes = read_text(folder / "notes").splitlines() if (folder / "notes").exists() else []
    return Instrumented(wheel, source.resolve(), release.path, tuple(notes))


def _build(release: Source, folder: Path, workspace: Workspace, update: Update) -> Path:
    """With its own settings for cibuildwheel, not the project's."""

    def attempt(followed: Followed) -> Path:
        venv = Venv(replace(workspace, followed=followed), folder / "venv")
        venv.create()
        wheel = build_wheel(package, venv, folder, update, config={})
        remove_tree(venv.path)
        write_atomic(folder / "notes", "".join(f"{wheel_name(wheel)}: {note}\n" for note in followed.notes))
        return wheel

    unpack(release, folder / "source")
    package, project = release.package_in(folder / "source"), project_of(workspace.settings)
    project = replace(
        project, folder=package, package=package, pyprojects=(toml_file(package / "pyproject.toml"),)
    )
    followed = build_settings(project, replace(workspace.settings.values, config_settings={}))
    try:
        return attempt(followed)
    except BuildFailed as error:
        if followed and not is_in_the_code(error, folder):
            remove_tree(folder)
            unpack(release, folder / "source")
            with suppress(BuildFailed):
                return attempt(followed.dropped())
        raise SetupError(error.message, error.remedy, details=error.details) from error


def _resolve(
    requirement: str, workspace: Workspace, pins: Mapping[str, str], options: Sequence[str]
) -> Source:
    if requirement.startswith("-"):
        raise ConfigError(
            f"--instrument: '{requirement}' is not a requirement", "Write NAME or NAME==VERSION."
        )
    (answer := workspace.folder / "pylock.toml").unlink(missing_ok=True)
    venv, constraints = (
        Venv(workspace, workspace.venv),
        [f"{name}=={version}" for name, version in pins.items()],
    )
    venv.uv(
        *("pip", "compile", "-q", "--no-deps", "-o", answer),
        *venv.arguments([*options, requirement], (), constraints, flag=()),
        failure=f"--instrument: no release matches '{requirement}'",
        remedy="Check the name and the version.",
    )
    if source := source_in_lock(answer):
        return (
            local_source(local.original(source.path, workspace))
            if source.path and source.path.is_dir()
            else source
        )
    raise SetupError(
        f"--instrument: '{requirement}' has no source release", "Give a checkout's path instead."
    )
