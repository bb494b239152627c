"""Finds a recipe, follows `extend`, and checks the result."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError, suggest
from toolchain.base.files import read_toml, shipped
from toolchain.recipe import model
from toolchain.recipe.model import Recipe, RecipeFile
from toolchain.recipe.tables import convert, pinned_text, tidy_keys

_SECTIONS: dict[str, type[msgspec.Struct]] = {
    "pyenv": model.Pyenv,
    "python": model.Python,
    "compiler": model.CompilerPin,
    "build": model.InterpreterFlags,
    "extensions": model.ExtensionFlags,
}
_PINS = {"pyenv.commit", "python.version", "python.ref", "compiler.version"}
_ADDED_TO = {"python.patches", "extensions.cflags", "extensions.ldflags"} | {
    f"build.{name}" for name in model.InterpreterFlags.__struct_encode_fields__
}
_LISTS = _ADDED_TO | {"sanitizers", "profile", "python.sha256"}
_CASELESS = {"sanitizers", "compiler.family", "pyenv.commit", "python.sha256"}
_SOURCE_KEYS = {"python.sha256", "python.tarball", "python.git", "python.ref", "python.checkout"}


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("recipes").glob("*.toml"), key=lambda path: path.stem)}


def find_recipe(name: str, folder: Path, where: str = "") -> Path:
    """A shipped recipe by its name, or a file relative to `folder`."""
    known = shipped_recipes()
    if name.lower() in known:
        return known[name.lower()]
    for path in (folder / Path(name).expanduser(), folder / f"{name}.toml", folder / f"{name}.TOML"):
        if path.is_file():
            return path.resolve()
    if "/" in name or name.lower().endswith(".toml"):
        raise ConfigError(
            f"{where}no recipe file at {folder / name}", "Check the path, or run `sanenv recipe new`."
        )
    raise ConfigError(f"{where}unknown recipe '{name}'", suggest(name, known))


def load_recipe(name: str, folder: Path | None = None) -> Recipe:
    path = find_recipe(name, folder or Path.cwd())
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    files: list[str] = []
    own: dict[str, Any] = {}
    for file, table in reversed(list(_ancestry(path))):
        files.append(str(file))
        given = _overlay(values, origins, files, table, file)
        if not is_shipped(file):
            own |= {
                key: [*own.get(key, ()), *value] if _adds(key, table) else value
                for key, value in given.items()
            }
    values.pop("extend", None)
    origins.pop("extend", None)
    extras = {"name": path.stem, "files": files, "origins": origins, "own": own}
    recipe = convert({**_nested(values), **extras}, Recipe, _label(path))
    check_recipe(recipe, _label(path))
    return recipe


def is_shipped(path: Path) -> bool:
    return path.parent == shipped("recipes")


def _label(path: Path) -> str:
    return path.name if is_shipped(path) else str(path)


def _ancestry(path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    seen: list[Path] = []
    while True:
        if path in seen:
            cycle = " -> ".join(step.name for step in [*seen[seen.index(path) :], path])
            raise ConfigError(f"{seen[-1]}: extend: a cycle, {cycle}", 'End the chain at extend = "asan".')
        seen.append(path)
        table = _flattened(read_toml(path), _label(path))
        yield path, table
        parent = table.get("extend")
        if not parent:
            return
        if not isinstance(parent, str):
            raise ConfigError(f"{path}: extend must be one recipe's name or path", 'Write extend = "asan".')
        path = find_recipe(parent, path.parent, f"{_label(path)}: extend: ")


def _flattened(document: dict[str, Any], source: str) -> dict[str, Any]:
    if str(document.get("format", model.FORMAT)) != str(model.FORMAT):
        raise ConfigError(
            f"{source}: format {document['format']} is not known",
            f"Upgrade sanenv, or write format = {model.FORMAT}.",
        )
    flat = {}
    for key, value in tidy_keys(document, RecipeFile, source).items():
        if key in _SECTIONS:
            section = tidy_keys(value, _SECTIONS[key], source, f"{key}.")
            flat.update({f"{key}.{name}": item for name, item in section.items()})
        else:
            flat[key] = value
    return flat


def _nested(flat: dict[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return nested


def _overlay(
    values: dict[str, Any], origins: dict[str, str], files: list[str], table: dict[str, Any], file: Path
) -> dict[str, Any]:
    """Lay one file over its parents, and return what it gave."""
    source = _label(file)
    own = {key: _tidy_value(key, value, file, files) for key, value in table.items()}
    convert(_nested(own), RecipeFile, source)
    other_version = own.get("python.version", values.get("python.version")) != values.get("python.version")
    if other_version or own.keys() & {"python.tarball", "python.git", "python.checkout"}:
        for key in _SOURCE_KEYS:  # they describe the parent's source
            values.pop(key, None)
            origins.pop(key, None)
    if own.get("compiler.family", values.get("compiler.family")) != values.get("compiler.family"):
        values.pop("compiler.version", None)
    for key, value in own.items():
        if _adds(key, table) and values.get(key):
            values[key], origins[key] = [*values[key], *value], f"{origins[key]} + {source}"
        else:
            values[key], origins[key] = value, source
    return own


def _adds(key: str, table: dict[str, Any]) -> bool:
    return key in _ADDED_TO and not isinstance(table[key], dict)


def _tidy_value(key: str, value: Any, file: Path, files: list[str]) -> Any:
    where = f"{_label(file)}: {key}"
    if key in _PINS:
        pin_file = value.get("file") if isinstance(value, dict) else None
        value = pinned_text(value, file.parent, where)
        if pin_file:
            files.append(str((file.parent / pin_file).resolve()))
    if key in _ADDED_TO and isinstance(value, dict) and set(value) == {"replace"}:
        value = value["replace"]
    if key in _LISTS and isinstance(value, str):
        try:
            value = shlex.split(value if key in _ADDED_TO else value.replace(",", " "))
        except ValueError as error:
            raise ConfigError(f"{where}: {error}", "Close the quote, or write a list.") from error
    if key in _CASELESS:
        value = [str(item).lower() for item in value] if isinstance(value, list) else str(value).lower()
    if key == "compiler.family" and value not in model.FAMILIES:
        raise ConfigError(f"{where}: unknown compiler '{value}'", suggest(value, model.FAMILIES))
    if key == "python.patches" and isinstance(value, list):
        value = [_existing(str(item), file, where) for item in value]
        files.extend(value)
    is_place = key in {"python.tarball", "python.checkout", "python.git"} and isinstance(value, str)
    if is_place and value and not re.match(r"\w+://|[\w.-]+@[\w.-]+:", value):
        value = _existing(value, file, where)
    return value


def _existing(name: str, file: Path, where: str) -> str:
    path = (file.parent / Path(name).expanduser()).resolve()
    if not path.exists():
        raise ConfigError(f"{where}: {path} does not exist", "The path is relative to the recipe.")
    return str(path)


def check_recipe(recipe: Recipe, source: str) -> None:
    def require(holds: object, key: str, problem: str, remedy: str) -> None:
        if not holds:
            raise ConfigError(f"{recipe.origins.get(key, source)}: {key}: {problem}", remedy)

    python, compiler, sanitizers = recipe.python, recipe.compiler, set(recipe.sanitizers)
    for name in recipe.sanitizers:
        require(name in model.SANITIZERS, "sanitizers", f"unknown '{name}'", suggest(name, model.SANITIZERS))
    require(
        sanitizers - set(recipe.needs.companions) == {recipe.runtime},
        "sanitizers",
        "needs either address (with leak, if wanted) or thread",
        'Start from extend = "asan" or extend = "tsan-3.14".',
    )
    require(
        re.fullmatch(r"[0-9a-f]{40}", recipe.pyenv.commit),
        "pyenv.commit",
        f"'{recipe.pyenv.commit}' is not a full commit hash",
        "Give all 40 digits: a tag or branch can move.",
    )
    require(
        re.fullmatch(r"3\.\d+\.\d+((a|b|rc)\d+)?", python.version),
        "python.version",
        f"'{python.version}' is not an exact CPython version",
        'Give all three parts in quotes, such as "3.13.5" or "3.10.13"; for a t build, set free-threaded = true.',
    )
    require(python.series >= (3, 10), "python.version", "is too old", "sanenv builds CPython 3.10 and later.")
    for digest in python.sha256:
        is_hash = re.fullmatch(r"[0-9a-f]{64}", digest)
        require(
            is_hash, "python.sha256", f"'{digest}' is not a SHA-256", "Give the 64 digits from sha256sum."
        )
    require(
        python.series >= max(recipe.needs.oldest_python, (3, 13) if python.free_threaded else (3, 10)),
        "python.version",
        "is too old for free threading and the thread sanitizer",
        "Use 3.13 or later.",
    )
    places = [place for place in (python.tarball, python.git, python.checkout) if place]
    require(len(places) <= 1, "python.git", "more than one source", "Keep one of tarball, git and checkout.")
    require(bool(python.git) == bool(python.ref), "python.ref", "git and ref go together", "Give both.")
    require(python.sha256 or "://" not in python.tarball, "python.tarball", "has no checksum", "Add sha256.")
    require(
        re.fullmatch(r"(>=)?\d+(\.\d+){0,2}", compiler.version)
        if compiler.family != "auto"
        else not compiler.version,
        "compiler.version",
        f"'{compiler.version}' does not pin a {compiler.family} compiler",
        'Give both family and version, such as family = "clang" and version = "19" or ">=19".',
    )
