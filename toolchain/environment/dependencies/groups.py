"""[dependency-groups] in pyproject.toml."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.errors import ExceptionGroup

from toolchain.base.errors import ConfigError, suggest
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES, normalise


def declared(project: Project) -> Iterator[Declared]:
    groups = all_groups(project)
    for document in project.pyprojects:
        for name in TEST_NAMES:  # other groups may hold what a later standard defines
            document.table("dependency-groups").get(name, list[str | dict[str, Any]])
    for name in (*TEST_NAMES, "dev"):
        if name in groups:
            yield Declared(
                source="pyproject.toml", folder=project.folder, groups=(name,), for_development=name == "dev"
            )


def members(name: str, project: Project, source: str) -> tuple[str, ...]:
    groups = all_groups(project)
    if normalise(name) not in groups:
        remedy = suggest(name, groups) if groups else "The project has no [dependency-groups]."
        raise ConfigError(f"{source}: test-groups: no dependency group '{name}'", remedy)
    try:
        return resolve_dependency_groups(groups, name)
    except ExceptionGroup as errors:
        fault = str(errors.exceptions[0]).partition("\n")[0]
        raise ConfigError(
            f"pyproject.toml: dependency-groups.{name}: {fault}", "Correct that group."
        ) from errors


def all_groups(project: Project) -> dict[str, Any]:
    return {
        normalise(name): group
        for document in reversed(project.pyprojects)
        for name, group in document.table("dependency-groups").content.items()
    }
