from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import Any

import click

from toolchain.base.errors import Exit
from toolchain.base.text import inert
from toolchain.checks.registry import CHECKS, load_settings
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
    settings = load_settings(project, flags)
    for check in chain(examine(settings), *(one.work.examine(settings) for one in CHECKS)):
        passed &= check.passed
        click.echo(inert(f"{'ok' if check.passed else 'FAIL':6}{check.name:13}{check.detail}"))
        for line in check.remedy.splitlines():
            click.echo(inert(f"{'':19}{line.strip()}"))
    raise click.exceptions.Exit(Exit.CLEAN if passed else Exit.UNCHECKED)
