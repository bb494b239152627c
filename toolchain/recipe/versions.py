"""Which CPython a recipe gets: the one asked for, the locked one, or its own unless the project excludes that."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from toolchain.base.errors import ConfigError
from toolchain.base.files import read_text, read_toml, table_at
from toolchain.recipe.loading import check_recipe, load_recipe, shipped_recipes
from toolchain.recipe.model import Python, Recipe

_VERSION = re.compile(r"(\d+\.\d+)(\.\d+(?:(?:a|b|rc)\d+)?)?(t?)")
_DEFAULT_RECIPE = "asan.toml"
_DECLARATIONS = {
    "PKG-INFO": r"(?m)^Requires-Python: *(.+)",
    "setup.cfg": r"(?m)^python[-_]requires *[=:] *(.+)",
    "setup.py": r"""(?m)^[^#\n]*\bpython_requires *= *["']([^"']+)["']""",
}


class Wanted(NamedTuple):
    series: str
    release: str  # empty if any of the series will do
    free_threaded: bool


def wanted_version(text: str) -> Wanted | None:
    """None for what is no version, such as a program's path."""
    match = _VERSION.fullmatch(text.strip().lower())
    return Wanted(match[1], match[1] + match[2] if match[2] else "", bool(match[3])) if match else None


def with_version(recipe: Recipe, wanted: Wanted, origin: str) -> Recipe:
    python, origins = recipe.python, dict(recipe.origins)
    if not f"{python.version}.".startswith(f"{wanted.release or wanted.series}."):
        if python.has_own_source:
            raise ConfigError(
                f"{origin}: the recipe {recipe.name} builds its own source of CPython {python.version}",
                "Ask for that version, or choose another recipe.",
            )
        release = _release(wanted, origin)
        python = replace(python, version=release.version, sha256=release.sha256)
        origins["python.version"] = origins["python.sha256"] = origin
    if wanted.free_threaded:
        python = replace(python, free_threaded=True)
        origins["python.version"] = origins["python.free-threaded"] = origin
    recipe = replace(recipe, python=python, origins=origins)
    check_recipe(recipe, origin)
    return recipe


def has_default_version(recipe: Recipe) -> bool:
    """Whether nothing in the recipe asks for, or depends on, the version that it has."""
    python = recipe.python
    depends = python.stock or python.has_own_source or python.patches or "python.sha256" in recipe.own
    return recipe.origins.get("python.version") == _DEFAULT_RECIPE and not depends


def within_requires_python(recipe: Recipe, package: Path) -> Recipe:
    """The recipe with the nearest version that the package allows. If there is none, its installation says so."""
    text, file = _requires_python(package)
    if not text:
        return recipe
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        allowed = SpecifierSet(text)
    except InvalidSpecifier:
        return recipe
    if recipe.python.version in allowed:
        return recipe
    oldest = max(recipe.needs.oldest_python, (3, 13) if recipe.python.free_threaded else (3, 10))
    releases = [load_recipe(name).python for name in _version_recipes().values()]
    fitting = [release for release in releases if release.version in allowed and release.series >= oldest]
    if not fitting:
        return recipe
    nearest = min(fitting, key=lambda release: abs(release.series[1] - recipe.python.series[1] - 0.1))
    return with_version(recipe, Wanted(nearest.label, "", False), f"requires-python {text} in {file}")


def _version_recipes() -> dict[str, str]:
    return {name.partition("-")[2]: name for name in shipped_recipes() if name.startswith("asan-3.")}


def _release(wanted: Wanted, origin: str) -> Python:
    known = _version_recipes()
    if wanted.series in known:
        shipped = load_recipe(known[wanted.series]).python
        if wanted.release in ("", shipped.version):
            return shipped
    if wanted.release:
        return Python(version=wanted.release)  # the pinned pyenv has its checksums
    raise ConfigError(f"{origin}: sanenv has no CPython {wanted.series}", f"Choose from: {', '.join(known)}.")


def _requires_python(package: Path) -> tuple[str, str]:
    if (path := package / "pyproject.toml").is_file():
        declared = table_at(read_toml(path), path, "project").get("requires-python")
        if isinstance(declared, str):
            return declared, path.name
    for name, pattern in _DECLARATIONS.items():
        if (package / name).is_file() and (found := re.search(pattern, read_text(package / name))):
            return found[1].strip(), name
    return "", ""
