"""Runs pytest until every test has had its turn and its leak check."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolchain.base.console import say
from toolchain.environment.probe_install import PLUGIN
from toolchain.run.journal import Journal
from toolchain.run.launch import launch
from toolchain.run.session import Session

_LEAK_RUNS = 3


def run_suite(
    session: Session, arguments: Sequence[str], env: Mapping[str, str], cwd: Path, **selection: Any
) -> int:
    explicit = (
        ["-p", PLUGIN]
        if env.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD") or "--disable-plugin-autoload" in arguments
        else []
    )
    command = [os.fspath(session.environment.python), "-m", "pytest", *explicit, *arguments]
    limit = session.environment.settings.values.max_crashes
    casualties: tuple[int, list[str]] = (0, [])
    while True:
        session.plan(resume=casualties[0] > 0, skip_collectors=casualties[1], **selection)
        status = launch(session, command, env, cwd)
        journal = Journal(session.folder)
        before, casualties = casualties, (len(journal.crashes), journal.fatal_collectors)
        ended = any(not entry.worker for entry in journal.by_event["finished"]) and before[1] == casualties[1]
        if ended or casualties == before or "conftest" in casualties[1] or len(casualties[1]) >= limit:
            break
        say("pytest died; going on with the remaining tests", fresh_line=True)
    if session.checks_leaks:
        _check_survivors(session, command, env, cwd, journal)
    return status


def _check_survivors(
    session: Session, command: Sequence[str], env: Mapping[str, str], cwd: Path, journal: Journal
) -> None:
    """A crash takes its process's leaks with it, so the tests that ran before it run once more."""
    skipped = journal.fatal_collectors
    unsteady: set[str] = set()
    for _ in range(_LEAK_RUNS):
        tests = [test for test in journal.unchecked_for_leaks() if test not in unsteady]
        if not tests:
            return
        say(f"a crash cut off the leak check of {len(tests)} of the tests; running those again")
        session.plan(only=tests, skip_collectors=skipped)
        with (session.folder / "logs" / "leak-run.txt").open("ab") as output:
            launch(session, command, env, cwd, output)
        journal = Journal(session.folder)
        again = {
            entry.test for entry in journal.by_event["context"] if entry.pid in journal.reruns and entry.test
        }
        died = again - {entry.test for entry in journal.by_event["result"] if entry.pid in journal.reruns}
        if died <= unsteady:
            return
        unsteady |= died
