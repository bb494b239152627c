"""The CI matrix: recipes by architecture, less `exclude`, plus `include`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, shipped
from toolchain.ci.config import Addition, CiTable, Container, Selector
from toolchain.recipe.loading import find_recipe, load_recipe
from toolchain.recipe.settings import Settings

_GITHUB_RUNNERS = {"x86_64": "ubuntu-24.04", "aarch64": "ubuntu-24.04-arm"}
_MOST_GITHUB_JOBS = 256


class Cell(msgspec.Struct, frozen=True, kw_only=True):
    """One recipe on one architecture. Its shards make one verdict."""

    recipe: str  # a shipped name, or a path from the project
    architecture: str
    runner: tuple[str, ...]  # labels; none: the service's usual machine
    container: Container
    shards: int

    @property
    def name(self) -> str:
        """Fit for the names of jobs, caches and artifacts. Recipe files of one name stay apart."""
        stem = re.sub(r"(?i)\.toml$", "", self.recipe).removeprefix("./")
        mark = f"-{fingerprint(self.recipe, length=4)}" if self.recipe.startswith("./") else ""
        return f"{slug(stem.rpartition('/')[2]) or 'recipe'}{mark}-{self.architecture}"


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text)[:60].strip("-.")


def recipe_argument(path: Path, project: Path) -> str:
    """How --recipe names this file from the project's folder."""
    return path.stem if path.parent == shipped("recipes") else f"./{os.path.relpath(path, project)}"


def expand_matrix(table: CiTable, settings: Settings) -> list[Cell]:
    def recipe_named(name: str, key: str) -> str:
        path = find_recipe(name, settings.project, f"{settings.source}: ci.{key}: ")
        load_recipe(str(path))  # a fault in it should show now, not in CI
        return recipe_argument(path, settings.project)

    def cell_for(recipe: str, architecture: str) -> Cell:
        runner = table.runners.get(architecture, ())
        return Cell(
            recipe=recipe,
            architecture=architecture,
            runner=runner,
            container=table.container,
            shards=table.shards,
        )

    def selected(selector: Selector, key: str) -> list[tuple[str, str]]:
        if not (selector.recipe or selector.architecture):
            raise ConfigError(
                f"{settings.source}: ci.{key}: an entry selects nothing", "Give recipe or architecture."
            )
        chosen = [recipe_named(selector.recipe, key)] if selector.recipe else recipes
        on = [selector.architecture] if selector.architecture else table.architectures
        return [(recipe, architecture) for recipe in chosen for architecture in on]

    recipes = [recipe_named(name, "recipes") for name in table.recipes or [settings.values.recipe]]
    whole = {(recipe, on): cell_for(recipe, on) for recipe in recipes for on in table.architectures}
    cells = dict(whole)
    for index, selector in enumerate(table.exclude):
        if not (matches := whole.keys() & selected(selector, "exclude")):
            raise ConfigError(
                f"{settings.source}: ci.exclude[{index}] matches no entry of the matrix",
                "Correct it, or remove it.",
            )
        cells = {pair: cell for pair, cell in cells.items() if pair not in matches}
    for addition in table.include:
        for pair in selected(addition, "include"):
            excluded = pair in whole and pair not in cells
            if not excluded or (addition.recipe and addition.architecture):
                cells[pair] = _changed(cells.get(pair) or cell_for(*pair), addition)
    if not cells:
        raise ConfigError(
            f"{settings.source}: ci: the matrix is empty, so CI would check nothing",
            "Name an architecture, or exclude less.",
        )
    return list(cells.values())


def _changed(cell: Cell, addition: Addition) -> Cell:
    given = {"runner": addition.runner, "container": addition.container, "shards": addition.shards}
    return msgspec.structs.replace(cell, **{name: value for name, value in given.items() if value})


def github_entries(cells: Sequence[Cell], *, sharded: bool) -> list[dict[str, Any]]:
    """The items of `strategy.matrix.include`: one per shard, or one per cell."""
    entries: list[dict[str, Any]] = []
    for cell in cells:
        labels = list(cell.runner or [_GITHUB_RUNNERS[cell.architecture]])
        entry: dict[str, Any] = {"name": cell.name, "recipe": cell.recipe, "architecture": cell.architecture}
        entry["runner"] = labels if len(labels) > 1 else labels[0]
        if any(other.container.image for other in cells):
            entry["container"] = _github_container(cell.container)
        shards = [{"shard": index + 1, "shards": cell.shards} for index in range(cell.shards)]
        entries += [entry | shard for shard in shards] if sharded else [entry]
    if len(entries) > _MOST_GITHUB_JOBS:
        raise ConfigError(
            f"ci: the matrix has {len(entries)} jobs, and GitHub allows {_MOST_GITHUB_JOBS}",
            "Use fewer shards.",
        )
    return entries


def _github_container(container: Container) -> dict[str, Any] | str:
    if not container.image:
        return ""
    # LeakSanitizer stops the process's threads with ptrace.
    options = (
        container.options
        if "SYS_PTRACE" in container.options
        else f"--cap-add=SYS_PTRACE {container.options}"
    )
    volumes = {"volumes": list(container.volumes)} if container.volumes else {}
    return {"image": container.image, "options": options.strip(), **volumes}


def render_matrix(cells: Sequence[Cell], format: str) -> str:
    matrix = {"include": github_entries(cells, sharded=True)}
    return f"matrix={json.dumps(matrix)}" if format == "github" else json.dumps(matrix, indent=2)
