"""Has pytest run the audit's turns in place of its own loop."""

from __future__ import annotations

from gc import get_referents
from signal import ITIMER_REAL, SIGALRM, setitimer, signal
from types import FrameType

import pytest

from ....probe.protocol import Orders
from ....probe.pytest.again import RunningAgain
from ...error_paths.inside.native import native as failures
from ...error_paths.inside.substitutes import before_each, replace
from .audit import STUCK, Audit
from .native import native
from .turns import Turn

_SECONDS_FOR_CLEANING_UP = 2  # which may wait for the same thing


class Auditing(RunningAgain):
    slowdown = 30

    def __init__(self, orders: Orders) -> None:
        super().__init__(orders)
        # The types of leaked objects, by the test or fixture that made them.
        self.lost: dict[str, tuple[str, ...]] = orders.extra.get("lost", {})
        self.audit = Audit(self.run, orders.extra["exceptions"])
        self.is_stuck = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        order = {name: index for index, name in enumerate(self.items)}
        turns = [
            Turn(test, site, self._lost_in(test))
            for test, site in self.orders.extra["turns"]
            if test in order
        ]
        self.audit.carry_out(sorted(turns, key=lambda turn: order[turn.test]))
        return True

    def _lost_in(self, test: str) -> tuple[str, ...]:
        fixtures = getattr(self.items[test], "fixturenames", ())
        makers = [test, *(f"fixture {name}" for name in fixtures)]
        return tuple({kind for maker in makers for kind in self.lost.get(maker, ())})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        """A shared fixture's object may be older than the tracking."""
        if self.lost:
            values = list(getattr(item, "funcargs", {}).values())
            native.watch_if_wanted(values + get_referents(*values))

    def run(self, turn: Turn, following: Turn | None) -> str:
        self.is_stuck, outcome = False, STUCK
        signal(SIGALRM, self._give_up)
        setitimer(ITIMER_REAL, self.seconds_for_test(turn.test), _SECONDS_FOR_CLEANING_UP)
        try:
            outcome = self.run_test(turn.test, following.test if following else None)
        except pytest.fail.Exception:  # the alarm rang within pytest
            self.is_stuck = True
        finally:
            setitimer(ITIMER_REAL, 0)
        return STUCK if self.is_stuck else outcome

    def _give_up(self, *_: object) -> None:
        """A test may wait for good when it runs again, or when a call fails in it."""
        self.is_stuck = True
        pytest.fail("it took far longer than in the plain pass")


class FailingAuditing(Auditing):
    def run(self, turn: Turn, following: Turn | None) -> str:
        argument, call, cause = self.orders.extra["operands"][turn.site]

        def step(frame: FrameType) -> None:
            if not failures.failed_instruction():
                replace(frame, argument, call, cause)

        with before_each(argument and argument[0], step):
            failures.fail_site(turn.site, -1)
            try:
                return super().run(turn, following)
            finally:
                failures.spare_site()
