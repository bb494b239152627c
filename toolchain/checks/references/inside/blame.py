"""Chooses, among the places where ownership did not balance, those that explain what the census measured."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .events import NativeStack

# These are inferred from pointers that came and went, and a borrowed pointer does the same.
_INFERRED = ("stored", "forgotten")


class Balance(NamedTuple):
    """An object's count less the references that the collector sees, and less the words that point to it."""

    key: int
    beyond_visible: int
    beyond_pointers: int
    visible_drift: int
    pointer_drift: int

    @property
    def drift(self) -> int:
        """A cache in C moves only the first measure, and a stale pointer only the second."""
        return self.visible_drift if self.visible_drift * self.pointer_drift > 0 else 0


class Leftover(NamedTuple):
    key: int
    type_name: str
    amount: int
    calls: int
    action: str
    callee: str
    native: NativeStack
    python: int = 0  # a remembered stack
    last_seen: NativeStack = ()  # before that call returned to Python
    raised: bool = False
    tests: tuple[str, ...] = ()
    site: int = 0


def summed(leftovers: Iterable[Leftover]) -> list[Leftover]:
    """One for each place and failed call."""
    places: dict[tuple[str, NativeStack, int], Leftover] = {}
    for one in leftovers:
        if known := places.get(where := (one.action, one.native, one.site)):
            tests = tuple(dict.fromkeys(known.tests + one.tests))
            one = known._replace(amount=known.amount + one.amount, calls=known.calls + one.calls, tests=tests)
        places[where] = one
    return list(places.values())


def explanation(drift: int, leftovers: Iterable[Leftover]) -> list[Leftover]:
    """Of one object's leftovers, the fewest that add up to its drift."""
    places = summed(leftovers)
    suspects = [place for place in places if place.amount * drift > 0]
    if sum(place.amount for place in places) * drift <= 0:  # on the whole, the project went the other way
        suspects = [place for place in suspects if place.amount == drift and place.action not in _INFERRED]
    chosen: list[Leftover] = []
    left = abs(drift)
    for place in sorted(suspects, key=lambda one: (one.action in _INFERRED, abs(one.amount - drift))):
        if abs(place.amount) <= left + abs(place.amount) // 10:  # a busy object's drift is not exact
            chosen.append(place)
            left -= abs(place.amount)
    return chosen


def debtors(debts: Iterable[Leftover]) -> list[Leftover]:
    """Only each function's first call is tracked, so these need not add up to a deficit."""
    places = summed(debts)
    # A reference from a call that cannot be seen into looks unowned when it is released.
    ranked = sorted(places, key=lambda one: (one.action in ("released", "returned"), one.action in _INFERRED))
    return ranked[:1]
