"""Hatch's environments, from pyproject.toml or hatch.toml."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.environment.dependencies.documents import Table, toml_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES


def declared(project: Project) -> Iterator[Declared]:
    environments = toml_file(project.package / "hatch.toml").table("envs") or project.tool("hatch", "envs")
    name = next((name for name in ("hatch-test", *TEST_NAMES) if name in environments.content), "default")
    own = environments.table(name)
    template = environments.table(own.get("template", str, name if name == "hatch-test" else "default"))
    lines = (*_inherited("dependencies", own, template), *_inherited("extra-dependencies", own, template))
    yield Declared(
        source="Hatch's settings",
        folder=project.package,
        arguments=tuple(line for line in lines if "{" not in line),
        extras=_inherited("features", own, template),
        groups=_inherited("dependency-groups", own, template),
        for_development=name == "default",
    )


def _inherited(key: str, own: Table, template: Table) -> tuple[str, ...]:
    return tuple((own if key in own.content else template).get(key, list[str]))
