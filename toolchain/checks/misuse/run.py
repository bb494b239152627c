"""After the plain pass: varies its calls, and has each script that came of that run alone."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolchain.base.console import Update, step
from toolchain.checks.calls.passes import Script, confirm, open_pass, run_inside
from toolchain.checks.calls.recording import recording_of
from toolchain.checks.misuse import MISUSE
from toolchain.checks.misuse.inside.events import PASS, RECORDING, Planned, Progress, Suspect
from toolchain.probe.protocol import JOURNAL
from toolchain.record.messages import parse_line, typed
from toolchain.run.folder import RunFolder
from toolchain.run.further import jobs_of
from toolchain.run.pytest_runner import Suite

# Scripts get their symbols and stacks when they run alone. Until then, only speed counts.
_OPTIONS = {
    "symbolize": "0",
    "max_allocation_size_mb": "128",
    "quarantine_size_mb": "4",
    "detect_stack_use_after_return": "0",
    "malloc_context_size": "12",
    "print_legend": "0",
}
_PROGRESS = re.compile(rb'^\{"event":"%s".*\}$' % Progress.tag.encode(), re.MULTILINE)


def misuse(folder: RunFolder, suite: Suite) -> None:
    if not MISUSE.of(folder.environment.settings):
        return
    recording = recording_of(folder)
    wanted = tuple(name for name in recording.callables if name not in recording.spared)
    jobs = min(jobs_of(folder, suite), len(wanted))
    own = open_pass(folder, PASS, _OPTIONS, python_frames=False)
    left = {name: reason for name, reason in recording.left.items() if name not in recording.spared}
    own.write(
        Planned(
            callables=wanted,
            left=left,
            jobs=jobs,
            recorder_failures=recording.failures,
        )
    )
    if not wanted:
        return
    recording.save(str(own.path / RECORDING))
    with (
        step(f"varying the calls of {len(wanted):,} callable{'s' * (len(wanted) != 1)}") as update,
        _showing(own.path / JOURNAL, jobs, update),
    ):
        run_inside(own, "misuse.main", {}, jobs)
    (own.path / RECORDING).unlink()
    suspects = sorted(own.so_far().events(Suspect), key=lambda one: (len(one.script), one.script))
    scripts = [
        Script(
            one.script,
            one.callable,
            one.varied,
            (one.test,) * bool(one.test),
            {"cause": one.cause},
        )
        for one in suspects
    ]
    if scripts:
        with step(f"running {len(scripts):,} {'script' if len(scripts) == 1 else 'scripts'} alone"):
            confirm(folder, PASS, scripts, jobs)


@contextmanager
def _showing(journal: Path, jobs: int, update: Update) -> Iterator[None]:
    def watch() -> None:
        latest: dict[int, Progress] = {}
        with journal.open("rb") as stream:
            while not ended.wait(1):
                told = (typed(Progress, parse_line(text)) for text in _PROGRESS.findall(stream.read()))
                latest |= {one.serial: one for one in told}
                if latest:
                    update("trying", sum(one.fraction for one in latest.values()) / jobs)

    ended = threading.Event()
    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
