"""The rounds of the audit. The first runs every test, and fills caches. The second repeats those that left anything
behind, and measures drift. A third, of only the tests that moved a drifting object, measures it again and tracks who
owns each reference."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from gc import collect, freeze, get_objects, unfreeze
from itertools import count

from ....probe import _native, journal
from ....probe.always.numpy_arrays import flush_stale_pointers
from ....probe.protocol import Calls, Encoded
from .blame import Balance, Leftover, debtors, explanation
from .events import ACTIONS, FAULTS, Audited, Breach, Miscount, NativeStack
from .names import all_types, object_name, type_name
from .native import native
from .turns import Doubts, Movers, Turn

STUCK = "stuck"  # the outcome of a turn that had to be cut short
_WATCHED_AT_ONCE = 256
_MOST_WATCHED = 4 * _WATCHED_AT_ONCE
_MOST_NAMED = 20  # of the objects whose drift is not the project's
_stack_numbers = count()


Run = Callable[[Turn, Turn | None], str]
"""Runs a turn, given the one that comes next, and returns its outcome."""


class Audit:
    def __init__(self, run: Run, checks_exceptions: bool) -> None:
        self.run = run
        self.checks_exceptions = checks_exceptions
        self.has_new_code = True
        self.debts: defaultdict[int, list[Leftover]] = defaultdict(list)
        self.deficits: dict[int, int] = {}
        self.breaches: set[tuple[object, ...]] = set()
        self.doubts = Doubts()
        self.untraced = 0
        self.idle: set[Turn] = set()  # in the second round, they ran none of the project's code

    def carry_out(self, turns: Sequence[Turn]) -> None:
        self._note_debts(None)
        self._census(loose=True)
        outcomes = self._first_round(turns)
        self._census(loose=True)
        doubtful = self.doubts.among([turn for turn in outcomes if outcomes[turn] != STUCK])
        repeated, movers = self._second_round(doubtful)
        balances = self._census() if doubtful else []
        drifts = {one.key: one.drift for one in balances if one.drift}
        leftovers = self._third_round([turn for turn in repeated if repeated[turn] != STUCK], drifts, movers)
        if drifts or leftovers:
            self._census(loose=not leftovers.keys() <= drifts.keys())
        self._report_drifts(drifts, leftovers)
        self._report_leaks({key: found for key, found in leftovers.items() if key not in drifts})
        self._report_deficits()
        journal.write(
            Audited(
                outcomes={
                    turn.test: outcome
                    for turn, outcome in outcomes.items()
                    if outcome != STUCK and repeated.get(turn, outcome) == outcome
                },
                elsewhere=tuple(turn.test for turn in turns if turn not in outcomes),
                stuck=tuple(turn.test for turn in outcomes if STUCK in (outcomes[turn], repeated.get(turn))),
                only_at_first=tuple(turn.test for turn in repeated if turn in self.idle),
                untraced=self.untraced,
            )
        )

    def _census(self, *, loose: bool = False) -> list[Balance]:
        flush_stale_pointers()
        unfreeze()
        for _ in range(3):
            if not collect():
                break
        native.take_census(_roots, loose)
        balances = [Balance(*one) for one in native.unbalanced_objects()]
        for one in balances:
            if one.beyond_visible < 0:
                self.deficits.setdefault(one.key, one.beyond_visible)
        return balances

    def _run(self, turn: Turn, following: Turn | None) -> str:
        if self.has_new_code:
            self.has_new_code = False
            native.learn_conventions(_roots())
        outcome = self.run(turn, following)
        self._report_breaches(turn)
        return outcome

    def _first_round(self, turns: Sequence[Turn]) -> dict[Turn, str]:
        """The outcomes of those that reached the project's code."""
        native.check_exceptions(self.checks_exceptions)
        outcomes = {}
        freeze()  # all are pinned, and a collection is then quick
        for turn, following in _in_turn(turns):
            visits = native.follow_project_calls(True)
            with self.doubts.watching(turn, is_last=not following):
                outcome = self._run(turn, following)
            self._note_debts(turn)
            if native.follow_project_calls(True) > visits:
                outcomes[turn] = outcome
        native.stop_exploring()
        return outcomes

    def _second_round(self, turns: Sequence[Turn]) -> tuple[dict[Turn, str], Movers]:
        outcomes, movers = {}, Movers()
        freeze()
        for turn, following in _in_turn(turns):
            visits = native.follow_project_calls(self.checks_exceptions or None)
            outcomes[turn] = self._run(turn, following)
            if native.follow_project_calls(False) == visits:
                self.idle.add(turn)
            movers.note(turn, is_last=not following)
        return outcomes, movers

    def _third_round(
        self, turns: Sequence[Turn], drifts: dict[int, int], movers: Movers
    ) -> dict[int, list[Leftover]]:
        moved: defaultdict[Turn, list[int]] = defaultdict(list)
        for key in sorted(drifts, key=lambda key: -abs(drifts[key])):
            for turn in movers.of(key, turns):
                moved[turn].append(key)
        self.untraced = len({key for found in moved.values() for key in found[_MOST_WATCHED:]})
        leftovers: defaultdict[int, list[Leftover]] = defaultdict(list)
        native.follow_project_calls(True)
        freeze()
        for start in range(0, _MOST_WATCHED, _WATCHED_AT_ONCE):
            due = [turn for turn in turns if moved[turn][start:] or (turn.lost_types and not start)]
            for turn, following in _in_turn(due):
                names = tuple(name.rpartition(".")[2].encode() for name in turn.lost_types if not start)
                native.start_tracking_references(
                    moved[turn][start : start + _WATCHED_AT_ONCE], names, bool(turn.site)
                )
                self._run(turn, following)
                collect()
                for leftover in _leftovers(turn):
                    leftovers[leftover.key].append(leftover)
        native.follow_project_calls(False)
        return leftovers

    def _note_debts(self, turn: Turn | None) -> None:
        for debt in _leftovers(turn):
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
                _report(place, "drift", is_named=bool(place.action) or unexplained <= _MOST_NAMED)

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

    def _report_breaches(self, turn: Turn) -> None:
        for fault, name, place, python in native.take_breaches():
            if (fault, place, turn) not in self.breaches:
                self.breaches.add((fault, place, turn))
                key = _write_stack(place, python)
                journal.write(
                    Breach(fault=FAULTS[fault], name=name, calls_key=key, test=turn.test, site=turn.site)
                )


def _write_stack(place: NativeStack, python: int) -> str:
    key = f"{_native.identity()[1]}-{next(_stack_numbers)}"
    journal.write(Calls(key=key, native=place, python=Encoded(_native.stack_json(python))))
    return key


def _in_turn(turns: Sequence[Turn]) -> Iterator[tuple[Turn, Turn | None]]:
    return zip(turns, [*turns[1:], None], strict=False)


def _roots() -> list[object]:
    return get_objects() + all_types()


def _balance(key: int) -> Balance | None:
    found = native.balance_at(key)
    return Balance(*found) if found else None


def _leftovers(turn: Turn | None) -> list[Leftover]:
    tests, site = ((turn.test,), turn.site) if turn else ((), 0)
    return [
        Leftover(key, kind, amount, calls, ACTIONS[action], *where)._replace(tests=tests, site=site)
        for key, kind, amount, calls, action, *where in native.stop_tracking_references()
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
            action=place.action,
            callee=place.callee,
            calls_key=_write_stack(place.native, place.python) if place.native else "",
            last_key=_write_stack(place.last_seen, 0) if place.last_seen and place.amount > 0 else "",
            raised=place.raised,
            tests=place.tests,
            site=place.site,
        )
    )
