"""A test lacks a module. If sanenv can install it, the session ends early, so that the suite need not run twice."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from typing import Any

import pytest

from .. import process
from ..protocol import MISSING_MODULES, NOT_A_WHEEL_TEST, Orders
from .selection import has_named_paths

_MISSING = re.compile(r"No module named '([\w.]+)'")


class MissingModules:
    def __init__(self, orders: Orders) -> None:
        self.installable, self.wheel_tests = orders.spare_modules, orders.wheel_tests
        self.session: pytest.Session | None = None
        self.has_any = False

    def look_at(self, failure: str) -> None:
        names = {name.lower().replace(".", "_") for name in _MISSING.findall(failure)}
        if names := names.intersection(self.installable):
            self.has_any = True
            with open(os.path.join(process.folder, MISSING_MODULES), "a") as listing:
                listing.write("".join(f"{name}\n" for name in names))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        report = outcome.get_result()
        if (
            report.failed
            and self._is_dispensable(collector)
            and (lacks := _MISSING.search(report.longreprtext))
        ):
            self.look_at(report.longreprtext)
            reason = str(collector.path), 0, f"{NOT_A_WHEEL_TEST}: {lacks[0]}"
            outcome.force_result(pytest.CollectReport(collector.nodeid, "skipped", reason, []))

    def _is_dispensable(self, collector: pytest.Collector) -> bool:
        return (
            bool(self.wheel_tests)
            and isinstance(collector, pytest.Module)
            and not has_named_paths(collector.config)
            and not any(map(collector.path.resolve().is_relative_to, self.wheel_tests))
        )

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.look_at(report.longreprtext)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.session = session
        self._stop_if_any()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.look_at(report.longreprtext)
            self._stop_if_any()

    def _stop_if_any(self) -> None:
        if self.has_any and self.session:
            self.session.shouldstop = "sanenv installs a missing module, and starts again"
