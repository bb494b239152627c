"""`rerun`: one finding of an earlier run again, with that run's settings and no more than it takes."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from toolchain.base.console import say
from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint
from toolchain.base.home import store_root
from toolchain.checks import stages
from toolchain.checks.calls import UNCONTAINED
from toolchain.checks.registry import OPTIONS, load_settings
from toolchain.checks.work import Again
from toolchain.findings.lookup import find, is_number
from toolchain.findings.model import Finding, Result
from toolchain.findings.needs import found_by
from toolchain.inputs.loading import load_inputs
from toolchain.jobs.replay import replay, scripts_of
from toolchain.jobs.testing import run_command, run_tests
from toolchain.recipe.settings import Settings
from toolchain.record.description import FILE, FORMAT, Description, read_description
from toolchain.record.journal import Journal
from toolchain.record.model import Attempt
from toolchain.verdict.rerun import Rerun, judge_rerun

_ENOUGH_CRASHES = 3


class Case(Struct, frozen=True, kw_only=True):
    """A finding, and the run that it comes from."""

    finding: Finding
    result: Result
    folder: Path
    description: Description
    project: Path


def open_case(wanted: str, project: Path, run: Path | None) -> Case:
    """A finding that a fix brought is not in the last full run, but in the last rerun."""
    try:
        return _open(wanted, project, run)
    except ConfigError as error:
        if run is None and not is_number(wanted):
            with suppress(ConfigError):
                return _open(wanted, project, None, project / ".sanenv" / "rerun")
        raise error


def _open(wanted: str, project: Path, run: Path | None, default: Path | None = None) -> Case:
    folder = run or default or load_settings(project).out
    if not (folder / FILE).is_file():
        raise ConfigError(
            f"{folder} holds no run", "Run `sanenv test` first, or name its --out folder with --run."
        )
    description = read_description(folder)
    if not description.is_set_up:
        raise ConfigError(f"the run in {folder} ended before its tests", "Run `sanenv test` again.")
    if description.format < FORMAT:
        raise ConfigError(f"the run in {folder} did not record its settings", "Run `sanenv test` again.")
    result, tested = load_inputs([str(folder)]), Path(description.project)
    # A results folder that was copied along with its project is about the copy.
    stays = tested.is_dir() and (run is not None or tested.is_relative_to(store_root()))
    return Case(
        finding=find(result, wanted),
        result=result,
        folder=folder,
        description=description,
        project=tested if stays else project,
    )


def rerun(case: Case) -> Rerun:
    """The quickest way first. A finding that stays away is gone only after a way that is known to be enough."""
    *quick, sure = ways_to_show(case)
    for way in quick:
        outcome = run_again(case, way)
        if outcome.still_there and not case.finding.injected:  # a fix can move the failed call
            _proof(case, way).parent.mkdir(exist_ok=True)
            _proof(case, way).touch()
        if (
            outcome.still_there
            or outcome.new
            or outcome.broken_tests
            or (_proof(case, way).exists() and not outcome.doubts)
        ):
            return outcome
        say("it did not show in that short run; making sure with a longer one", fresh_line=True)
    return run_again(case, sure)


def _proof(case: Case, way: Again) -> Path:
    """Exists once this way has shown the finding."""
    name = fingerprint(case.finding.id, case.description.flags, way)
    return case.project / ".sanenv" / "rerun" / "enough" / name


def ways_to_show(case: Case) -> list[Again]:
    *quick, sure = stages.work_of(case.finding).again(case.finding)
    ran = {attempt.test for attempt in _attempts(case.folder)}
    is_all = sure.tests is None and (case.description.command or ran == set(case.finding.tests))
    return [*(way for way in quick if way != sure and not (is_all and way.flags == sure.flags)), sure]


def run_again(case: Case, way: Again) -> Rerun:
    settings, description = settings_for(case, way, "rerun"), case.description
    had = _attempts(case.folder)  # before the run, which may be in the same folder
    if way.runs_scripts:
        scripts, tests = scripts_of(case.finding, case.folder), way.tests or ()
        now, unproven = replay(settings, description, found_by(case.finding), scripts, tests)
        has = _attempts(settings.out)
        return judge_rerun(
            replace(case.finding, tests=tests if has else ()), case.result, now, had, has, unproven
        )
    if description.command:
        now = run_command(settings, description.invocation, description.command)
    else:
        only = way.tests or description.only
        shard = None if way.tests else description.shard
        jobs = None if way.tests else description.jobs
        now = run_tests(settings, description.invocation, description.arguments, jobs, shard, only)
    doubts = stages.work_of(case.finding).doubts(case.finding, now)
    wanted = replace(case.finding, tests=way.tests) if way.tests else case.finding
    return judge_rerun(wanted, case.result, now, had, _attempts(settings.out), doubts)


def settings_for(case: Case, way: Again, folder_name: str, **more: Any) -> Settings:
    """The run's own, with only the checks that the finding needs."""
    flags = case.description.flags | {"out": str(case.project.resolve() / ".sanenv" / folder_name)}
    # A check may have chosen the recipe. Switching the check off must not change it.
    chosen = load_settings(case.project, flags).values.recipe
    off: dict[str, Any] = {
        option.key: [] if option.default == () else option.default
        for option in OPTIONS
        if option.help and option != UNCONTAINED
    }
    if case.finding.sanitizer == "address" and way.tests:
        flags["max-crashes"] = _ENOUGH_CRASHES
    return load_settings(case.project, flags | {"recipe": chosen} | off | way.flags | more)


def _attempts(folder: Path) -> tuple[Attempt, ...]:
    return Journal(folder, read_description(folder)).record().attempts
