"""What a call that sanenv made up may do: write in its scratch folder, and use a little time and memory."""

from __future__ import annotations

import _socket
import fcntl
import os
import resource
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from .. import _native, journal, process
from .events import Uncontained
from .forks import Fork, Parent

native: Any = _native

OUT_OF_TIME, OUT_OF_MEMORY = 87, 88  # the exit statuses of a process that met a limit
_LARGEST_FILE = 1 << 30
_OUT_OF_THE_WAY = 333  # a made-up number may be taken for a descriptor
_SELF_TEST_SECONDS = 300


class Containment:
    """Made in the process that forks. `prove` comes before the first trial, and `enter` first in each fork."""

    def __init__(
        self, *, is_optional: bool = False, writable: Iterable[str] = (), megabytes: int = 2048
    ) -> None:
        self.is_optional, self.megabytes = is_optional, megabytes
        self._home = f"{process.copy}/contained-{os.getpid()}"
        self.scratch, self._output = f"{self._home}/scratch", f"{self._home}/output"
        counts = os.environ.get("GCOV_PREFIX")
        # The logs too: gcc's UBSan opens a file there at its first report.
        self._writable = [self.scratch, process.config.logs, *writable, *([counts] if counts else [])]
        for folder in self._writable:
            os.makedirs(folder, exist_ok=True)

    def prove(self) -> bool:
        """Whether trials may begin. If they would not be contained, the journal says why."""
        decoy = f"{self._home}/decoy"
        with (
            open(decoy, "w") as held,
            Fork(lambda parent: self._try_escapes(decoy, held.fileno(), parent)) as fork,
        ):
            reasons = fork.hear(_SELF_TEST_SECONDS)
            fork.hear(_SELF_TEST_SECONDS)
        self.tidy()
        if reasons is None:
            reasons = ["its self-test did not end"]
        if reasons:
            journal.write(Uncontained(reason=reasons[0], went_on=self.is_optional))
        return self.is_optional or not reasons

    def enter(self, parent: Parent | None = None, *, keeps_output: bool = False) -> None:
        """For good. What the process prints goes to `output`, unless it keeps its own."""
        if (failures := self._restrict(parent, keeps_output)) and not self.is_optional:
            raise OSError(failures[0])

    @staticmethod
    def allow(seconds: float) -> None:
        """CPU time from now on, after which the process ends. Without it, or with 0, neither limit applies."""
        native.allow_seconds(seconds)

    def output(self, most: int = 1 << 16) -> str:
        """The end of what the last fork printed."""
        with suppress(OSError), open(self._output, "rb") as stream:
            stream.seek(max(os.fstat(stream.fileno()).st_size - most, 0))
            return stream.read().decode("utf-8", "replace")
        return ""

    def tidy(self) -> None:
        """After a fork, so that the next finds an empty folder."""
        if not os.path.isdir(self.scratch) or os.listdir(self.scratch):
            shutil.rmtree(self.scratch, ignore_errors=True)
            os.makedirs(self.scratch, exist_ok=True)

    def _restrict(self, parent: Parent | None, keeps_output: bool) -> list[str]:
        _native.hold_files()
        if parent:
            old, parent.pipe = parent.pipe, fcntl.fcntl(parent.pipe, fcntl.F_DUPFD_CLOEXEC, _OUT_OF_THE_WAY)
            os.close(old)
        self._drop_descriptors(keeps_output)
        os.chdir(self.scratch)
        os.environ["TMPDIR"] = self.scratch
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError):  # it is lower already
            resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
        native.start_limits(self.megabytes)
        failures = []
        try:
            native.restrict_files([os.fsencode(path) for path in (*self._writable, os.devnull)])
        except OSError as error:
            failures.append(f"the kernel refused Landlock ({error.strerror})")
        try:
            native.restrict_system_calls()
        except OSError as error:
            failures.append(f"the kernel refused a seccomp filter ({error.strerror})")
        return failures

    def _drop_descriptors(self, keeps_output: bool) -> None:
        """Landlock does not look at what is open already. Pipes stay: the symbolizer has two."""
        nothing, ours = os.open(os.devnull, os.O_RDWR), os.path.realpath(process.folder) + "/"
        for descriptor in map(int, os.listdir("/proc/self/fd")):
            with suppress(OSError):
                writes = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
                is_ours = os.readlink(f"/proc/self/fd/{descriptor}").startswith(ours)
                is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
                if descriptor == 0 or (descriptor > 2 and writes and not is_ours and not is_pipe):
                    os.dup2(nothing, descriptor)
        os.close(nothing)
        if not keeps_output:
            output = os.open(self._output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)

    def _try_escapes(self, decoy: str, inherited: int, parent: Parent) -> None:
        """Each on something of our own."""
        reasons = self._restrict(parent, False)
        escapes: dict[str, Callable[[], object]] = {
            "write to a file that was open before": lambda: (
                os.write(inherited, b"!") and 1 / os.stat(decoy).st_size
            ),
            "write a file outside its folder": lambda: os.open(decoy, os.O_WRONLY),
            "make a file outside its folder": lambda: os.mkdir(f"{decoy}.new"),
            "change a file's mode": lambda: os.chmod(decoy, 0o600),
            "remove a file outside its folder": lambda: os.unlink(decoy),
            "signal another process": lambda: os.kill(os.getppid(), 0),
            "open a socket": lambda: _socket.socket(_socket.AF_UNIX),
        }
        for what, escape in escapes.items():
            with suppress(OSError, ZeroDivisionError):
                escape()
                reasons.append(f"in its self-test a process could still {what}")
        os.mkdir("own")
        parent.tell(reasons)
