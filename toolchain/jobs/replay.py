"""Runs a finding's reproducers again, contained, after the tests whose calls they came from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from toolchain.checks.calls.findings import shown
from toolchain.checks.calls.passes import DRIVER, Script, confirm
from toolchain.findings.grouping.group import parts
from toolchain.findings.model import Finding, Result
from toolchain.jobs.opening import conclude_run, open_run, read_baseline
from toolchain.jobs.testing import plan_suite
from toolchain.recipe.settings import Settings
from toolchain.record.description import Description, Request
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.launch import Start, launch
from toolchain.run.pytest_runner import run_suite
from toolchain.run.script_runner import user_variables

OUTDATED = "no longer fits the package"
_OWN_DETAILS = ("cause", "severity", "takes")


def scripts_of(finding: Finding, folder: Path) -> list[Script]:
    """The finding's own first, then those of its other places."""
    scripts: dict[str, Script] = {}
    for report in (finding, *parts(finding)):
        if report.reproducer and "script" in report.details:
            details = {name: str(text) for name, text in report.details.items()}
            driver = (folder / report.reproducer).with_suffix(DRIVER)
            script = Script(
                text=details["script"],
                callable=details.get("callable", ""),
                varied=details.get("varied", ""),
                tests=report.tests,
                details={name: details[name] for name in _OWN_DETAILS if name in details},
                driver=driver.read_text("utf-8") if driver.is_file() else "",
            )
            scripts.setdefault(script.text, script)
    return list(scripts.values())


def replay(
    settings: Settings, description: Description, check: str, scripts: Sequence[Script], tests: Sequence[str]
) -> tuple[Result, list[str]]:
    """With the reasons why a fault's absence would prove nothing."""
    tests = () if settings.values.test_command else tests
    suite, tools = plan_suite(settings, description.arguments, only=tests)
    request = Request(
        invocation=description.invocation, arguments=description.arguments, expects_tests=bool(tests)
    )
    baseline = read_baseline(settings)
    with open_run(settings, request, tools) as folder:
        with folder.step() as step:
            step.status = run_suite(folder, suite) if tests else _only_import(folder, scripts)
        confirm(folder, check, scripts)
        doubts = list(_doubts(folder.record(), check))
        result = conclude_run(folder, baseline)
    return replace(
        result, runs=tuple(replace(run, checks=(*run.checks, check)) for run in result.runs)
    ), doubts


def _only_import(folder: RunFolder, scripts: Sequence[Script]) -> int:
    """So that the run has its proof that the instrumented build is what loads."""
    lines = {line for script in scripts for line in script.text.splitlines() if line.startswith("import ")}
    command = [str(folder.environment.python), "-c", "\n".join(sorted(lines))]
    return launch(folder, Start(command, user_variables(folder), folder.path))


def _doubts(record: Record, check: str) -> Iterator[str]:
    for script, ran, reports in shown(record, check):
        is_outdated = ran.error.startswith(("ImportError", "ModuleNotFoundError", "AttributeError: module "))
        if is_outdated:
            yield f"{script.path} {OUTDATED}: {ran.error}."
        elif ran.ending == "hung" or (ran.ending == "died" and not reports):
            yield f"{script.path} {'did not end' if ran.ending == 'hung' else 'died, and no report says why'}."
