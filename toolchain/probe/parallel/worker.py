"""A worker's pytest: takes its tests from the queue, and sends its reports to the controller."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from warnings import WarningMessage

import pytest

from .link import Link


class Worker:
    def __init__(self, link: Link, lane: int, plan: dict[str, Any]) -> None:
        self.link, self.lane, self.plan = link, lane, plan
        self.name = f"gw{lane}"
        self.config: Any = None
        self.reports: list[object] = []
        os.chdir(plan["folder"])
        os.environ.clear()
        os.environ.update(
            plan["environment"],
            PYTEST_XDIST_WORKER=self.name,
            PYTEST_XDIST_WORKER_COUNT=str(plan["lanes"]),
            PYTEST_XDIST_TESTRUNUID=plan["run"],
        )

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
        self.config, option = config, config.option
        option.numprocesses, option.maxprocesses, option.no_summary = None, None, True
        if self.plan["temporary"]:
            option.basetemp = str(Path(self.plan["temporary"], f"popen-{self.name}"))
        config.workeroutput = {}
        config.workerinput = {
            "workerid": self.name,
            "workercount": self.plan["lanes"],
            "testrunuid": self.plan["run"],
            "mainargv": sys.argv,
        }
        yield

    def pytest_plugin_registered(self, plugin: Any, manager: pytest.PytestPluginManager) -> None:
        if manager.get_name(plugin) == "terminalreporter":
            plugin._tw._file = _Nowhere()

    def _plain(self, report: object) -> object:
        return self.config.hook.pytest_report_to_serializable(config=self.config, report=report)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.link.tell("not_collected", self._plain(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = session.items
        self.link.tell("collected", self.lane, [item.nodeid for item in items])
        while not (session.shouldfail or session.shouldstop):
            turn = self.link.next_turn(self.lane, self.plan["lanes"], len(items))
            item, following = (None if at is None or at >= len(items) else items[at] for at in turn)
            if item is None:
                break
            try:
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            finally:
                self.link.tell("ran", item.nodeid, item.location, self.reports)
                self.reports = []
                self.link.end_turn(self.lane)
        return True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(self._plain(report))

    def pytest_warning_recorded(self, warning_message: WarningMessage, when: str, nodeid: str) -> None:
        one = warning_message
        self.link.tell(
            "warned", str(one.message), one.category.__name__, one.filename, one.lineno, when, nodeid
        )

    def pytest_internalerror(self, excrepr: object) -> None:
        self.link.tell("stopped", f"an internal error in a worker:\n{excrepr}")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self.link.tell("stopped", excinfo.exconly())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.shouldstop:
            self.link.tell("stopped", str(session.shouldstop))
        self.link.end_turn(self.lane)
        self.link.tell("finished", self.lane)


class _Nowhere:
    def write(self, text: str) -> None:
        pass

    def flush(self) -> None:
        pass
