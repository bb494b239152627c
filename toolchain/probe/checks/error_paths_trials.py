"""The pass that fails each site, in forks of the collected pytest.

A fork and a leak check cost more than most tests, so one process tries many sites. A site that goes wrong there
is tried again in a process of its own, and only that counts: no failure is blamed for what another left behind.
"""

from __future__ import annotations

import gc
import os
import select
import signal
import tempfile
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pytest

from .. import _native, journal
from ..protocol import ProbeFailed
from .error_paths_events import Argument, Tried
from .error_paths_native import native
from .error_paths_process import FAILED, Trial, TrialProcess, read_message

_LARGEST_BATCH = 200
_LEAST_PATIENCE, _PATIENCE_FACTOR, _LEAK_CHECK_PATIENCE = 5, 10, 300

Candidate = tuple[str, float, "Argument | None"]
"""A test that reached the site, and its seconds in the plain pass."""


class _Site(NamedTuple):
    number: int
    call: str
    candidates: Sequence[Candidate]


class Trials:
    def __init__(
        self, sites: Sequence[tuple[int, str, Sequence[Candidate]]], tracker: Any, is_debugged: bool
    ) -> None:
        self.sites = [_Site(*site) for site in sites]
        self.tracker = tracker
        self.is_debugged = is_debugged
        self.lanes = 1
        self.turn: int | None = None
        self.has_hung = False
        self.items: dict[str, pytest.Item] = {}
        self.running: TrialProcess | None = None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        """Forks take the place of xdist's workers."""
        workers = getattr(config.option, "numprocesses", None) or 1
        self.lanes = workers if isinstance(workers, int) else len(os.sched_getaffinity(0))
        if self.lanes == 1 and len(os.sched_getaffinity(0)) > 1 and not self.is_debugged:
            # Tests still run one at a time, but beside the other lane's forking, reporting and leak checks.
            self.lanes, self.turn = 2, os.memfd_create("sanenv-turn")
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        self.items = {item.nodeid: item for item in session.items}
        gc.collect()
        gc.freeze()  # so that a fork collects only its own garbage
        folders = getattr(session.config, "_tmp_path_factory", None)
        with tempfile.TemporaryDirectory(prefix="sanenv-", ignore_cleanup_errors=True) as scratch:
            if folders:
                folders._basetemp = Path(scratch).resolve()
            shares = [self.sites[lane :: self.lanes] for lane in range(self.lanes)]
            others = [_in_fork(self._try_all, share) for share in shares[1:] if share]
            self._try_all(shares[0])
            for pid in others:
                os.waitpid(pid, 0)
        _native.exit_now(0)  # the session's end would overwrite the plain pass's files

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        assert self.running
        self.running.run_phases(item, nextitem)
        return True

    def _try_all(self, sites: Sequence[_Site]) -> None:
        native.read_debug_information()  # in each lane, since two cannot share a symbolizer
        waiting = deque(sites)
        while waiting:
            batch = [
                waiting.popleft() for _ in range(min(len(waiting), 1 if self.is_debugged else _LARGEST_BATCH))
            ]
            batch = [site for site in batch if self._is_collected(site, waiting)]
            outcomes = self._run(batch, check_leaks=True) if batch else []
            is_complete = not outcomes or outcomes[-1].ending not in {"died", "hung"}
            waiting.extendleft(reversed(batch[len(outcomes) :]))
            for index, (site, tried) in enumerate(zip(batch, outcomes, strict=False)):
                if not is_complete and index + 1 < len(outcomes):
                    waiting.append(site)  # its leaks went with the process
                    continue
                journal.write(tried)
                is_doubtful = tried.suspect or tried.leaks_unsettled or tried.ending == "died"
                if not tried.alone and (is_doubtful or (not tried.failed and not tried.argument)):
                    (tried,) = self._run([site], check_leaks=tried.leaks_unsettled or not tried.suspect)
                    journal.write(tried)
                if not tried.failed and len(site.candidates) > 1:
                    waiting.append(site._replace(candidates=site.candidates[1:]))

    def _is_collected(self, site: _Site, waiting: deque[_Site]) -> bool:
        test = site.candidates[0][0]
        if test not in self.items:
            journal.write(Tried(site=site.number, test=test, ending="missing"))
            if len(site.candidates) > 1:
                waiting.append(site._replace(candidates=site.candidates[1:]))
        return test in self.items

    def _run(self, sites: Sequence[_Site], *, check_leaks: bool) -> list[Tried]:
        """As many outcomes as there were trials before the process ended."""
        trials = [
            Trial(site.number, site.call, self.items[site.candidates[0][0]], site.candidates[0][2])
            for site in sites
        ]
        reading, writing = os.pipe()

        def serve() -> None:
            self.running = TrialProcess(self.tracker, writing)
            self.running.run(trials, check_leaks, self.turn)

        if not self.has_hung:  # a killed trial may have left an answer unread
            _native.lend_symbolizer()
        pid = _in_fork(serve)
        os.close(writing)
        with _Child(pid, reading, self.is_debugged) as child:
            serial = child.hear(None)  # it may be waiting for its turn
            outcomes = []
            for site in sites:
                test, seconds, argument = site.candidates[0]
                tried = Tried(
                    site=site.number, test=test, argument=argument, process=serial or 0, alone=len(sites) == 1
                )
                outcomes.append(tried)
                while (fields := child.hear(_LEAST_PATIENCE + _PATIENCE_FACTOR * seconds)) == FAILED:
                    tried.failed = True
                if fields is None:
                    tried.ending, tried.status = child.ending()
                    tried.alone = len(outcomes) == 1
                    self.has_hung |= tried.ending == "hung"
                    return outcomes
                vars(tried).update(fields)
            unchecked = child.hear(_LEAK_CHECK_PATIENCE)
            if unchecked is None:  # what a failure damaged can crash the collector
                outcomes[-1].status = child.ending()[1]
            for index in range(len(outcomes)) if unchecked is None else unchecked:
                outcomes[index].leaks_unsettled = outcomes[index].failed
            child.hear(_LEAK_CHECK_PATIENCE)  # until it has ended, and saved its coverage
            return outcomes


class _Child:
    def __init__(self, pid: int, pipe: int, may_pause: bool) -> None:
        self.pid, self.pipe, self.may_pause = pid, pipe, may_pause
        self.unread = b""
        self.status: int | None = None

    def hear(self, seconds: float | None) -> Any:
        """Its next message; None if it has ended, or says nothing for that long."""
        # Its own children may keep the pipe open.
        for _ in count() if self.may_pause or seconds is None else range(int(seconds * 10) + 1):
            while b"\n" not in self.unread and select.select([self.pipe], [], [], 0.1)[0]:
                if not (more := os.read(self.pipe, 1 << 16)):
                    self._reap(0)
                    return None
                self.unread += more
            if b"\n" in self.unread:
                line, _end, self.unread = self.unread.partition(b"\n")
                return read_message(line)
            if self.status is not None:
                break
            self._reap(os.WNOHANG)
        return None

    def _reap(self, options: int) -> None:
        if self.status is None and (ended := os.waitpid(self.pid, options))[0]:
            self.status = os.waitstatus_to_exitcode(ended[1])

    def ending(self) -> tuple[str, int]:
        return ("hung", 0) if self.status is None else ("died", self.status)

    def __enter__(self) -> _Child:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.pipe)
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            self._reap(0)


def _in_fork(work: Callable[..., None], *args: object) -> int:
    if not (pid := os.fork()):
        try:
            work(*args)
        except BaseException:
            journal.write(ProbeFailed(message=traceback.format_exc(limit=-2)))
        _native.exit_now(0)
    return pid
