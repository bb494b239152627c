"""For `reproduce`: finds the trials that go wrong as a known finding does, and shrinks each to a script."""

from __future__ import annotations

import gc
import marshal
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from ....probe import journal, process
from ....probe.calls.source import imports, script
from ....probe.trials.containment import Containment
from .events import INPUT, Reduced
from .shrinking import shrink
from .symptoms import Symptom
from .trials import Line, Outcome, Runner, Trial

_MOST_SYMPTOMS, _TRIALS_OF_A_SYMPTOM = 8, 3
_SECONDS = 10  # of CPU, for a trial


class _Apart(Runner):
    """A module may keep state. Then a candidate that lacks a needed call would live off the one before it."""

    def first(self, trials: Sequence[Trial], *args: Any, **options: Any) -> tuple[int, Outcome] | None:
        for index, trial in enumerate(trials):
            if found := super().first([trial], *args, **options):
                return index, found[1]
        return None


def main() -> None:
    with open(f"{process.folder}/{INPUT}", "rb") as stream:
        orders = marshal.loads(stream.read())
    process.leave_checks_to_forks()
    containment = Containment(is_optional=orders["uncontained"], megabytes=4096)
    if not containment.prove():
        return
    trials, unvaried = ([_trial(*one) for one in orders[name]] for name in ("trials", "unvaried"))
    texts = {line.text for trial in trials for line in trial.lines}
    runner = _Apart(containment, _namespace(imports(texts, orders["modules"])))
    runner.seconds = _SECONDS
    gc.collect()
    gc.freeze()
    for symptom, showing in _suspects(runner, trials, unvaried, orders["sort"], orders["places"]):
        shrunk = next(filter(None, (shrink(runner, trial, symptom) for trial in showing)), None)
        if shrunk:
            *first, last = (line.text for line in shrunk.lines)
            lines = [*first, re.sub(r"^\w+ = ", "", last)]
            called = [line.callable for line in shrunk.lines if line.callable]
            journal.write(
                Reduced(
                    script=script(lines, orders["modules"], shrunk.raising), callable="".join(called[-1:])
                )
            )


def _trial(lines: list[tuple[str, str]], at: int) -> Trial:
    return Trial(tuple(Line(*line) for line in lines), at)


def _namespace(modules: list[str]) -> dict[str, Any]:
    namespace = {}
    for name in modules:
        with suppress(ImportError):
            import_module(name)
            namespace[name.partition(".")[0]] = import_module(name.partition(".")[0])
    return namespace


def _suspects(
    runner: Runner, trials: list[Trial], unvaried: list[Trial], sort: str, places: list[str]
) -> list[tuple[Symptom, list[Trial]]]:
    """There are no symbols here, so several may fit. `places` are the finding's own, where those are known."""

    def fits(symptom: Symptom) -> bool:
        return sort in ("", symptom.kind if symptom.kind in ("leak", "undefined") else "fault")

    checks_leaks = sort in ("", "leak")
    outcomes = runner.run(unvaried, checks_leaks=checks_leaks)
    usual = {symptom for _, outcome in outcomes for symptom in outcome.symptoms if symptom.places}
    showing: dict[Symptom, list[Trial]] = {}
    for trial, outcome in runner.run(trials, checks_leaks=checks_leaks):
        for symptom in filter(fits, outcome.symptoms):
            if symptom not in usual:
                showing.setdefault(symptom, []).append(trial)
        there = [one for one in showing if set(one.places[:1]) & set(places)]
        if outcome.ending == "died" and sum(len(showing[one]) for one in there) >= _TRIALS_OF_A_SYMPTOM:
            break  # each death costs a fork
    chosen = [one for one in showing if set(one.places) & set(places)][:_TRIALS_OF_A_SYMPTOM]
    return [(symptom, _in_turn(showing[symptom])) for symptom in chosen or list(showing)[:_MOST_SYMPTOMS]]


def _in_turn(trials: list[Trial]) -> list[Trial]:
    """Recorded calls shrink further than a test's text. Short ones may have lived off what ran before them."""
    recorded = sorted((one for one in trials if any(line.callable for line in one.lines)), key=_length)
    texts = [one for one in trials if not any(line.callable for line in one.lines)]
    return [*recorded[:-1][:_TRIALS_OF_A_SYMPTOM], *recorded[-1:], *texts[:_TRIALS_OF_A_SYMPTOM]]


def _length(trial: Trial) -> int:
    return sum(len(line.text) for line in trial.lines)
