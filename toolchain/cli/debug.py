"""sanenv debug"""

from __future__ import annotations

from pathlib import Path

import click

from toolchain.cli import options
from toolchain.cli.rerun import run_folder


@click.command("debug")
@click.argument("finding", metavar="ID")
@click.argument("gdb_args", nargs=-1, metavar="[-- GDB_ARGS]")
@options.project
@run_folder
def command(finding: str, gdb_args: tuple[str, ...], project: Path, run: Path | None) -> int:
    """Open gdb, stopped at a finding's fault; for a leak, at the allocation.

    ID is a finding's id, the start of one, or its number in the last report. In gdb, py-bt shows Python's stack.

    \b
    Examples:
      sanenv debug 3
      sanenv debug 3f9a -- -batch -ex bt -ex py-bt
    """
    from toolchain.jobs.debug import debug
    from toolchain.jobs.rerun import open_case

    return debug(open_case(finding, project, run), gdb_args)
