"""Which pairs are tried: first each call beside itself, and then, knowing what those did, calls beside each other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from toolchain.checks.calls.recording import matches
from toolchain.checks.races.inside.events import OVERLAP, RELEASED, Answer
from toolchain.checks.races.pairing import (
    Pair,
    Use,
    apart,
    beside_changes,
    on_new_objects,
    receiver_of,
    sharing,
    uses_of,
)
from toolchain.probe.calls.model import Call, Callable, Recording, Step, Value

T = TypeVar("T")

_CALLS_EACH = 3
_MOST_NEW_PROCESSES = 400
_MOST_PAIRS, _MOST_OVERLAPS, _MOST_RELEASED = 8000, 500, 1000
_ENOUGH_OF_A_RACY_CLASS = 100  # further pairs only add places to its finding
_LONG = 1 << 18  # bytes; many modules release the GIL only for large inputs
# Nobody expects to make or end an object that another thread is using.
_LIFE_CYCLE = ("__init__", "__new__", "__del__", "__setstate__", "__init_subclass__", "__class_getitem__")
_DID_NOT_FIT = ("TypeError", "AttributeError", "NameError")


class Candidate(NamedTuple):
    call: Call
    is_guess: bool = False  # no test made it
    is_main: bool = True  # the one that stands for its callable beside others


class Plan:
    def __init__(self, recording: Recording, not_shared: Sequence[str], *, has_safe_bytearray: bool) -> None:
        self.recording, self._patterns, self._has_safe_bytearray = recording, not_shared, has_safe_bytearray
        self.callables = {
            name: one
            for name, one in recording.callables.items()
            if name not in recording.spared and one.target not in _LIFE_CYCLE
        }
        self.candidates = [one for each in self.callables.values() for one in self._candidates(each)]
        self.untried_pairs = 0

    def is_shared(self, class_name: str) -> bool:
        bases = self.recording.classes[class_name].bases if class_name in self.recording.classes else ()
        return not any(matches(name, self._patterns) for name in (class_name, *bases))

    def trial_runs(self) -> list[Pair]:
        """One for each candidate, in their order, which tells what it does. A guess may not fit, and runs alone."""
        pairs = ((one, apart(one.call, one.call)) for one in self.candidates)
        return [pair.with_trial(second="pass") if one.is_guess else pair for one, pair in pairs]

    def beside_themselves(self) -> list[Pair]:
        recorded = [one for one in self.candidates if not one.is_guess]
        firsts = (on_new_objects(one.call) for one in recorded if one.is_main)
        pairs = [
            apart(call, call).with_trial(needs_new_process=place < _MOST_NEW_PROCESSES)
            for place, call in enumerate(firsts)
        ]
        return _unique([*pairs, *(pair for one in recorded for pair in self._beside_itself(one.call))])

    def _beside_itself(self, call: Call) -> Iterator[Pair]:
        for each in (call, on_new_objects(call)):
            yield from (sharing(use, use) for use in self._shared_uses(each))
        for pair, keeps_contents in self._changes(call):
            yield from (pair, pair.swapped()) if keeps_contents else (pair,)

    def beside_others(self, answers: Sequence[Answer], racy: Collection[str]) -> list[Pair]:
        """`answers` are those of the trial runs, and `racy` the causes that have shown a race already."""
        fitting = [one for one in zip(self.candidates, answers, strict=True) if fits(*one)]
        mains = [(one.call, answer) for one, answer in fitting if one.is_main]
        changing = {
            id(call) for call, answer in mains if answer.changes or call.step.form in ("set", "delete")
        }
        users = self._users(call for call, _ in mains)

        def changes(pair: tuple[Call, Call]) -> int:
            return sum(id(call) in changing for call in pair)

        groups = [
            sorted(
                ((one, other) for one in uses for other in uses if self._may_meet(name, one, other)),
                key=lambda pair: -changes((pair[0].call, pair[1].call)),
            )[: _ENOUGH_OF_A_RACY_CLASS if f"object {name}" in racy else None]
            for name, uses in users.items()
        ]
        on_one = list(_in_turn(groups))
        # A function may set, under a lock, what others read without one.
        settings = [call for call, _ in mains if call.step.form == "function" and id(call) in changing]
        on_none = list(
            _in_turn([[(one, other) for other, _ in mains if other is not one] for one in settings])
        )
        room = _MOST_PAIRS // 2
        share_of_none = min(len(on_none), max(room - len(on_one), room // 4))
        shared = [sharing(*uses) for uses in on_one[: room - share_of_none]]
        unshared = [apart(*calls) for calls in on_none[:share_of_none]]
        self.untried_pairs = len(on_one) + len(on_none) - len(shared) - len(unshared)
        guesses = [one.call for one, _ in fitting if one.is_guess]
        turns = [pair for call in guesses for pair in (apart(call, call), *self._beside_itself(call))]
        turns += (each for pair in (*shared, *unshared) for each in (pair, pair.swapped()))

        alone = [pair for call, _ in mains for pair in self._alone(call)]
        alone += (apart(call, call) for call, _ in mains if id(call) in changing)
        mixed = (
            pair for pair, uses in zip(shared, on_one, strict=False) if changes((uses[0].call, uses[1].call))
        )
        overlaps = _unique(pair for pair in (*alone, *mixed) if f"object {pair.subject}" not in racy)
        return _unique(
            [
                *turns,
                *_as(RELEASED, self._releasing(fitting, users)[:_MOST_RELEASED]),
                *_as(OVERLAP, overlaps[:_MOST_OVERLAPS]),
            ]
        )

    def _releasing(
        self, fitting: Iterable[tuple[Candidate, Answer]], users: Mapping[str, list[Use]]
    ) -> list[Pair]:
        calls: dict[str, Call] = {}
        for candidate, answer in fitting:
            if answer.sections:
                calls.setdefault(candidate.call.step.callable, candidate.call)
        alone = [pair for call in calls.values() for pair in (*self._alone(call), apart(call, call))]
        with_others = (
            [sharing(use, other) for other in users.get(use.class_name, ())]
            for call in calls.values()
            for use in self._shared_uses(call)
        )
        return _unique([*alone, *_in_turn(list(with_others))])

    def _alone(self, call: Call) -> list[Pair]:
        pairs = [sharing(use, use) for use in self._shared_uses(call)]
        return [*pairs, *(pair for pair, keeps_contents in self._changes(call) if not keeps_contents)]

    def _changes(self, call: Call) -> Iterator[tuple[Pair, bool]]:
        changes = beside_changes(call, has_safe_bytearray=self._has_safe_bytearray)
        return (change for change in changes if self.is_shared(change[0].subject))

    def _shared_uses(self, call: Call) -> list[Use]:
        return [use for use in uses_of(call) if self.is_shared(use.class_name)]

    def _users(self, calls: Iterable[Call]) -> dict[str, list[Use]]:
        """For each class, the calls that could be made with an object of it."""
        own: defaultdict[str, list[Use]] = defaultdict(list)
        for call in calls:
            for use in self._shared_uses(call):
                own[use.class_name].append(use)
        users = {name: list(uses) for name, uses in own.items()}
        for name, uses in users.items():
            members = (
                {one.name for one in self.recording.members(name)} if name in self.recording.classes else ()
            )
            kin = (use for other, each in own.items() if other != name for use in each)
            uses.extend(use for use in kin if use.is_receiver and use.call.step.callable in members)
        return users

    @staticmethod
    def _may_meet(class_name: str, one: Use, other: Use) -> bool:
        return one is not other and one.class_name == class_name and (one.is_receiver or other.is_receiver)

    def _candidates(self, one: Callable) -> Iterator[Candidate]:
        calls = [call for call in one.calls if call.step.target not in _LIFE_CYCLE]
        by_form: defaultdict[str, list[Call]] = defaultdict(list)
        for call in calls:
            by_form[call.step.form].append(call)
        for each in by_form.values():
            yield from (Candidate(call, is_main=call is each[0]) for call in each[:_CALLS_EACH])
            for call in each[:1]:
                yield from (Candidate(long, is_main=False) for long in _lengthened(call))
        yield from (Candidate(call, is_guess=True) for call in self._guesses(one, calls))

    def _guesses(self, one: Callable, calls: Sequence[Call]) -> Iterator[Call]:
        """What needs no arguments from a test: a getter, a setter with the value that is there, a bare method."""
        forms = {call.step.form for call in calls}
        if (
            one.form == "construct" and not calls and self._call_with(one.owner, ())
        ):  # CPython's own is not recorded
            yield Call(Step(one.name, "construct", one.target))
        wanted = {"attribute": ["get", "set"], "method": ["method"]}.get(one.form, [])
        is_private = one.target.startswith("_") and not one.target.endswith("__")
        host = self._call_with(one.owner, calls) if set(wanted) - forms and not is_private else None
        for form in wanted:
            if host and form not in forms:
                receiver = Value("object", host.variable)
                arguments = (Value("code", f"getattr({{}}, {one.target!r})", (receiver,)),) * (form == "set")
                step = Step(one.name, form, one.target, receiver, arguments)
                before = (*host.call.before, *([host.call.step] if not host.is_receiver else []))
                yield host.call._replace(step=step, before=before, after=())

    def _call_with(self, class_name: str, preferred: Sequence[Call]) -> Use | None:
        """One that has an object of this class."""
        related = (one for one in self.recording.callables.values() if one.owner == class_name)
        calls = [
            call
            for call in (*preferred, *(call for one in related for call in one.calls))
            if not call.step.raised
        ]
        received = (Use(call, receiver_of(call.step)) for call in calls)
        made = (
            Use(call, call.step.result) for call in calls if call.classes.get(call.step.result) == class_name
        )
        return next((use for use in (*received, *made) if use.variable in use.call.classes), None)


def fits(candidate: Candidate, answer: Answer) -> bool:
    """Whether its trial run got into the project's code, and out again."""
    if answer.ending != "ended" or answer.raised == "NameError":
        return False
    if candidate.is_guess:
        return answer.raised not in _DID_NOT_FIT
    return bool(answer.steps) or answer.raised in ("", candidate.call.step.raised)


def _lengthened(call: Call) -> Iterator[Call]:
    for place, value in enumerate(call.step.values):
        if value.kind == "literal" and type(value.data) is bytes and 0 < len(value.data) < _LONG:
            long = Value("code", f"{{}} * {_LONG // len(value.data) + 1}", (value,))
            yield call._replace(step=call.step.replaced((place,), long))
            return


def _as(mode: str, pairs: Iterable[Pair]) -> Iterator[Pair]:
    return (pair.with_trial(mode=mode) for pair in pairs)


def _unique(pairs: Iterable[Pair]) -> list[Pair]:
    unique: dict[object, Pair] = {}
    for pair in pairs:
        unique.setdefault(pair.trial, pair)
    return list(unique.values())


def _in_turn(groups: Sequence[Sequence[T]]) -> Iterator[T]:
    """So that a limit leaves each group its first."""
    return (one for row in zip_longest(*groups) for one in row if one is not None)
