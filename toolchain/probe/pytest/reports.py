"""Tells pytest's reporters about tests that ran in another process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pytest

Location = tuple[str, int | None, str]


def restore(config: pytest.Config, data: dict[str, Any]) -> Any:
    report = config.hook.pytest_report_from_serializable(config=config, data=data)
    if isinstance(report.longrepr, list):  # a skip's place and reason
        report.longrepr = tuple(report.longrepr)
    return report


def announce(hooks: Any, test: str, location: Location, reports: Sequence[pytest.TestReport]) -> None:
    hooks.pytest_runtest_logstart(nodeid=test, location=location)
    for report in reports:
        hooks.pytest_runtest_logreport(report=report)
    hooks.pytest_runtest_logfinish(nodeid=test, location=location)


def phase_reports(test: str, location: Location, **of_call: Any) -> list[pytest.TestReport]:
    plain: dict[str, Any] = {"outcome": "passed", "longrepr": None}
    return [
        pytest.TestReport(test, location, {}, when=when, **(plain | of_call if when == "call" else plain))
        for when in ("setup", "call", "teardown")
    ]


def crash_reports(test: str, location: Location, sections: Sequence[object] = ()) -> list[pytest.TestReport]:
    reason = "the process died; see sanenv's report"
    return phase_reports(test, location, outcome="failed", longrepr=reason, sections=sections)
