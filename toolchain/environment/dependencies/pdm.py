"""The dev-dependencies of PDM and uv, which came before dependency groups."""

from __future__ import annotations

import re
from collections.abc import Iterator

from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES
from toolchain.environment.dependencies.pip_arguments import arguments_of

_IN_PROJECT = re.compile(r"([\w.-]+\s*@\s*)?file:///\$\{PROJECT_ROOT\}([^#]*)(#.*)?")


def declared(project: Project) -> Iterator[Declared]:
    groups = project.tool("pdm", "dev-dependencies")
    for tool, table, key in (
        *(("PDM", groups, name) for name in (*TEST_NAMES, "dev")),
        ("uv", project.tool("uv"), "dev-dependencies"),
    ):
        yield Declared(
            source=f"{tool}'s settings",
            folder=project.package,
            arguments=arguments_of(_IN_PROJECT.sub(r".\2", line) for line in table.get(key, list[str])),
            for_development=key not in TEST_NAMES,
        )
