from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options


@click.command("build")
@options.toolchain
@options.project
def command(project: Path, **flags: Any) -> None:
    """Build or reuse an instrumented interpreter, and print its prefix.

    \b
    Example:
      "$(sanenv build --recipe asan-clang)/bin/python" --version
    """
    from toolchain.environment.lockfile import locked_for
    from toolchain.interpreter.plan import plan_interpreter
    from toolchain.interpreter.provide import provide

    settings = load_settings(project, flags)
    plan = plan_interpreter(settings.load_recipe(), settings)
    if settings.values.locked:
        locked_for(plan, settings.project)
    with provide(plan, settings.values) as interpreter:
        click.echo(interpreter.prefix)
