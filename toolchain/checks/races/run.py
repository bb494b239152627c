"""After the plain pass: runs the pairs, confirms what they showed, and gives an account of every callable."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Sequence

import msgspec

from toolchain.base.console import say, warn
from toolchain.checks.calls.passes import confirm, open_pass, run_inside
from toolchain.checks.calls.recording import matches, recording_of
from toolchain.checks.races import NOT_SHARED, RACES
from toolchain.checks.races.inside.events import ANSWERS, Answer, PairsTried, RaceSeen, ThreadsAsked
from toolchain.checks.races.pairing import CONTAINERS, Pair
from toolchain.checks.races.plan import Plan, fits
from toolchain.checks.races.scripts import script_of
from toolchain.checks.races.sightings import Sighting, chosen, needs_no_gil, rating, sightings
from toolchain.probe.calls.source import imports
from toolchain.run.folder import RunFolder
from toolchain.run.further import jobs_of
from toolchain.run.pytest_runner import Suite
from toolchain.verdict.adding import some

NOT_FOR_SHARING = f"named by {NOT_SHARED.key}, so tried only on separate objects"
_UNFIT = {
    "died": "its call dies when it is replayed",
    "hung": "its call does not end when it is replayed",
    "ended": "its call could not be made again outside its test",
}
_ENDINGS = {
    "died": "died with one call after the other, which is no race (--misuse looks for such faults)",
    "hung": "did not end, with one call after the other",
    "hung-overlapping": "did not end when one call came in the middle of the other, which may be a deadlock",
}
_TRIALS_IN_A_JOB = 200


class _Stopped(Exception):
    """With how sanenv's own machinery failed, or with nothing where the journal says why."""


class _Pass:
    def __init__(self, folder: RunFolder, modules: Sequence[str], jobs: int) -> None:
        self._own = open_pass(folder, RACES.key, {"symbolize": "0"}, python_frames=False)
        self._modules, self._jobs, self._imports_late = modules, jobs, False
        self.asking_for_gil: set[str] = set()

    def run(self, pairs: Sequence[Pair]) -> list[Answer]:
        if not pairs:
            return []
        lines = {line for pair in pairs for line in (*pair.trial.setup, pair.trial.first, pair.trial.second)}
        orders = {
            "trials": [tuple(pair.trial) for pair in pairs],
            "modules": imports(lines, self._modules),
            "imports_late": self._imports_late,
        }
        jobs = min(self._jobs, len(pairs) // _TRIALS_IN_A_JOB + 1)
        run_inside(self._own, "races.main", orders, jobs)
        paths = [self._own.path / ANSWERS.format(job=job) for job in range(jobs)]
        if not all(path.exists() for path in paths):
            raise _Stopped("ended before each pair had run.")
        results = [marshal.loads(path.read_bytes()) for path in paths]
        for path in paths:
            path.unlink()
        if not all(result["is_contained"] for result in results):
            raise _Stopped
        if any(result["asking_for_gil"] is None for result in results):
            if self._imports_late:
                raise _Stopped("got no report of a race that it made on purpose.")
            self._imports_late = True
            return self.run(pairs)
        self.asking_for_gil.update(*(result["asking_for_gil"] for result in results))
        answers = {number: answer for result in results for number, answer in result["answers"].items()}
        return [Answer(*answers[number]) for number in range(len(pairs))]


def try_pairs(folder: RunFolder, suite: Suite) -> None:
    settings, python = folder.environment.settings, folder.environment.interpreter.recipe.python
    if not RACES.of(settings):
        if settings.values.threads > 1:
            folder.write(
                ThreadsAsked(
                    has_gil=not python.free_threaded or "thread" not in folder.description.sanitizers
                )
            )
        return
    recording = recording_of(folder)
    for pattern in NOT_SHARED.of(settings):
        if not any(matches(name, [pattern]) for name in (*recording.classes, *CONTAINERS)):
            warn(f"{NOT_SHARED.key}: '{pattern}' names no native class that the tests loaded")
    # Before 3.14, CPython's own bytearray takes no lock, so no code could be right.
    plan = Plan(recording, NOT_SHARED.of(settings), has_safe_bytearray=python.series >= (3, 14))
    try:
        if recording.failures:
            raise _Stopped(f"could not record every call: {recording.failures[0]}")
        folder.write(_try(folder, plan, jobs_of(folder, suite)))
    except _Stopped as stop:
        folder.write(PairsTried(callables=len(plan.callables) + len(recording.left), failure=str(stop)))


def _try(folder: RunFolder, plan: Plan, jobs: int) -> PairsTried:
    own, plain = _Pass(folder, plan.recording.modules, jobs), folder.record()
    pairs = [*plan.trial_runs(), *plan.beside_themselves()]
    if pairs:
        say(f"making each call from two threads: {len(pairs):,} pairs")
    answers = own.run(pairs)
    trial_runs, seen = answers[: len(plan.candidates)], sightings(pairs, answers, plain)

    more = plan.beside_others(
        trial_runs, {one.pair.cause for one in seen if one.is_own_race and one.is_of_object}
    )
    if more:
        say(f"making different calls side by side, and in the middle of each other: {len(more):,} pairs")
    later = own.run(more)
    _confirm(folder, plan, chosen([*seen, *sightings(more, later, plain)]), own.asking_for_gil, jobs)

    tried, left = _account(plan, trial_runs)
    ran = list(zip([*pairs, *more], [*answers, *later], strict=True))
    return PairsTried(
        callables=len(tried | left.keys()),
        tried=len(tried),
        calls=sum(answer.calls for _, answer in ran),
        left=left,
        notes=tuple(
            _notes(
                plan,
                [(pair, one) for pair, one in ran if tried >= set(pair.trial.callables)],
                own.asking_for_gil,
            )
        ),
    )


def _confirm(folder: RunFolder, plan: Plan, seen: Sequence[Sighting], asking: set[str], jobs: int) -> None:
    scripts = [
        script_of(
            one.pair, plan.recording.modules, rating(one, asking), is_gil_needed=needs_no_gil(one, asking)
        )
        for one in seen
    ]
    if scripts:
        say(f"confirming {len(scripts):,} of them, each in a process of its own")
    confirm(folder, RACES.key, scripts, jobs)
    for one, script in zip(seen, scripts, strict=True):
        if one.is_own_race:
            folder.write(RaceSeen(script=script.path, report=msgspec.json.encode(one.report).decode()))


def _account(plan: Plan, trial_runs: Sequence[Answer]) -> tuple[set[str], dict[str, str]]:
    """The callables that were tried, and why the others were not, or not in full."""
    left = dict.fromkeys(plan.callables, "no test called it") | plan.recording.left
    tried = set()
    for candidate, answer in zip(plan.candidates, trial_runs, strict=True):
        name = candidate.call.step.callable
        if fits(candidate, answer):
            tried.add(name)
        elif not candidate.is_guess:
            left[name] = _UNFIT.get(answer.ending, _UNFIT["hung"])
    left = {name: reason for name, reason in left.items() if name not in tried}
    apart = (name for name in tried if (owner := plan.callables[name].owner) and not plan.is_shared(owner))
    return tried, left | {name: NOT_FOR_SHARING for name in apart if plan.callables[name].form != "construct"}


def _notes(plan: Plan, ran: Sequence[tuple[Pair, Answer]], asking_for_gil: set[str]) -> Iterable[str]:
    if asking_for_gil:
        modules = some(sorted(name.partition(".")[0] for name in asking_for_gil))
        yield f"run without the GIL that they still ask for, to find the races that they would have: {modules}"
    if unchanged := [kind for kind in CONTAINERS if not plan.is_shared(kind)]:
        yield f"--races changed no argument of these types during a call, as {NOT_SHARED.key} says: {some(unchanged)}"
    for ending, words in _ENDINGS.items():
        names = (pair.trial.callables for pair, answer in ran if answer.ending == ending)
        if pairs := sorted({" with ".join(sorted(set(both))) for both in names}):
            yield f"--races: pairs that {words}: {some(pairs)}"
    if skipped := sum(answer.ending == "skipped" for _, answer in ran):
        yield f"--races left out {skipped:,} more pairs with calls that had not ended"
    if plan.untried_pairs:
        yield f"--races left out {plan.untried_pairs:,} pairs of different calls, mostly ones that only read"
