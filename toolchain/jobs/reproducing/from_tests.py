"""Makes a script for a finding that has none: runs its tests once more, and records their native calls."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from toolchain.base.console import say, step
from toolchain.base.errors import SetupError
from toolchain.checks.calls.findings import mishaps
from toolchain.checks.calls.recording import recorder
from toolchain.checks.calls.reducing import is_same_fault, reduce_to_script
from toolchain.checks.work import Again
from toolchain.findings.model import Finding, Problem
from toolchain.findings.needs import TESTS, found_by
from toolchain.jobs.opening import conclude_run, open_run
from toolchain.jobs.rerun import Case, settings_for
from toolchain.jobs.revisions import output_to
from toolchain.jobs.testing import plan_suite
from toolchain.record.description import Request
from toolchain.run.launch import Start, launch
from toolchain.run.pytest_runner import launch_once, run_suite
from toolchain.run.script_runner import user_variables

_MOST_TESTS = 3


class NoScript(SetupError):
    def __init__(self, finding: Finding, reason: str) -> None:
        rerun = finding.reproduce or f"sanenv rerun {finding.id}"
        super().__init__(f"no script can be made for {finding.id}: {reason}", f"This shows it: {rerun}")
        self.reason = reason


def script_from_tests(case: Case) -> str:
    finding, description = case.finding, case.description
    if reason := _hopeless(finding):
        raise NoScript(finding, reason)
    tests = finding.tests[:_MOST_TESTS] or description.only
    settings = settings_for(case, Again({}, tests), "reproduce", baseline="")
    suite, tools = plan_suite(settings, description.arguments, only=tests)
    request = Request(
        invocation=description.invocation,
        arguments=description.arguments,
        command=description.command,
        expects_tests=description.expects_tests,
    )
    others = {one.id for one in (*case.result.findings, *case.result.suppressed)} - {finding.id}
    with open_run(settings, request, tools, partial(recorder, everything=True)) as folder:
        log = folder.path / "logs" / "output.txt"
        say("recording the calls of its tests")
        with output_to(log, with_progress=False), folder.step() as ran:
            if description.command:
                ran.status = launch(folder, Start(description.command, user_variables(folder), Path.cwd()))
            elif settings.values.test_command:
                ran.status = launch_once(folder, suite, suite.selection)
            else:
                ran.status = run_suite(folder, suite)
        with step("shrinking them to a script"):
            script = reduce_to_script(folder, finding, others)
        record = folder.record()
        conclude_run(folder, None)
    if script:
        return script
    if failure := next((one for one in mishaps(record) if isinstance(one, Problem)), None):
        raise SetupError(failure.message, failure.remedy)
    if finding.injected:
        raise NoScript(
            finding, f"no argument that raises makes {finding.injected.call} fail there with that effect"
        )
    if found_by(finding) != TESTS:
        raise NoScript(
            finding, f"the count is wrong on an object that lives on, which only --{found_by(finding)} sees"
        )
    if not any(is_same_fault(one.report, finding, others) for one in record.observations):
        raise NoScript(
            finding, "its tests do not show it now; it may be mended, or need other tests before them"
        )
    raise NoScript(
        finding,
        "the test's calls do not show it by themselves; it may take a fixture, a file or another test",
    )


def _hopeless(finding: Finding) -> str:
    if finding.sanitizer == "runtime":
        return "it is a failure of the sanitizer, and no fault of the project"
    if finding.sanitizer == "thread":
        return (
            "it takes the test's own threads; `sanenv test --races` makes scripts for the races that it finds"
        )
    if finding.injected and finding.injected.cause == "memory":
        return f"it takes running out of memory in {finding.injected.call}"
    return ""
