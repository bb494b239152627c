"""Tells the tracker what pytest is doing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

from .. import journal, process
from ..protocol import ContextBegan, Finished, NotCollected, TestEnded
from ..tracker import Tracker

_LONGEST_FAILURE = 4000
_CRASH = "???"  # the phase of the report by which pytest-forked tells of a death


class Tracking:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.reports: list[pytest.TestReport] = []
        self.teardowns: set[object] = set()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        if isinstance(collector, pytest.Class):
            yield
            return
        with self.tracker.within(ContextBegan(phase="collection", collector=str(collector.path))):
            yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            message = report.longreprtext[-_LONGEST_FAILURE:]
            journal.write(NotCollected(test=report.nodeid, outcome=report.outcome, message=message))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        self.reports = []
        self.tracker.begin_test(item.nodeid)
        yield
        self.tracker.end_test()
        if self.reports and self.reports[-1].when in {"teardown", _CRASH}:  # else pytest was told to stop
            journal.write(_ending(item, self.reports))

    def pytest_enter_pdb(self) -> None:
        self.tracker.stop_the_clock()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self.tracker.test:
            self.reports.append(report)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        # A fixture that outlives the test is not that test's doing.
        shared = fixturedef.scope != "function"

        def context() -> ContextBegan:
            return ContextBegan(
                phase=f"fixture {fixturedef.argname}", during=self.tracker.test, shared=shared
            )

        with self.tracker.within(context()):
            yield

        def begin_teardown() -> None:
            self.teardowns.add(fixturedef)
            self.tracker.push(context())

        if shared:
            fixturedef.addfinalizer(begin_teardown)

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef in self.teardowns:
            self.teardowns.remove(fixturedef)
            self.tracker.pop()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.tracker.push(ContextBegan(phase="shutdown"))
        is_worker = hasattr(session.config, "workerinput")
        journal.write(Finished(status=int(session.exitstatus), worker=is_worker))
        if is_worker:  # xdist gives a worker little time to exit
            process.finish()


def _ending(item: pytest.Item, reports: list[pytest.TestReport]) -> TestEnded:
    # Subtests report as calls too, before the test's own.
    call = next((report for report in reversed(reports) if report.when == "call"), None)
    failures = [report.longreprtext for report in reports if report.failed]
    xfailed = any(hasattr(report, "wasxfail") for report in reports)
    skipped = any(report.skipped for report in reports if report is call or report.when != "call")
    outcome = "failed" if failures else "skipped" if skipped else "passed"
    # Enough for a later process to tell pytest's reporters about this test, should this one crash.
    is_plain = not xfailed and all(report.passed for report in reports)
    serialize = item.config.hook.pytest_report_to_serializable
    return TestEnded(
        test=item.nodeid,
        outcome="crashed" if reports[-1].when == _CRASH else outcome,
        ran=call is not None,
        xfailed=xfailed and call is not None and "XFailed" not in call.longreprtext,  # pytest.xfail() skips
        seconds=round(sum(report.duration for report in reports), 4),
        set_up_seconds=round(sum(report.duration for report in reports if report.when != "call"), 4),
        failure="\n".join(failures)[-_LONGEST_FAILURE:],
        skip_reason=next((one.longrepr[-1] for one in reports if isinstance(one.longrepr, tuple)), ""),
        reports=() if is_plain else tuple(serialize(config=item.config, report=report) for report in reports),
    )
