"""Starts the processes of a further pass, each in a copy of the tree of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from toolchain.probe.protocol import JOB_VARIABLE, CopyLacks, Orders
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.launch import Start, launch_all
from toolchain.run.pytest_runner import Suite, suite_command, tests_folder
from toolchain.run.script_runner import user_variables
from toolchain.run.tree_copy import TreeCopy, tree_copy

OUTPUT = "logs/output.txt"
_SLOWEST_SET_UPS = 5


def jobs_of(folder: RunFolder, suite: Suite) -> int:
    """As many as `-n` asks for."""
    asked = re.findall(r"(?:^| )(?:-n|--numprocesses)[ =]?(\d+|auto|logical)\b", " ".join(suite.arguments))
    if not asked or folder.launcher:
        return 1
    return max(int(asked[-1]), 1) if asked[-1].isdecimal() else len(os.sched_getaffinity(0))


def run_tests_again(
    folder: RunFolder,
    plain: Record,
    suite: Suite,
    tests: Sequence[str],
    extra: dict[str, Any],
    jobs: int = 1,
) -> int:
    """pytest, with only these tests collected. A watcher of the pass takes over its loop, and reads `extra`."""
    endings = progress.endings(plain)
    set_ups = sorted(ending.set_up_seconds for ending in endings.values())
    orders = Orders(
        only=tuple(dict.fromkeys(tests)),
        second_run=True,
        has_arguments=suite.selection.has_arguments,
        skip_collectors=tuple(progress.fatal_collectors(plain)),
        durations={test: endings[test].seconds for test in tests if test in endings},
        # Whichever test comes first pays for the fixtures that it shares.
        shared_seconds=sum(set_ups[-_SLOWEST_SET_UPS:]),
        extra=extra,
    )
    folder.order(orders)
    root = next((selection.root for selection in plain.selections), "")

    def start(copy: TreeCopy) -> Start:
        one = suite_command(folder, suite, copy)
        if folder.environment.settings.values.test_command or not (root and copy.of(root).is_dir()):
            return one
        # The tests' ids start there, and pytest might choose another folder in the copy.
        return one._replace(command=[*one.command[:3], f"--rootdir={copy.of(root)}", *one.command[3:]])

    return _in_copies(folder, suite.arguments, jobs, start)


def run_python(folder: RunFolder, words: Sequence[str], jobs: int = 1) -> int:
    """The environment's Python with these arguments, for a pass that needs no pytest."""
    folder.order(Orders())

    def start(copy: TreeCopy) -> Start:
        command = [os.fspath(folder.environment.python), *words]
        return Start(command, user_variables(folder, copy), copy.of(copy.tree))

    return _in_copies(folder, (), jobs, start)


def _in_copies(
    folder: RunFolder, arguments: Sequence[str], jobs: int, start: Callable[[TreeCopy], Start]
) -> int:
    with ExitStack() as held:
        starts = []
        for job in range(jobs):
            place = Path(folder.description.copies, str(job))
            copy = held.enter_context(tree_copy(place, tests_folder(folder).resolve(), arguments))
            if copy.too_large:
                folder.write(CopyLacks(paths=tuple(copy.too_large)))
            one = start(copy)
            starts.append(one._replace(env={**one.env, JOB_VARIABLE: f"{job}/{jobs}", "PWD": str(one.cwd)}))
        with folder.step() as step, (folder.path / OUTPUT).open("ab") as output:
            step.status = launch_all(folder, starts, output)
        return step.status
