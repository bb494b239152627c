from __future__ import annotations

import re
from typing import Any

import click

from toolchain.cli import options


class _WithPytestArguments(click.Command):
    """What follows `--` is pytest's, even when PROJECT is left out."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["pytest"] = args[end + 1 :]
        try:
            return super().parse_args(ctx, args[:end])
        except click.NoSuchOption as error:
            hint = "pytest's arguments go after --, as in: sanenv test -- -k NAME"
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


def _shard(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("write I/N, with I from 1 to N, such as 2/3")
    return int(match[1]), int(match[2])


@click.command("test", cls=_WithPytestArguments)
@click.argument("project", type=click.Path(), default=".", metavar="[PROJECT] [-- PYTEST_ARGS]")
@options.environment
@options.judging
@click.option("-n", "jobs", metavar="N", help="Run the tests in N processes, or 'auto'.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Run the I-th of N even shares of the tests.")
@click.option("--threads", type=int, help="Run each test in this many threads at once.")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="End a test after this long; 0 never does.  [default: 600]",
)
@click.option("--max-crashes", type=int, help="Stop after this many crashed tests.  [default: 250]")
@options.checks
@click.pass_context
def command(
    context: click.Context,
    /,
    project: str,
    jobs: str | None,
    shard: tuple[int, int] | None,
    all_frames: bool,
    **flags: Any,
) -> None:
    """Build the project instrumented, run its tests, and report each distinct bug.

    PROJECT is a folder, or a release whose own tests are run: a requirement with a version, an sdist or a git
    address.

    \b
    Examples:
      sanenv test
      sanenv test --recipe asan-clang -n 4 -- -k parser
      sanenv test --since origin/main --deep
      sanenv test repro/ --instrument msgpack==1.2.1
      sanenv test ujson==6.1.0
      sanenv test git+https://github.com/ultrajson/ultrajson@main
    """
    from toolchain.history import SINCE
    from toolchain.jobs.releases import open_project
    from toolchain.jobs.testing import run_tests

    pytest_args = context.meta["pytest"]
    with open_project(project, flags, pytest_args) as (settings, name):
        invocation = ["sanenv", "test", *([] if name == "." else [name]), *options.to_repeat(flags)]
        if SINCE.of(settings):
            from toolchain.jobs.since import run_tests_since

            result = run_tests_since(settings, invocation, pytest_args, jobs, shard)
        else:
            result = run_tests(settings, invocation, pytest_args, jobs, shard)
    options.conclude(result, all_frames)
