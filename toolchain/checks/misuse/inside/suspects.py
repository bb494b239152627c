"""Keeps the first trial that shows each fault, as a script, and learns what is not worth trying again."""

from __future__ import annotations

import re
from collections import Counter

from ....probe.calls.model import Recording
from ....probe.calls.source import script
from ...calls.inside.shrinking import shrink
from ...calls.inside.symptoms import STARVED, Symptom
from ...calls.inside.trials import NOTES, Line, Outcome, Runner, Trial
from .events import Suspect
from .values import HUGE

TAKES_ADDRESS = "takes a raw address"
KEEPS_HANGING = "waits or works for too long"
# By whether the call could be written exactly.
AS_TESTED = {
    True: "the tests' own calls, but fewer, or with fresh arguments",
    False: "the tests' own calls, with simpler arguments",
}

_NO_ADDRESS = 0x2AAA12345000  # nothing is mapped there
_NUMBER = re.compile(r"(?<![\w.'\"\\])(?:-?\d+\*\*\d+(?: [-+] 1)?|-?\d+|True)(?![\w.'\"])")
_CALLERS_OF_A_PLACE, _PLACES_OF_A_CAUSE, _SECOND_CHANCES = 3, 5, 3
# After so many, a family has no more turns. It takes fewer if its trials would all show one fault.
_MOST_ENDINGS = {("hung", True): 3, ("hung", False): 8, ("died", True): 8, ("died", False): 24}
_LONGEST_VALUE = 60


class Suspects:
    def __init__(self, runner: Runner, recording: Recording) -> None:
        self.runner, self.recording = runner, recording
        self.left: dict[str, str] = {}
        self.unsteady: dict[object, str] = {}  # by symptom, the callable
        self.exits: set[str] = set()
        self._found: list[tuple[Suspect, Symptom, tuple[Line, ...]]] = []
        self._known: set[object] = set()
        self._counts: Counter[object] = Counter()
        self._fatal: set[object] = set()
        runner.is_wanted = self.is_wanted

    def found(self) -> list[Suspect]:
        addresses = {name for name, reason in self.left.items() if reason == TAKES_ADDRESS}
        return [one for one, _, lines in self._found if addresses.isdisjoint(line.callable for line in lines)]

    def is_wanted(self, trial: Trial) -> bool:
        if self.left and any(line.callable in self.left for line in trial.lines):
            return False
        if not self._fatal:
            return True
        key = trial.key if type(trial.key) is tuple else ()
        return self._fatal.isdisjoint((key, key[:3], _family(trial)))

    def consider(self, trial: Trial, outcome: Outcome) -> None:
        self._learn(trial, outcome)
        if outcome.ending == "died" and not outcome.seen:
            self.exits.add(trial.callable)
        if outcome.seen and self._takes_address(trial, outcome):
            self.left[trial.lines[trial.at].callable] = TAKES_ADDRESS
            return
        symptoms = outcome.symptoms
        # What leads up to a death is in its script too.
        for symptom in symptoms[-1:] if outcome.ending == "died" else symptoms:
            if self._is_new(trial, symptom):
                self._keep(trial, symptom, symptoms if outcome.ending == "died" else [])

    def _learn(self, trial: Trial, outcome: Outcome) -> None:
        if outcome.ending not in ("died", "hung"):
            return
        key = trial.key if type(trial.key) is tuple else ()
        self._fatal.update([key] if key else [])
        self._counts.update([(outcome.ending, _family(trial)), (outcome.ending, key[:3])])
        if outcome.ending == "hung" and key[2:3] in ((HUGE,), ("nesting",), ("long",)):
            self._fatal.update([key[:3]] * (self._counts["hung", key[:3]] > 1))
        elif self._counts[outcome.ending, _family(trial)] >= _MOST_ENDINGS[outcome.ending, bool(trial.cause)]:
            self._fatal.add(_family(trial))
            if outcome.ending == "hung" and not trial.cause:
                self.left[trial.callable] = KEEPS_HANGING

    def _takes_address(self, trial: Trial, outcome: Outcome) -> bool:
        """Whether the fault follows a number that is passed, to whichever address that names."""
        varied = trial.lines[trial.at]
        is_of_values = trial.varied.endswith("{}") or not trial.cause
        last = outcome.symptoms[-1]
        if last.kind not in ("SEGV", "free") or not is_of_values or last in self._known:
            return False
        text, before, after = varied.source, trial.lines[: trial.at], trial.lines[trial.at + 1 :]
        moved = (
            Line(f"{text[: one.start()]}{_NO_ADDRESS}{text[one.end() :]}") for one in _NUMBER.finditer(text)
        )
        probes = [Trial((*before, line, *after)) for line in moved][:6]
        return bool(
            self.runner.first(
                probes, lambda outcome: any(abs(one.address - _NO_ADDRESS) < 4096 for one in outcome.seen)
            )
        )

    def _is_new(self, trial: Trial, symptom: Symptom) -> bool:
        if self._name(trial, symptom) in self._known:
            return False
        is_leak, head = symptom.kind == "leak", (symptom.kind, symptom.places[:1], symptom.detail)
        if symptom.places and self._counts[head] >= _CALLERS_OF_A_PLACE:
            return False
        if trial.cause and self._counts[trial.cause, is_leak] >= _PLACES_OF_A_CAUSE:
            return False
        sources = {line.source for line in trial.lines}
        return not any(
            other == symptom and all(line.text in sources for line in lines)
            for _, other, lines in self._found
        )

    @staticmethod
    def _name(trial: Trial, symptom: Symptom) -> object:
        return symptom if symptom.places or symptom.detail else (symptom, trial.lines[trial.at].callable)

    def _keep(self, trial: Trial, symptom: Symptom, earlier: list[Symptom]) -> None:
        name = self._name(trial, symptom)
        trial = trial._replace(lines=tuple(line for line in trial.lines if NOTES not in line.text))
        shrunk = shrink(self.runner, trial, symptom)
        self._counts[name, "tried"] += 1
        if shrunk or self._counts[name, "tried"] >= _SECOND_CHANCES:
            self._known.update([name, *earlier])
        if not shrunk:
            self.unsteady[name] = trial.callable
            return
        self.unsteady.pop(name, None)
        is_varied = trial.at in shrunk.kept
        self._counts.update(
            [(symptom.kind, symptom.places[:1], symptom.detail), (trial.cause, symptom.kind == "leak")]
        )
        called = [line.callable for line in shrunk.lines if line.callable]
        lets_go = shrunk.dies_afterwards or (
            symptom.kind == "leak" and bool(symptom.detail or not symptom.places)
        )
        suspect = Suspect(
            script=script(
                _ended([line.text for line in shrunk.lines], lets_go), self.recording.modules, shrunk.raising
            ),
            callable=trial.callable
            if trial.callable in called and is_varied
            else called[-1]
            if called
            else trial.callable,
            varied=_words(trial) if is_varied else AS_TESTED[True],
            test=trial.test,
            cause=trial.cause * is_varied,
            was_starved=symptom.kind == STARVED,
        )
        self._found.append((suspect, symptom, shrunk.lines))


def _family(trial: Trial) -> str:
    return trial.cause or f"{trial.callable} {type(trial.key).__name__}"


def _words(trial: Trial) -> str:
    value = trial.lines[trial.at].filled
    return (
        trial.varied.replace(
            "{}", value if len(value) <= _LONGEST_VALUE else f"{value[: _LONGEST_VALUE - 3]}..."
        )
        if trial.varied.endswith("{}") and value
        else trial.varied
    )


def _ended(lines: list[str], lets_go: bool) -> list[str]:
    """The last line needs no name. An earlier one may be there to keep its object alive."""
    names = dict.fromkeys(found[1] for line in lines[:-1] if (found := re.match(r"(\w+) = ", line)))
    held = [name for name in names if f"del {name}" not in lines and name not in ("calls", "busy")]
    return [
        *lines[:-1],
        re.sub(r"^\w+ = ", "", lines[-1]),
        *[f"del {', '.join(held)}"] * (lets_go and bool(held)),
    ]
