"""Installs the test dependencies, leaving out the guesses that do not install."""

from __future__ import annotations

from collections.abc import Sequence

from toolchain.base.console import step
from toolchain.base.errors import SetupError
from toolchain.base.files import fingerprint, write_atomic
from toolchain.environment.dependencies.model import Plugin
from toolchain.environment.dependencies.names import package_in, requirement_in
from toolchain.environment.lockfile import Locked
from toolchain.environment.venvs import local
from toolchain.environment.venvs.venv import Venv

_WHAT = "the test dependencies"


def refuse_impossible(venv: Venv, needed: Sequence[str], own: Sequence[str], locked: Locked) -> None:
    """Said before the first build, which may be long. Only of requirements that the index alone decides."""
    is_plain = all((one := requirement_in(line)) and not one.url for line in needed)
    if is_plain and set(needed) - {"pytest"} and not local.divert(needed, venv.workspace)[1]:
        venv.install(needed, _WHAT, without=own, pins=locked.packages, dry_run=True)


def install_dependencies(
    venv: Venv,
    needed: Sequence[str],
    dispensable: Sequence[str],
    *,
    plugins: Sequence[Plugin],
    own: Sequence[str],
    locked: Locked,
    alone: bool,
) -> list[str]:
    """Returns notes for the summary. `own` are the packages that are built instrumented.

    `alone` says that the venv holds nothing else that would be missed.
    """
    named = {*own, *map(package_in, [*needed, *dispensable])}
    unasked = [plugin for plugin in plugins if named.isdisjoint([plugin.package, *plugin.alternatives])]
    guesses = [*(line for line in dispensable if line not in needed), *(plugin.package for plugin in unasked)]
    if locked.packages:
        guesses = [line for line in guesses if package_in(line) in locked.packages]
    done, key = venv.path / "dependencies", fingerprint(needed, guesses, own, locked.packages)
    before, *left_out = done.read_text().split("\n") if done.exists() else [""]
    if before != key:
        if before and alone:  # what is no longer asked for must go
            venv.create()
        with step(f"installing {_WHAT}"):
            left_out = _install(venv, needed, guesses, own, locked)
        write_atomic(done, "\n".join([key, *left_out]))
    notes = [
        f"installed unasked: {plugin.package}, for {plugin.reason}"
        for plugin in unasked
        if plugin.package in guesses and plugin.package not in left_out
    ]
    if left_out:
        notes.append(f"left out, as they could not be installed beside the rest: {', '.join(left_out)}")
    return notes


def _install(
    venv: Venv, needed: Sequence[str], guesses: list[str], own: Sequence[str], locked: Locked
) -> list[str]:
    """Returns the guesses that were left out."""

    def installs(lines: list[str]) -> bool:
        try:
            venv.install(lines, _WHAT, without=own, pins=locked.packages)
        except SetupError:
            return False
        return True

    if guesses and installs([*needed, *guesses]):
        return []
    venv.install(needed, _WHAT, without=own, pins=locked.packages)
    kept: list[str] = []
    for line in guesses:
        if installs([*needed, *kept, line]):
            kept.append(line)
    return [line for line in guesses if line not in kept]
