"""Which deeper checks CI runs: on pull requests, and every night."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from toolchain.base.errors import ConfigError, suggest
from toolchain.checks.registry import CHECKS, OPTIONS
from toolchain.ci.config import CiTable
from toolchain.ci.matrix import Cell
from toolchain.ci.repository import Repository
from toolchain.recipe.model import Recipe
from toolchain.recipe.settings import Settings

_OPTIONS = {option.key: option for option in OPTIONS}
_CORPUS = ".sanenv/corpus"


class NightlyJob(NamedTuple):
    name: str
    cell: Cell
    flags: str
    corpus: str = ""  # the folder to keep from night to night, from the repository's root


def as_decided(table: CiTable, written: str) -> CiTable:
    """What is not asked for stays as in the workflows that are there. A project without any gets the usual."""

    def choice(given: bool | None, flag: str, *, usual: bool) -> bool:
        return given if given is not None else flag in written if written else usual

    return replace(
        table,
        since=choice(table.since, "--since ", usual=True),
        nightly=choice(table.nightly, "nightly-deep", usual=True),
        races=choice(table.races, "nightly-races", usual=False),
    )


def pull_request_flags(table: CiTable, settings: Settings, recipe: Recipe) -> str:
    switches = [one for one in OPTIONS if one.default is False and not one.recipe]
    known = [one.key for one in switches if one.implies or one.key in {check.name for check in CHECKS}]
    for name in table.pull_request_checks:
        if name not in known:
            message = f"{settings.source}: ci.pull-request-checks: '{name}' is not a check that pull requests can run"
            raise ConfigError(message, suggest(name, known))
    return " ".join(f"--{name}" for name in table.pull_request_checks if _goes_deeper(recipe))


def nightly_jobs(
    table: CiTable,
    settings: Settings,
    repository: Repository,
    cells: Sequence[Cell],
    recipes: Mapping[str, Recipe],
) -> list[NightlyJob]:
    """On the machine of the matrix's first entry that suits them."""
    fit = [cell for cell in cells if _goes_deeper(recipes[cell.recipe])]
    cell = fit[0] if fit else replace(cells[0], recipe="asan")
    jobs = []
    if table.nightly:
        fuzz, corpus = f"--fuzz {table.fuzz_seconds}", _corpus(settings, repository)
        clang = next((one for one in fit if recipes[one.recipe].compiler.family == "clang"), None)
        fuzzing = clang or replace(cell, recipe="asan-clang")
        if not table.fuzz_seconds:
            jobs.append(NightlyJob("deep", cell, "--deep --misuse"))
        elif clang or cell.recipe == "asan":
            jobs.append(NightlyJob("deep", fuzzing, f"--deep --misuse {fuzz}", corpus))
        else:  # the project's own recipe keeps the checks that it can run
            jobs += [NightlyJob("deep", cell, "--deep --misuse"), NightlyJob("fuzz", fuzzing, fuzz, corpus)]
    if table.races:
        threaded = (one for one in cells if _finds_races(recipes[one.recipe]))
        jobs.append(NightlyJob("races", next(threaded, replace(cell, recipe="tsan-3.14")), "--races"))
    return jobs


def _goes_deeper(recipe: Recipe) -> bool:
    return "address" in recipe.sanitizers and not (recipe.python.stock or recipe.python.free_threaded)


def _finds_races(recipe: Recipe) -> bool:
    return "thread" in recipe.sanitizers and recipe.python.free_threaded


def _corpus(settings: Settings, repository: Repository) -> str:
    """The project's own, if it keeps one in the repository."""
    own = _OPTIONS["fuzz-corpus"].of(settings) if "fuzz-corpus" in _OPTIONS else ""
    return next(iter(repository.relative([own])), _CORPUS)
