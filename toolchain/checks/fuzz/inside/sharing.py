"""Shares the time out. Whatever has gone the least time without reaching a new edge is next."""

from __future__ import annotations

from collections.abc import Sequence

from .events import Round

_SMALL_TARGET = 20  # edges; a large target is given longer to find its next
_COST_OF_A_DEATH = 0.02  # seconds, so that a known crash soon gives way
_CALLS_PER_DEATH = 500  # where calls are counted instead; calls.c has the same
_HEAD_START = 0.02  # seconds; the plainest harnesses come first, and are given the most
_SHORTEST, _LONGEST_FIRST, _LONGEST = 0.05, 0.5, 30


class Standing:
    """Of one target."""

    def __init__(self, harnesses: int) -> None:
        self.idle_by_harness = {index: index * _HEAD_START for index in range(harnesses)}  # those still in
        self.seconds_by_harness = [0.0] * harnesses
        self.idle = 0.0
        self.rounds = self.calls = 0
        self.edges: set[int] = set()
        self.found = 0  # the edges that no other target had reached


class Shares:
    def __init__(
        self, harnesses: Sequence[int], seconds: float, job: Sequence[int], most_calls: int = 0
    ) -> None:
        """`harnesses` has their number for each target; `most_calls` is for each too."""
        self.standings = [Standing(count) for count in harnesses]
        self.edges: set[int] = set()
        self._seconds, self._job, self._most_calls = seconds, job, most_calls

    def note(self, done: Round) -> None:
        standing, edges = self.standings[done.target], set(done.edges)
        is_new_to_all, is_new = not edges <= self.edges, not edges <= standing.edges
        standing.found += len(edges - self.edges)
        self.edges |= edges
        standing.edges |= edges
        standing.seconds_by_harness[done.harness] += done.seconds
        standing.calls += done.calls + done.deaths * _CALLS_PER_DEATH
        standing.rounds += done.is_search
        # Several callables often lead to one parser, and what another has reached counts for less.
        kept = 0 if is_new_to_all else 0.75 if is_new else 1
        cost = (done.seconds + done.deaths * _COST_OF_A_DEATH) * (0.1 if is_new_to_all else 1)
        if done.is_search:
            standing.idle = standing.idle * kept + cost
            if (idle := standing.idle_by_harness.get(done.harness)) is not None:
                standing.idle_by_harness[done.harness] = idle * kept + cost * (1 + done.harness)

    def leave(self, target: int, harness: int) -> None:
        self.standings[target].idle_by_harness.pop(harness, None)

    def next(self) -> tuple[int, int] | None:
        """A target and its harness. Each target has a turn before any has a second."""
        job, jobs = self._job

        def rank(target: int) -> tuple[float, bool, int]:
            standing = self.standings[target]
            is_own = target % jobs == job
            return (
                standing.idle / (standing.found + _SMALL_TARGET),
                not is_own,
                target if is_own else -target,
            )

        still_in = [
            target
            for target, standing in enumerate(self.standings)
            if standing.idle_by_harness and not 0 < self._most_calls <= standing.calls
        ]
        if not still_in:
            return None
        idle = self.standings[target := min(still_in, key=rank)].idle_by_harness
        return target, min(idle, key=idle.__getitem__)

    def seconds_for(self, target: int, harness: int) -> float:
        """Longer as its corpus grows, since each round begins by loading that."""
        first = min(self._seconds * self._job[1] / (4 * len(self.standings)), _LONGEST_FIRST)
        so_far = self.standings[target].seconds_by_harness[harness]
        return max(_SHORTEST, first, min(so_far, self._seconds / 4, _LONGEST))
