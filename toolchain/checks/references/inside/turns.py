"""Chooses the tests that are run again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from gc import collect
from typing import NamedTuple

from ....probe import _native
from .native import native

_TESTING_PER_SAMPLING = 20  # reading every count takes a while, so quick tests share one reading


class Turn(NamedTuple):
    """A test, and perhaps a call that fails in it."""

    test: str
    site: int = 0
    lost_types: tuple[str, ...] = ()  # of objects that Python code made in it, and that leaked


class Movers:
    """For each object, the turns of one round that may have changed its count."""

    def __init__(self) -> None:
        self._by_object: defaultdict[int, list[Turn]] = defaultdict(list)
        self._unread: list[Turn] = []
        self._next_reading = 0

    def note(self, turn: Turn, *, is_last: bool) -> None:
        self._unread.append(turn)
        if (now := _native.now()) >= self._next_reading or is_last:
            collect()
            for key in native.changed_counts():
                self._by_object[key] += self._unread
            self._unread.clear()
            self._next_reading = now + (_native.now() - now) * _TESTING_PER_SAMPLING

    def of(self, key: int, turns: Sequence[Turn]) -> Sequence[Turn]:
        """All of them if none was seen: the object may be new, or a reference may have been stored uncounted."""
        return self._by_object.get(key, turns)


class Doubts:
    """A turn that left nothing behind would do the same again. One that did may have filled a cache, and then only a
    repeat shows what it does to the counts."""

    def __init__(self) -> None:
        self._movers = Movers()
        self._contexts: dict[Turn, slice] = {}
        self._first_callers: set[Turn] = set()  # a function's first call may differ from all its others

    @contextmanager
    def watching(self, turn: Turn, *, is_last: bool) -> Iterator[None]:
        explored, first_context = native.explored_functions(), _native.new_context()
        yield
        self._contexts[turn] = slice(first_context, _native.new_context())
        if native.explored_functions() > explored:
            self._first_callers.add(turn)
        self._movers.note(turn, is_last=is_last)

    def among(self, turns: Sequence[Turn]) -> list[Turn]:
        """After the census that follows their round."""
        doubtful = set(self._first_callers)
        for key in native.doubtful_objects():
            if (movers := self._movers.of(key, turns)) is turns:  # there may be a million such objects
                return list(turns)
            doubtful.update(movers)
        is_alive = native.contexts_with_live_blocks(_native.new_context())
        return [
            turn
            for turn in turns
            if turn in doubtful or turn.lost_types or any(is_alive[self._contexts[turn]])
        ]
