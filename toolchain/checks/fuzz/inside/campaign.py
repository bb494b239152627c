"""All that one job does for one target."""

from __future__ import annotations

import os
import resource
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from time import monotonic

from ....probe import journal
from ....probe.calls.native import native
from . import blame, sizes
from .corpus import CRASHES, INPUTS, LONGEST_INPUT, inputs_of, name_of
from .events import GAINED, HUNG, LEAKED, TOO_DEEP, FaultMet, HarnessLeft, LeakBlamed, Round
from .harnesses import Harness, Target
from .sharing import Standing
from .workers import Handed, Outcome, Workers, edges_in

_USUAL_LENGTH = 4096
_QUICK_GROWTH = "-len_control=1"  # each round starts again from the lengths in the corpus
_MOST_LEAKS = 40  # for one target in one job; the others would be more of the same
_MOST_SEEDS_TRACED = 20
_MOST_DEATHS = 200  # among the inputs that are there already
_TIMES_LOADING = 12  # how much longer than its start a round lasts, once each target has had one
_EXPLORING = 5  # one round in so many, once there is nothing else to gain
_SECONDS_TO_SHRINK, _SECONDS_TO_BLAME, _SECONDS_TO_MINIMISE = 3, 5, 60


class Campaign:
    def __init__(
        self, number: int, target: Target, standing: Standing, workers: Workers, corpus: str
    ) -> None:
        self.number, self.target, self.standing, self.workers = number, target, standing, workers
        self.inputs = inputs_of(corpus, target.folder, INPUTS)
        self.crashes = inputs_of(corpus, target.folder, CRASHES)
        self._minimised = len(self.inputs.sizes)
        self._ready: dict[int, Harness | None] = {}
        self._fatal: dict[int, set[str]] = {}  # by harness, the inputs that it cannot be given
        self._leaking: dict[int, dict[int, bytes]] = {}  # by harness and signature
        self._leaks = self._edges_when_stretched = self._edges_before = 0
        self._has_begun = False

    def try_earlier_crashes(self) -> None:
        if crashes := self.crashes.contents():
            for index in range(len(self.target.harnesses)):
                if self._prepared(index):
                    self._replay(index, crashes)

    def take_turn(self, index: int, seed: int, seconds: float, calls: int | None, end: float) -> None:
        if not self._prepared(index):
            return
        if not self._has_begun:
            self._has_begun = True
            for data in self.target.seeds:
                self.inputs.add(data)
        is_stale = len(self.standing.edges) == self._edges_before
        growth = 1.02 if is_stale else 1.25
        if self.standing.rounds and len(self.standing.edges) > self._edges_when_stretched * growth:
            self._stretch(index, seconds)
        self._edges_before = len(self.standing.edges)
        explores = is_stale and self.standing.rounds % _EXPLORING == _EXPLORING - 1
        self._search(index, seed, seconds / 2 if explores else seconds, calls, end, explores)
        if len(self.inputs.sizes) > 2 * self._minimised + 200:
            self.minimise()

    def minimise(self) -> None:
        """Keeps the shortest inputs that reach all that the corpus reaches, through any harness."""
        if not self._has_begun or len(self.inputs.refresh().sizes) <= self._minimised:
            return
        harnesses = [self._harness(index) for index in self.standing.idle_by_harness]
        names = self._loadable(self._fatal)
        options = f"-features_dir={self.workers.features}", "-reduce_inputs=0", f"-max_len={LONGEST_INPUT}"
        for _ in range(5 if harnesses and len(names) > 1 else 0):
            outcome = self.workers.search(
                harnesses,
                self.target.is_text,
                self.inputs,
                names,
                (*options, "-shuffle=0"),
                seconds=0,
                most_seconds=_SECONDS_TO_MINIMISE,
                most_calls=0,
            )
            if outcome.fatal is None:
                kept = set(os.listdir(self.workers.features))
                for name in set(names) - kept if kept and outcome.calls > len(names) else ():
                    self.inputs.remove(name)
                break
            names = [name for name in names if name != name_of(outcome.fatal)]  # which keeps it
        self._minimised = len(self.inputs.sizes)

    def blame_leaks(self) -> None:
        for index, leaking in list(self._leaking.items()):
            seeds = self.target.seeds[:_MOST_SEEDS_TRACED]
            near = [other for data in leaking.values() for other in blame.neighbours(data)]
            usual = [data for data in self.inputs.contents() if len(data) <= _USUAL_LENGTH]
            self._replay(index, list(dict.fromkeys([*seeds, *near, *usual])))  # which tells the fatal ones
            fatal = self._fatal.get(index, set())
            inputs = [
                one
                for one in dict.fromkeys([*leaking.values(), *seeds, *near, *usual])
                if name_of(one) not in fatal
            ]
            traces = self.workers.traces(self._harness(index), self.target.is_text, inputs, _SECONDS_TO_BLAME)
            for signature, data in leaking.items():
                leak = traces.get(data)
                if leak and (suspects := blame.suspects(leak, list(traces.values()))) is not None:
                    precedence = blame.precedence(leak, filter(None, map(traces.get, seeds)))
                    journal.write(
                        LeakBlamed(
                            signature=signature,
                            edges=tuple(leak.edges),
                            suspects=suspects,
                            precedence=precedence,
                        )
                    )

    def _loadable(self, harnesses: Iterable[int]) -> list[str]:
        fatal = {name for index in harnesses for name in self._fatal.get(index, ())}
        found = self.inputs.sizes
        return sorted(
            (name for name in found if found[name] and name not in fatal),
            key=lambda name: (found[name], name),
        )

    def _prepared(self, index: int) -> Harness | None:
        """Tried once with the test's own data."""
        if index not in self._ready:
            self._ready[index] = harness = self.target.harnesses[index]
            began = _clocks()
            outcome = self.workers.errors_of(harness, self.target.is_text)
            self._note(index, outcome, began, is_search=False)
            errors: dict[int, str] = outcome.answer or {}
            unmade = [name for at, name in errors.items() if at < harness.place and at not in harness.guarded]
            raised = errors.get(harness.place, "")
            if outcome.answer is None and not harness.plain_line:
                reason = "it did not survive the tests' own data"
            elif unmade or raised == "NameError":
                reason = "its objects could not be made outside the test"
            elif harness.plain_line and outcome.answer is not None and raised != harness.raised:
                reason = ""  # its twin passes what the test did
            else:
                useless = [at for at in harness.guessed if errors.get(at) == "TypeError"]
                self._ready[index] = harness.without(useless)
                return self._ready[index]
            self._ready[index] = None
            self._leave(index, reason)
        return self._ready[index]

    def _harness(self, index: int) -> Harness:
        return self._ready.get(index) or self.target.harnesses[index]

    def _leave(self, index: int, reason: str) -> None:
        journal.write(HarnessLeft(target=self.number, harness=index, reason=reason))

    def _search(
        self, index: int, seed: int, seconds: float, calls: int | None, end: float, explores: bool
    ) -> None:
        # A few long seeds would slow every round down, so they wait for those that explore.
        usual = sorted(map(len, self.target.seeds))[len(self.target.seeds) // 2]
        longest = LONGEST_INPUT if explores else min(max(_USUAL_LENGTH, 2 * usual), LONGEST_INPUT)
        options = [f"-seed={seed}", f"-max_len={longest}"]
        # Both fill a corpus with inputs that slow it down, so only those with new edges are kept.
        options += ["-use_value_profile=1", "-len_control=0"] if explores else [_QUICK_GROWTH]
        options += ["-entropic_scale_per_exec_time=1"] * (
            calls is None
        )  # quick inputs first, if time is what counts
        self.inputs.refresh()
        names = [name for name in self._loadable([index]) if self.inputs.sizes[name] <= longest]
        began = _clocks()
        try:
            outcome = self.workers.search(
                [self._harness(index)],
                self.target.is_text,
                self.inputs,
                names,
                options,
                seconds=seconds,
                most_seconds=max(end - monotonic(), 1),
                known_edges=_as_map(self.standing.edges) if explores else None,
                most_calls=calls,
                times_loading=_TIMES_LOADING if self.standing.rounds and not explores else 0,
                expects_deaths=index in self._fatal,
            )
        finally:
            for data in () if explores else self.workers.written.refresh().contents():
                self.inputs.add(data)
        self._note(index, outcome, began)
        if outcome.fatal == b"":  # which the engine always begins with
            self._leave(index, "it did not survive an empty input")
        elif outcome.fatal is not None:
            self._fatal.setdefault(index, set()).add(name := name_of(outcome.fatal))
            if name in names:  # others that it was to load may be fatal too
                rest = map(self.inputs.read, names)
                self._replay(index, [data for data in rest if data and data != outcome.fatal])
        elif outcome.calls <= len(names) + 1 and monotonic() < end:
            self._leave(index, "the engine saw no native code of the project run in it")

    def _replay(self, index: int, inputs: Sequence[bytes]) -> None:
        for _ in range(_MOST_DEATHS):
            began = _clocks()
            outcome = self.workers.call(
                self._harness(index), self.target.is_text, partial(_call_each, inputs)
            )
            self._note(index, outcome, began, is_search=False)
            if outcome.fatal is None:
                return
            self._fatal.setdefault(index, set()).add(name_of(outcome.fatal))
            inputs = inputs[outcome.calls :]

    def _stretch(self, index: int, seconds: float) -> None:
        self._edges_when_stretched, began = len(self.standing.edges), _clocks()
        fatal = self._fatal.get(index, set())
        inputs = [
            data for data in (*self.target.seeds[:2], *self.inputs.contents()) if name_of(data) not in fatal
        ]
        outcome = self.workers.call(
            self._harness(index),
            self.target.is_text,
            lambda call: sizes.stretch(inputs, call, max(seconds, 0.25)),
            known_edges=_as_map(self.standing.edges),
        )
        # Such as a long number, which the search can go on from. The longest would only slow it down.
        kept = [one for one in outcome.handed if one.reason != GAINED or len(one.data) <= _USUAL_LENGTH]
        outcome = outcome._replace(handed=kept)
        self._note(index, outcome, began, is_search=False)

    def _note(
        self, index: int, outcome: Outcome, began: tuple[float, float], *, is_search: bool = True
    ) -> None:
        seconds, cpu_seconds = (now - then for now, then in zip(_clocks(), began, strict=True))
        edges = edges_in(outcome.edges) - self.standing.edges
        journal.write(
            Round(
                target=self.number,
                harness=index,
                seconds=seconds,
                cpu_seconds=cpu_seconds,
                calls=outcome.calls,
                deaths=outcome.deaths,
                edges=tuple(sorted(edges)),
                is_search=is_search,
            )
        )
        for same in _by_input(outcome.handed):
            if same[0].reason == GAINED:
                self.inputs.add(same[0].data)
            else:
                self._note_fault(index, same)

    def _note_fault(self, index: int, same: list[Handed]) -> None:
        reason, _, data = same[0]
        signatures = tuple(one.signature for one in same)
        self.workers.signatures.update(signatures)
        self._leaks += reason == LEAKED
        if reason == LEAKED and self._leaks > _MOST_LEAKS:
            return
        harness, stored = self._harness(index), ""
        if reason != HUNG:
            is_new = name_of(data) not in self.crashes.sizes
            stored = self.crashes.add(data)  # first, in case the run is interrupted
            # How much it takes to exhaust the stack differs from build to build.
            if is_new and reason != TOO_DEEP:
                short = sizes.shrunk(
                    data, partial(self._first_failing, harness, signatures[0]), _SECONDS_TO_SHRINK
                )
                if short != data:
                    stored = self.crashes.add(short)
                    self.crashes.remove(name_of(data))
                data = short
        if reason == LEAKED:
            self._leaking.setdefault(index, {})[signatures[0]] = data
        journal.write(
            FaultMet(
                target=self.number,
                harness=index,
                reason=reason,
                signatures=signatures,
                data="" if reason == HUNG else data.hex(),
                lines=harness.lines,
                place=harness.place,
                stored=stored,
            )
        )

    def _first_failing(self, harness: Harness, signature: int, inputs: Iterator[bytes]) -> tuple[int, bool]:
        def work(call: Callable[[bytes], int]) -> None:
            end = monotonic() + _SECONDS_TO_SHRINK
            for data in inputs:
                call(data)
                if native.has_met(signature) or monotonic() > end:
                    return

        outcome = self.workers.call(harness, self.target.is_text, work, known=())
        return outcome.calls, any(one.signature == signature for one in outcome.handed)


def _by_input(handed: list[Handed]) -> Iterator[list[Handed]]:
    """The blocks that one input leaks are one fault."""
    leaks: dict[bytes, list[Handed]] = {}
    for one in handed:
        if one.reason == LEAKED:
            leaks.setdefault(one.data, []).append(one)
        else:
            yield [one]
    yield from leaks.values()


def _call_each(inputs: Sequence[bytes], call: Callable[[bytes], int]) -> None:
    for data in inputs:
        call(data)


def _as_map(edges: set[int]) -> bytes:
    found = bytearray(max(edges, default=0) + 1)
    for edge in edges:
        found[edge] = 0xFF
    return bytes(found)


def _clocks() -> tuple[float, float]:
    """The wall's, and the CPU time of this process and its forks."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return monotonic(), sum(usage.ru_utime + usage.ru_stime for usage in usages)
