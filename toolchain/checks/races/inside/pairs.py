"""Runs one pair of calls, each time on new objects. A reproducer's driver calls `replay`."""

from __future__ import annotations

import builtins
import gc
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from ....probe import _native, watchers
from .events import OVERLAP, RELEASED, Answer, Trial

native: Any = _native

_FIRST_STOPS, _LATER_STOPS, _MOST_SECTIONS = 8, 6, 4
_REPLAYS = 3  # a free list, say, is empty in the first


class _Steps(watchers.Watcher):
    def module_loaded(self, path: str, is_own: bool) -> None:
        if is_own:
            native.watch_steps_of(os.fsencode(path))


@cache
def compiled(statement: str, is_function: bool) -> CodeType:
    if not is_function:
        return compile(statement, "<set-up>", "exec")
    module = compile(f"def call():\n    {statement}", "<call>", "exec")
    return next(one for one in module.co_consts if isinstance(one, CodeType))


def _nothing() -> None:
    pass


class Pairs:
    def __init__(self, modules: Iterable[str]) -> None:
        watchers.active.append(_Steps())
        self._names: dict[str, Any] = {"__builtins__": builtins}
        for module in modules:
            exec(f"import {module}", self._names)
        gc.disable()  # a collection stops the world, which orders everything
        self._calls = 0
        self._kept: list[object] = []

    def run(self, trial: Trial, before_overlaps: Callable[[], None] = _nothing) -> Answer:
        self._calls, changes = 0, native.changes_so_far()
        if trial.mode == RELEASED:
            for section in range(1, _MOST_SECTIONS + 1):
                if self._round(trial, section=section)[1] <= section:
                    break
            return Answer(calls=self._calls)
        steps, sections, outcome = self._round(trial)
        changes = native.changes_so_far() - changes
        if trial.mode == OVERLAP:
            self._overlap(trial, steps, before_overlaps)
        raised = "" if outcome is None else type(outcome).__name__
        return Answer(calls=self._calls, steps=steps, changes=changes, sections=sections, raised=raised)

    def _overlap(self, trial: Trial, steps: int, before_overlaps: Callable[[], None]) -> None:
        """Each order of whole calls comes first: what dies in one of those needs no overlap."""
        swapped = trial._replace(first=trial.second, second=trial.first)
        self._round(swapped)
        self._round(swapped, is_warm=True, warming=trial.second)
        warm_steps = self._round(trial, is_warm=True)[0]
        before_overlaps()
        for is_warm, count in ((False, steps), (True, warm_steps)):
            for step in _stops(count):
                self._round(trial, step=step, is_warm=is_warm)

    def _round(
        self, trial: Trial, *, step: int = 0, section: int = 0, is_warm: bool = False, warming: str = ""
    ) -> tuple[int, int, object]:
        """Warm, the second thread has made its call before: a thread frees at once only what it made itself."""
        names = dict(self._names)
        for statement in trial.setup:
            with suppress(BaseException):  # the calls then fail, or get a simpler object
                exec(compiled(statement, False), names)
        first, second = (FunctionType(compiled(one, True), names) for one in (trial.first, trial.second))
        if is_warm:
            native.take_turns(_nothing, FunctionType(compiled(warming or trial.second, True), names), 0, 0)
        result: tuple[int, int, object] = native.take_turns(first, second, step, section)
        self._calls += 2 + is_warm
        if _native.append_log(b""):
            # TSan stops checking reads at an address that has raced, and does not see Python's allocator reuse it.
            self._kept.append(names)
        else:
            names.clear()
        return result


def _stops(steps: int) -> list[int]:
    """The first few, and some that are spread over the rest."""
    later = range(_FIRST_STOPS + 1, steps + 1)
    return [*range(1, min(steps, _FIRST_STOPS) + 1), *later[:: -(len(later) // _LATER_STOPS + 1)]]


def replay(modules: Iterable[str], setup: tuple[str, ...], first: str, second: str, mode: str) -> None:
    pairs = Pairs(modules)
    for _ in range(_REPLAYS):
        pairs.run(Trial(setup, first, second, mode))
