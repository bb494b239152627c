"""Has pytest run the audit's trials in place of its own loop."""

from __future__ import annotations

from collections.abc import Iterator
from gc import get_referents
from signal import ITIMER_REAL, SIGALRM, setitimer, signal
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from . import error_paths_native, error_paths_stand_ins
from .references_audit import STUCK, Audit, Trial
from .references_native import native

_LEAST_SECONDS, _SLOWDOWN = 5, 30
_SECONDS_FOR_CLEANING_UP = 2  # which may wait for the same thing


class Auditing:
    def __init__(
        self,
        trials: list[tuple[str, int]],
        seconds: dict[str, float],
        exceptions: bool,
        lost: dict[str, tuple[str, ...]] | None = None,
    ) -> None:
        self.trials = trials
        self.seconds = seconds  # that each test took in the plain pass
        self.lost = lost or {}  # the types of leaked objects, by the test or fixture that made them
        self.audit = Audit(self.run, exceptions)
        self.items: dict[str, pytest.Item] = {}
        self.outcome = ""
        self.is_stuck = False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        """Counts are those of one process, and the plain pass has written the reports."""
        vars(config.option).update(
            numprocesses=0, dist="no", distload=False, tx=[], no_cov=True, tbstyle="no"
        )
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.items = {item.nodeid: item for item in session.items}
        order = {name: index for index, name in enumerate(self.items)}
        trials = [Trial(test, site, self._lost_in(test)) for test, site in self.trials if test in order]
        self.audit.carry_out(sorted(trials, key=lambda trial: order[trial.test]))
        return True

    def _lost_in(self, test: str) -> tuple[str, ...]:
        fixtures = getattr(self.items[test], "fixturenames", ())
        makers = [test, *(f"fixture {name}" for name in fixtures)]
        return tuple({kind for maker in makers for kind in self.lost.get(maker, ())})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        """A shared fixture's object may be older than the ledger."""
        if self.lost:
            values = list(getattr(item, "funcargs", {}).values())
            native.watch_if_wanted(values + get_referents(*values))

    def run(self, trial: Trial, following: Trial | None) -> str:
        item = self.items[trial.test]
        # With itself as the next item, a test would keep its own fixtures.
        after: Any = following and (
            item.parent if following.test == trial.test else self.items[following.test]
        )
        self.outcome = "failed"
        self.is_stuck = False
        signal(SIGALRM, self._give_up)
        setitimer(
            ITIMER_REAL, _LEAST_SECONDS + _SLOWDOWN * self.seconds[trial.test], _SECONDS_FOR_CLEANING_UP
        )
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=after)
        except pytest.fail.Exception:  # the alarm rang within pytest
            self.is_stuck = True
        finally:
            setitimer(ITIMER_REAL, 0)
        return STUCK if self.is_stuck else self.outcome

    def _give_up(self, *_: object) -> None:
        """A test may wait for good when it runs again, or when a call fails in it."""
        self.is_stuck = True
        pytest.fail("it took far longer than in the plain pass")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        doctest = getattr(item, "dtest", None)
        names = dict(doctest.globs) if doctest else {}  # running a doctest clears them
        outcomes = {report.outcome for report in runtestprotocol(item, log=False, nextitem=nextitem)}
        if doctest:
            doctest.globs.update(names)
        self.outcome = "failed" if "failed" in outcomes else "skipped" if "skipped" in outcomes else "passed"
        return True


class FailingAuditing(Auditing):
    def __init__(self, operands: dict[int, Any], **orders: Any) -> None:
        super().__init__(**orders)
        self.operands = operands  # for each site, the argument that needs a stand-in, and the call

    def run(self, trial: Trial, following: Trial | None) -> str:
        with error_paths_stand_ins.replacing(*self.operands[trial.site]):
            error_paths_native.native.fail_site(trial.site, -1)
            try:
                return super().run(trial, following)
            finally:
                error_paths_native.native.spare_site()
