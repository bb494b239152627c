"""Tells the native half, the checks and the journal which test or phase this process is in."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from . import _native, journal, process, watchers
from .protocol import HANG_SIGNAL, CollectorLeft, ContextBegan, RunnerStarted


class Tracker:
    def __init__(self, runner: str, *, second_run: bool = False) -> None:
        self.started = RunnerStarted(runner=runner, rerun=second_run)
        self.contexts: list[tuple[int, bool]] = []
        self.test: str | None = None
        self.recycled: list[object] = []
        self.take_row()

    def take_row(self) -> None:
        """Again in a fork that is to run the tests."""
        self.pid = _native.identity()[0]
        process.become_runner()
        _native.take_row(process.birth(), HANG_SIGNAL)
        journal.write(self.started)
        os.environ["SANENV_PYTEST"] = str(self.pid)  # for native programs that the tests start
        self.contexts.clear()
        self.push(ContextBegan(phase="session"), timed=False)

    def push(self, context: ContextBegan, *, timed: bool = True) -> None:
        context.number, context.time = _native.new_context(), _native.now()
        journal.write(context)
        self.contexts.append((context.number, timed))
        _native.enter(context.number, timed)

    def pop(self) -> None:
        self.contexts.pop()
        _native.enter(*self.contexts[-1])

    @contextmanager
    def within(self, context: ContextBegan) -> Iterator[None]:
        self.push(context)
        try:
            yield
        finally:
            self.pop()
            if context.collector:
                journal.write(CollectorLeft(collector=context.collector))

    def stop_the_clock(self) -> None:
        """A person at the debugger is not a hang."""
        _native.enter(self.contexts[-1][0], False)

    def begin_test(self, name: str) -> None:
        self.test = name
        _native.rearm()
        if process.config.free_lists:
            self._empty_free_lists()
        self.push(ContextBegan(test=name))
        for watcher in watchers.active:
            watcher.before_test(name)

    def end_test(self) -> None:
        name, self.test = self.test or "", None
        self.pop()
        process.note_modules()
        for watcher in watchers.active:
            watcher.after_test(name)

    def _empty_free_lists(self) -> None:
        """An object from a free list is not allocated anew, and would carry an earlier test's name."""
        self.recycled.clear()
        self.recycled += [([], {"key": number}, number + 0.5) for number in range(100)]
