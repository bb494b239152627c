"""The pass: runs trials in contained forks, and leaves an answer for each."""

from __future__ import annotations

import marshal
import os
import sys
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ....probe import _native, process
from ....probe.trials.containment import OUT_OF_MEMORY, OUT_OF_TIME, Containment
from ....probe.trials.forks import Fork, Parent
from ...calls.inside.errors import is_own
from ...calls.inside.events import INPUT
from .events import ANSWERS, TURNS, Answer, Trial
from .pairs import Pairs, compiled, native

_CPU_SECONDS = 10  # for a trial
_LOOK_SECONDS, _MOST_LOOKS, _LOOKS_ASLEEP = 0.25, 600, 6
_MOST_HANGS = 2  # then a callable is tried no more
_OVERLAPPING = "overlapping"


def main() -> None:
    with open(f"{process.folder}/{INPUT}", "rb") as stream:
        orders = marshal.loads(stream.read())
    process.leave_checks_to_forks()
    containment = Containment(is_optional=orders["uncontained"])
    result: dict[str, Any] = {"is_contained": containment.prove()}
    job, jobs = process.job
    if result["is_contained"]:
        runner = _Runner(containment, orders["modules"], imports_late=orders["imports_late"])
        result["asking_for_gil"] = runner.prove()
        if result["asking_for_gil"] is not None:
            trials = [(number, Trial(*one)) for number, one in enumerate(orders["trials"])]
            result["answers"] = {number: tuple(one) for number, one in runner.run(trials[job::jobs]).items()}
    with open(f"{process.folder}/{ANSWERS.format(job=job)}", "wb") as output:
        output.write(marshal.dumps(result, 2))
    process.exit_unchecked(0)


class _Runner:
    def __init__(self, containment: Containment, modules: Sequence[str], *, imports_late: bool) -> None:
        self._containment, self._modules = containment, modules
        self._pairs = None if imports_late else Pairs(modules)
        self._hangs: Counter[str] = Counter()

    def prove(self) -> list[str] | None:
        """The modules that ask for the GIL; None unless a race of our own is reported.

        TSan sees nothing in the fork of a process with threads, as after an import that starts some.
        """

        def race(parent: Parent) -> None:
            self._enter(parent)
            size = _native.append_log(b"")
            native.take_turns(native.write_canary, native.write_canary, 0, 0)
            files = {
                vars(one).get("__file__"): one for one in list(sys.modules.values()) if type(one) is type(sys)
            }
            own = {file: one for file, one in files.items() if file and file.endswith(".so") and is_own(file)}
            asking = [os.path.basename(file) for file, one in own.items() if native.asks_for_gil(one)]
            parent.tell((_native.append_log(b"") > size, asking))

        with Fork(race) as fork:
            is_reported, asking = fork.hear(_LOOK_SECONDS * _MOST_LOOKS) or (False, [])
        self._take_log(fork)
        return asking if is_reported else None

    def run(self, trials: Sequence[tuple[int, Trial]]) -> dict[int, Answer]:
        for _, trial in trials:  # once, and not in each fork
            for statement in trial.setup:
                compiled(statement, False)
            compiled(trial.first, True), compiled(trial.second, True)
        answers = {}
        for number, trial in trials:
            if trial.needs_new_process and self._pairs:
                answers[number] = self._in_one_fork([trial])[0]
        waiting = deque(one for one in trials if one[0] not in answers)
        while waiting:
            for answer in self._in_one_fork([trial for _, trial in waiting]):
                number, trial = waiting.popleft()
                answers[number] = answer
                if answer.ending.startswith("hung"):
                    self._hangs.update(trial.callables)  # twice, if it hangs beside itself
        return answers

    def _in_one_fork(self, trials: Sequence[Trial]) -> list[Answer]:
        """At least one answer."""
        answers: list[Answer] = []
        ends: list[int | None] = []
        with Fork(partial(self._serve, trials)) as fork:
            is_last = False
            while not is_last and len(answers) < len(trials):
                message, stage = _hear(fork), ""
                if message == _OVERLAPPING:
                    message, stage = _hear(fork), f"-{_OVERLAPPING}"
                if message is None and fork.status == OUT_OF_MEMORY and answers:
                    break  # earlier trials may have used it up
                if message is None:
                    has_hung = fork.status in (None, OUT_OF_TIME, OUT_OF_MEMORY)
                    message = Answer(("hung" if has_hung else "died") + stage), None, True
                answer, end, is_last = message
                answers.append(Answer(*answer))
                ends.append(end)
            if fork.status is None and answers[-1].ending == "ended":
                _hear(fork)  # until it has saved its coverage
        log = self._take_log(fork)
        pieces = (log[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return [
            answer._replace(log=piece.decode("utf-8", "replace")) if piece else answer
            for answer, piece in zip(answers, pieces, strict=True)
        ]

    def _enter(self, parent: Parent) -> Pairs:
        pairs = self._pairs or Pairs(self._modules)
        self._containment.enter(parent)
        return pairs

    def _serve(self, trials: Sequence[Trial], parent: Parent) -> None:
        pairs, size = self._enter(parent), _native.append_log(b"")
        for trial in trials:
            self._containment.allow(_CPU_SECONDS)
            if self._hangs and any(self._hangs[name] >= _MOST_HANGS for name in trial.callables):
                answer = Answer("skipped")
            else:
                answer = pairs.run(trial, partial(parent.tell, _OVERLAPPING))
            before, size = size, _native.append_log(b"")
            # A race that really overlapped may have done damage.
            is_last = size > before and trial.mode != TURNS
            parent.tell((tuple(answer), size, is_last))
            if is_last:
                return

    def _take_log(self, fork: Fork) -> bytes:
        """The scripts' pass has these reports again, with names."""
        self._containment.tidy()
        path = f"{process.config.logs}/python.{fork.pid}.log"
        with suppress(FileNotFoundError), open(path, "rb") as stream:
            os.unlink(path)
            return stream.read()
        return b""


def _hear(fork: Fork) -> Any:
    """A fork whose threads all stay asleep is blocked. That needs no long wait, however busy the machine is."""
    asleep = 0
    for _ in range(_MOST_LOOKS):
        if (message := fork.hear(_LOOK_SECONDS)) is not None or fork.status is not None:
            return message
        asleep = asleep + 1 if _is_asleep(fork.pid) else 0
        if asleep == _LOOKS_ASLEEP:
            break
    return None


def _is_asleep(pid: int) -> bool:
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with open(f"/proc/{pid}/task/{thread}/stat", "rb") as stream:
                if not stream.read().rpartition(b") ")[2].startswith(b"S"):
                    return False
        return True
    return False
