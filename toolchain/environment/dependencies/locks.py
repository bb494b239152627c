"""The versions that a project has locked, as constraints for an installer."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_bytes
from toolchain.environment.dependencies.documents import toml_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import normalise, requirement_in
from toolchain.environment.dependencies.pip_arguments import Flattened
from toolchain.environment.dependencies.uv_sources import workspace_root


def locked_versions(project: Project, names: Collection[str] | None) -> list[str]:
    """For each of these packages, or with None for all, what the first file that names it says."""
    found: dict[str, list[str]] = {}
    for folder in dict.fromkeys([*project.folders, workspace_root(project.package)]):
        for file, read in _READERS.items():
            if (names is None or names) and (folder / file).is_file():
                lines: dict[str, list[str]] = {}
                for one in filter(None, map(requirement_in, read(folder / file, project))):
                    if (names is None or normalise(one.name) in names) and one.specifier:
                        one.extras = set()
                        lines.setdefault(normalise(one.name), []).append(str(one))
                found = lines | found
    return [line for lines in found.values() for line in lines]


def _from_toml(path: Path, project: Project) -> Iterator[str]:
    """A lock can hold several versions of a package, each for some Pythons or platforms."""
    document = toml_file(path)
    for package in (*document.tables("package"), *document.tables("packages")):
        markers = [package.get("marker", str, ""), *package.get("resolution-markers", list[str])]
        by_group = package.get("markers", str | dict[str, str], "")
        markers += [by_group] if isinstance(by_group, str) else by_group.values()
        usable = [f"({one})" for one in markers if one and "extra" not in one and "_groups" not in one]
        line = f"{package.get('name', str, '')}=={package.get('version', str, '')}"
        yield f"{line} ; {' or '.join(usable)}" if usable else line


def from_pipenv(path: Path, project: Project) -> Iterator[str]:
    try:
        document = msgspec.json.decode(read_bytes(path), type=dict[str, dict[str, Any]])
    except msgspec.DecodeError as error:
        raise ConfigError(f"{path}: {error}", "Lock again, or name a version with NAME==VERSION.") from error
    for name, entry in (document.get("develop", {}) | document.get("default", {})).items():
        if isinstance(entry, dict):
            yield f"{name}{entry.get('version', '')}"


def _from_requirements(path: Path, project: Project) -> Iterator[str]:
    yield from Flattened(
        Declared(source=path.name, folder=path.parent, arguments=("-r", path.name)), project
    ).lines


_READERS = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"), _from_toml),
    "Pipfile.lock": from_pipenv,
    **dict.fromkeys(("requirements.txt", "constraints.txt"), _from_requirements),
}
