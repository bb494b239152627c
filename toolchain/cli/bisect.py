"""sanenv bisect"""

from __future__ import annotations

from pathlib import Path

import click

from toolchain.base.errors import Exit
from toolchain.base.text import inert
from toolchain.cli import options
from toolchain.cli.rerun import run_folder


@click.command("bisect")
@click.argument("finding", metavar="ID")
@click.option("--good", metavar="REF|VERSION", required=True, help="A commit or release without the finding.")
@click.option("--bad", metavar="REF|VERSION", help="One with it.  [default: HEAD, or the release that ran]")
@options.project
@run_folder
def command(finding: str, good: str, bad: str | None, project: Path, run: Path | None) -> Exit:
    """Name the first commit or release that has a finding.

    Today's tests are run on each revision, in a folder of sanenv's own. The last line on stdout is the full hash,
    or the version. Exits 3 if revisions that could not be tried leave more than one answer.

    \b
    Examples:
      sanenv bisect 3 --good v2.1.0
      sanenv bisect 3 --good msgpack==1.0.0
    """
    from toolchain.jobs.bisect.job import bisect
    from toolchain.jobs.rerun import open_case

    outcome = bisect(open_case(finding, project, run), good, bad)
    click.echo(inert("\n".join([*outcome.lines, outcome.revision])))
    return outcome.exit_code
