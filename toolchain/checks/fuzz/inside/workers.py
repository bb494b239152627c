"""Runs a harness in a contained fork, with libFuzzer's inputs or with given ones, and tells what came of it."""

from __future__ import annotations

import os
import re
import shutil
import struct
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from time import monotonic
from types import MethodType
from typing import Any, NamedTuple

from ....probe import journal, process, watchers
from ....probe.always import leaks
from ....probe.calls.native import native
from ....probe.trials.containment import OUT_OF_TIME, Containment
from ....probe.trials.forks import Fork, Parent
from ...calls.inside.errors import fault_in
from .blame import Trace
from .corpus import Inputs
from .events import GAINED, Pulse
from .harnesses import DATA, EXACT, Harness, function_of

_HEAD = struct.Struct("QII")  # Handed, in fuzz.h
_PATIENCE = 60  # seconds beyond what was asked for; a worker has its own limits
_PULSE = 2
_ENDLESS = 1 << 62
_ENGINE_OPTIONS = (
    # The containment sets the limits, and faults.c notices faults.
    *(
        f"-handle_{name}=0"
        for name in ("segv", "bus", "abrt", "ill", "fpe", "int", "term", "xfsz", "usr1", "usr2")
    ),
    *("-timeout=0", "-rss_limit_mb=0", "-malloc_limit_mb=0", "-detect_leaks=0", "-report_slow_units=1000000"),
    *("-verbosity=0", "-print_funcs=0", "-reload=0", "-purge_allocator_interval=-1"),
)


class Handed(NamedTuple):
    reason: int
    signature: int
    data: bytes


class Outcome(NamedTuple):
    calls: int
    deaths: int
    edges: bytes  # a byte for each, which is not 0 if it ran
    handed: list[Handed]
    fatal: bytes | None  # the input that ended the worker
    answer: Any  # what its work returned


class Workers:
    def __init__(self, containment: Containment, engine_folder: str, namespace: dict[str, Any]) -> None:
        self.containment = containment
        self.namespace = namespace | {"exact_": MethodType(native.exact_copy, array("B", b"\0"))}
        self.signatures: set[int] = set()  # of the faults that need not be handed over again
        self.written = Inputs(
            f"{engine_folder}/written"
        )  # what the engine found worth keeping, in its last run
        self._folder, self._told = engine_folder, set[int]()
        self._checks_leaks = any(isinstance(watcher, leaks.Leaks) for watcher in watchers.active)

    def errors_of(self, harness: Harness, is_text: bool) -> Outcome:
        """Its answer has the name of each line's exception, with the test's own data."""

        def work() -> dict[int, str]:
            errors: dict[int, str] = {}

            def note(index: int, error: BaseException) -> None:
                errors[index] = type(error).__name__

            native.become_worker(
                function_of(harness, self.namespace, note, tells_all=True), is_text, False, False
            )
            native.call_with(harness.seed)
            return errors

        return self._in_fork(work, b"", self.signatures)

    def call(
        self,
        harness: Harness,
        is_text: bool,
        work: Callable[[Callable[[bytes], int]], Any],
        known: Collection[int] | None = None,
        known_edges: bytes | None = None,
    ) -> Outcome:
        """`work` gets a function that tries an input, and gives the depth of stack that it took."""

        def prepared() -> Any:
            native.become_worker(
                self._function([harness]), is_text, self._checks_leaks, known_edges is not None
            )
            return work(native.call_with)

        return self._in_fork(prepared, known_edges or b"", self.signatures if known is None else known)

    def traces(
        self, harness: Harness, is_text: bool, inputs: Sequence[bytes], seconds: float
    ) -> dict[bytes, Trace]:
        """Of as many as there is time for; of none if one is fatal."""

        def work() -> list[Any]:
            native.become_worker(self._function([harness]), is_text, False, False)
            end = monotonic() + seconds
            return [_trace(*native.trace_with(data)) for data in inputs if monotonic() < end]

        plain = self._in_fork(work, b"", self.signatures, seconds).answer or ()
        return dict(zip(inputs, map(Trace._make, plain), strict=False))

    def search(
        self,
        harnesses: Sequence[Harness],
        is_text: bool,
        corpus: Inputs,
        names: Sequence[str],
        options: Iterable[str],
        *,
        seconds: float,
        most_seconds: float,
        most_calls: int | None,
        known_edges: bytes | None = None,
        times_loading: int = 0,
        expects_deaths: bool = False,
    ) -> Outcome:
        """With `known_edges`, the inputs that go beyond those are handed over."""
        shutil.rmtree(self._folder, ignore_errors=True)
        for folder in (self.written.path, f"{self._folder}/features"):
            os.makedirs(folder)
        self.written = Inputs(self.written.path)

        def work() -> None:
            # The engine splits its list at commas, which a path may hold.
            home = f"/proc/self/fd/{os.open(corpus.path, os.O_RDONLY)}" if names else ""
            with open(listing := f"{self._folder}/inputs", "w") as stream:
                stream.write(",".join(f"{home}/{name}" for name in names))
            words = ["sanenv", *_ENGINE_OPTIONS, *options, *[f"-seed_inputs=@{listing}"] * bool(names)]
            words += [f"-artifact_prefix={self._folder}/", self.written.path]
            checks_leaks = self._checks_leaks and most_calls != 0
            native.become_worker(self._function(harnesses), is_text, checks_leaks, known_edges is not None)
            limits = _ENDLESS if most_calls is None else most_calls, seconds, most_seconds
            native.run_engine(
                list(map(os.fsencode, words)), len(names), *limits, times_loading, expects_deaths
            )

        return self._in_fork(work, known_edges or b"", self.signatures, most_seconds)

    @property
    def features(self) -> str:
        """A folder in which the engine, if asked to, names each input that it has kept."""
        return f"{self._folder}/features"

    def _function(self, harnesses: Sequence[Harness]) -> Callable[[Any], None]:
        functions = [function_of(_quicker(one), self.namespace, self._note_error) for one in harnesses]

        def call_each(data: Any) -> None:
            for function in functions:
                function(data)

        return call_each if len(functions) > 1 else functions[0]

    def _note_error(self, index: int, error: BaseException) -> None:
        if kind := fault_in(error):
            places = (
                re.findall(r"panicked at (\S+)", self.containment.output(4096)) if kind == "panic" else []
            )
            what = places[-1] if places else re.sub(r"0x\w+|\d+|'.*'|\".*\"", "", str(error))[:100]
            native.note_fault(f"{kind} {what}".encode("utf-8", "replace"))

    def _in_fork(
        self, work: Callable[[], Any], edges: bytes, known: Collection[int], seconds: float = 0
    ) -> Outcome:
        def contained(parent: Parent) -> None:
            self.containment.enter(parent)
            parent.tell([work()])

        native.expect_worker(edges, struct.pack(f"{len(known)}Q", *known))
        with Fork(contained) as fork:
            end = monotonic() + seconds + _PATIENCE
            while not (answer := fork.hear(_PULSE)) and fork.status is None and monotonic() < end:
                calls, edges = native.worker_so_far()
                journal.write(Pulse(calls=calls, edges=tuple(new := edges_in(edges) - self._told)))
                self._told |= new
            if answer:
                fork.hear(_PATIENCE)  # until it has saved its line counts
            status = OUT_OF_TIME if fork.status is None else fork.status
        self.containment.tidy()
        with suppress(FileNotFoundError):
            os.unlink(f"{process.config.logs}/python.{fork.pid}.log")
        calls, deaths, edges, handed, fatal = native.worker_ended(status)
        return Outcome(calls, deaths, edges, _unpacked(handed), fatal, answer and answer[0])


def _quicker(harness: Harness) -> Harness:
    return harness._replace(lines=tuple(line.replace(EXACT, f"exact_({DATA})") for line in harness.lines))


def edges_in(edges: bytes) -> set[int]:
    return {found.start() for found in re.finditer(b"[^\0]", edges)}


def _trace(edges: bytes, blocks: list[tuple[int, int]]) -> tuple[Any, ...]:
    made = dict.fromkeys(site for site, _ in reversed(blocks))
    lost = dict.fromkeys(site for site, is_lost in blocks if is_lost)
    return frozenset(edges_in(edges)), tuple(made), tuple(lost)


def _unpacked(packed: bytes) -> list[Handed]:
    """A wild write may have damaged it."""
    handed, start = [], 0
    while start + _HEAD.size <= len(packed):
        signature, reason, size = _HEAD.unpack_from(packed, start)
        start += _HEAD.size + size
        if 0 < reason <= GAINED and start <= len(packed):
            handed.append(Handed(reason, signature, packed[start - size : start]))
    return handed
