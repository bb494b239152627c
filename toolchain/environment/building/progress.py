"""Shows how a long build is getting on, and afterwards where its time went."""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from toolchain.base.console import Update, say
from toolchain.environment.compilers.record import BuildRecord, Event

_NINJAS_COUNT = re.compile(r"\[(\d+)/([1-9]\d*)\]")
_SLOW_SECONDS = 20


@contextmanager
def watch_build(record: BuildRecord, update: Update) -> Iterator[Callable[[str], None]]:
    """Yields the function that takes the build's output."""
    earlier, started, ended = len(record.events()), time.monotonic(), threading.Event()
    fraction: float | None = None

    def read_line(line: str) -> None:
        nonlocal fraction
        if count := _NINJAS_COUNT.match(line):
            fraction = int(count[1]) / int(count[2])

    def show() -> None:
        while not ended.wait(1 if sys.stderr.isatty() else 30):
            update(describe_progress(record.events()[earlier:], time.monotonic() - started), fraction)

    watcher = threading.Thread(target=show, daemon=True)
    watcher.start()
    try:
        yield read_line
    finally:
        ended.set()
        watcher.join()
    for line in describe_work(record.events()[earlier:]):
        say(line)


def describe_progress(events: Sequence[Event], seconds: float) -> str:
    done = sum(event.kind in {"compiled", "reused"} for event in events)
    states = {event.path(event.output): event for event in events}
    waiting = next((event.source for event in states.values() if event.kind == "started"), "")
    text = f"{_files(done)} compiled in {int(seconds) // 60}:{int(seconds) % 60:02}"
    return f"{text}, now {os.path.basename(waiting)}" if waiting else text


def describe_work(events: Sequence[Event]) -> Iterator[str]:
    compiled = [event for event in events if event.kind == "compiled"]
    reused = sum(event.kind == "reused" for event in events)
    if compiled or reused:
        yield f"compiled {_files(len(compiled))}" + (f"; {reused} had not changed" if reused else "")
    slow = (event for event in compiled if event.seconds >= _SLOW_SECONDS)
    if slowest := sorted(slow, key=lambda event: -event.seconds)[:5]:
        named = ", ".join(f"{os.path.basename(each.source)} {each.seconds} s" for each in slowest)
        has_file = any("." in each.source for each in slowest)  # a crate has none, and no lighter build
        yield (
            f"slowest: {named}" + " (the setting light-files builds a file sooner, without UBSan)" * has_file
        )


def _files(count: int) -> str:
    return f"{count} file{'s' * (count != 1)}"
