"""Runs collected tests in any order, and more than once, for a further pass."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pytest

from ..protocol import Orders
from . import private
from .selection import plain_id

_LEAST_SECONDS, _SHARED_SLOWDOWN = 5, 3


class RunningAgain:
    """A check's plugin derives from this, and has `pytest_runtestloop` call `run_test`."""

    slowdown = 10  # how much longer a test may take than in the plain pass

    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.items: dict[str, pytest.Item] = {}
        self._outcome = ""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        """One process runs them, and the plain pass has written the reports."""
        vars(config.option).update(
            numprocesses=0, dist="no", distload=False, tx=[], no_cov=True, basetemp=None
        )
        yield

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        by_id = {item.nodeid: item for item in session.items}
        position = {name: index for index, name in enumerate(by_id)}
        names = {test: plain_id(test, by_id) for test in self.orders.only or ()}
        collected = sorted(
            (test for test in names if names[test] in by_id), key=lambda test: position[names[test]]
        )
        self.items = {test: by_id[names[test]] for test in collected}

    def seconds_for_test(self, test: str) -> float:
        own, shared = self.orders.durations.get(test, 0), self.orders.shared_seconds
        return _LEAST_SECONDS + self.slowdown * own + _SHARED_SLOWDOWN * shared

    def run_test(self, test: str, following: str | None) -> str:
        """passed, skipped or failed."""
        item = self.items[test]
        # With itself as the next item, a test would keep its own fixtures.
        after: Any = following and (item.parent if following == test else self.items[following])
        self._outcome = "failed"
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=after)
        return self._outcome

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        with private.repeatable(item):
            self._outcome = self.run_phases(item, nextitem)
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)
        return True

    def run_phases(self, item: pytest.Item, following: pytest.Item | None) -> str:
        """Without pytest's reports of failures, which are slow to make and would keep the test's objects alive."""
        outcome, is_set_up = "failed", False
        try:
            item.ihook.pytest_runtest_setup(item=item)
            is_set_up = True
            _report(item, "setup")
            item.ihook.pytest_runtest_call(item=item)
            outcome = private.unittest_outcome(item)
        except BaseException as error:
            outcome = "skipped" if isinstance(error, pytest.skip.Exception) else "failed"
        with suppress(BaseException):
            _report(item, "call")
        with suppress(BaseException):
            # A shared fixture that failed would fail every later test.
            is_sound = is_set_up or outcome == "skipped"
            item.ihook.pytest_runtest_teardown(item=item, nextitem=following if is_sound else None)
        return outcome


def _report(item: pytest.Item, phase: Any) -> None:
    """Fixtures read the reports on their test before they clean up."""
    item.ihook.pytest_runtest_makereport(item=item, call=pytest.CallInfo.from_call(lambda: None, phase))
