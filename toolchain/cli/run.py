from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options


@click.command("run", context_settings={"allow_interspersed_args": False})
@options.project
@options.environment
@options.judging
@click.argument("words", nargs=-1, required=True, metavar="-- COMMAND...")
def command(project: Path, words: tuple[str, ...], all_frames: bool, **flags: Any) -> None:
    """Run any command in the project's instrumented environment, with the same report.

    \b
    Example:
      sanenv run -- python examples/demo.py
    """
    from toolchain.jobs.testing import run_command

    invocation = [
        "sanenv",
        "run",
        *options.to_repeat({**flags, "project": project if project != Path() else None}),
    ]
    options.conclude(run_command(load_settings(project, flags), invocation, words), all_frames)
