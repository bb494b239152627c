"""Runs each fault that the search met alone, with every check on, and drops the statements that it does not take."""

from __future__ import annotations

import gc
import marshal

from ....probe import journal, process
from ....probe.trials.containment import Containment
from ...calls.inside.events import INPUT
from ...calls.inside.shrinking import shrink
from ...calls.inside.symptoms import Symptom
from ...calls.inside.trials import Line, Runner, Trial
from .events import FaultShrunk
from .harnesses import imported

_SECONDS = 5


def main() -> None:
    with open(f"{process.folder}/{INPUT}", "rb") as stream:
        orders = marshal.loads(stream.read())
    process.leave_checks_to_forks()
    containment = Containment(is_optional=orders["uncontained"], megabytes=4096)
    if not containment.prove():
        return
    runner = Runner(containment, imported(orders["imports"]))
    runner.seconds = _SECONDS
    gc.collect()
    gc.freeze()
    known: set[Symptom] = set()
    for number, name, texts, plain_texts, place in orders["faults"][process.job[0] :: process.job[1]]:
        lines = tuple(Line(text, name) for text in texts)
        for times in (1, 2):  # one call may leave what the next trips over
            trial = Trial(lines * times, place + len(lines) * (times - 1), name)
            if symptoms := (outcome := runner.alone(trial, checks_leaks=True)).symptoms:
                break
        new = [symptom for symptom in symptoms if symptom not in known]
        known.update(new)
        if not new:
            journal.write(FaultShrunk(number=number, is_repeat=bool(symptoms)))
            continue
        plain = trial._replace(lines=tuple(Line(text, name) for text in plain_texts) * times)
        is_plain = plain == trial or new[-1] in runner.alone(plain, checks_leaks=True).symptoms
        trial = plain if is_plain else trial
        lines, raising = trial.lines, tuple(outcome.raised)
        short = shrink(runner, trial, new[-1])
        # Candidates share a fork, so one may have leant on what another left.
        if short and new[-1] in runner.alone(Trial(short.lines), checks_leaks=True).symptoms:
            lines, raising = short.lines, short.raising
        sources = tuple(line.source for line in lines)
        journal.write(FaultShrunk(number=number, lines=sources, raising=raising, is_plain=is_plain))
