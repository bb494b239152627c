"""Hatch's environments, from pyproject.toml or hatch.toml."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.environment.dependencies.documents import Table, toml_file
from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES


def declared(project: Project) -> Iterator[Declared]:
    environments = toml_file(project.package / "hatch.toml").table("envs") or project.tool("hatch", "envs")
    name = next((name for name in ("hatch-test", *TEST_NAMES) if name in environments.content), "default")
    names = [name]
    for one in names:  # grows, by each one's template
        table = environments.table(one)
        stands_alone = one == "hatch-test" or table.get("detached", bool, False)
        if (template := table.get("template", str, one if stands_alone else "default")) not in names:
            names.append(template)
    chain = list(map(environments.table, names))
    lines = (*_inherited("dependencies", chain), *_inherited("extra-dependencies", chain))
    yield Declared(
        source="Hatch's settings",
        folder=project.package,
        arguments=tuple(line for line in lines if "{" not in line),
        extras=_inherited("features", chain),
        groups=_inherited("dependency-groups", chain),
        for_development=name == "default",
    )


def _inherited(key: str, chain: list[Table]) -> tuple[str, ...]:
    return next((tuple(table.get(key, list[str])) for table in chain if key in table.content), ())
