"""Runs pytest until every test has had its turn and its leak check."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO

import msgspec

from toolchain.base.console import say
from toolchain.probe.protocol import MISSING_MODULES, Orders
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.launch import Start, launch
from toolchain.run.script_runner import script_command, user_variables
from toolchain.run.tree_copy import TreeCopy

_LEAK_RUNS = 3


class Suite(msgspec.Struct, frozen=True, kw_only=True):
    """The project's tests, as this run is to start them."""

    arguments: tuple[str, ...]
    selection: Orders  # the shard, or the only tests that are wanted


def tests_folder(folder: RunFolder) -> Path:
    environment = folder.environment
    is_in_build = environment.built.in_place or environment.settings.values.test_command
    return environment.workspace.project_copy if is_in_build else environment.settings.project


def suite_command(folder: RunFolder, suite: Suite, copy: TreeCopy | None = None) -> Start:
    """The project's test-command if it has one, and else pytest."""
    arguments = [copy.redirected(word) if copy else word for word in suite.arguments]
    if script := folder.environment.settings.values.test_command:
        return script_command(folder, script, arguments, copy)
    command = [os.fspath(folder.environment.python), "-m", "pytest", *arguments]
    return Start(command, user_variables(folder, copy), copy.of(copy.tree) if copy else tests_folder(folder))


def launch_once(folder: RunFolder, suite: Suite, orders: Orders, output: IO[bytes] | None = None) -> int:
    folder.order(orders)
    return launch(folder, suite_command(folder, suite), output)


def run_suite(folder: RunFolder, suite: Suite) -> int:
    limit = folder.environment.settings.values.max_crashes
    dead, collectors = 0, list[str]()
    while True:
        orders = Orders(**vars(suite.selection), resume=dead > 0, skip_collectors=tuple(collectors))
        status = launch_once(folder, suite, orders)
        if (folder.path / MISSING_MODULES).exists():  # it all starts again
            return status
        record, before = folder.so_far(), (dead, collectors)
        dead, collectors = len(progress.deaths(record)), progress.fatal_collectors(record)
        finished = any(one.finished is not None and not one.is_worker for one in record.processes.values())
        is_stuck = (dead, collectors) == before or "conftest" in collectors or len(collectors) >= limit
        if is_stuck or (finished and collectors == before[1]):
            break
        say("pytest died; going on with the remaining tests", fresh_line=True)
    if "leaks" in folder.watchers:
        _check_survivors(folder, suite, record)
    return status


def _check_survivors(folder: RunFolder, suite: Suite, record: Record) -> None:
    """A crash takes its process's leaks with it, so the tests that ran before it run once more."""
    skipped = tuple(progress.fatal_collectors(record))
    unsteady: set[str] = set()
    for _ in range(_LEAK_RUNS):
        tests = tuple(test for test in progress.unchecked_for_leaks(record) if test not in unsteady)
        if not tests:
            return
        say(f"a crash cut off the leak check of {len(tests)} of the tests; running those again")
        with (folder.path / "logs" / "leak-run.txt").open("ab") as output:
            launch_once(folder, suite, Orders(only=tests, second_run=True, skip_collectors=skipped), output)
        record = folder.so_far()
        again = [attempt for attempt in record.attempts if record.processes[attempt.process].second_run]
        died = {one.test for one in again} - {one.test for one in again if one.outcome != "unfinished"}
        if died <= unsteady:
            return
        unsteady |= died
