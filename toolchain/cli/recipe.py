from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options


@click.group("recipe")
def command() -> None:
    """Recipes: which CPython, compiler, sanitizers and flags.

    \b
    Example:
      sanenv recipe list
    """


@command.command("list")
def list_() -> None:
    """List the shipped recipes.

    \b
    Example:
      sanenv recipe list
    """
    from toolchain.output.tables import table
    from toolchain.recipe.loading import load_recipe, shipped_recipes

    recipes = map(load_recipe, shipped_recipes())
    click.echo(
        table((r.name, "stock" if r.python.stock else r.python.version, r.description) for r in recipes)
    )


@command.command("show")
@click.argument("name", required=False)
@options.recipe
@options.python
@options.project
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")
def show(name: str | None, recipe: str | None, python: str | None, project: Path, format_: str) -> None:
    """Print a recipe's resolved values, and where each came from. The default is the project's.

    \b
    Example:
      sanenv recipe show asan-clang
    """
    from toolchain.output.tables import table
    from toolchain.recipe.describe import resolved_values

    settings = load_settings(project, {"recipe": name or recipe, "python": python})
    values = list(resolved_values(settings.load_recipe()))
    if format_ == "json":
        click.echo(
            json.dumps({key: {"value": value, "origin": origin} for key, value, origin in values}, indent=2)
        )
    else:
        click.echo(
            table(
                (f"{key} = {json.dumps(value, ensure_ascii=False)}", f"# {origin}")
                for key, value, origin in values
            )
        )


@command.command("new")
@click.argument("name")
@click.option("--extend", default="asan", show_default=True, metavar="R", help="The recipe to start from.")
def new(name: str, extend: str) -> None:
    """Write NAME.toml, and print its path.

    \b
    Example:
      sanenv recipe new ci/debug --extend asan-clang
    """
    from toolchain.recipe.describe import create_recipe

    click.echo(create_recipe(name, extend))


@command.command("lock")
@click.argument("name", required=False)
@options.recipe
@options.python
@options.fetch_compiler
@options.project
def lock(name: str | None, recipe: str | None, project: Path, **flags: Any) -> None:
    """Record the exact compiler, sources and dependency versions in sanenv.lock, for --locked.

    \b
    Example:
      sanenv recipe lock && sanenv test --locked
    """
    from msgspec.structs import replace

    from toolchain.jobs.opening import lock_project

    settings = load_settings(project, {**flags, "recipe": name or recipe, "locked": False})
    click.echo(lock_project(replace(settings, reads_lock=False)))
