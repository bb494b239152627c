from __future__ import annotations

from pathlib import Path

import click

from toolchain.checks.registry import load_settings
from toolchain.cli import options


@click.group("profile")
def command() -> None:
    """Option profiles: named sets of ASAN_OPTIONS, LSAN_OPTIONS, UBSAN_OPTIONS and TSAN_OPTIONS.

    \b
    Example:
      sanenv profile list
    """


@command.command("list")
@options.project
def list_(project: Path) -> None:
    """List the shipped profiles and the project's.

    \b
    Example:
      sanenv profile list
    """
    from toolchain.output.tables import table
    from toolchain.recipe.profiles import known_profiles

    profiles = known_profiles(load_settings(project, {}))
    click.echo(table((name, profile.description) for name, (profile, _) in profiles.items()))


@command.command("show")
@click.argument("names", nargs=-1, metavar="[PROFILE]...")
@options.profile
@options.recipe
@options.project
def show(names: tuple[str, ...], profile: tuple[str, ...], recipe: str | None, project: Path) -> None:
    """Print each option's final value, origin and purpose, for the test and the build phase.

    \b
    Example:
      sanenv profile show strict cuda
    """
    from toolchain.jobs.profiles import explain_profiles
    from toolchain.output.profiles import profiles_text

    settings = load_settings(project, {"profile": names + profile, "recipe": recipe})
    click.echo(profiles_text(explain_profiles(settings)))
