"""Running commands, through plumbum, so that none outlives sanenv, however sanenv ends."""

from __future__ import annotations

import math
import os
import re
import selectors
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Protocol, cast

from toolchain.base.errors import SetupError

Command = Sequence[str | Path]
Stream = IO[bytes] | int | Literal["null", "pipe", "stdout"] | None
"""Where a standard stream leads. None is sanenv's own, and "stdout" merges stderr into it."""

TIMED_OUT = 124

_GUARD = Path(__file__).with_name("guard.sh")
_TELLING = re.compile(
    r"error\b|\*\*\*|No such file|not found|undefined reference|No space left", re.IGNORECASE
)
_FLAG = re.compile(r"-W(no-)?error\S*")
_GRACE_SECONDS = 5
_PLUMBUM_ENVIRONMENT = threading.Lock()  # local.env is one for all threads


class Process(Protocol):
    pid: int
    returncode: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class Finished(NamedTuple):
    returncode: int
    stdout: str
    stderr: str


class _Overdue(Exception):
    pass


@contextmanager
def spawn(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> Iterator[Process]:
    """Start a command in a process group of its own, which is killed on the way out. `env` is all it gets."""
    with _guard() as watch:
        process = _start(command, env, cwd, stdin=stdin, stdout=stdout, stderr=stderr)
        try:
            watch(-process.pid)
            yield process
        except KeyboardInterrupt:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
                wait_for(process, _GRACE_SECONDS)
            raise
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                with suppress(BrokenPipeError):
                    stream.close()


def wait_for(process: Process, seconds: float) -> int | None:
    """The status of the process, or None if it still runs after this long."""
    deadline, pause = time.monotonic() + seconds, 0.0002
    while (status := process.poll()) is None and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause := min(2 * pause, 0.02), left))
    return status


def run_in_foreground(
    command: Command, *, env: Mapping[str, str] | None = None, cwd: Path | None = None
) -> int:
    """Hand the terminal, and Ctrl-C with it, to a program such as an editor or gdb. Main thread only."""
    # A handler, since the program would inherit SIG_IGN.
    before = signal.signal(signal.SIGINT, lambda _number, _frame: None)
    try:
        with _guard() as watch:
            process = _start(command, env, cwd, own_group=False, stdin=None, stdout=None, stderr=None)
            watch(process.pid)
            return process.wait()
    finally:
        signal.signal(signal.SIGINT, before)


def capture(
    command: Command,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float = 300,
    stdin: str = "",
) -> Finished:
    """Run a short command for its output. A time-out is the status TIMED_OUT, not an exception."""
    with ExitStack() as stack:
        given: Stream = "null"
        if stdin:
            given = stack.enter_context(tempfile.TemporaryFile())
            given.write(os.fsencode(stdin))
            given.seek(0)
        process = stack.enter_context(
            spawn(command, env=env, cwd=cwd, stdin=given, stdout="pipe", stderr="pipe")
        )
        out, err = bytearray(), bytearray()
        try:
            for stream, block in _output(process, limit=timeout):
                (out if stream is process.stdout else err).extend(block)
        except _Overdue:
            return Finished(TIMED_OUT, "", f"no answer in {timeout:g} s")
    return Finished(process.returncode, os.fsdecode(bytes(out)), os.fsdecode(bytes(err)))


def run_logged(
    command: Command,
    log: Path,
    failure: str,
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    remedy: str = "",
    on_line: Callable[[str], None] | None = None,
    silence_limit: float = 0,
) -> None:
    """Run a step with its output added to `log`. If it fails, raise with the lines that matter.

    It has failed, too, when it prints nothing for `silence_limit` seconds; 0 is no limit.
    """
    log.parent.mkdir(parents=True, exist_ok=True)
    lines: list[str] = []
    with (
        log.open("ab", buffering=0) as record,
        spawn(command, env=env, cwd=cwd, stdin="null", stdout="pipe", stderr="stdout") as process,
    ):
        try:
            for raw in _lines(process, silence_limit or math.inf):
                record.write(raw)
                lines.append(raw.decode(errors="replace").rstrip())
                if on_line:
                    on_line(lines[-1])
        except _Overdue:
            failure = f"{failure}: it printed nothing for {silence_limit:g} s, and was ended"
            remedy = "If it was only slow, raise the setting build-timeout; 0 is no limit."
    if process.returncode:
        raise SetupError(failure, f"{remedy} Full log: {log}".strip(), details=telling_lines(lines))


def telling_lines(lines: Sequence[str]) -> str:
    """The first errors of a failed step, and its last words."""
    tail_start = max(len(lines) - 12, 0)
    errors = [line for line in lines[:tail_start] if _TELLING.search(_FLAG.sub("", line)) and len(line) < 400]
    chosen = [*errors[:10], *(["..."] if errors else []), *lines[tail_start:]]
    return "\n".join(f"  | {line[:300]}" for line in chosen if line.strip())


def _start(
    command: Command,
    env: Mapping[str, str] | None,
    cwd: Path | None,
    own_group: bool = True,
    **streams: Stream,
) -> Process:
    from plumbum import ERROUT, local
    from plumbum.machines import LocalCommand

    # Not local[program]: that searches the PATH which sanenv started with, and takes "a-b" for "a_b".
    program = LocalCommand(os.fspath(command[0]))[[os.fspath(word) for word in command[1:]]]
    with open(os.devnull, "r+b") as null, _PLUMBUM_ENVIRONMENT, local.env():
        local.env.clear()
        named: dict[Stream, Any] = {"null": null, "stdout": ERROUT}
        chosen: dict[str, Any] = {
            name: named.get(to, to) for name, to in streams.items() if to != "pipe"
        }  # pipes are its default
        variables = dict(os.environ if env is None else env)
        try:
            return cast(
                Process, program.popen(env=variables, cwd=cwd or ".", new_session=own_group, **chosen)
            )
        except OSError as error:
            raise SetupError(
                f"cannot run {error.filename or command[0]}: {error.strerror}",
                "Install it, or correct its name.",
            ) from error


@contextmanager
def _guard() -> Iterator[Callable[[int], object]]:
    """Yields a function that names what to kill, should sanenv not reach the end of the block."""
    guard = _start(["/bin/sh", _GUARD], {}, None, stdin="pipe", stdout="null", stderr="null")
    assert guard.stdin is not None
    pipe, watched = guard.stdin.fileno(), []

    def watch(target: int) -> None:
        watched.append(target)
        os.write(pipe, b"%d\n" % target)

    try:
        yield watch
        if watched:
            with suppress(BrokenPipeError):
                os.write(pipe, b"ended\n")
    finally:
        guard.stdin.close()
        guard.wait()


def _output(
    process: Process, limit: float = math.inf, silence_limit: float = math.inf
) -> Iterator[tuple[object, bytes]]:
    """What each pipe gives until the process ends. A server that it started may hold a pipe open for longer."""
    started = heard = time.monotonic()

    def time_left() -> float:
        return min(started + limit, heard + silence_limit) - time.monotonic()

    with selectors.DefaultSelector() as waiter:
        for stream in filter(None, (process.stdout, process.stderr)):
            waiter.register(stream, selectors.EVENT_READ)
        while waiter.get_map():
            ended = process.poll() is not None
            ready = waiter.select(0 if ended else 0.2)
            if ended and not ready:
                return
            for key, _ in ready:
                if block := os.read(key.fd, 1 << 16):
                    yield key.fileobj, block
                    heard = time.monotonic()
                else:
                    waiter.unregister(key.fileobj)
            if time_left() < 0:
                raise _Overdue
    if wait_for(process, time_left()) is None:
        raise _Overdue


def _lines(process: Process, silence_limit: float) -> Iterator[bytes]:
    rest = b""
    for _, block in _output(process, silence_limit=silence_limit):
        *lines, rest = (rest + block).split(b"\n")
        yield from (line + b"\n" for line in lines)
    if rest:
        yield rest
