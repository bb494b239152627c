from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options

_recipes = click.option(
    "--recipe", "recipes", metavar="R", multiple=True, help="A recipe; repeat for several."
)
_architectures = click.option(
    "--architecture", "architectures", metavar="A", multiple=True, help="x86_64 or aarch64; repeat for both."
)
_shards = click.option("--shards", type=int, metavar="N", help="Split each entry's tests over N jobs.")


@click.group("ci")
def command() -> None:
    """Write CI workflows, and prepare a CI job in one step.

    \b
    Example:
      sanenv ci init
    """


@command.command("init")
@options.project
@click.option(
    "--service",
    "services",
    type=click.Choice(["github", "gitlab"], case_sensitive=False),
    multiple=True,
    help="Repeat for both.  [default: those the repository uses, or else github]",
)
@click.option("--install", metavar="SOURCE", help="The address or path that CI installs sanenv from.")
@_recipes
@_architectures
@_shards
@click.option("--container", metavar="IMAGE", help="Run the jobs in this image.")
@click.option(
    "--release/--no-release",
    default=None,
    help="Whether CI publishes the built interpreters to the project's releases.  [default: release]",
)
@click.option(
    "--since/--no-since",
    default=None,
    help="Whether pull requests get deeper checks, and fail only on what they add.  [default: in new workflows]",
)
@click.option(
    "--nightly/--no-nightly",
    default=None,
    help="Whether a nightly job runs --deep --misuse --fuzz.  [default: in new workflows]",
)
@click.option("--races/--no-races", default=None, help="Whether a nightly job runs --races.")
@click.option("--force", is_flag=True, help="Replace edited files too, keeping a copy of each.")
@click.option("--check", is_flag=True, help="Write nothing; exit 1 if a file is absent or outdated.")
def init(project: Path, services: tuple[str, ...], force: bool, check: bool, **flags: Any) -> None:
    """Write this project's test, nightly and release workflows. Lasting choices belong in [tool.sanenv.ci].

    \b
    Example:
      sanenv ci init --install tools/sanenv-0.1.0-py3-none-any.whl --recipe asan --recipe tsan-3.14
    """
    from toolchain.ci.initialise import initialise

    settings = load_settings(project, {})
    raise click.exceptions.Exit(initialise(settings, flags, services, force=force, check=check))


@command.command("matrix")
@options.project
@_recipes
@_architectures
@_shards
@click.option("--format", "format_", type=click.Choice(["json", "github"]), default="json", show_default=True)
def matrix(project: Path, format_: str, **flags: Any) -> None:
    """Print the jobs that [tool.sanenv.ci] asks for, as a GitHub `strategy.matrix`.

    \b
    Example:
      sanenv ci matrix --format github >> "$GITHUB_OUTPUT"
    """
    from toolchain.ci.config import load_ci_table
    from toolchain.ci.matrix import expand_matrix, render_matrix

    settings = load_settings(project, {})
    click.echo(render_matrix(expand_matrix(load_ci_table(settings, flags), settings), format_))


@command.command("bootstrap")
@options.project
@options.environment
@click.option("--system-packages", is_flag=True, help="Install what is missing, with apt-get or dnf.")
@click.option(
    "--package", "packages", metavar="NAME", multiple=True, help="A further system package to install."
)
@click.option("--store", "stores", metavar="PLACE", multiple=True, help="A further shared store.")
@click.option("--architecture", metavar="A", help="Fail on a machine of any other architecture.")
@click.option("--stop-after", type=click.Choice(["keys", "toolchain"]), help="Do only the first part.")
@click.option(
    "--activate/--no-activate",
    default=True,
    help="Whether later steps' python and pytest are the instrumented ones.",
)
@click.option(
    "--format", "format_", type=click.Choice(["sh", "github"]), help="[default: github on GitHub, else sh]"
)
def bootstrap(project: Path, format_: str | None, **flags: Any) -> None:
    """Restore or build the toolchain, install the project, and hand variables to later steps.

    On GitHub they go to its files; elsewhere they are printed as shell code.

    \b
    Example:
      variables=$(sanenv ci bootstrap --system-packages) && eval "$variables" && sanenv test
    """
    from toolchain.ci.bootstrap import Request, bootstrap
    from toolchain.ci.handover import open_handover

    own = {name: flags.pop(name) for name in Request.__struct_fields__ if name in flags}
    request = Request(**own, invocation=["sanenv", "test", *options.to_repeat(flags)])
    with open_handover(format_) as handover:
        bootstrap(load_settings(project, flags), request, handover)
