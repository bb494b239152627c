"""Ends the session early when a test lacks a module that sanenv can install, so that the suite need not run twice."""

from __future__ import annotations

import os
import re
from collections.abc import Collection

import pytest

from .. import process
from ..protocol import MISSING_MODULES

_MISSING = re.compile(r"No module named '([\w.]+)'")


class MissingModules:
    def __init__(self, installable: Collection[str]) -> None:
        self.installable = installable
        self.session: pytest.Session | None = None
        self.has_any = False

    def look_at(self, failure: str) -> None:
        names = {name.lower().replace(".", "_") for name in _MISSING.findall(failure)}
        if names := names.intersection(self.installable):
            self.has_any = True
            with open(os.path.join(process.folder, MISSING_MODULES), "a") as listing:
                listing.write("".join(f"{name}\n" for name in names))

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
