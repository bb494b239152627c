"""The processes between the controller and its workers: one keeper for each lane, which replaces a worker that dies."""

from __future__ import annotations

import marshal
import os
import signal
import sys
import traceback
from typing import Any, NoReturn

import pytest

from .. import _native, journal, process
from ..protocol import Exited, ProbeFailed
from .controller import Takeover
from .link import Link
from .worker import Worker


def fork_for_workers(config: pytest.Config) -> Takeover | Worker | None:
    """Returns in this process, and later once in each worker, with the plugin that plays its part."""
    given = vars(config.known_args_namespace)
    chose_a_mode = given.get("dist", "no") != "no" or given.get("tx") or given.get("distload")
    is_alone = len(os.listdir("/proc/self/task")) == 1
    if not given.get("numprocesses") or chose_a_mode or process.has_project or not is_alone:
        return None
    sys.stdout.flush()
    sys.stderr.flush()
    link, (waiting, starting) = Link(), os.pipe()
    if keeper := _fork():
        os.close(waiting)
        return Takeover(link, keeper, starting)
    os.close(starting)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with open(waiting, "rb") as stream:
            plan = stream.read()
        if not plan:  # xdist, or nobody, is to have workers
            process.exit_unchecked(0)
        return _keep_lanes(link, marshal.loads(plan))
    except OSError:
        _fail()


def _fork() -> int:
    _native.keep_locks()
    if not (child := process.fork_quietly()):
        _native.inherit_blocks()
    return child


def _keep_lanes(link: Link, plan: dict[str, Any]) -> Worker:
    lane, others = 0, list[int]()
    while not lane and len(others) + 1 < plan["lanes"]:
        if keeper := _fork():
            others.append(keeper)
        else:
            lane, others = len(others) + 1, []
    while worker := _fork():
        journal.write(Exited(process=worker, status=os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])))
        position = link.end_turn(lane)
        link.tell("ended", lane, position)
        if position is None:
            for keeper in others:
                os.waitpid(keeper, 0)
            process.exit_unchecked(0)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process.announce_fork()
    return Worker(link, lane, plan)


def _fail() -> NoReturn:
    journal.write(ProbeFailed(message=traceback.format_exc(limit=-2)))
    process.exit_unchecked(1)
