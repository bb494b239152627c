"""Options that several commands share. Each is named after its setting."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import click

from toolchain.checks.registry import OPTIONS
from toolchain.recipe.check_options import Option

if TYPE_CHECKING:
    from toolchain.findings.model import Result

F = TypeVar("F", bound=Callable[..., Any])

FOLDER = click.Path(path_type=Path, file_okay=False)
FILE = click.Path(dir_okay=False)


def _complete_recipe(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from toolchain.recipe.loading import shipped_recipes

    return [name for name in shipped_recipes() if name.startswith(typed)]


def _all(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


project = click.option("--project", type=FOLDER, default=".", help="The project's folder.")
recipe = click.option(
    "--recipe", metavar="R", shell_complete=_complete_recipe, help="A recipe's name or file."
)
python = click.option(
    "--python", metavar="X.Y", help="The CPython version, such as 3.14 or 3.14t; for preload, also a program."
)
profile = click.option("--profile", metavar="P", multiple=True, help="An option profile; repeat to combine.")
fetch_compiler = click.option(
    "--fetch-compiler", is_flag=True, default=None, help="Fetch a missing compiler from conda-forge."
)
toolchain = _all(
    recipe,
    python,
    fetch_compiler,
    click.option(
        "--locked", is_flag=True, default=None, help="Refuse anything that differs from the lock file."
    ),
)
environment = _all(
    toolchain,
    profile,
    click.option(
        "--instrument",
        metavar="REQUIREMENT",
        multiple=True,
        help="Build this dependency from source, instrumented, and count it as the project's own.",
    ),
    click.option(
        "--dependencies", is_flag=True, default=None, help="Do so with each native dependency that is loaded."
    ),
    click.option("--out", type=FOLDER, help="Where findings.json and the logs go.  [default: .sanenv/last]"),
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(("high", "medium", "low")),
    help="Fail only on findings this grave, and count the others.  [default: low]",
)
judging = _all(
    click.option("--suppressions", type=FILE, multiple=True, help="A suppression file; repeat for several."),
    click.option("--baseline", type=click.Path(), help="An earlier result; only new findings fail."),
    fail_on,
    click.option("--all-frames", is_flag=True, help="Do not fold the interpreter's frames."),
)


def _flag_of(option: Option[Any]) -> Callable[[Any], Any]:
    kinds: dict[type, dict[str, Any]] = {bool: {"is_flag": True, "default": None}, tuple: {"multiple": True}}
    how = kinds.get(type(option.default), {"type": type(option.default)})
    return click.option(f"--{option.key}", metavar=option.metavar, help=option.help, **how)


checks = _all(*(_flag_of(option) for option in OPTIONS if option.help))


def to_repeat(flags: dict[str, Any]) -> list[str]:
    """The given flags that a finding's "reproduce" command needs too."""
    words = []
    for name in ("project", "recipe", "python", "profile", "instrument", "threads", "timeout"):
        given = flags.get(name)
        for value in given if isinstance(given, tuple) else [] if given is None else [given]:
            words += [f"--{name}", str(value)]
    return words + ["--dependencies"] * bool(flags.get("dependencies"))


def conclude(result: Result, all_frames: bool) -> NoReturn:
    from toolchain.output.terminal import show

    show(result, all_frames=all_frames)
    raise click.exceptions.Exit(result.exit_code)
