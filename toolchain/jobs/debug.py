"""`debug`: one finding's test under gdb."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import msgspec

from toolchain.base.console import say
from toolchain.base.errors import Exit, SetupError
from toolchain.base.files import write_atomic
from toolchain.base.process import Command, capture, run_in_foreground
from toolchain.checks import stages
from toolchain.checks.calls.passes import confirm
from toolchain.checks.work import Again
from toolchain.findings import stops
from toolchain.findings.model import Finding
from toolchain.findings.needs import found_by
from toolchain.jobs.opening import open_run
from toolchain.jobs.replay import scripts_of
from toolchain.jobs.rerun import Case, run_again, settings_for, ways_to_show
from toolchain.jobs.testing import plan_suite
from toolchain.record.description import Request
from toolchain.run.folder import RunFolder
from toolchain.run.launch import Start, launch
from toolchain.run.pytest_runner import launch_once
from toolchain.run.script_runner import user_variables

_SCRIPTS = Path(__file__).with_name("gdb_scripts")
_PLAN_VARIABLE = "SANENV_DEBUG_PLAN"
_NOT_FOR_GDB = ("LD_PRELOAD", "LD_LIBRARY_PATH", "PYTHON", "SHELL")  # it has a Python of its own


class _Ended(Exception):
    """Ends the run once gdb has: what would follow is of use only to a verdict."""

    def __init__(self, status: int) -> None:
        self.status = status


def debug(case: Case, gdb_args: Sequence[str]) -> int:
    gdb = _find_gdb()
    case, way = _in_todays_build(case)
    finding, description = case.finding, case.description
    scripts = scripts_of(finding, case.folder)[:1]
    # LeakSanitizer stops the process as a debugger does, and only one of them can.
    profile = [*settings_for(case, way, "debug").values.profile, "no-leaks"]
    settings = settings_for(case, way, "debug", profile=profile, timeout=0)
    suite, tools = plan_suite(settings, description.arguments, only=way.tests)
    if not settings.values.test_command:  # or pytest would capture what the process prints, and use workers
        plainly = ["-s", "-n0"] if "pytest-xdist" in tools else ["-s"]
        suite = msgspec.structs.replace(suite, arguments=(*suite.arguments, *plainly))
    with open_run(settings, Request(invocation=description.invocation), tools) as folder:

        def under_gdb(command: Command, env: Mapping[str, str], cwd: Path) -> NoReturn:
            raise _Ended(_run_gdb([gdb, "-q"], gdb_args, finding, folder, command, env, cwd))

        if finding.injected:
            with folder.step() as step:  # which finds the calls that can fail
                step.status = launch_once(folder, suite, suite.selection)
        folder.launcher = under_gdb
        try:
            if way.runs_scripts:
                confirm(folder, found_by(finding), scripts)
            elif finding.injected:
                stages.run_passes(folder, suite)
            elif description.command:
                launch(folder, Start(description.command, user_variables(folder), Path.cwd()))
            else:
                launch_once(folder, suite, suite.selection)
        except _Ended as ended:
            return ended.status
    raise SetupError("the call that has to fail was not reached", "Run `sanenv test --error-paths` again.")


def _find_gdb() -> str:
    gdb = shutil.which("gdb")
    if not gdb or capture([gdb, "-nx", "-batch", "-ex", "python pass"]).returncode:
        raise SetupError(
            "debug needs gdb, with its Python support", "Install it: apt install gdb, or dnf install gdb."
        )
    return gdb


def _in_todays_build(case: Case) -> tuple[Case, Again]:
    """The sources may have changed, so the finding is met once more, and by a single test if one will do."""
    ways = ways_to_show(case)
    first_test = [ways[0]._replace(tests=ways[0].tests[:1])] if ways[0].tests and ways[0].tests[1:] else []
    for way in (*first_test, *ways):
        say(f"finding the place of {case.finding.id} in the present build")
        if found := run_again(case, way).still_there:
            if not stops.stops(found):
                raise SetupError(
                    f"{found.id} has no native frame to stop at",
                    "For a surplus reference, `sanenv test --references` finds the line of C.",
                )
            # A line has moved since, but not within this build.
            found_again = msgspec.structs.replace(case, finding=found)
            return found_again, ways_to_show(found_again)[0]._replace(tests=way.tests)
    raise SetupError(
        f"{case.finding.id} did not show again", f"`sanenv rerun {case.finding.id}` says whether it is gone."
    )


def _run_gdb(
    gdb: Sequence[str],
    gdb_args: Sequence[str],
    finding: Finding,
    folder: RunFolder,
    command: Command,
    env: Mapping[str, str],
    cwd: Path,
) -> int:
    workspace, plan_file, reached = (
        folder.environment.workspace,
        folder.path / "gdb.json",
        folder.path / "reached",
    )
    copies = dict.fromkeys(str(path / "source") for path in (workspace.folder, workspace.folder.resolve()))
    withheld = {name: value for name, value in env.items() if name.startswith(_NOT_FOR_GDB)}
    plan = {
        "title": f"{finding.kind} [{finding.id}]",
        "stops": stops.stops(finding),
        "at_once": stops.is_reported_at_once(finding),
        "is_fatal": finding.sanitizer == "address" and not finding.injected,
        "in_a_test": bool(finding.tests) and not (finding.injected or finding.reproducer),
        "copies": list(copies),
        "sources": str(workspace.root),
        "variables": withheld,
        "reached": str(reached),
    }
    write_atomic(plan_file, msgspec.json.encode(plan))
    reached.unlink(missing_ok=True)
    variables = {name: value for name, value in env.items() if name not in withheld}
    variables |= {_PLAN_VARIABLE: str(plan_file), "SHELL": "/bin/sh"}
    scripts = [word for name in ("py_bt.py", "stop_at_fault.py") for word in ("-x", str(_SCRIPTS / name))]
    words = [
        *gdb,
        "-iex",
        "set auto-load python-scripts off",
        *scripts,
        *gdb_args,
        "--args",
        *command,
    ]
    status = run_in_foreground(words, env=variables, cwd=cwd)
    return status if reached.exists() else Exit.UNCHECKED
