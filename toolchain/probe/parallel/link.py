"""What the controller and its workers share: the tests still to run, and a pipe for news."""

from __future__ import annotations

import json
import marshal
import os
import select
from collections.abc import Iterator
from contextlib import contextmanager
from fcntl import LOCK_EX, LOCK_UN, lockf
from os import pread, pwrite, write
from typing import Any

_HEADER = 8
_LARGEST_STATE = 1 << 16


class Link:
    def __init__(self) -> None:
        self._state = os.memfd_create("sanenv-queue")
        pwrite(self._state, marshal.dumps({"shares": [], "turns": {}, "stopped": False}), 0)
        self._reading, self._writing = os.pipe()
        self._lock = os.memfd_create("sanenv-news")
        self._unread = bytearray()

    @contextmanager
    def _queue(self) -> Iterator[dict[str, Any]]:
        with _locked(self._state):
            state = marshal.loads(pread(self._state, _LARGEST_STATE, 0))
            yield state
            pwrite(self._state, marshal.dumps(state), 0)

    def next_turn(self, lane: int, lanes: int, count: int) -> tuple[int | None, int | None]:
        """The positions of the test to run now, and of the next, which decides the fixtures that stay."""
        with self._queue() as state:
            shares = state["shares"] or [[count * i // lanes, count * (i + 1) // lanes] for i in range(lanes)]
            now = state["turns"].get(lane, (None, None))[1]
            now = _take(shares, lane) if now is None else now
            turn = (None, None) if state["stopped"] or now is None else (now, _take(shares, lane))
            state["shares"], state["turns"][lane] = shares, turn
        return turn

    def end_turn(self, lane: int) -> int | None:
        """The position of the test that was running, if any."""
        with self._queue() as state:
            turn: tuple[int | None, int | None] = state["turns"].get(lane, (None, None))
            now, following = turn
            state["turns"][lane] = None, following
        return now

    def stop(self) -> None:
        with self._queue() as state:
            state["stopped"] = True

    def tell(self, *news: Any) -> None:
        try:
            data = marshal.dumps(news)
        except ValueError:  # a test or a plugin put an object of its own on a report
            data = marshal.dumps(json.loads(json.dumps(news, default=repr, skipkeys=True)))
        rest = memoryview(len(data).to_bytes(_HEADER, "little") + data)
        with _locked(self._lock):
            while rest:
                rest = rest[write(self._writing, rest) :]

    def hear(self, seconds: float) -> Iterator[Any]:
        """The news that has come, waiting this long for the first."""
        while select.select([self._reading], [], [], seconds)[0]:
            self._unread += os.read(self._reading, 1 << 20)
            while len(self._unread) >= (end := _HEADER + int.from_bytes(self._unread[:_HEADER], "little")):
                yield marshal.loads(self._unread[_HEADER:end])
                del self._unread[:end]
            seconds = 0


@contextmanager
def _locked(descriptor: int) -> Iterator[None]:
    """The kernel lifts such a lock when its holder dies."""
    lockf(descriptor, LOCK_EX)
    try:
        yield
    finally:
        lockf(descriptor, LOCK_UN)


def _take(shares: list[list[int]], lane: int) -> int | None:
    """Neighbours share fixtures, so a lane runs a stretch of tests, and then half of the longest one left."""
    own = shares[lane]
    if own[0] == own[1]:
        longest = max(shares, key=lambda share: share[1] - share[0])
        middle, end = (longest[0] + longest[1]) // 2, longest[1]
        longest[1] = middle
        own[:] = middle, end
    if own[0] == own[1]:
        return None
    own[0] += 1
    return own[0] - 1
