"""Progress and messages, all on stderr: stdout is for results."""

from __future__ import annotations

import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from toolchain.base.text import inert

Update = Callable[[str, float | None], None]
"""Tells a running step its phase and the fraction done, if known."""


def say(message: str, *, fresh_line: bool = False) -> None:
    print("\n" * fresh_line + inert(f"sanenv: {message}"), file=sys.stderr, flush=True)


@functools.cache
def say_once(message: str) -> None:
    say(message)


def warn(message: str) -> None:
    say(f"warning: {message}")


@contextmanager
def step(title: str) -> Iterator[Update]:
    """Show a long step: as a bar on a terminal, as a few plain lines elsewhere."""
    started = time.monotonic()
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    in_front = threading.current_thread() is threading.main_thread()
    with _bar(title) if live and in_front else _lines(title) as update:
        yield update
    say(f"{title}: done in {time.monotonic() - started:.1f} s")


@contextmanager
def _lines(title: str) -> Iterator[Update]:
    shown: set[tuple[str, int]] = set()

    def update(phase: str, fraction: float | None) -> None:
        quarter = int(min(fraction or 0, 0.99) * 4)
        if (phase, quarter) not in shown:
            shown.add((phase, quarter))
            say(f"  {phase} {quarter * 25}%" if quarter else f"  {phase}")

    say(title)
    yield update


@contextmanager
def _bar(title: str) -> Iterator[Update]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    with Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(inert(title), total=None)

        def update(phase: str, fraction: float | None) -> None:
            progress.update(task, description=inert(f"{title}: {phase}"))
            if fraction is not None:
                progress.update(task, total=1, completed=min(fraction, 0.99))

        yield update
