"""Requirements files under their usual names."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.environment.dependencies.model import Declared, Project
from toolchain.environment.dependencies.names import TEST_NAMES

_PATTERNS = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    "requirements/{}.txt",
)
_FOR_TESTS = (
    *(pattern.format(name) for pattern in (*_PATTERNS, "{}/requirements.txt") for name in TEST_NAMES),
    *("requirements/test_requirements.txt", "requirements/pytest.txt"),
)
_FOR_DEVELOPMENT = tuple(pattern.format("dev") for pattern in _PATTERNS)


def declared(project: Project) -> Iterator[Declared]:
    for name in (*_FOR_TESTS, *_FOR_DEVELOPMENT):
        for folder in reversed(project.folders):
            if (folder / name).is_file():
                yield Declared(
                    source=name,
                    folder=project.folder,
                    arguments=("-r", str(folder / name)),
                    for_development=name in _FOR_DEVELOPMENT,
                )
