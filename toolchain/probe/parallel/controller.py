"""Stands in for xdist's session in the first pytest, and tells pytest's reporters what the workers did."""

from __future__ import annotations

import marshal
import os
from contextlib import suppress
from typing import Any
from warnings import WarningMessage

import pytest

from .. import process
from ..reports import announce, crash_reports, restore
from .link import Link

_XDISTS_HOOKS = ("pytest_xdist_", "pytest_configure_node", "pytest_testnode", "pytest_handlecrashitem")
_ONLY_COUNTS = "pytest_xdist_auto_num_workers"


class Takeover:
    """Waits until xdist has set its session up, by when every plugin has said which hooks it wants."""

    def __init__(self, link: Link, keeper: int, starting: int) -> None:
        self.link, self.keeper, self.starting = link, keeper, starting

    def pytest_plugin_registered(self, plugin: Any, manager: pytest.PytestPluginManager) -> None:
        if manager.get_name(plugin) != "dsession" or isinstance(plugin, Controller):
            return
        if plugin.config.option.dist == "load" and not _has_users_of_xdist(manager):
            manager.unregister(plugin)
            manager.register(Controller(plugin.config, self.link, self.keeper, self.starting), "dsession")
        else:
            os.close(self.starting)
            os.waitpid(self.keeper, 0)


def _has_users_of_xdist(manager: pytest.PytestPluginManager) -> bool:
    return any(
        not user.function.__module__.startswith(("xdist.", __name__.partition(".")[0]))
        for name, hook in vars(manager.hook).items()
        if name.startswith(_XDISTS_HOOKS) and name != _ONLY_COUNTS
        for user in hook.get_hookimpls()
    )


class Controller:
    def __init__(self, config: Any, link: Link, keeper: int, starting: int) -> None:
        self.config, self.link, self.keeper, self.starting = config, link, keeper, starting
        self.lanes = len(config.option.tx)
        self.busy = set(range(self.lanes))
        self.collecting = set(self.busy)
        self.tests: list[str] | None = None
        self.not_collected: set[str] = set()
        self.crashes = 0
        self.session: pytest.Session

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        folders = getattr(self.config, "_tmp_path_factory", None)
        plan = {
            "lanes": self.lanes,
            "folder": os.getcwd(),
            "environment": dict(os.environ),
            "temporary": str(folders.getbasetemp()) if folders else "",
            "run": self.config.option.testrunuid or os.urandom(16).hex(),
        }
        with open(self.starting, "wb") as stream:
            stream.write(marshal.dumps(plan))
        process.at_end.insert(0, self._wait_for_leak_checks)

    def pytest_collection(self) -> bool:
        return True

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        while self.busy:
            is_abandoned = self._has_keeper_ended()
            for kind, *details in self.link.hear(0 if is_abandoned else 1):
                getattr(self, f"_on_{kind}")(*details)
                if session.shouldfail or session.shouldstop:
                    self.link.stop()
            if is_abandoned:
                break
        if session.shouldstop:
            raise session.Interrupted(session.shouldstop)
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        return True

    def _has_keeper_ended(self) -> bool:
        with suppress(ChildProcessError):
            return bool(os.waitpid(self.keeper, os.WNOHANG)[0])
        return True

    def _wait_for_leak_checks(self) -> None:
        self.link.stop()
        while not self._has_keeper_ended():
            list(self.link.hear(0.01))  # or a worker might wait to be heard

    def _on_collected(self, lane: int, tests: list[str]) -> None:
        self.collecting.discard(lane)
        if self.tests is None:
            self.tests, self.session.testscollected = tests, len(tests)
            if reporter := self.config.pluginmanager.get_plugin("terminalreporter"):
                reporter.write_line(f"{self.lanes} workers, {len(tests)} tests")
        elif tests != self.tests:
            odd = sorted(set(tests) ^ set(self.tests))[:1] or ["their order"]
            self.session.shouldstop = f"the workers collected different tests ({odd[0]}); run without -n"

    def _on_not_collected(self, data: dict[str, Any]) -> None:
        if data["nodeid"] not in self.not_collected:
            self.not_collected.add(data["nodeid"])
            self.config.hook.pytest_collectreport(report=restore(self.config, data))

    def _on_ran(self, test: str, location: tuple[str, int, str], reports: list[dict[str, Any]]) -> None:
        announce(self.config.hook, test, location, [restore(self.config, data) for data in reports])

    def _on_warned(self, text: str, category: str, file: str, line: int, when: str, test: str) -> None:
        warning = WarningMessage(text, type(category, (Warning,), {}), file, line)
        details = {"warning_message": warning, "when": when, "nodeid": test, "location": None}
        self.config.hook.pytest_warning_recorded.call_historic(kwargs=details)

    def _on_stopped(self, reason: str) -> None:
        self.session.shouldstop = self.session.shouldstop or reason

    def _on_finished(self, lane: int) -> None:
        self.busy.discard(lane)
        self.collecting.discard(lane)

    def _on_ended(self, lane: int, position: int | None) -> None:
        """A worker that died in a test is replaced."""
        if position is None:
            self.busy.discard(lane)
            if lane in self.collecting:
                self._on_stopped("a worker died while collecting tests")
            return
        test = (self.tests or [])[position]
        location = test.partition("::")[0], None, test.partition("::")[2]
        announce(self.config.hook, test, location, crash_reports(test, location))
        self.crashes += 1
        if self.crashes >= int(self.config.option.maxworkerrestart):
            self.session.shouldfail = f"stopping after {self.crashes} crashes (max-crashes)"
