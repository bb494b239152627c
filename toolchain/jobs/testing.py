"""`test`, `run` and `env`, from settings to a result."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.console import say
from toolchain.base.errors import ConfigError
from toolchain.checks import stages
from toolchain.environment.state import remember_missed
from toolchain.findings.model import Result
from toolchain.jobs.dependencies import overlooked, with_overlooked
from toolchain.jobs.opening import (
    Finish,
    conclude_run,
    open_run,
    read_baseline,
)
from toolchain.probe.protocol import MISSING_MODULES, Orders
from toolchain.recipe.settings import Settings
from toolchain.record.description import Request
from toolchain.run.durations import read_durations
from toolchain.run.folder import RunFolder
from toolchain.run.launch import Start, launch
from toolchain.run.pytest_runner import Suite, launch_once, run_suite
from toolchain.run.releases import wheel_tests
from toolchain.run.script_runner import script_command, user_variables
from toolchain.run.slow_options import slow_options

_PYTEST_USAGE_ERROR = 4


def run_tests(
    settings: Settings,
    invocation: Sequence[str],
    pytest_args: Sequence[str] = (),
    jobs: str | None = None,
    shard: tuple[int, int] | None = None,
    only: Sequence[str] | None = None,
    finish: Finish | None = None,
) -> Result:
    """`only` are tests' ids, as findings name them."""
    values = settings.values
    suite, tools = plan_suite(settings, pytest_args, jobs, shard, only)
    request = Request(
        invocation=tuple(invocation),
        arguments=tuple(pytest_args),
        shard=shard,
        only=None if only is None else tuple(only),
        jobs=jobs,
        expects_tests=not values.test_command,
    )
    baseline = read_baseline(settings)
    while True:
        with open_run(settings, request, tools) as folder:
            status = _plain_pass(folder, suite)
            if missing := _missing_modules(folder):
                say(
                    f"the tests miss {', '.join(missing)}, which the project names; starting again",
                    fresh_line=True,
                )
                remember_missed(folder.environment.workspace, missing)
                continue
            for script in values.native_tests if only is None and (not shard or shard[0] == 1) else ():
                with folder.step(f"native test `{script}`") as step:
                    step.status = launch(folder, script_command(folder, script))
            is_misused = (
                status == _PYTEST_USAGE_ERROR and not values.test_command and _rejected_arguments(folder)
            )
            if is_misused:
                conclude_run(folder, baseline)
                raise ConfigError("pytest did not accept its arguments", "See its message above.")
            if not (missed := overlooked(folder)):
                stages.run_passes(folder, suite)
                return conclude_run(folder, baseline, finish)
        say(f"the tests also loaded {', '.join(missed)}; starting again with that built", fresh_line=True)


def _plain_pass(folder: RunFolder, suite: Suite) -> int:
    orders = Orders(**vars(suite.selection), spare_modules=folder.environment.built.spare_modules)
    with folder.step() as tests:
        if folder.environment.settings.values.test_command:
            tests.status = launch_once(folder, suite, orders)
        else:
            tests.status = run_suite(folder, replace(suite, selection=orders))
    return tests.status


def _missing_modules(folder: RunFolder) -> list[str]:
    listing = folder.path / MISSING_MODULES
    return sorted(set(listing.read_text().split())) if listing.exists() else []


def plan_suite(
    settings: Settings,
    pytest_args: Sequence[str],
    jobs: str | None = None,
    shard: tuple[int, int] | None = None,
    only: Sequence[str] | None = None,
) -> tuple[Suite, list[str]]:
    """And the pytest plugins that it needs."""
    values = settings.values
    saving = slow_options(settings, pytest_args).arguments
    arguments = [*values.pytest_args, *saving, *(["-n", jobs] if jobs else []), *pytest_args]
    tools = ["pytest-xdist"] if any(word.startswith(("-n", "--numprocesses")) for word in arguments) else []
    if values.threads > 1:
        tools.append("pytest-run-parallel")
        arguments.insert(0, f"--parallel-threads={values.threads}")
    selection = Orders(
        only=None if only is None else tuple(only),
        shard=shard,
        durations=read_durations(settings) if shard else {},
        has_arguments=bool(pytest_args),
        wheel_tests=wheel_tests(settings),
    )
    return Suite(arguments=tuple(arguments), selection=selection), tools


def _rejected_arguments(folder: RunFolder) -> bool:
    """pytest uses the same status for a conftest.py that cannot be imported, and a test's file that cannot be."""
    record = folder.so_far()
    return not record.not_collected and not any(
        "Conftest" in (one.gave_up or "") for one in record.processes.values()
    )


def run_command(settings: Settings, invocation: Sequence[str], command: Sequence[str]) -> Result:
    baseline = read_baseline(settings)
    request = Request(invocation=tuple(invocation), command=tuple(command), expects_tests=False)
    with open_run(settings, request) as folder:
        with folder.step() as step:
            step.status = launch(folder, Start(command, user_variables(folder), Path.cwd()))
        return conclude_run(folder, baseline, partial(with_overlooked, overlooked(folder)))


def shell_variables(settings: Settings, invocation: Sequence[str]) -> dict[str, str]:
    """Open a run that nobody watches, and return the variables that differ from the caller's."""
    request = Request(invocation=tuple(invocation), expects_tests=False, is_shell=True)
    with open_run(settings, request) as folder:
        variables = user_variables(folder)
    # Emptied rather than unset, which CI services cannot do.
    removed = dict.fromkeys(os.environ.keys() - variables.keys(), "")
    always = {"PATH", "VIRTUAL_ENV", "CC", "CXX", *folder.variables()}
    return removed | {
        name: value for name, value in variables.items() if name in always or os.environ.get(name) != value
    }
