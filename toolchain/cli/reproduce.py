"""sanenv reproduce"""

from __future__ import annotations

from pathlib import Path

import click

from toolchain.cli import options
from toolchain.cli.rerun import run_folder


@click.command("reproduce")
@click.argument("finding", metavar="ID")
@click.option(
    "--format", "form", type=click.Choice(["script", "pytest", "issue"]), default="script", show_default=True
)
@options.project
@run_folder
def command(finding: str, form: str, project: Path, run: Path | None) -> None:
    """Print a script that shows a finding, a regression test for it, or a bug report.

    ID is a finding's id, the start of one, or its number in the last report.
    The script needs only the package. Run by hand, it is not contained.
    Exits 3 if no script can show the finding. Nothing is sent anywhere.

    \b
    Examples:
      sanenv reproduce 3
      sanenv reproduce 3 --format pytest > tests/test_regressions.py
      sanenv reproduce 3 --format issue > report.md
    """
    from toolchain.jobs.reproducing.job import evidence_for, scripts_for
    from toolchain.jobs.rerun import open_case
    from toolchain.output import issue
    from toolchain.output.reproducer import FORMATS

    case = open_case(finding, project, run)
    if form == "issue":
        click.echo(issue.render(case.finding, case.result, **evidence_for(case)._asdict()), nl=False)
    else:
        click.echo(FORMATS[form](case.finding, scripts_for(case)), nl=False)
