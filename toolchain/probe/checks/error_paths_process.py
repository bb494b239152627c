"""A forked process that runs tests, fails one site in each, and tells its parent how they went."""

from __future__ import annotations

import gc
import marshal
import sys
from bisect import bisect
from collections.abc import Sequence
from contextlib import suppress
from fcntl import LOCK_EX, LOCK_UN, lockf
from json import loads
from os import write
from typing import Any, NamedTuple

import pytest

from .. import _native, journal
from ..protocol import NOTE_MARK, Calls
from . import active, leaks
from .error_paths_events import Argument
from .error_paths_native import native
from .error_paths_stand_ins import replacing

FAILED = "!"  # error_paths_sites.c sends this line


class Trial(NamedTuple):
    site: int
    call: str
    item: pytest.Item
    argument: Argument | None


def read_message(line: bytes) -> Any:
    return FAILED if line == FAILED.encode() else marshal.loads(bytes.fromhex(line.decode()))


class TrialProcess:
    def __init__(self, tracker: Any, pipe: int) -> None:
        self.tracker = tracker
        self.pipe = pipe
        self.trial: Trial
        self.outcome: dict[str, object] = {}

    def _tell(self, message: Any) -> None:
        write(self.pipe, f"{marshal.dumps(message).hex()}\n".encode())

    def run(self, trials: Sequence[Trial], check_leaks: bool, turn: int | None) -> None:
        """`turn` is a file to hold locked while tests run."""
        if turn is not None:
            lockf(turn, LOCK_EX)
        native.watch_reports(-1 if turn is None else turn)
        self.tracker.take_seat()
        self._tell(_native.identity()[1])
        first_contexts, failed_any = [], False
        for index, self.trial in enumerate(trials):
            if index == 1:
                native.end_at_first_report()
            item = self.trial.item
            following = trials[index + 1].item if index + 1 < len(trials) else None
            first_contexts.append(_native.new_context())
            # Its parent as the next keeps shared fixtures, and ends the test's own.
            item.config.hook.pytest_runtest_protocol(
                item=item, nextitem=item.parent if following is item else following
            )
            failed_any |= bool(self.outcome["failed"])
            self._tell(self.outcome)
        self.tracker.stop_the_clock()
        if turn is not None:
            with suppress(OSError):  # a test may have closed it
                lockf(turn, LOCK_UN)
        sees_leaks = any(isinstance(check, leaks.Leaks) for check in active)
        contexts = _leaking_contexts() if check_leaks and failed_any and sees_leaks else []
        _native.leave_seat()
        if contexts is None:
            self._tell(list(range(len(trials))))
        else:  # a lone trial's leaks are in its log, and need no other check
            self._tell([bisect(first_contexts, context) - 1 for context in contexts if len(trials) > 1])

    def run_phases(self, item: Any, following: pytest.Item | None) -> None:
        """Without pytest's reports, which are slow to make and would keep the test's objects alive."""
        if hasattr(item, "_request") and not item._request:
            item._initrequest()
        log_size, ending = _native.append_log(b""), "raised"
        native.check_every_result(True)
        native.fail_site(self.trial.site, self.pipe)
        with suppress(BaseException), replacing(self.trial.argument, self.trial.call):
            item.ihook.pytest_runtest_setup(item=item)
            item.ihook.pytest_runtest_call(item=item)
            ending = "raised" if getattr(item, "_excinfo", None) else "passed"  # unittest's outcome
        with suppress(BaseException):
            item.ihook.pytest_runtest_teardown(item=item, nextitem=following)
        failed = native.spare_site()
        native.check_every_result(False)
        _drop_leftovers(item)
        if failed and native.unreleased_buffer():
            gc.collect()  # an object may have taken the view over
        complaint, view = native.complaint(), ""
        if failed and (opener := native.unreleased_buffer()[1:]):
            view = f"view {_native.identity()[1]} {self.trial.site}"
            journal.write(Calls(key=view, native=tuple(address[:2] for address in opener)))
        suspect = failed and bool(complaint or view or _native.append_log(b"") > log_size)
        self.outcome = {
            "failed": failed,
            "ending": ending,
            "suspect": suspect,
            "complaint": complaint,
            "open_view": view,
        }


def _drop_leftovers(item: Any) -> None:
    if hasattr(item, "_request"):
        item._request, item.funcargs = False, None
    vars(item).pop("_excinfo", None)
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)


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
