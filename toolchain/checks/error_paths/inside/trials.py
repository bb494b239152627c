"""The pass that fails each site, in forks of the collected pytest."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from typing import Any, NamedTuple

import pytest

from ....probe import _native, journal, process
from ....probe.protocol import Calls, Orders
from ....probe.pytest.again import RunningAgain
from ....probe.tracker import Tracker
from ....probe.trials.engine import Engine, Outcome
from ....probe.trials.forks import Parent
from .events import Argument, Tried
from .native import native
from .substitutes import replacing


class Site(NamedTuple):
    number: int
    call: str
    candidates: Sequence[tuple[str, Argument | None]]  # the tests that reached it; the first is tried now

    @property
    def test(self) -> str:
        return self.candidates[0][0]

    @property
    def argument(self) -> Argument | None:
        return self.candidates[0][1]


class Trials(RunningAgain, Engine[Site]):
    def __init__(self, orders: Orders, tracker: Tracker) -> None:
        RunningAgain.__init__(self, orders)
        Engine.__init__(self, is_debugged=orders.extra["is_debugged"])
        self.tracker = tracker
        self.trial: tuple[Site, Parent]
        self.answer: dict[str, Any] = {}
        self.failed_any = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        native.read_debug_information()
        lane, lanes = process.lane
        sites = (self._collected(Site(*site)) for site in self.orders.extra["sites"][lane::lanes])
        for site, outcome in self.carry_out(filter(None, sites)):
            journal.write(tried := _tried(site, outcome))
            if outcome.is_last and not tried.failed and site.candidates[1:]:
                self.waiting.append(site._replace(candidates=site.candidates[1:]))
        return True

    def _collected(self, site: Site) -> Site | None:
        candidates = [candidate for candidate in site.candidates if candidate[0] in self.items]
        if not candidates:
            journal.write(Tried(site=site.number, test=site.test, ending="missing"))
        return site._replace(candidates=candidates) if candidates else None

    def seconds_for(self, trial: Site) -> float:
        return self.seconds_for_test(trial.test)

    def is_doubtful(self, trial: Site, outcome: Outcome) -> bool:
        """An earlier trial may have filled a cache, or broken what the test needs."""
        tried = _tried(trial, outcome)
        if tried.failed:
            return tried.suspect
        return outcome.ending == "ended" and (not trial.argument or not outcome.answer["was_replaced"])

    def begin(self, parent: Parent) -> None:
        native.watch_reports()
        self.tracker.take_seat()

    def run(self, trial: Site, following: Site | None, parent: Parent) -> dict[str, Any]:
        self.trial = trial, parent
        outcome = self.run_test(trial.test, following.test if following else None)
        self.answer["ending"] = "passed" if outcome == "passed" else "raised"
        failed, view = self.answer["failed"], ""
        if failed and native.unreleased_buffer():
            gc.collect()  # an object may have taken the view over
        if failed and (opener := native.unreleased_buffer()[1:]):
            view = f"view {_native.identity()[1]} {trial.number}"
            journal.write(Calls(key=view, native=tuple(address[:2] for address in opener)))
        self.failed_any |= failed
        if following:
            native.end_at_first_report()
        return self.answer | {"complaint": native.complaint(), "open_view": view}

    def run_phases(self, item: pytest.Item, following: pytest.Item | None) -> str:
        site, parent = self.trial
        native.check_every_result(True)
        native.fail_site(site.number, parent.pipe)
        with replacing(site.argument, site.call) as replaced:
            outcome = super().run_phases(item, following)
        self.answer = {"failed": native.spare_site(), "was_replaced": bool(replaced)}
        native.check_every_result(False)
        return outcome

    def end(self) -> bool:
        self.tracker.stop_the_clock()
        return self.failed_any


def _tried(site: Site, outcome: Outcome) -> Tried:
    answer, failed = outcome.answer or {}, bool(outcome.signs)
    complaint, view = answer.get("complaint", ""), answer.get("open_view", "")
    return Tried(
        site=site.number,
        test=site.test,
        argument=site.argument,
        process=outcome.serial,
        alone=outcome.alone,
        failed=failed or answer.get("failed", False),
        ending=answer.get("ending", outcome.ending),
        status=outcome.status,
        suspect=failed and bool(complaint or view or outcome.reported),
        complaint=complaint,
        open_view=view,
        leaks_unsettled=failed and outcome.leaks_unsettled,
    )
