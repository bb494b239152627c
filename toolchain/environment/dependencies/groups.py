"""[dependency-groups] in pyproject.toml."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from toolchain.base.errors import ConfigError, suggest
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES, normalise


def declared(project: Project) -> Iterator[Declared]:
    groups = _groups(project)
    for name in (*TEST_NAMES, "dev"):
        if name in groups:
            yield Declared(
                source="pyproject.toml", folder=project.folder, groups=(name,), for_development=name == "dev"
            )


def members(name: str, project: Project, source: str, within: tuple[str, ...] = ()) -> Iterator[str]:
    name, groups = normalise(name), _groups(project)
    if name not in groups:
        remedy = suggest(name, groups) if groups else "The project has no [dependency-groups]."
        raise ConfigError(f"{source}: test-groups: no dependency group '{name}'", remedy)
    if name in within:
        raise ConfigError(
            f"pyproject.toml: dependency group '{name}' includes itself", "Remove that include-group."
        )
    for member in groups[name]:
        if isinstance(member, str):
            yield member
        else:
            yield from members(member.get("include-group", ""), project, source, (*within, name))


def _groups(project: Project) -> dict[str, Any]:
    return {
        normalise(name): group
        for document in reversed(project.pyprojects)
        for name, group in document.table("dependency-groups").content.items()
    }
