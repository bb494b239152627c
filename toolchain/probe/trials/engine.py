"""Runs trials in forks of this process.

A fork and a leak check cost more than most trials, so one fork runs many. A trial that goes wrong among others is run
again in a fork of its own, and only that counts: none is blamed for what another left behind.
"""

from __future__ import annotations

import gc
from bisect import bisect
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from json import loads
from typing import Any, Generic, TypeVar

from .. import _native, process, watchers
from ..always import leaks
from ..protocol import NOTE_MARK
from .forks import Fork, Parent
from .snapshot import Snapshot

T = TypeVar("T")

_LEAK_CHECK_SECONDS = 300


class Outcome:
    def __init__(self, serial: int, *, alone: bool) -> None:
        self.serial = serial  # of its process
        self.alone = alone  # nothing else ran there, before it or after
        self.is_last = True  # the trial is not to run again
        self.ending = "ended"  # or died, or hung
        self.status = 0  # of a process that died
        self.signs: list[str] = []  # the lines that native code wrote meanwhile
        self.answer: Any = None  # what `run` returned
        self.reported = False  # the process's log grew
        self.leaks_unsettled = False  # it leaked among others, or the check could not be made


class Engine(Generic[T]):
    """A check's subclass says what a trial is."""

    largest_batch = 200

    def __init__(self, *, is_debugged: bool = False) -> None:
        self.is_debugged = is_debugged
        self.waiting: deque[T] = deque()
        self._has_hung = False

    def begin(self, parent: Parent) -> None:
        """In each fork, before its first trial."""

    def run(self, trial: T, following: T | None, parent: Parent) -> Any:
        """In the fork. Anything that marshal takes."""
        raise NotImplementedError

    def end(self) -> bool:
        """In the fork, after its last trial. Whether a leak check is called for."""
        return True

    def seconds_for(self, trial: T) -> float:
        raise NotImplementedError

    def is_doubtful(self, trial: T, outcome: Outcome) -> bool:
        """Whether a trial that ran among others, with no report, death or leak, should still run alone."""
        return False

    def carry_out(self, trials: Iterable[T]) -> Iterator[tuple[T, Outcome]]:
        """Every outcome, of which each trial's last counts. Meanwhile the caller may change `waiting`."""
        process.leave_checks_to_forks()
        self._snapshot = Snapshot(process.copy)
        gc.collect()
        gc.freeze()  # so that a fork collects only its own garbage
        self.waiting.extend(trials)
        while self.waiting:
            size = min(len(self.waiting), 1 if self.is_debugged else self.largest_batch)
            batch = [self.waiting.popleft() for _ in range(size)]
            outcomes = self.in_one_fork(batch)
            self.waiting.extendleft(reversed(batch[len(outcomes) :]))
            for trial, outcome in zip(batch, outcomes, strict=False):
                if outcomes[-1].ending != "ended" and outcome is not outcomes[-1]:
                    self.waiting.append(trial)  # its leaks went with the process
                    continue
                went_wrong = outcome.reported or outcome.leaks_unsettled or outcome.ending == "died"
                outcome.is_last = outcome.alone or not (went_wrong or self.is_doubtful(trial, outcome))
                yield trial, outcome
                if not outcome.is_last:
                    yield trial, self.in_one_fork([trial], outcome.leaks_unsettled or not outcome.reported)[0]

    def in_one_fork(self, trials: Sequence[T], checks_leaks: bool = True) -> list[Outcome]:
        """As many outcomes as there were trials before the process ended."""
        # A killed fork may have left an answer of the symbolizer's unread.
        with Fork(
            lambda parent: self._serve(trials, checks_leaks, parent), lends_symbolizer=not self._has_hung
        ) as fork:
            outcomes = self._watch(trials, fork)
            self._has_hung |= fork.status is None
        self._snapshot.restore()
        return outcomes

    def _watch(self, trials: Sequence[T], fork: Fork) -> list[Outcome]:
        def hear(seconds: float) -> Any:
            return fork.hear(None if self.is_debugged else seconds)

        serial, outcomes = hear(_LEAK_CHECK_SECONDS) or 0, []
        for trial in trials:
            outcomes.append(outcome := Outcome(serial, alone=len(trials) == 1))
            while isinstance(message := hear(self.seconds_for(trial)), str):
                outcome.signs.append(message)
            if message is None:
                outcome.ending, outcome.status = ("hung", 0) if fork.status is None else ("died", fork.status)
                outcome.alone = len(outcomes) == 1
                return outcomes
            outcome.answer, outcome.reported = message
        leaking = hear(_LEAK_CHECK_SECONDS)
        for index in range(len(outcomes)) if leaking is None else leaking:  # damage can crash the collector
            outcomes[index].leaks_unsettled = True
        hear(_LEAK_CHECK_SECONDS)  # until it has ended, and saved its coverage
        outcomes[-1].status = fork.status or 0
        return outcomes

    def _serve(self, trials: Sequence[T], checks_leaks: bool, parent: Parent) -> None:
        self.begin(parent)
        parent.tell(_native.identity()[1])
        first_contexts = []
        for index, trial in enumerate(trials):
            first_contexts.append(_native.new_context())
            log_size = _native.append_log(b"")
            answer = self.run(trial, trials[index + 1] if index + 1 < len(trials) else None, parent)
            parent.tell((answer, _native.append_log(b"") > log_size))
        checks_leaks &= self.end()
        sees_leaks = any(isinstance(watcher, leaks.Leaks) for watcher in watchers.active)
        contexts = _leaking_contexts() if checks_leaks and sees_leaks else []
        _native.leave_row()
        if contexts is None:
            parent.tell(list(range(len(trials))))
        else:  # a lone trial's leaks are in its log, and need no other check
            places = (bisect(first_contexts, context) - 1 for context in contexts if len(trials) > 1)
            parent.tell([place for place in places if place >= 0])


def _leaking_contexts() -> list[int] | None:
    """None if the check could not be made."""
    # The check spares garbage from before the fork, as CPython's stock of MemoryErrors is, and all that it holds.
    gc.collect()
    start = _native.append_log(b"")
    if leaks.check_now():
        return None
    notes = (
        loads(line[len(NOTE_MARK) :])
        for line in _native.read_log(start).splitlines()
        if line.startswith(NOTE_MARK)
    )
    groups = (group for note in notes for group in note.get("groups", ()))
    return sorted(
        {
            group["context"]
            for group in groups
            if not (group["inherited"] or group["excuse"] or group["importing"])
        }
    )
