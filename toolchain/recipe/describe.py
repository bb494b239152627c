"""Recipes as text: resolved values with their origins, and the start of a new one."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import write_atomic
from toolchain.recipe.loading import load_recipe, shipped_recipes
from toolchain.recipe.model import FORMAT, Recipe


def resolved_values(recipe: Recipe) -> Iterator[tuple[str, Any, str]]:
    """Each dotted key, its value and where that came from."""
    for key, value in msgspec.to_builtins(recipe).items():
        if key not in {"name", "files", "origins", "own", "extend"}:
            items = (
                {f"{key}.{name}": item for name, item in value.items()}
                if isinstance(value, dict)
                else {key: value}
            )
            yield from ((name, item, recipe.origins.get(name, "default")) for name, item in items.items())


def create_recipe(name: str, parent: str) -> Path:
    path = Path(name if name.lower().endswith(".toml") else f"{name}.toml")
    if path.exists():
        raise ConfigError(f"{path} exists already", "Choose another name.")
    base = load_recipe(parent)
    family, version = (
        ("clang", "19") if base.compiler.family == "auto" else (base.compiler.family, base.compiler.version)
    )
    extend = parent if parent in shipped_recipes() else base.files[-1]
    write_atomic(
        path,
        f"""format = {FORMAT}
extend = {json.dumps(extend, ensure_ascii=False)}
description = ""

# Set only what differs. `sanenv recipe show` lists every key.

# [python]
# version = "{base.python.version}"

# [compiler]
# family = "{family}"
# version = "{version}"

# [build] # for CPython; these lists add to the parent's
# configure = []
# ldflags = []

# [extensions] # for the project
# cflags = []
""",
    )
    return path
