"""A project's settings: flags, then SANENV_* variables, then sanenv.toml or [tool.sanenv]."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import msgspec

from toolchain.base.errors import ConfigError, suggest
from toolchain.base.files import read_toml, table_at
from toolchain.recipe.check_options import Option
from toolchain.recipe.loading import find_recipe, load_recipe
from toolchain.recipe.lock import NAME as LOCK_NAME
from toolchain.recipe.lock import LockFile, as_locked, read_lock
from toolchain.recipe.model import Recipe
from toolchain.recipe.tables import Table, convert, pinned_text, tidy_keys
from toolchain.recipe.versions import (
    has_default_version,
    wanted_version,
    with_version,
    within_requires_python,
)

FORMAT = 1
SOURCES = ("local", "mirror", "upstream", "distro")


class Repository(Table, frozen=True, kw_only=True):
    """A second git repository that the build needs."""

    url: str
    ref: str
    variable: str = ""  # receives the checkout's path
    submodules: tuple[str, ...] = ()
    depth: Annotated[int, msgspec.Meta(ge=0)] = 1


class SettingsFile(Table, frozen=True):
    """The keys of [tool.sanenv]. None means: find out from the project."""

    format: int = FORMAT
    recipe: str = "asan"
    profile: tuple[str, ...] = ()
    profiles: dict[str, dict[str, Any]] = {}
    python: str = ""  # a version; for preload, also a program
    out: str = ""
    suppressions: tuple[str, ...] = ()
    baseline: str = ""
    fail_on: Literal["high", "medium", "low"] | None = None
    instrument: tuple[str, ...] = ()
    dependencies: bool = False
    test_requires: tuple[str, ...] | None = None
    test_extras: tuple[str, ...] | None = None
    test_groups: tuple[str, ...] | None = None
    requirements: tuple[str, ...] | None = None
    config_settings: dict[str, str | list[str]] = {}
    environment: dict[str, str] = {}
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    repositories: dict[str, Repository] = {}
    package_dir: str = "."
    editable: bool = False
    build_isolation: bool = True
    before_build: str = ""
    build_command: str = ""
    test_command: str = ""
    native_tests: tuple[str, ...] = ()
    pytest_args: tuple[str, ...] = ()
    timeout: Annotated[float, msgspec.Meta(ge=0)] = 600
    max_crashes: Annotated[int, msgspec.Meta(ge=1)] = 250
    threads: Annotated[int, msgspec.Meta(ge=1)] = 1
    durations: str = ""
    assertions: bool = True
    fill_locals: bool = True
    light_files: tuple[str, ...] = ()  # patterns of source files that are built with less instrumentation
    build_timeout: Annotated[float, msgspec.Meta(ge=0)] = 1800  # of silence in a build; 0 has no limit
    locked: bool = False
    fetch_compiler: bool = False
    sources: tuple[str, ...] = SOURCES
    mirrors: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()
    ccache_size: str = "2G"
    ci: dict[str, Any] = {}


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """Settings in force. Paths are absolute."""

    project: Path
    source: str  # the file they came from, for messages
    values: SettingsFile
    flags: dict[str, Any] = {}  # those given, in a form that means the same from any folder
    python_origin: str = ""  # where the setting python was given
    reads_lock: bool = True

    @property
    def suppressions(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.values.suppressions))

    @property
    def out(self) -> Path:
        return Path(self.values.out) if self.values.out else self.project / ".sanenv" / "last"

    def load_recipe(self) -> Recipe:
        """With the CPython that is asked for, or else the locked one, or else one that the project allows."""
        recipe = load_recipe(self.values.recipe, self.project)
        lock = read_lock(self.project) if self.reads_lock else LockFile()
        if wanted := wanted_version(self.values.python):
            recipe = recipe if recipe.python.stock else with_version(recipe, wanted, self.python_origin)
        elif self.values.python and self.python_origin == "--python" and not recipe.python.stock:
            raise ConfigError(
                f"--python: '{self.values.python}' is not a version",
                "Give one such as 3.14 or 3.14t. To test on an interpreter of your own, add --recipe preload.",
            )
        elif has_default_version(recipe):
            if locked := wanted_version(lock.version_of(recipe.name)):
                recipe = with_version(recipe, locked, LOCK_NAME)
            else:
                recipe = within_requires_python(recipe, self.project / self.values.package_dir)
        entry = lock.entry_for(recipe.name, recipe.python.label)
        return as_locked(recipe, entry) if entry and self.values.locked else recipe


_USUAL_SUPPRESSIONS = "sanenv.supp"
_PATHS = {"out", "baseline", "durations", "suppressions", "requirements", "mirrors", "stores"}
_COMMA_LISTS = {"profile", "sources", "test-extras", "test-groups", "mirrors", "stores"}
_WORD_LISTS = {"instrument", "test-requires", "cflags", "ldflags", "pytest-args", "light-files"}
_SCRIPTS = {"before-build", "build-command", "test-command"}
_ONLY_IN_FILES = {"format", "profiles", "repositories", "ci"}


@cache
def _with_options(options: tuple[Option[Any], ...]) -> type[SettingsFile]:
    fields: list[Any] = [
        (one.field, tuple[str, ...] if isinstance(one.default, tuple) else type(one.default), one.default)
        for one in options
    ]
    return cast(
        type[SettingsFile], msgspec.defstruct("SettingsFile", fields, bases=(SettingsFile,), frozen=True)
    )


def read_settings(
    project: Path, flags: Mapping[str, Any] | None, options: tuple[Option[Any], ...]
) -> Settings:
    """`flags` are named as the settings are; None and empty values were not given."""
    if not project.is_dir():
        raise ConfigError(
            f"{project} is not a folder", "Name the project's folder; pytest's arguments go after --."
        )
    project = project.resolve()
    source, table = _project_table(project)
    merged = _layer(table, project, source, options)
    for key in _with_options(options).__struct_encode_fields__:
        variable = f"SANENV_{key.upper().replace('-', '_')}"
        if os.environ.get(variable) and key not in _ONLY_IN_FILES:
            merged |= _layer({key: os.environ[variable]}, Path.cwd(), variable, options)
    if "suppressions" not in merged and (project / _USUAL_SUPPRESSIONS).is_file():
        merged["suppressions"] = [str(project / _USUAL_SUPPRESSIONS)]
    given = {key: value for key, value in (flags or {}).items() if value is not None and value != ()}
    from_flags = _layer(given, Path.cwd(), "command line", options)
    portable = {key: _from_anywhere(key, value) for key, value in from_flags.items()}
    for key in ("suppressions", "instrument"):  # several compose
        from_flags[key] = list(dict.fromkeys([*merged.get(key, ()), *from_flags.get(key, ())]))
    # But a release on the command line takes the place of the settings' own of that package.
    from_flags["instrument"] = list({_package(line): line for line in from_flags["instrument"]}.values())
    values = convert(merged | from_flags, _with_options(options), source)
    for option in (option for option in options if getattr(values, option.field)):
        implied: dict[str, Any] = dict.fromkeys(option.implies, True)
        chosen = _layer({"recipe": option.recipe}, project, source, ()) if option.recipe else {}
        merged = chosen | merged | implied
    values = convert(merged | from_flags, _with_options(options), source)
    outside_flags = "SANENV_PYTHON" if os.environ.get("SANENV_PYTHON") else f"{source}: python"
    python_origin = "--python" if "python" in given else outside_flags
    return Settings(
        project=project, source=source, values=values, flags=portable, python_origin=python_origin
    )


def _package(requirement: str) -> str:
    named = re.match(r"([\w.-]+)(\[.*\])? *([<>=~!]=?[^;]*)$", requirement) or re.match(
        r"([\w-]+)$", requirement
    )
    return re.sub(r"[-_.]+", "-", named[1]).lower() if named else requirement


def _from_anywhere(key: str, value: Any) -> Any:
    return os.path.abspath(value) if key == "python" and "/" in value else value


def _project_table(project: Path) -> tuple[str, object]:
    own, shared = project / "sanenv.toml", project / "pyproject.toml"
    tools = table_at(read_toml(shared), shared, "tool") if shared.is_file() else {}
    embedded = next((table for name, table in tools.items() if name.lower() == "sanenv"), None)
    if not own.is_file():
        return f"{shared} [tool.sanenv]", {} if embedded is None else embedded
    if embedded is not None:
        raise ConfigError(f"both {own} and {shared} hold sanenv's settings", "Keep them in one of the two.")
    document = read_toml(own)
    wrapped = isinstance(document.get("tool"), dict) and list(document) == ["tool"]
    return str(own), document["tool"].get("sanenv", document) if wrapped else document


def _layer(table: object, folder: Path, source: str, options: tuple[Option[Any], ...]) -> dict[str, Any]:
    kind, layer = _with_options(options), {}
    defaults = {field.encode_name: field.default for field in msgspec.structs.fields(kind)}
    paths = _PATHS | {option.key for option in options if option.is_path}
    for key, value in tidy_keys(table, kind, source).items():
        try:
            value = _from_text(key, value, defaults[key]) if isinstance(value, str) else value
            layer[key] = _absolute(value, folder) if key in paths else _tidy_value(key, value, folder, source)
        except ValueError as error:
            raise ConfigError(f"{source}: {key}: {error}", "Quote it as a shell would.") from error
    checked = convert(layer, kind, source)
    if checked.format != FORMAT:
        raise ConfigError(f"{source}: format {checked.format} is not known", "Upgrade sanenv.")
    for place in checked.sources:
        if place not in SOURCES:
            raise ConfigError(f"{source}: sources: unknown place '{place}'", suggest(place, SOURCES))
    return layer


def _tidy_value(key: str, value: Any, folder: Path, source: str) -> Any:
    if key == "recipe" and isinstance(value, str):
        return str(find_recipe(value, folder, f"{source}: recipe: "))
    if key in _SCRIPTS and isinstance(value, list):
        return " && ".join(map(str, value))
    if key == "sources" and isinstance(value, list):
        return [str(place).lower() for place in value]
    if key in {"environment", "config-settings"} and isinstance(value, dict):
        return {name: _scalar_text(item) for name, item in value.items()}
    if key == "repositories" and isinstance(value, dict):
        return {name: _repository(item, folder, source, name) for name, item in value.items()}
    return value


def _from_text(key: str, text: str, default: object) -> Any:
    if key in _COMMA_LISTS:
        return [item.strip() for item in text.split(",") if item.strip()]
    if key in _WORD_LISTS:
        return shlex.split(text)
    if default == () or key == "requirements":
        return [text]
    if key in {"environment", "config-settings"}:
        return dict(word.partition("=")[::2] for word in shlex.split(text))
    if isinstance(default, bool):
        return {"yes": True, "on": True, "no": False, "off": False}.get(text.lower(), text)
    return text


def _scalar_text(value: object) -> object:
    return str(value).lower() if isinstance(value, int) else value


def _absolute(value: object, folder: Path) -> object:
    if isinstance(value, list | tuple):
        return [_absolute(item, folder) for item in value]
    if not isinstance(value, str | Path) or not value or "://" in str(value):
        return value
    return os.path.normpath(folder / Path(value).expanduser())


def _repository(table: object, folder: Path, source: str, name: str) -> dict[str, Any]:
    tidy = tidy_keys(table, Repository, source, f"repositories.{name}.")
    if "ref" in tidy:
        tidy["ref"] = pinned_text(tidy["ref"], folder, f"{source}: repositories.{name}.ref")
    if isinstance(tidy.get("url"), str) and (folder / tidy["url"]).exists():
        tidy["url"] = _absolute(tidy["url"], folder)
    return tidy
