from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from toolchain.base.errors import Exit
from toolchain.base.text import inert
from toolchain.cli import options


@click.command("doctor")
@options.recipe
@options.python
@options.project
def command(project: Path, **flags: Any) -> None:
    """Check that this machine can build and detect. Each failure comes with its remedy.

    \b
    Example:
      sanenv doctor --recipe asan-clang
    """
    from toolchain.interpreter.doctor import examine

    passed = True
    for check in examine(options.settings_from(project, flags)):
        passed &= check.passed
        click.echo(inert(f"{'ok' if check.passed else 'FAIL':6}{check.name:13}{check.detail}"))
        for line in check.remedy.splitlines():
            click.echo(inert(f"{'':19}{line.strip()}"))
    raise click.exceptions.Exit(Exit.CLEAN if passed else Exit.UNCHECKED)
