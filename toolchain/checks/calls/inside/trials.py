"""Runs lists of statements in contained forks, many to a fork, and says what each led to."""

from __future__ import annotations

import builtins
import gc
import marshal
import mmap
import os
import re
import sys
from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import islice
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ....probe import _native, process, watchers
from ....probe.always import leaks
from ....probe.calls.native import native
from ....probe.calls.source import is_atom, literal
from ....probe.protocol import HANG_SIGNAL
from ....probe.trials.containment import OUT_OF_MEMORY, OUT_OF_TIME, Containment
from ....probe.trials.forks import Fork, Parent
from . import symptoms
from .errors import fault_in
from .symptoms import Seen, Symptom

HOLE = "_filling()"
NOTES = "_notes"  # a list that statements may add to

_BATCH = 1500
_NAP, _NAPS = 0.15, 3  # a trial that sleeps through so many is blocked
_LONGEST_WAIT = 300  # seconds, for whatever else keeps a fork from getting on
_MOST_COMPILED = 5000
_REFUSALS = ("bad_alloc", "bad_array_new_length", "memory allocation of ")
_STANDS_ALONE = re.compile(rf"(?:[(\[{{=]|[,:=] |return ){re.escape(HOLE)}(?:[)\]}},:]|$)", re.MULTILINE)
_main = sys.modules["__main__"]


class Line(NamedTuple):
    """A statement. Compiling costs more than running, so many lines share a text and differ in what fills its hole."""

    text: str
    callable: str = ""
    filling: str | bytes = ""  # an expression, a statement where the hole is one, or a marshalled literal

    @property
    def filled(self) -> str:
        return self.filling if isinstance(self.filling, str) else literal(marshal.loads(self.filling))

    @property
    def source(self) -> str:
        if not self.filling:
            return self.text
        if indent := re.search(rf"^( *){re.escape(HOLE)}$", self.text, re.MULTILINE):
            return self.text.replace(HOLE, self.filled.replace("\n", f"\n{indent[1]}"))
        is_bare = is_atom(self.filled) or _STANDS_ALONE.search(self.text)
        return self.text.replace(HOLE, self.filled if is_bare else f"({self.filled})")


class Trial(NamedTuple):
    lines: tuple[Line, ...]
    at: int = 0  # the line that was varied
    callable: str = ""
    varied: str = ""  # in words, with {} for that line's filling
    test: str = ""
    cause: str = ""  # trials that go wrong in like ways, and share this, show one fault
    key: Hashable = None  # for the check's own use


class Outcome:
    def __init__(self) -> None:
        self.ending = "ended"  # or died, hung, or refused: it died for want of memory
        self.seen: list[Seen] = []
        self.raised: dict[int, str] = {}  # by line, the names of ordinary exceptions
        self.notes: list[Any] = []
        self.line = 0  # at which it died; past the last, as its objects were let go

    @property
    def symptoms(self) -> list[Symptom]:
        return [one.symptom for one in self.seen]

    @property
    def is_sound(self) -> bool:
        """A leak or undefined behaviour does not stand in the way of what follows."""
        return self.ending == "ended" and all(one.kind in ("leak", "undefined") for one in self.symptoms)


class Runner:
    def __init__(self, containment: Containment, namespace: dict[str, Any]) -> None:
        self.containment, self.namespace = containment, namespace
        self.seconds = 0.4  # of CPU, for a trial
        self.doubts_refusals = False  # whether a death after a trial's own limit on memory is a symptom
        self.preloads = False  # for the tests' own calls only, since it imports outside the containment
        self._preloaded: set[str] = set()
        self.count = 0  # of trials
        self.lapse = ""  # why a leak check could not be made
        self.is_wanted: Callable[[Trial], bool] = lambda trial: True  # asked again in the fork
        self._sees_leaks = any(isinstance(watcher, leaks.Leaks) for watcher in watchers.active)
        self._compiled: dict[str, bytes] = {}
        # The fork's own account: its trial and line, after which trials the heap had grown, and how many it ran.
        self._shared = memoryview(mmap.mmap(-1, 4 * (_BATCH + 3))).cast("i")
        native.note_system_errors()
        os.environ["RUST_BACKTRACE"] = "0"  # one takes longer than a trial may

    def run(
        self, trials: Iterable[Trial], *, tells_all: bool = False, checks_leaks: bool = True
    ) -> Iterator[tuple[Trial, Outcome]]:
        """Those that went wrong, or all. A trial's leaks may come later, in an outcome of their own."""
        waiting, unchecked = filter(lambda trial: self.is_wanted(trial), trials), list[Trial]()
        while batch := list(islice(waiting, _BATCH)):
            if len(self._compiled) > _MOST_COMPILED:
                self._compiled.clear()
            self._compile(batch)
            while batch:
                outcomes, done = self._in_one_fork(batch, tells_all, checks_leaks, False)
                self.count += self._shared[-1]
                if checks_leaks and done - 1 in outcomes and outcomes[done - 1].ending != "ended":
                    unchecked += [batch[index] for index in range(done - 1) if self._shared[index + 2]]
                yield from ((batch[index], outcome) for index, outcome in sorted(outcomes.items()))
                batch = batch[done:]
            if len(unchecked) >= _BATCH:
                yield from self._leaks_of(unchecked)
        yield from self._leaks_of(unchecked)

    def alone(self, trial: Trial, *, checks_leaks: bool) -> Outcome:
        """As a script, in a fork of its own."""
        self._compile([trial])
        return self._in_one_fork([trial], True, checks_leaks, True, is_shrinking=True)[0][0]

    def first(
        self,
        trials: Sequence[Trial],
        shows: Callable[[Outcome], bool],
        *,
        checks_leaks: bool = False,
        as_script: bool = True,
    ) -> tuple[int, Outcome] | None:
        """The first whose outcome is the wanted one. In a script, each constant lives to the end."""
        self._compile(trials)
        start = 0
        while start < len(trials):
            outcomes, done = self._in_one_fork(
                trials[start:], True, checks_leaks, as_script, is_shrinking=True
            )
            for index, outcome in sorted(outcomes.items()):
                if shows(outcome):
                    return start + index, outcome
            start += done
        return None

    def _leaks_of(self, trials: list[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        """A death took them with it."""
        while trials and self._sees_leaks:
            self._compile(trials[:_BATCH])
            outcomes, done = self._in_one_fork(trials[:_BATCH], False, True, False)
            if done - 1 in outcomes and outcomes[done - 1].ending != "ended":  # from what came before it
                del trials[done - 1]
                continue
            for index, outcome in sorted(outcomes.items()):
                outcome.seen = [one for one in outcome.seen if one.symptom.kind == "leak"]
                outcome.ending = "leaked"
                if outcome.seen:
                    yield trials[index], outcome
            del trials[:done]
        trials.clear()

    def _compile(self, trials: Sequence[Trial]) -> None:
        """Kept marshalled, so that each run gets constants of its own, which it can free or leak."""
        for line in {line for trial in trials for line in trial.lines}:
            for text in (line.text, line.filling):
                if text and isinstance(text, str) and text not in self._compiled:
                    self._compiled[text] = marshal.dumps(
                        _code_of(text, may_be_expression=text is not line.text)
                    )

    def _in_one_fork(
        self,
        trials: Sequence[Trial],
        tells_all: bool,
        checks_leaks: bool,
        as_script: bool,
        is_shrinking: bool = False,
    ) -> tuple[dict[int, Outcome], int]:
        """With the number of trials that had their turn."""
        self._shared[0], self._shared[-1] = -1, 0
        outcomes: dict[int, Outcome] = {}
        log_end, is_finished, starved, imported = 0, False, set(), []
        with Fork(
            partial(
                self._serve, trials, tells_all, checks_leaks and self._sees_leaks, as_script, is_shrinking
            )
        ) as fork:
            for tag, *fields in self._messages(fork):
                if tag == "trial":
                    index, raised, notes, fault, log_start, log_end = fields
                    outcome = outcomes[index] = Outcome()
                    outcome.raised, outcome.notes = raised, notes
                    log = fork.log(log_start, log_end) if log_end > log_start else ""
                    outcome.seen = symptoms.reported(log)
                    if symptoms.was_refused_memory(log):
                        starved.add(index)
                        continue
                    outcome.seen += [Seen(Symptom(*fault))] if fault else []
                elif tag == "raised":
                    outcomes.setdefault(fields[0], Outcome()).raised = fields[1]
                elif tag == "leak" and fields[0] not in starved:
                    outcomes.setdefault(fields[0], Outcome()).seen.append(Seen(Symptom(*fields[1])))
                elif tag == "imports":
                    imported.append(fields[0])
                elif tag == "finished":
                    is_finished, self.lapse = True, self.lapse or fields[0]
            status = fork.status
        index = self._shared[0]
        if index < 0:
            raise RuntimeError(f"a fork ended before its first trial: {self.containment.output(500)}")
        if not is_finished:
            last = outcomes.setdefault(index, Outcome())
            last.line = self._shared[1]
            log, output = fork.log(log_end), self.containment.output(500)
            is_refused = symptoms.was_refused_memory(log) or any(word in output for word in _REFUSALS)
            last.ending = (
                "hung"
                if status in (None, OUT_OF_TIME, OUT_OF_MEMORY)
                else "refused"
                if is_refused
                else "died"
            )
            last.seen += [
                one for one in symptoms.reported(log) if not is_refused or one.symptom.kind == "undefined"
            ]
            last.seen += symptoms.starved(log) * self.doubts_refusals
        for name in (fork.log_path, f"{process.config.logs}/runtime.{fork.pid}"):
            with suppress(FileNotFoundError):
                os.unlink(name)
        self.containment.tidy()
        if not is_finished and outcomes[index].ending == "hung" and self._preload(imported):
            return self._in_one_fork(trials, tells_all, checks_leaks, as_script, is_shrinking)
        return outcomes, index + 1

    def _preload(self, names: list[str]) -> bool:
        """Native code may import a module on its first call, and that can take longer than a trial may."""
        new = [name for name in names if name not in self._preloaded]
        self._preloaded.update(new)
        for name in new:
            with suppress(Exception):
                import_module(name)
        gc.freeze()
        return bool(new)

    def _messages(self, fork: Fork) -> Iterator[tuple[Any, ...]]:
        """Until the fork ends, or blocks. A busy machine makes it wait too, but not sleep."""
        naps, waits, place = 0, 0, (-1, -1)
        while naps < _NAPS and waits * _NAP < _LONGEST_WAIT:
            if (message := fork.hear(_NAP)) is not None:
                yield message
            elif fork.status is not None:
                return
            before, place = place, (self._shared[0], self._shared[1])
            waits = waits + 1 if message is None and place == before else 0
            is_stuck = waits and place[1] >= 0 and fork.is_asleep()
            naps = naps + 1 if is_stuck else 0

    def _serve(
        self,
        trials: Sequence[Trial],
        tells_all: bool,
        checks_leaks: bool,
        as_script: bool,
        is_shrinking: bool,
        parent: Parent,
    ) -> None:
        self._shared[1] = -1
        self.containment.enter(parent)
        _native.take_row(process.birth(), HANG_SIGNAL)
        gc.freeze()  # or each collection would go through the parent's objects, and copy their pages
        if self.preloads:
            tell = SimpleNamespace(find_spec=lambda name, *_: parent.tell(("imports", name)))
            sys.meta_path.insert(0, tell)
        sys.unraisablehook = lambda unraisable: None
        module = sys.modules["__main__"] = ModuleType("__main__")  # where pickle looks for a trial's classes
        space, contexts, log_size, has_grown = vars(module), [], 0, False
        space.update(self.namespace, __builtins__=builtins)
        for index, trial in enumerate(trials):
            contexts.append(_native.new_context())
            _native.enter(contexts[-1], False)
            self._shared[0], self._shared[index + 2] = index, False
            if not (is_shrinking or self.is_wanted(trial)):
                continue
            self._shared[-1] += 1
            self.containment.allow(self.seconds)
            native.mark_heap()
            answer = self._execute(trial, space, as_script, tells_all, parent if is_shrinking else None)
            if native.heap_has_grown():
                gc.collect()
            self._shared[index + 2] = grew = native.heap_has_grown()
            has_grown |= grew
            log_start, log_size = log_size, _native.append_log(b"")
            if answer or log_size > log_start:
                parent.tell(("trial", index, *(answer or ({}, [], None)), log_start, log_size))
            del answer
        self._shared[1] = -1
        self.containment.allow(0)
        lapse = leaks.check_now(unfreezes=False) if checks_leaks and (has_grown or is_shrinking) else ""
        found = symptoms.leaked(_native.read_log(log_size).decode("utf-8", "replace"))
        for index, symptom in sorted({(bisect(contexts, context) - 1, one) for context, one in found}):
            if index >= 0:
                parent.tell(("leak", index, tuple(symptom)))
        parent.tell(("finished", lapse))

    def _execute(
        self, trial: Trial, space: dict[str, Any], as_script: bool, tells_all: bool, parent: Parent | None
    ) -> tuple[Any, ...] | None:
        raised, kept, fault = {}, [], None
        size = len(space)
        notes = space[NOTES] = []
        for number, line in enumerate(trial.lines):
            self._shared[1] = number
            code = marshal.loads(self._compiled[line.text])
            if line.filling:
                space["_filling"] = partial(self._fill, line.filling, space)
            if as_script:
                kept.append(code)
            if tells_all:
                notes.append(number)
            try:
                native.run_code(code, space)
            except BaseException as error:
                if kind := fault_in(error):
                    fault = tuple(symptoms.raised(kind, error, line.callable, self.containment.output(4096)))
                    break
                raised[number] = type(error).__name__
                if parent:  # a death may follow
                    parent.tell(("raised", self._shared[0], raised))
            del code
        told, self._shared[1] = list(notes), len(trial.lines)
        native.forget_names(space, size)
        return (raised, told, fault) if tells_all or fault else None

    def _fill(self, filling: str | bytes, space: dict[str, Any]) -> Any:
        if isinstance(filling, bytes):
            return marshal.loads(filling)
        return eval(marshal.loads(self._compiled[filling]), space)


def _code_of(text: str, *, may_be_expression: bool) -> CodeType:
    for mode in ("eval", "exec")[not may_be_expression :]:
        with suppress(SyntaxError):
            return compile(text, "<trial>", mode)
    return compile("raise SyntaxError", "<trial>", "exec")  # as for a module whose name is a keyword
