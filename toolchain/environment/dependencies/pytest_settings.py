"""pytest's own settings, wherever a project keeps them."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolchain.environment.dependencies.documents import ini_file, toml_file


def pytest_settings(folders: Sequence[Path]) -> tuple[str, dict[str, str]]:
    """The name of the file that holds them, and each value as text."""
    for folder in reversed(folders):
        for name, settings in _candidates(folder):
            if settings:
                if isinstance(words := settings.get("addopts"), list):
                    settings = settings | {"addopts": shlex.join(map(str, words))}
                return name, {
                    key: "\n".join(map(str, value)) if isinstance(value, list) else str(value)
                    for key, value in settings.items()
                }
    return "", {}


def _candidates(folder: Path) -> Iterator[tuple[str, dict[str, object]]]:
    """In pytest's own order."""
    for name in ("pytest.toml", ".pytest.toml"):
        yield name, toml_file(folder / name).table("pytest").content
    for name in ("pytest.ini", ".pytest.ini"):
        yield name, _section(folder / name, "pytest")
    table = toml_file(folder / "pyproject.toml").table("tool", "pytest")
    yield "pyproject.toml", (table.table("ini_options") or table).content
    yield "tox.ini", _section(folder / "tox.ini", "pytest")
    yield "setup.cfg", _section(folder / "setup.cfg", "tool:pytest")


def _section(path: Path, name: str) -> dict[str, object]:
    ini = ini_file(path)
    return dict(ini[name]) if name in ini else {}
