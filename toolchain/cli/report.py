"""sanenv report"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolchain.cli import options
from toolchain.output import FORMATS

if TYPE_CHECKING:
    from toolchain.findings.model import Severity

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("report")
@click.argument("inputs", nargs=-1, metavar="[INPUT]...")
@click.option("--format", "format_", type=click.Choice(FORMATS), help="Default: by -o's ending, else text.")
@click.option("-o", "--output", type=_FILE, help="Write to this file instead of stdout.")
@click.option("--suppressions", type=_FILE, multiple=True, help="A suppression file; may be repeated.")
@click.option("--baseline", metavar="FILE", help="An earlier findings.json: only new findings fail.")
@options.fail_on
@click.option("--all-frames", is_flag=True, help="Text: unfold every stack, and list every test.")
@click.option("--left", is_flag=True, help="Only list what the deeper checks left unchecked, and why.")
def command(
    inputs: tuple[str, ...],
    format_: str | None,
    output: Path | None,
    suppressions: tuple[Path, ...],
    baseline: str | None,
    fail_on: Severity | None,
    all_frames: bool,
    left: bool,
) -> None:
    """Turn sanitizer logs into distinct findings.

    INPUT is a log (plain, compressed or zipped), - for standard input, a folder of logs, a run's --out folder
    or a findings.json. Several are merged. The default is the last run, .sanenv/last.

    \b
    Examples:
      sanenv report ci-logs.zip
      pytest -s 2>&1 | sanenv report -
      sanenv report shard-*/ --baseline known.json --format sarif -o sanenv.sarif
    """
    from toolchain.cli.deliver import deliver
    from toolchain.findings.grouping.merge import apply_baseline
    from toolchain.inputs.loading import load_inputs
    from toolchain.jobs.reporting import with_fail_on

    result = with_fail_on(load_inputs(inputs), fail_on)
    if suppressions:
        from toolchain.inputs.suppression_files import apply_files

        result = apply_files(result, suppressions)
    if baseline is not None:
        result = apply_baseline(result, load_inputs([baseline]))
    if left:
        from toolchain.output.terminal import show_left

        show_left(result)
    else:
        deliver(result, format_, output, all_frames=all_frames)
    raise click.exceptions.Exit(result.exit_code)
