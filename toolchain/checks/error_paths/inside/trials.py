"""The pass that fails each site, in forks of the collected pytest."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

import pytest

from ....probe import _native, journal, process
from ....probe.protocol import Calls, Orders
from ....probe.pytest.again import RunningAgain
from ....probe.tracker import Tracker
from ....probe.trials.engine import Engine, Outcome
from ....probe.trials.forks import Parent
from .events import Address, Argument, Instruction, Tried
from .native import native
from .substitutes import before_each, replace


class Site(NamedTuple):
    number: int
    call: str
    cause: str
    candidates: Sequence[tuple[str, Argument | None]]  # the tests that reached it; the first is tried now
    instruction: Instruction | None = None  # whose turns are counted, as far as the failure
    cut_at: int = 0  # the turn before which the test is cut short, with no call failed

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
        self.needs_leak_check = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> bool:
        _native.warm_symbolizer(True)
        job, jobs = process.job
        sites = (self._collected(Site(*site)) for site in self.orders.extra["sites"][job::jobs])
        for site, outcome in self.carry_out(filter(None, sites)):
            tried = _tried(site, outcome)
            if (
                tried.alone
                and tried.failed
                and tried.ending == "raised"
                and not (tried.suspect or self.is_debugged)
            ):
                tried.control = self._control(site, outcome.answer["instruction"])
            journal.write(tried)
            if outcome.is_last and not tried.failed and site.candidates[1:]:
                self.waiting.append(site._replace(candidates=site.candidates[1:]))
        return True

    def _control(self, site: Site, instruction: Instruction | None) -> int:
        """What leaks when the test ends just before that call, the test would have gone on to release."""
        site = site._replace(instruction=instruction)
        counted = instruction and self.in_one_fork([site], checks_leaks=False)[0].answer
        if not counted or not counted["failed"] or not counted["turns"]:
            return 0
        (cut,) = self.in_one_fork([site._replace(cut_at=counted["turns"])])
        return (
            cut.serial
            if cut.answer and cut.answer["turns"] == counted["turns"] and not cut.leaks_unsettled
            else 0
        )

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
        self.tracker.take_row()

    def run(self, trial: Site, following: Site | None, parent: Parent) -> dict[str, Any]:
        self.trial = trial, parent
        outcome = self.run_test(trial.test, following.test if following else None)
        self.answer["ending"] = "passed" if outcome == "passed" else "raised"
        failed = self.answer["failed"]
        if failed and native.unreleased_buffer():
            gc.collect()  # an object may have taken the view over
        complaint, message, panic = native.complaint()
        self.answer["seen"] = {
            "complaint": complaint,
            "panic_message": message,
            "panic_at": _written(f"panic {trial.number}", panic),
            "open_view": _written(f"view {trial.number}", native.unreleased_buffer() if failed else ()),
        }
        self.needs_leak_check |= failed or bool(trial.cut_at)
        if following:
            native.end_at_first_report()
        return self.answer

    def run_phases(self, item: pytest.Item, following: pytest.Item | None) -> str:
        site, parent = self.trial
        self.answer = {"turns": 0, "was_replaced": False}
        native.check_every_result(True)
        if not site.cut_at:
            native.fail_site(site.number, parent.pipe)
        with before_each(site.argument[0] if site.argument else site.instruction, self._step):
            outcome = super().run_phases(item, following)
        self.answer |= {"failed": native.spare_site(), "instruction": native.failed_instruction()}
        native.check_every_result(False)
        return outcome

    def _step(self, frame: FrameType) -> None:
        site = self.trial[0]
        self.answer["turns"] += not native.failed_instruction()
        if self.answer["turns"] == site.cut_at:
            raise RuntimeError("sanenv cut this test short")
        if site.argument and not native.failed_instruction():
            self.answer["was_replaced"] |= replace(frame, site.argument, site.call, site.cause)

    def end(self) -> bool:
        self.tracker.stop_the_clock()
        return self.needs_leak_check


def _written(name: str, calls: tuple[Address, ...]) -> str:
    """The key of that stack, if there is one."""
    key = f"{name} in {_native.identity()[1]}" if calls else ""
    if calls:
        journal.write(Calls(key=key, native=calls))
    return key


def _tried(site: Site, outcome: Outcome) -> Tried:
    answer, failed = outcome.answer or {}, bool(outcome.signs)
    seen = answer.get("seen", {})
    return Tried(
        site=site.number,
        test=site.test,
        argument=site.argument,
        process=outcome.serial,
        alone=outcome.alone,
        failed=failed or answer.get("failed", False),
        ending=answer.get("ending", outcome.ending),
        status=outcome.status,
        suspect=failed and (any(seen.values()) or outcome.reported),
        leaks_unsettled=failed and outcome.leaks_unsettled,
        **seen,
    )
