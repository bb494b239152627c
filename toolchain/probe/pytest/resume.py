"""Goes on after a crash.

This pytest collects once and then forks a runner, and another whenever one dies. Results from the dead are told
to pytest's reporters again, so that its summary, --junitxml and --maxfail see the whole run.
"""

from __future__ import annotations

import json
import os
import signal
from typing import Any

import pytest

from .. import _native, journal, process
from ..protocol import JOURNAL, Exited, Orders
from ..tracker import Tracker
from ..trials.forks import fork_if_alone
from . import private
from .reports import announce, crash_reports, phase_reports, restore

_NO_PROGRESS = 70


class Resumption:
    def __init__(self, orders: Orders, tracker: Tracker) -> None:
        self.orders = orders
        self.tracker = tracker
        self.read_so_far = 0
        self.crashes = 0
        self.finished: set[int] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        config = session.config
        if config.pluginmanager.has_plugin("dsession") or hasattr(config, "workerinput"):
            return
        waiting = {item.nodeid: item for item in session.items}
        self._catch_up(config, waiting)
        _native.warm_symbolizer(False)
        while True:
            if self.crashes >= self.orders.max_crashes:
                session.shouldfail = f"stopping after {self.crashes} crashes (max-crashes)"
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if not waiting or not self._run_in_fork(config, waiting):
                session.items[:] = [item for item in session.items if item.nodeid in waiting]
                return

    def _run_in_fork(self, config: pytest.Config, waiting: dict[str, pytest.Item]) -> bool:
        """True in this process once a runner has died; False in the process that should run the tests."""
        runner = fork_if_alone()  # else sanenv starts pytest again after each crash
        if runner is None:
            return False
        if runner == 0:
            _native.inherit_blocks()
            self.tracker.take_row()
            return False
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
        status = os.waitstatus_to_exitcode(os.waitpid(runner, 0)[1])
        signal.signal(signal.SIGINT, previous)
        journal.write(Exited(process=runner, status=status))
        before = len(waiting)
        self._catch_up(config, waiting)
        if runner in self.finished:
            process.exit_unchecked(status if status >= 0 else 128 - status)
        if len(waiting) == before:
            process.exit_unchecked(_NO_PROGRESS)
        return True

    def _catch_up(self, config: pytest.Config, waiting: dict[str, pytest.Item]) -> None:
        with open(f"{process.folder}/{JOURNAL}", "rb") as stream:
            stream.seek(self.read_so_far)
            lines = stream.readlines()
            self.read_so_far = stream.tell()
        started: dict[str, None] = {}
        with private.muted(config):
            for line in lines:
                if not line.startswith((b'{"event":"context"', b'{"event":"result"', b'{"event":"finished"')):
                    continue
                entry = json.loads(line)
                if entry["event"] == "finished":
                    self.finished.add(entry["pid"])
                elif entry["event"] == "context" and "test" in entry:
                    started[entry["test"]] = None
                elif entry["event"] == "result" and entry["test"] in waiting:
                    _replay(waiting.pop(entry["test"]), entry)
        for name in started:
            if name in waiting:
                self.crashes += 1
                _report_crash(waiting.pop(name))


def _replay(item: pytest.Item, entry: dict[str, Any]) -> None:
    reports = [restore(item.config, data) for data in entry["reports"]]
    plain = phase_reports(item.nodeid, item.location, duration=entry["seconds"])
    announce(item.ihook, item.nodeid, item.location, reports or plain)


def _report_crash(item: pytest.Item) -> None:
    capture: Any = item.config.pluginmanager.get_plugin("capturemanager")
    output = capture.read_global_capture() if capture else ("", "")
    sections = [
        (f"Captured {name}", text) for name, text in zip(("stdout", "stderr"), output, strict=True) if text
    ]
    announce(item.ihook, item.nodeid, item.location, crash_reports(item.nodeid, item.location, sections))
