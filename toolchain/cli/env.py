from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options


@click.command("env")
@options.project
@options.environment
@click.option(
    "--format", "format_", type=click.Choice(["sh", "github", "json"]), default="sh", show_default=True
)
def command(project: Path, format_: str, **flags: Any) -> None:
    """Print the variables that put a shell, or later CI steps, inside the environment.

    There pytest ends with sanenv's report and exit code. After other commands, run
    `sanenv report .sanenv/env`.

    \b
    Examples:
      eval "$(sanenv env)"
      sanenv env --format github >> "$GITHUB_ENV"
    """
    from toolchain.jobs.testing import shell_variables
    from toolchain.output.variables import render_variables

    invocation = ["sanenv", "test", *options.to_repeat(flags)]
    variables = shell_variables(load_settings(project, flags), invocation)
    click.echo(render_variables(variables, format_), nl=False)
