"""A fork that tells its parent how it is getting on, and the parent's watch over it."""

from __future__ import annotations

import marshal
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from os import write  # tests mock os.write
from typing import Any

from .. import _native, journal, process
from ..protocol import ProbeFailed

_TICK = 0.1
_MOST_LOG = 1 << 20


class Parent:
    """As the fork sees it."""

    def __init__(self, pipe: int) -> None:
        self.pipe = pipe

    def tell(self, message: Any) -> None:
        """Anything but None that marshal takes. Native code may write a line of its own, which starts with `!`."""
        data = f"{marshal.dumps(message).hex()}\n".encode()
        while data:
            data = data[write(self.pipe, data) :]


class Fork:
    """Leaving the block ends the fork, and every process that it left behind."""

    def __init__(self, work: Callable[[Parent], None], *, lends_symbolizer: bool = False) -> None:
        _native.adopt_orphans()
        self._older = _children()
        self._pipe, writing = os.pipe()
        self._unread = b""
        self.status: int | None = None  # negative for a signal; None while it lives
        if lends_symbolizer:
            _native.lend_symbolizer()
        self.pid = process.fork_quietly()
        if not self.pid:
            try:
                os.close(self._pipe)
                process.announce_fork()
                work(Parent(writing))
            except BaseException:
                import traceback

                journal.write(ProbeFailed(message=traceback.format_exc(limit=-2)))
            _native.exit_now(0)
        os.close(writing)

    def hear(self, seconds: float | None) -> Any:
        """Its next message; None if it has ended, or says nothing for that long."""
        deadline = _native.now() + (float("inf") if seconds is None else seconds * 1e9)
        while b"\n" not in self._unread:
            if select.select([self._pipe], [], [], _TICK if self.status is None else 0)[0]:
                if not (more := os.read(self._pipe, 1 << 16)):
                    self._reap(0)
                    return None
                self._unread += more
            elif self.status is not None or _native.now() > deadline:  # its children may keep the pipe open
                return None
            else:
                self._reap(os.WNOHANG)
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode() if line.startswith(b"!") else marshal.loads(bytes.fromhex(line.decode()))

    @property
    def log_path(self) -> str:
        return f"{process.config.logs}/python.{self.pid}.log"

    def log(self, start: int, end: int | None = None) -> str:
        with suppress(FileNotFoundError), open(self.log_path, "rb") as stream:
            stream.seek(start)
            return stream.read(min(end - start, _MOST_LOG) if end else _MOST_LOG).decode("utf-8", "replace")
        return ""

    def is_asleep(self) -> bool:
        return self._state()[0] in (b"S", b"T")

    def cpu_seconds(self) -> float:
        return sum(map(int, self._state()[11:13])) / os.sysconf("SC_CLK_TCK")

    def _state(self) -> list[bytes]:
        """The fields of its stat file that follow its name."""
        with suppress(OSError), open(f"/proc/{self.pid}/stat", "rb") as stream:
            return stream.read().rpartition(b")")[2].split()
        return [b"X"]

    def _reap(self, options: int) -> None:
        if self.status is None and (ended := os.waitpid(self.pid, options))[0]:
            self.status = os.waitstatus_to_exitcode(ended[1])

    def __enter__(self) -> Fork:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._pipe)
        if self.status is None:
            os.kill(self.pid, signal.SIGKILL)
            self._reap(0)
        while orphans := _children() - self._older:  # a server of a dead fixture would keep its port
            for pid in orphans:
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
            self._older |= orphans


def _children() -> set[int]:
    """Those of the main thread, to which orphans go."""
    with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children", "rb") as listing:
        return set(map(int, listing.read().split()))
    return set()


def fork_if_alone() -> int | None:
    """For a fork that goes on as this process would have. None where it would miss other threads."""
    sys.stdout.flush()
    sys.stderr.flush()
    go_ahead, tell = os.pipe()
    _native.lend_symbolizer()
    child = process.fork_quietly()
    if child == 0:
        os.close(tell)
        if not os.read(go_ahead, 1):
            process.exit_unchecked(0)
        os.close(go_ahead)
        process.announce_fork()
        return 0
    # Counted after the fork, because well-behaved pools, such as OpenBLAS's, stop their threads for one.
    alone = len(os.listdir("/proc/self/task")) == 1
    if alone:
        os.write(tell, b"!")
    os.close(tell)
    os.close(go_ahead)
    if not alone:
        os.waitpid(child, 0)
    return child if alone else None
