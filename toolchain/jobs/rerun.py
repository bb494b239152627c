"""`rerun`: one finding of an earlier run again, with that run's settings and only its own tests."""

from __future__ import annotations

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from toolchain.base.errors import ConfigError
from toolchain.base.home import store_root
from toolchain.findings import checks
from toolchain.findings.group import parts
from toolchain.findings.lookup import find, is_number
from toolchain.findings.model import Finding, Result
from toolchain.inputs.loading import load_inputs
from toolchain.jobs.testing import run_command, run_tests
from toolchain.recipe.settings import Settings, load_settings
from toolchain.record.description import FILE, FORMAT, Description, read_description
from toolchain.record.journal import Journal
from toolchain.verdict.rerun import Outcomes, Rerun, judge_rerun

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
    settings, description = settings_for(case, "rerun"), case.description
    had = _outcomes(case.folder)
    if description.command:
        now = run_command(settings, description.invocation, description.command)
    else:
        only = case.finding.tests or None
        now = run_tests(settings, description.invocation, arguments_for(case), only=only)
    return judge_rerun(case.finding, case.result, now, had, _outcomes(settings.out))


def settings_for(case: Case, folder_name: str, **more: Any) -> Settings:
    """The run's own, with only the deeper checks that the finding needs."""
    finding, needed = case.finding, checks.needed(case.finding)
    sites = (report.injected for report in parts(finding) if report.injected and finding.injected)
    flags = case.description.flags | {
        "out": str(case.project.resolve() / ".sanenv" / folder_name),
        "error-paths": False,
        # By function, since a fix moves the line.
        "fail-at": list(dict.fromkeys(f"{site.file}:{site.function or site.line}" for site in sites)),
        "references": checks.REFERENCES in needed,
        "deep": checks.DEEP in needed,
    }
    if finding.sanitizer == "address":
        flags["max-crashes"] = _ENOUGH_CRASHES
    return load_settings(case.project, flags | more)


def arguments_for(case: Case) -> list[str]:
    """A finding of an import or a shared fixture has no test, but its own command line may name one."""
    words = [] if case.finding.tests else shlex.split(case.finding.reproduce or "")
    return words[words.index("--") + 1 :] if "--" in words else list(case.description.arguments)


def _outcomes(folder: Path) -> Outcomes:
    return {one.test: one.outcome for one in Journal(folder, read_description(folder)).record().attempts}
