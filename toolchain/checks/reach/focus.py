"""What a deeper check asks, in its pass and in its rule, to try only what reaches the changed code."""

from __future__ import annotations

from toolchain.checks.reach.inside.events import Focused
from toolchain.record.model import Record


def focus_of(plain: Record) -> Focused | None:
    """None without --since, and when in doubt."""
    return next((event for event in plain.events(Focused) if not event.doubt), None)


def spared_tests(plain: Record) -> frozenset[str]:
    """The tests that are known not to reach the change. There are none without --since, and none when in doubt.

    The summary counts them, so a check need not list them as left.
    """
    return frozenset(test for event in plain.events(Focused) for test in event.spared)
