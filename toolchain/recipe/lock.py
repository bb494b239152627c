"""sanenv.lock, format 1: reading it, and making a recipe what it was when it was locked."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, read_toml
from toolchain.recipe.build_flags import compile_flags, configure_options
from toolchain.recipe.loading import check_recipe
from toolchain.recipe.model import InterpreterFlags, Recipe
from toolchain.recipe.tables import Table, convert

NAME = "sanenv.lock"
FORMAT = 1
RELOCK = "If the change is meant, run `sanenv recipe lock` again."


class Locked(Table, frozen=True):
    interpreter: dict[str, Any] = {}
    packages: dict[str, str] = {}
    build_packages: dict[str, str] = {}
    own_recipe: str = ""  # tells a change to the project's recipe from one to the shipped recipe below it

    @property
    def label(self) -> str:
        """Its CPython, as 3.14 or 3.14t."""
        series = ".".join(str(self.interpreter.get("python")).split(".")[:2])
        return series + "t" * ("--disable-gil" in str(self.interpreter.get("configure")))


class LockFile(Table, frozen=True):
    format: int = FORMAT
    recipes: dict[str, Locked] = {}  # by the recipe's name; NAME@3.14 where that CPython was asked for

    def entries_of(self, recipe: str) -> dict[str, Locked]:
        """The one under the plain name comes first."""
        names = sorted(
            name for name in self.recipes if re.fullmatch(rf"{re.escape(recipe)}(@[\d.t]+)?", name)
        )
        return {name: self.recipes[name] for name in names}

    def version_of(self, recipe: str) -> str:
        """The CPython to take when none is asked for; empty if the recipe is not locked."""
        for name, entry in self.entries_of(recipe).items():
            return entry.label.removesuffix("t") if name == recipe else entry.label
        return ""

    def entry_for(self, recipe: str, label: str) -> Locked | None:
        """The one for this CPython, or else one from which the difference can be told."""
        entries = list(self.entries_of(recipe).values())
        return next((entry for entry in entries if entry.label == label), entries[0] if entries else None)


class _Inputs(Table, frozen=True):
    compiler: str = ""
    pyenv: str = ""
    python: str = ""
    source: str = ""
    configure: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    uninstrumented: tuple[str, ...] = ()


def read_lock(project: Path) -> LockFile:
    path = project / NAME
    lock = convert(read_toml(path), LockFile, str(path)) if path.exists() else LockFile()
    if lock.format != FORMAT:
        raise ConfigError(f"{path}: format {lock.format} is not known", "Upgrade sanenv.")
    return lock


def own_fingerprint(recipe: Recipe) -> str:
    """Of the project's own values, but for paths, which differ between checkouts, and what no lock records."""
    ignored = re.compile(r"extend|description|profile|extensions\..*|python\.(patches|tarball|git|checkout)")
    return fingerprint({key: value for key, value in recipe.own.items() if not ignored.fullmatch(key)})


def as_locked(recipe: Recipe, locked: Locked) -> Recipe:
    """The recipe with what shipped files gave it set back to the lock's values.

    What the project's own files give stays, so that a change there is still refused as a difference.
    """
    if recipe.python.stock or locked.own_recipe not in ("", own_fingerprint(recipe)):
        return recipe
    inputs = convert(locked.interpreter, _Inputs, NAME, "interpreter.")
    own, origins = recipe.own, dict(recipe.origins)
    python, pyenv, compiler = recipe.python, recipe.pyenv, recipe.compiler
    if "pyenv.commit" not in own:
        pyenv, origins["pyenv.commit"] = replace(pyenv, commit=inputs.pyenv), NAME
    if locked.label == python.label and not python.has_own_source and "python.sha256" not in own:
        if "python.version" not in own:
            python, origins["python.version"] = replace(python, version=inputs.python), NAME
        if python.version == inputs.python:
            python = replace(python, sha256=tuple(re.findall(r"\b[0-9a-f]{64}\b", inputs.source)))
            origins["python.sha256"] = NAME
    family = inputs.compiler.partition(" ")[0]
    major = re.search(r"(?:version|\)) (\d+)\.\d+\.\d+", inputs.compiler)
    if "compiler.version" not in own and family in ("gcc", "clang") and major:
        compiler = replace(compiler, family=family, version=major[1])
        origins["compiler.family"] = origins["compiler.version"] = NAME
    bare = replace(
        recipe, python=python, pyenv=pyenv, compiler=compiler, build=InterpreterFlags(), origins=origins
    )
    implied = {"configure": configure_options(bare), "cflags": compile_flags(bare, family)}
    lists = msgspec.structs.asdict(recipe.build)
    for name in lists:
        start, end = implied.get(name, []), own.get(f"build.{name}", [])
        words = list(getattr(inputs, name))
        listed = words[len(start) :]
        if words[: len(start)] == start and listed[max(len(listed) - len(end), 0) :] == end:
            lists[name], origins[f"build.{name}"] = tuple(listed), NAME
    recipe = replace(bare, build=InterpreterFlags(**lists))
    check_recipe(recipe, NAME)
    return recipe
