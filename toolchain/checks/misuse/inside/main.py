"""The pass: replays each recorded call, then varies those that did no harm."""

from __future__ import annotations

import gc
import marshal
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from ....probe import journal, process
from ....probe.calls.model import Call, Callable, Recording, load
from ....probe.calls.source import imports, statements
from ....probe.trials.containment import Containment
from ...calls.inside.events import INPUT
from ...calls.inside.trials import Outcome, Runner, Trial
from . import guesses, objects, reentry, values
from .events import RECORDING, Explored, Progress
from .suspects import AS_TESTED, Suspects
from .uses import Uses, line, lines, trial

NO_OBJECT = "no object of its class could be made"
DIES_UNVARIED = "goes wrong even as the tests call it"
_ALWAYS_IMPORTED = ("array", "copy", "gc", "io", "itertools", "pickle")
_ROUNDS_OF_GUESSES = 3  # a guessed constructor gives an object, whose methods may give another


class Exploration:
    def __init__(self, recording: Recording, runner: Runner) -> None:
        self.recording, self.runner = recording, runner
        self.uses, self.suspects = Uses(recording), Suspects(runner, recording)
        self.tried: set[str] = set()
        self.spared = frozenset(recording.spared)
        job, jobs = process.job
        self.wanted = [one for one in recording.callables.values() if one.name not in recording.spared]
        self.callables = self.wanted[job::jobs]
        self.classes = [
            kind for name, kind in recording.classes.items() if any(one.owner == name for one in self.wanted)
        ][job::jobs]

    def run(self) -> None:
        self.runner.preloads = True
        self._replay()
        self.runner.preloads = False
        self._guess()
        for name in self.suspects.left:
            self.uses.forget(name)
        allowed = self._allowed_settings()
        spied = [
            pair
            for pair in self.runner.run(self._each(reentry.spies), tells_all=True, checks_leaks=False)
            if pair[1].notes
        ]
        for one, outcome in self.runner.run(self._variations(allowed, spied)):
            self.suspects.consider(one, outcome)
        deep = [
            one.key
            for one, outcome in self._all(self._each(values.circular))
            if _noticed_circle(one, outcome)
        ]
        self.runner.seconds *= 10
        for one, outcome in self.runner.run(deep, checks_leaks=False):  # type: ignore[arg-type]
            self.suspects.consider(one, outcome)

    def _all(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Outcome]]:
        for one, outcome in self.runner.run(trials, tells_all=True):
            if self._is_near_change(one):
                self.suspects.consider(one, outcome)
            if outcome.ending != "leaked":
                yield one, outcome

    def _each(self, family: Any) -> Iterator[Trial]:
        return (each for one in self.callables for each in family(self.uses, one))

    def _replay(self) -> None:
        """Every job needs every call, to put between others. One that goes wrong gets a second try, cut short."""
        calls = [call for one in self.recording.callables.values() for call in one.calls]
        sound: list[Call] = []
        for _ in range(2):
            trials = (
                trial(
                    call,
                    lines(call.before),
                    line(call.step),
                    lines(call.after),
                    AS_TESTED[call.is_exact],
                    key=call,
                )
                for call in calls
            )
            replayed: list[tuple[Any, Outcome]] = [(one.key, outcome) for one, outcome in self._all(trials)]
            sound += [
                call
                for call, outcome in replayed
                if outcome.is_sound and outcome.raised.get(len(call.before)) != "NameError"
            ]
            calls = [
                call._replace(after=()) for call, outcome in replayed if not outcome.is_sound and call.after
            ]
            self.tried.update(call.step.callable for call, _ in replayed)
        for call in sound:
            self.uses.add(call)

    def _guess(self) -> None:
        waiting = [one for one in self.wanted if not one.calls]
        for _ in range(_ROUNDS_OF_GUESSES):
            tried: defaultdict[str, list[tuple[Any, Outcome]]] = defaultdict(list)
            trials = (each for one in waiting for each in guesses.guesses(self.uses, one))
            for one, outcome in self._all(trials):
                tried[one.callable].append((one.key, outcome))
            for outcomes in tried.values():
                for call in guesses.best(self.uses, outcomes):
                    self.uses.add(call)
            self.tried.update(tried)
            waiting = [one for one in waiting if one.name not in tried]

    def _allowed_settings(self) -> dict[str, list[Trial]]:
        allowed = defaultdict(list)
        for one, outcome in self._all(
            each for kind in self.classes for each in objects.settings(self.uses, kind)
        ):
            if outcome.is_sound and one.at not in outcome.raised:
                allowed[one.key[0]].append(one)  # type: ignore[index]
        return allowed

    def _variations(
        self, allowed: dict[str, list[Trial]], spied: list[tuple[Trial, Outcome]]
    ) -> Iterator[Trial]:
        turns: Counter[object] = Counter()
        families = [
            *(values.awkward(self.uses, one) for one in self.callables),
            *(
                filter(self._is_near_change, objects.misused(self.uses, kind, allowed.get(kind.name, [])))
                for kind in self.classes
            ),
            *(reentry.meddling(self.uses, probe, outcome, turns) for probe, outcome in spied),
        ]
        told = 0.0
        for index, family in enumerate(families):
            first = len(self.callables) + len(self.classes)
            fraction = 0.1 + 0.6 * min(index / first, 1) + 0.3 * max(index - first, 0) / len(families)
            if fraction > told + 0.02:
                journal.write(Progress(fraction=(told := fraction), calls=self.runner.count))
            yield from family

    def _is_near_change(self, one: Trial) -> bool:
        return (
            any(line.callable and line.callable not in self.spared for line in one.lines) or not self.spared
        )

    def left(self) -> dict[str, str]:
        def reason(one: Callable) -> str:
            if one.name not in self.tried:
                return NO_OBJECT
            return DIES_UNVARIED if one.calls and not self.uses.calls.get(one.name) else ""

        return {one.name: why for one in self.wanted if (why := reason(one))} | self.suspects.left


def _noticed_circle(one: Trial, outcome: Outcome) -> bool:
    """Then it may look only for circles, and not at the depth."""
    return outcome.is_sound and outcome.raised.get(one.at, "TypeError") not in ("TypeError", "RecursionError")


def _namespace(recording: Recording) -> dict[str, Any]:
    texts = (text for one in recording.callables.values() for call in one.calls for text in statements(call))
    namespace: dict[str, Any] = {reentry.SPY: reentry.spy}
    for name in (*_ALWAYS_IMPORTED, *recording.modules, *imports(texts, ())):
        with suppress(ImportError):  # its calls will raise NameError, and be left
            import_module(name)
            namespace[name.partition(".")[0]] = import_module(name.partition(".")[0])
    return namespace


def main() -> None:
    with open(f"{process.folder}/{INPUT}", "rb") as stream:
        orders = marshal.loads(stream.read())
    process.leave_checks_to_forks()
    containment = Containment(is_optional=orders["uncontained"], megabytes=1024)
    if not containment.prove():
        return
    recording = load(f"{process.folder}/{RECORDING}")
    runner = Runner(containment, _namespace(recording))
    runner.doubts_refusals = True
    gc.collect()
    gc.freeze()
    exploration = Exploration(recording, runner)
    exploration.run()
    for suspect in exploration.suspects.found():
        journal.write(suspect)
    left, unsteady = exploration.left(), tuple(sorted(exploration.suspects.unsteady.values()))
    journal.write(
        Explored(
            calls=runner.count,
            tried=tuple(sorted(exploration.tried)),
            left=left,
            unsteady=unsteady,
            exits=tuple(sorted(exploration.suspects.exits)),
            lapse=runner.lapse,
        )
    )
