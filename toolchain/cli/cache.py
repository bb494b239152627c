from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options


@click.group("cache")
def command() -> None:
    """Look into the store, tidy it, and move toolchains between machines.

    \b
    Example:
      sanenv cache list
    """


@command.command("list")
@click.option("--format", "format_", type=click.Choice(["text", "json"]), default="text")
def list_(format_: str) -> None:
    """List the stored interpreters, environments and caches.

    \b
    Example:
      sanenv cache list --format json
    """
    import msgspec

    from toolchain.environment.housekeeping import list_items
    from toolchain.output.tables import table

    items = list_items()
    rows = [(i.kind, i.key, f"{i.bytes / 1e6:.0f} MB", f"idle {i.idle_days} d", i.description) for i in items]
    click.echo(msgspec.json.encode(items) if format_ == "json" else table(rows) or "The store is empty.")


@command.command("key")
@options.project
@options.toolchain
@click.option("--instrument", metavar="REQUIREMENT", multiple=True, help="As for `sanenv test`.")
@click.option("--format", "format_", type=click.Choice(["text", "json", "github"]), default="text")
def key(project: Path, format_: str, **flags: Any) -> None:
    """Print the keys and folders of the three CI caches, without building.

    \b
    Example:
      sanenv cache key --format github >> "$GITHUB_OUTPUT"
    """
    from toolchain.ci.keys import cache_layers, render_layers
    from toolchain.interpreter.plan import plan_interpreter

    settings = load_settings(project, flags)
    layers = cache_layers(plan_interpreter(settings.load_recipe(), settings), settings)
    click.echo(render_layers(layers, format_), nl=False)


@command.command("pack")
@options.project
@options.toolchain
@click.option("-o", "--output", type=options.FOLDER, default=".", help="The folder to write into.")
def pack(project: Path, output: Path, **flags: Any) -> None:
    """Pack a toolchain into a relocatable archive, building it if need be, and print the archive's path.

    \b
    Example:
      sanenv cache pack --recipe asan-clang -o dist
    """
    from toolchain.interpreter import packing
    from toolchain.interpreter.provide import provide
    from toolchain.jobs.opening import checked_plan

    settings = load_settings(project, flags)
    plan, _ = checked_plan(settings)
    packing.require_packable(plan)
    with provide(plan, settings.values) as interpreter:
        click.echo(packing.pack(interpreter, output))


@command.command("unpack")
@click.argument("archive", type=click.Path(path_type=Path, dir_okay=False))
def unpack(archive: Path) -> None:
    """Check an archive, self-test its toolchain and put it into the store; print its prefix.

    \b
    Example:
      sanenv cache unpack dist/sanenv-asan-*.tar.zst
    """
    from toolchain.interpreter import packing

    click.echo(packing.unpack(archive))


@command.command("prune")
@click.option("--older-than", type=click.IntRange(0), default=30, metavar="DAYS", show_default=True)
@click.option("--all", "everything", is_flag=True, help="Remove everything that is not in use.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def prune(older_than: int, everything: bool, dry_run: bool) -> None:
    """Remove what is damaged, left over or long unused. What a run is using stays.

    \b
    Example:
      sanenv cache prune --older-than 7
    """
    from toolchain.environment import housekeeping
    from toolchain.output.tables import table

    gone = "would remove" if dry_run else "removed"
    due = housekeeping.prune(older_than=older_than, everything=everything, dry_run=dry_run)
    rows = [(gone if free else "in use", i.kind, i.key, f"{i.bytes / 1e6:.0f} MB") for i, free in due]
    click.echo(table(rows) or "Nothing to remove.")
