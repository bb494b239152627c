"""The rounds of the audit. The first fills caches, and the second measures drift. A third, of only the tests that
moved a drifting object, measures it again with the ledger open."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from gc import collect, freeze, get_objects, unfreeze
from itertools import count
from typing import NamedTuple

from .. import _native, journal
from ..protocol import Calls, Encoded
from .numpy_arrays import flush_stale_pointers
from .references_blame import Balance, Leftover, debtors, explanation
from .references_events import DEEDS, FAULTS, Audited, Breach, Miscount, NativeStack
from .references_names import all_types, object_name, type_name
from .references_native import native

STUCK = "stuck"  # the outcome of a trial that had to be cut short
_WATCHED_AT_ONCE = 256
_MOST_WATCHED = 4 * _WATCHED_AT_ONCE
_MOST_NAMED = 20  # of the objects whose drift is not the project's
_TESTING_PER_SAMPLING = 20  # reading every count takes a while, so quick tests share one reading
_stack_numbers = count()


class Trial(NamedTuple):
    """A test, and perhaps a call that fails in it."""

    test: str
    site: int = 0
    lost_types: tuple[str, ...] = ()  # of objects that Python code made in it, and that leaked


Run = Callable[[Trial, Trial | None], str]
"""Runs a trial, given the one that comes next, and returns its outcome."""


class Audit:
    def __init__(self, run: Run, checks_exceptions: bool) -> None:
        self.run = run
        self.checks_exceptions = checks_exceptions
        self.has_new_code = True
        self.debts: defaultdict[int, list[Leftover]] = defaultdict(list)
        self.deficits: dict[int, int] = {}
        self.breaches: set[tuple[object, ...]] = set()
        self.untraced = 0

    def carry_out(self, trials: Sequence[Trial]) -> None:
        self._note_debts(None)
        self._census(pointers=False)
        outcomes = self._first_round(trials)
        self._census(loose=True)
        repeated, movers = self._second_round([trial for trial in outcomes if outcomes[trial] != STUCK])
        balances = self._census()
        drifts = {one.key: one.drift for one in balances if one.drift}
        leftovers = self._third_round(
            [trial for trial in repeated if repeated[trial] != STUCK], drifts, movers
        )
        if drifts or leftovers:
            self._census(loose=not leftovers.keys() <= drifts.keys())
        self._report_drifts(drifts, leftovers)
        self._report_leaks({key: found for key, found in leftovers.items() if key not in drifts})
        self._report_deficits()
        alike = {trial.test: outcome for trial, outcome in outcomes.items() if repeated.get(trial) == outcome}
        elsewhere = tuple(trial.test for trial in trials if trial not in outcomes)
        journal.write(Audited(outcomes=alike, elsewhere=elsewhere, untraced=self.untraced))

    def _census(self, *, pointers: bool = True, loose: bool = False) -> list[Balance]:
        flush_stale_pointers()
        unfreeze()
        for _ in range(3):
            if not collect():
                break
        native.take_census(_roots, pointers, loose)
        balances = [Balance(*one) for one in native.unbalanced_objects()]
        for one in balances:
            if one.beyond_visible < 0:
                self.deficits.setdefault(one.key, one.beyond_visible)
        return balances

    def _run(self, trial: Trial, following: Trial | None) -> str:
        if self.has_new_code:
            self.has_new_code = False
            native.learn_conventions(_roots())
        outcome = self.run(trial, following)
        self._report_breaches(trial)
        return outcome

    def _first_round(self, trials: Sequence[Trial]) -> dict[Trial, str]:
        """The outcomes of those that reached the project's code."""
        native.check_exceptions(self.checks_exceptions)
        outcomes = {}
        freeze()  # all are pinned, and a collection is then quick
        for trial, following in _in_turn(trials):
            visits = native.follow_crossings(True)
            outcome = self._run(trial, following)
            self._note_debts(trial)
            if native.follow_crossings(True) > visits:
                outcomes[trial] = outcome
        native.stop_exploring()
        native.follow_crossings(self.checks_exceptions)
        return outcomes

    def _second_round(self, trials: Sequence[Trial]) -> tuple[dict[Trial, str], dict[int, list[Trial]]]:
        """Their outcomes, and for each object the trials that may have changed its count."""
        outcomes: dict[Trial, str] = {}
        movers: defaultdict[int, list[Trial]] = defaultdict(list)
        unread: list[Trial] = []
        next_reading = 0
        freeze()
        for trial, following in _in_turn(trials):
            outcomes[trial] = self._run(trial, following)
            unread.append(trial)
            if (now := _native.now()) >= next_reading or not following:
                collect()
                for key in native.changed_counts():
                    movers[key] += unread
                unread.clear()
                next_reading = now + (_native.now() - now) * _TESTING_PER_SAMPLING
        return outcomes, movers

    def _third_round(
        self, trials: Sequence[Trial], drifts: dict[int, int], movers: dict[int, list[Trial]]
    ) -> dict[int, list[Leftover]]:
        moved: defaultdict[Trial, list[int]] = defaultdict(list)
        for key in sorted(drifts, key=lambda key: -abs(drifts[key])):
            for trial in movers.get(key, trials):  # a reference that is stored uncounted moves no count
                moved[trial].append(key)
        self.untraced = len({key for found in moved.values() for key in found[_MOST_WATCHED:]})
        leftovers: defaultdict[int, list[Leftover]] = defaultdict(list)
        native.follow_crossings(True)
        freeze()
        for start in range(0, _MOST_WATCHED, _WATCHED_AT_ONCE):
            due = [trial for trial in trials if moved[trial][start:] or (trial.lost_types and not start)]
            for trial, following in _in_turn(due):
                names = tuple(name.rpartition(".")[2].encode() for name in trial.lost_types if not start)
                native.open_ledger(moved[trial][start : start + _WATCHED_AT_ONCE], names)
                self._run(trial, following)
                collect()
                for leftover in _closed_ledger(trial):
                    leftovers[leftover.key].append(leftover)
        native.follow_crossings(False)
        return leftovers

    def _note_debts(self, trial: Trial | None) -> None:
        for debt in _closed_ledger(trial):
            self.debts[debt.key].append(debt)

    def _report_drifts(self, drifts: dict[int, int], leftovers: dict[int, list[Leftover]]) -> None:
        unexplained = 0
        for key, earlier in drifts.items():
            drift = balance.drift if (balance := _balance(key)) else 0
            if drift * earlier <= 0:
                continue
            places = explanation(drift, leftovers.get(key, ()))
            if places:
                self.deficits.pop(key, None)
            else:
                unexplained += 1
                places = [Leftover(key, "", drift, 0, "", "", ())]
            for place in places:
                _report(place, "drift", is_named=bool(place.deed) or unexplained <= _MOST_NAMED)

    def _report_leaks(self, leftovers: dict[int, list[Leftover]]) -> None:
        for key, found in leftovers.items():
            # The plain pass has shown the leak, which a stale pointer may hide here. The census lacks large strings.
            surplus = balance.beyond_visible if (balance := _balance(key)) else found[0].amount
            for place in explanation(surplus, found) if surplus > 0 else ():
                _report(place, "leak", is_named=False)

    def _report_deficits(self) -> None:
        for key, deficit in self.deficits.items():
            traversal = native.traversal_reaching(key)
            fallback = Leftover(key, "", deficit, 0, "traversed" if traversal else "", "", traversal)
            for place in debtors(self.debts.get(key, ())) or [fallback]:
                _report(place._replace(amount=deficit), "deficit", is_named=True)

    def _report_breaches(self, trial: Trial) -> None:
        for fault, name, place, python in native.take_breaches():
            if (fault, place, trial) not in self.breaches:
                self.breaches.add((fault, place, trial))
                key = _write_stack(place, python)
                journal.write(
                    Breach(fault=FAULTS[fault], name=name, calls_key=key, test=trial.test, site=trial.site)
                )


def _write_stack(place: NativeStack, python: int) -> str:
    key = f"{_native.identity()[1]}-{next(_stack_numbers)}"
    journal.write(Calls(key=key, native=place, python=Encoded(_native.stack_json(python))))
    return key


def _in_turn(trials: Sequence[Trial]) -> Iterator[tuple[Trial, Trial | None]]:
    return zip(trials, [*trials[1:], None], strict=False)


def _roots() -> list[object]:
    return get_objects() + all_types()


def _balance(key: int) -> Balance | None:
    found = native.balance_at(key)
    return Balance(*found) if found else None


def _closed_ledger(trial: Trial | None) -> list[Leftover]:
    tests, site = ((trial.test,), trial.site) if trial else ((), 0)
    return [
        Leftover(key, kind, amount, calls, DEEDS[deed], callee, place, python, tests, site)
        for key, kind, amount, calls, deed, callee, place, python in native.close_ledger()
    ]


def _report(place: Leftover, evidence: str, *, is_named: bool) -> None:
    found = native.listed_object(place.key)
    journal.write(
        Miscount(
            object_type=type_name(type(found[0])) if found else place.type_name,
            object_name=object_name(found[0]) if found and is_named else "",
            amount=place.amount,
            calls=place.calls,
            evidence=evidence,
            deed=place.deed,
            callee=place.callee,
            calls_key=_write_stack(place.native, place.python) if place.native else "",
            tests=place.tests,
            site=place.site,
        )
    )
