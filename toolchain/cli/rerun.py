"""sanenv rerun"""

from __future__ import annotations

from pathlib import Path

import click

from toolchain.base.errors import Exit
from toolchain.cli import options

run_folder = click.option(
    "--run", type=options.FOLDER, help="That run's --out folder.  [default: the last run]"
)


@click.command("rerun")
@click.argument("finding", metavar="ID")
@options.project
@run_folder
@click.option("--all-frames", is_flag=True, help="Do not fold the interpreter's frames.")
def command(finding: str, project: Path, run: Path | None, all_frames: bool) -> Exit:
    """Check a fix: rebuild what changed, and run only what one finding needs.

    ID is a finding's id, the start of one, or its number in the last report, which stays as it is.
    Exits 0 if the finding is gone, and 1 if it is still there or the fix brought another.

    \b
    Example:
      sanenv rerun 3
    """
    from toolchain.jobs.rerun import open_case, rerun
    from toolchain.output.rerun import show

    outcome = rerun(open_case(finding, project, run))
    show(outcome, all_frames=all_frames)
    return outcome.exit_code
