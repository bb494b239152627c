"""The `ci` table of a project's settings."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from toolchain.base.errors import ConfigError, suggest
from toolchain.recipe.settings import Settings
from toolchain.recipe.tables import Table, convert, tidy_keys

ARCHITECTURES = ("x86_64", "aarch64")
_OTHER_NAMES = {"amd64": "x86_64", "x64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}
_LISTS = {
    "recipes",
    "architectures",
    "branches",
    "paths",
    "packages",
    "volumes",
    "runner",
    "pull-request-checks",
}
_PACKAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9+._:-]*")

Shards = Annotated[int, msgspec.Meta(ge=1, le=200)]
Text = Annotated[str, msgspec.Meta(min_length=1)]


class Container(Table, frozen=True):
    image: str = ""  # none: on the runner itself
    volumes: tuple[Text, ...] = ()
    options: str = ""


class Selector(Table, frozen=True):
    recipe: str = ""
    architecture: str = ""


class Addition(Selector, frozen=True):
    """A further entry of the matrix, or changes to those that are there."""

    runner: tuple[Text, ...] = ()
    container: Container | None = None
    shards: Shards | None = None


class CiTable(Table, frozen=True):
    install: str = ""
    recipes: tuple[Text, ...] = ()  # none: the project's recipe
    architectures: tuple[str, ...] = ("x86_64",)
    runners: dict[str, tuple[Text, ...]] = {}
    container: Container = Container()
    shards: Shards = 1
    include: tuple[Addition, ...] = ()
    exclude: tuple[Selector, ...] = ()
    branches: tuple[Text, ...] = ()  # none: the default branch
    paths: tuple[Text, ...] = ()
    submodules: bool | None = None
    packages: tuple[str, ...] = ()
    sarif: bool = True
    release: bool = True
    merge_requests: bool | None = None
    # For these three, None keeps what the project's workflows do already.
    since: bool | None = None
    nightly: bool | None = None
    races: bool | None = None
    pull_request_checks: tuple[str, ...] = ("deep", "misuse")
    fuzz_seconds: Annotated[int, msgspec.Meta(ge=0)] = 600
    schedule: Annotated[str, msgspec.Meta(pattern=r"^[\w*/,-]+( [\w*/,-]+){4}\Z")] = "23 3 * * *"


def load_ci_table(settings: Settings, flags: Mapping[str, Any] | None = None) -> CiTable:
    """`flags` are named as the keys are; None and empty values were not given."""
    given = {key: value for key, value in (flags or {}).items() if value is not None and value != ()}
    merged: dict[str, Any] = {}
    for table, source, prefix in ((settings.values.ci, settings.source, "ci."), (given, "command line", "")):
        layer = _tidy(table, CiTable, source, prefix)
        for name in convert(layer, CiTable, source, prefix).packages:
            if not _PACKAGE.fullmatch(name):
                raise ConfigError(
                    f"{source}: {prefix}packages: '{name}' is not a package's name", "List one name per item."
                )
        merged |= layer
    return convert(merged, CiTable, settings.source, "ci.")


def architecture_named(name: object, where: str) -> str:
    known = _OTHER_NAMES.get(str(name).lower(), str(name).lower())
    if known not in ARCHITECTURES:
        raise ConfigError(f"{where}: unknown architecture '{name}'", suggest(known, ARCHITECTURES))
    return known


def _tidy(table: object, kind: type[Table], source: str, prefix: str) -> dict[str, Any]:
    tidy = tidy_keys(table, kind, source, prefix)
    return {key: _tidy_value(key, value, source, f"{prefix}{key}") for key, value in tidy.items()}


def _tidy_value(key: str, value: Any, source: str, path: str) -> Any:
    where = f"{source}: {path}"
    if key in _LISTS:
        value = _listed(value)
    if key == "architecture":
        return architecture_named(value, where)
    if key == "architectures" and isinstance(value, list | tuple):
        return [architecture_named(name, where) for name in value]
    if key == "runners" and isinstance(value, dict):
        return {architecture_named(name, where): _listed(labels) for name, labels in value.items()}
    if key == "container":
        table = _tidy({"image": value} if isinstance(value, str) else value, Container, source, f"{path}.")
        if not table.get("image") and any(table.values()):
            raise ConfigError(f"{where} has no image", 'Add one, such as image = "debian:12".')
        return table
    if key in {"include", "exclude"} and isinstance(value, list):
        kind = Addition if key == "include" else Selector
        return [_tidy(item, kind, source, f"{path}[{index}].") for index, item in enumerate(value)]
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value
