"""[tool.uv.sources]: packages that come from a folder, a repository or an index of their own."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolchain.base.errors import ConfigError
from toolchain.environment.dependencies.documents import Table, toml_file
from toolchain.environment.dependencies.names import normalise

Source = dict[str, Any]


def _uv(folder: Path) -> Table:
    return toml_file(folder / "pyproject.toml").table("tool", "uv")


def _members(root: Path) -> Iterator[Path]:
    workspace = _uv(root).table("workspace")
    members, excluded = (
        {path.resolve() for pattern in workspace.get(key, list[str]) for path in _matching(root, pattern)}
        for key in ("members", "exclude")
    )
    yield from (root, *sorted(members - excluded))


def _matching(root: Path, pattern: str) -> Iterator[Path]:
    return root.glob(pattern) if "*" in pattern and not pattern.startswith("/") else iter([root / pattern])


def workspace_root(package: Path) -> Path:
    """The package's own folder, if it is no member of a uv workspace."""
    for folder in package.parents:
        if (folder / "pyproject.toml").is_file():
            return folder if package.resolve() in _members(folder) else package
    return package


def indexes(package: Path) -> list[Source]:
    folders = dict.fromkeys([workspace_root(package), package])
    named = {
        one.get("name", str, ""): one.content for folder in folders for one in _uv(folder).tables("index")
    }
    return [index for name, index in named.items() if name]


def sources_of(name: str, package: Path) -> list[Source]:
    """As uv takes them in any other pyproject.toml: a workspace's member has a path, and paths are absolute."""
    root = workspace_root(package)
    for folder in (package, root):
        table = _uv(folder).table("sources")
        for key in (key for key in table.content if normalise(key) == name):
            choices = table.tables(key) if isinstance(table.content[key], list) else [table.table(key)]
            # Sources for different extras exclude each other.
            choices = [one for one in choices if not {"extra", "group"} & {*one.content}] or choices[:1]
            return [source for one in choices if (source := _standing_alone(name, one, root))]
    return []


def _standing_alone(name: str, choice: Table, root: Path) -> Source | None:
    source = {
        key: value for key, value in choice.content.items() if key not in {"extra", "group", "workspace"}
    }
    if "workspace" in choice.content:
        path = next((folder for folder in _members(root) if _name_in(folder) == name), None)
    elif "path" in source:
        path = (choice.file.parent / choice.get("path", str)).resolve()
    else:
        return source
    if path and path.exists():
        return source | {"path": str(path), "editable": False}
    if choice.file.with_name(
        "PKG-INFO"
    ).is_file():  # an sdist comes without its neighbours, which are released too
        return None
    raise ConfigError(
        f"{choice.file}: tool.uv.sources.{name}: {f'there is no {path}' if path else 'no such workspace member'}",
        "Check it out, or correct that entry.",
    )


def _name_in(folder: Path) -> str:
    return normalise(toml_file(folder / "pyproject.toml").table("project").get("name", str, ""))
