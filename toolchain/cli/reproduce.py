"""sanenv reproduce"""

from __future__ import annotations

from pathlib import Path

import click

from toolchain.cli import options
from toolchain.cli.rerun import run_folder


@click.command("reproduce")
@click.argument("finding", metavar="ID")
@click.option(
    "--format", "form", type=click.Choice(["script", "pytest"]), default="script", show_default=True
)
@options.project
@run_folder
def command(finding: str, form: str, project: Path, run: Path | None) -> None:
    """Print a script that shows a finding, or a regression test for it.

    ID is a finding's id, the start of one, or its number in the last report.
    The script needs only the package. Run by hand, it is not contained.

    \b
    Examples:
      sanenv reproduce 3
      sanenv reproduce 3 --format pytest > tests/test_regressions.py
    """
    from toolchain.jobs.reproduce import scripts_for
    from toolchain.jobs.rerun import open_case
    from toolchain.output.reproducer import FORMATS

    case = open_case(finding, project, run)
    click.echo(FORMATS[form](case.finding, scripts_for(case)), nl=False)
