"""What the pairs' reports were, and which few of those pairs become scripts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from toolchain.checks.races import blame
from toolchain.checks.races.inside.events import OVERLAP, RELEASED, Answer
from toolchain.checks.races.pairing import OBJECT, Pair
from toolchain.findings.logs.parse import parse_text
from toolchain.findings.model import Report
from toolchain.record.model import Record
from toolchain.record.reading import frame_context, symbolized

_SCRIPTS_EACH = 5  # for one class, or for one function's other races
_DECLARED = "two threads, on free-threaded Python"
_REAL_TODAY = "only two threads, on any Python: the code releases the GIL, so this race is real today"
_NOT_PORTED = "running without the GIL, which the module still asks for: this is a race that it would have"


class Sighting(NamedTuple):
    pair: Pair
    report: Report  # only the project's frames have names

    @property
    def functions(self) -> tuple[str, ...]:
        """The project's innermost on each side."""
        stacks = blame.sides(self.report) or self.report.stacks[:1]
        own = ([frame for frame in stack.frames if frame.origin == "project"] for stack in stacks)
        return tuple(sorted({frames[0].function or "" for frames in own if frames}))

    @property
    def is_own_race(self) -> bool:
        return blame.is_race(self.report) and not blame.excuse(self.report)

    @property
    def is_of_object(self) -> bool:
        return self.pair.shares == OBJECT and "variable" not in self.report.details


def sightings(pairs: Sequence[Pair], answers: Sequence[Answer], plain: Record) -> list[Sighting]:
    """A crash counts only if it took an overlap."""
    context = frame_context({module.path for module in plain.modules if module.is_own}, plain.description)
    found = [
        (pair, report)
        for pair, answer in zip(pairs, answers, strict=True)
        if answer.log.strip()
        for report in parse_text(answer.log, context).reports
        if not blame.is_crash(report) or answer.ending == "died-overlapping"
    ]
    named = symbolized([report for _, report in found], context, plain.description)
    return [Sighting(pair, report) for (pair, _), report in zip(found, named, strict=True)]


def chosen(seen: Iterable[Sighting]) -> list[Sighting]:
    """For each cause, the plainest pairs that race in different functions."""

    def plainness(one: Sighting) -> tuple[object, ...]:
        trial = one.pair.trial
        order = 0 if trial.mode == RELEASED else 2 if trial.mode == OVERLAP else 1
        size = sum(map(len, (*trial.setup, trial.first, trial.second)))
        return not one.is_own_race, order, len(set(trial.callables)), len(one.functions), size

    taken: dict[object, Sighting] = {}
    counts: Counter[object] = Counter()
    for one in sorted(seen, key=plainness):
        cause = one.pair.cause if one.is_of_object else (one.pair.shares == "argument", one.functions[:1])
        key = cause, one.functions, one.report.kind
        if key not in taken and counts[cause] < _SCRIPTS_EACH:
            taken[key] = one
            counts[cause] += 1
    return list(taken.values())


def needs_no_gil(one: Sighting, asking_for_gil: Collection[str]) -> bool:
    """Whether it can happen only once a module gives up the GIL that it asks for."""
    modules = {
        frame.module for stack in one.report.stacks for frame in stack.frames if frame.origin == "project"
    }
    return one.pair.trial.mode != RELEASED and not modules.isdisjoint(asking_for_gil)


def rating(one: Sighting, asking_for_gil: Collection[str]) -> dict[str, str]:
    if needs_no_gil(one, asking_for_gil):
        return {"severity": "low", "takes": _NOT_PORTED}
    names = (name.rpartition(".")[2] for name in one.pair.trial.callables)
    if any(name.startswith("_") and not name.endswith("__") for name in names):
        return {"severity": "low", "takes": "two threads, and a call of a private name"}
    takes = _REAL_TODAY if one.pair.trial.mode == RELEASED else _DECLARED
    return {"severity": "medium" if "lock-order" in one.report.kind else "high", "takes": takes}


def is_real_today(report: Report) -> bool:
    return report.details.get("takes") == _REAL_TODAY
