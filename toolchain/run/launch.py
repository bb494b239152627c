"""Runs one command of a run, and ends any test in it that hangs."""

from __future__ import annotations

import os
import signal
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from toolchain.base.process import Command, spawn, wait_for
from toolchain.probe import protocol
from toolchain.run.folder import RunFolder
from toolchain.run.sleepers import SleeperWatch

_SECONDS_FOR_STACKS = 20
_SECONDS_FOR_STRAGGLERS = 10


class Start(NamedTuple):
    command: Command
    env: Mapping[str, str]
    cwd: Path


def launch(folder: RunFolder, start: Start, output: IO[bytes] | None = None) -> int:
    return launch_all(folder, [start], output)


def launch_all(folder: RunFolder, starts: Sequence[Start], output: IO[bytes] | None = None) -> int:
    """Side by side. Gives the first status that is not 0."""
    if folder.launcher:
        return folder.launcher(*starts[0])
    watch = _HangWatch(folder.path / protocol.RUN_TABLE, folder.description.timeout)
    sleepers = SleeperWatch(folder.path / "logs") if folder.profile.waits_for_debugger else None
    statuses = {}
    with ExitStack() as held:
        stderr: Any = "stdout" if output else None
        processes = [
            held.enter_context(spawn(command, env=env, cwd=cwd, stdout=output, stderr=stderr))
            for command, env, cwd in starts
        ]
        for process in processes:
            while (status := wait_for(process, 0.25)) is None:
                if watch.timeout:
                    watch.look({one.pid for one in processes})
                if sleepers:
                    sleepers.look()
            _wait_for_stragglers(process.pid, _SECONDS_FOR_STRAGGLERS if status == 0 else 1)
            statuses[process.pid] = status
    for pid, status in statuses.items():
        folder.write(protocol.Exited(process=pid, status=status))
    return next(filter(None, statuses.values()), 0)


class _HangWatch:
    def __init__(self, run_table: Path, timeout: float) -> None:
        self.run_table = run_table
        self.timeout = timeout
        self.since: dict[tuple[int, int], float] = {}
        self.warned: set[tuple[int, int]] = set()

    def look(self, leaders: set[int]) -> None:
        now = time.monotonic()
        with suppress(FileNotFoundError):
            data = self.run_table.read_bytes()[struct.calcsize(protocol.RUN_TABLE_HEADER) :]
            rows = struct.iter_unpack(protocol.RUN_TABLE_ROW, data)
            self.since = {row: self.since.get(row, now) for row in rows if row[0] and row[1] & protocol.TIMED}
        for row, since in self.since.items():
            overdue = now - since - self.timeout
            with suppress(ProcessLookupError):
                if overdue > 0 and os.getsid(row[0]) in leaders:
                    if row not in self.warned:
                        os.kill(row[0], protocol.HANG_SIGNAL)
                        self.warned.add(row)
                    elif overdue > _SECONDS_FOR_STACKS:
                        os.kill(row[0], signal.SIGKILL)


def _wait_for_stragglers(group: int, seconds: float) -> None:
    """A child that nobody waited for may be about to report."""
    deadline = time.monotonic() + seconds
    while _is_alive(group) and time.monotonic() < deadline:
        time.sleep(0.02)


def _is_alive(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    for path in Path("/proc").glob("[0-9]*/stat"):  # without an init process, zombies stay in the group
        with suppress(OSError):
            state, _, its_group = path.read_bytes().rpartition(b")")[2].split()[:3]
            if int(its_group) == group and state != b"Z":
                return True
    return False
