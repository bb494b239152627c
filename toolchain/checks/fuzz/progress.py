"""Shows how the search is getting on, from the journal that its jobs write."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic

from toolchain.base.console import Update, step
from toolchain.checks.fuzz.inside.events import HUNG, FaultMet, Follower, Pulse, Round

_LINES_IN_A_LOG, _SHORTEST_PAUSE, _LONGEST_PAUSE = 6, 5, 60


class Totals:
    def __init__(self, all_edges: int) -> None:
        self.all_edges, self.calls, self.faults = all_edges, 0, 0
        self.edges: set[int] = set()
        self._in_round: dict[int, int] = {}  # by job, the calls that are counted already

    def add(self, event: object) -> None:
        if isinstance(event, Round):
            self.calls += event.calls - self._in_round.pop(event.pid, 0)
            self.edges.update(event.edges)
        elif isinstance(event, Pulse):
            self.calls += event.calls - self._in_round.get(event.pid, 0)
            self._in_round[event.pid] = event.calls
            self.edges.update(event.edges)
        self.faults += isinstance(event, FaultMet) and event.reason != HUNG

    def line(self, seconds: float) -> str:
        rate, faults = (
            self.calls / max(seconds, 0.001),
            f"{self.faults} possible finding{'s' * (self.faults != 1)}",
        )
        return (
            f"{rate:,.0f} calls a second, {len(self.edges):,} of {self.all_edges:,} edges reached, {faults}"
        )


@contextmanager
def showing(title: str, journal: Path, seconds: float, all_edges: int) -> Iterator[None]:
    follower, totals, began, is_over = (
        Follower(str(journal)),
        Totals(all_edges),
        monotonic(),
        threading.Event(),
    )
    pause = (
        0.5 if sys.stderr.isatty() else min(max(seconds / _LINES_IN_A_LOG, _SHORTEST_PAUSE), _LONGEST_PAUSE)
    )

    def show(update: Update) -> None:
        for event in follower.news():
            totals.add(event)
        if totals.calls:
            passed = monotonic() - began
            update(totals.line(passed), passed / seconds if sys.stderr.isatty() else None)

    def keep_showing(update: Update) -> None:
        while not is_over.wait(pause):
            show(update)

    with step(title) as update:
        watch = threading.Thread(target=keep_showing, args=(update,), daemon=True)
        watch.start()
        try:
            yield
        finally:
            is_over.set()
            watch.join()
        show(update)
