"""Joins two recorded calls into a pair: one set-up, and a statement for each thread."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

from toolchain.checks.races.inside.events import TURNS, Trial
from toolchain.probe.calls.model import Call, Step, Value, code
from toolchain.probe.calls.source import expression, statement

# What two threads have in common in a pair: an object of a class, an argument, or only the process.
OBJECT, ARGUMENT, NOTHING = "object", "argument", "nothing"
TAKEN = frozenset({"first", "second", "repeat", "call", "gate", "thread", "threads", "_"})  # by the script

# The variable, a change that keeps the contents, and one that does not.
CONTAINERS = {
    "list": ("items", "{0}[:] = {0}[:]", "{0}.clear()"),
    "dict": ("table", "{0}.update([{0}.popitem()])", "{0}.clear()"),
    "set": ("members", "{0}.add({0}.pop())", "{0}.clear()"),
    "bytearray": ("data", "{0}.extend(bytes(4096)); del {0}[-4096:]", "{0}.clear()"),
}
_MOST_CONTAINERS = 3


class Pair(NamedTuple):
    trial: Trial
    shares: str  # OBJECT, ARGUMENT or NOTHING
    subject: str  # the class of the object, the type of the argument, or empty
    tests: tuple[str, ...]

    @property
    def cause(self) -> str:
        return f"{self.shares} {self.subject}".strip()

    def with_trial(self, **changes: object) -> Pair:
        return self._replace(trial=self.trial._replace(**changes))  # type: ignore[arg-type]

    def swapped(self) -> Pair:
        trial = self.trial
        return self.with_trial(first=trial.second, second=trial.first, callables=trial.callables[::-1])


class Use(NamedTuple):
    """A call, and one of its objects."""

    call: Call
    variable: str

    @property
    def class_name(self) -> str:
        return self.call.classes[self.variable]

    @property
    def is_receiver(self) -> bool:
        return self.variable == receiver_of(self.call.step)


def receiver_of(step: Step) -> str:
    return step.receiver.data if step.receiver and step.receiver.kind == "object" else ""


def uses_of(call: Call) -> list[Use]:
    """Its receiver, the objects among its arguments, and what the receiver is an iterator or a view of."""
    receiver = receiver_of(call.step)
    parents = [receiver_of(step) for step in call.before if receiver and step.result == receiver]
    parents = [one for one in parents if one and call.classes.get(one) != call.classes.get(receiver)]
    return [
        Use(call, one) for one in dict.fromkeys([*_variables(call.step), *parents]) if one in call.classes
    ]


def on_new_objects(call: Call) -> Call:
    """Without what the test had done to them."""
    return call._replace(before=tuple(step for step in call.before if step.result))


def sharing(one: Use, other: Use) -> Pair:
    """`other` makes its call on the object of `one`, and has its own for the rest."""
    return _pair(one.call, other.call, {other.variable: one.variable}, OBJECT, one.class_name)


def apart(one: Call, other: Call) -> Pair:
    return _pair(one, other, {}, NOTHING, "")


def beside_changes(call: Call, *, has_safe_bytearray: bool) -> Iterator[tuple[Pair, bool]]:
    """The call, and a change to a container among its arguments; with whether the change keeps the contents."""
    found = [
        (path, value)
        for path, value in call.step.walk()
        if value.kind in CONTAINERS and (value.items or value.data)
        if has_safe_bytearray or value.kind != "bytearray"
    ]
    names = _free_names(call, set(TAKEN))
    for path, value in found[:_MOST_CONTAINERS]:
        stem, *changes = CONTAINERS[value.kind]
        name = _free(stem, set(names.values()))
        setup = (*_lines(_needed(call, ()), names), f"{name} = {expression(_renamed(value, names))}")
        first = _action(call.step.replaced(path, code(name)), names)
        for change in changes:
            trial = Trial(setup, first, change.format(name), TURNS, (call.step.callable,))
            yield Pair(trial, ARGUMENT, value.kind, _tests(call)), change == changes[0]


def _pair(one: Call, other: Call, shared: Mapping[str, str], shares: str, subject: str) -> Pair:
    names = _free_names(one, set(TAKEN))
    others = _free_names(other, {*TAKEN, *names.values()}) | {old: names[new] for old, new in shared.items()}
    setup = (
        *_lines(_needed(one, (), tuple(shared.values())), names),
        *_lines(_needed(other, tuple(shared)), others),
    )
    callables = one.step.callable, other.step.callable
    trial = Trial(setup, _action(one.step, names), _action(other.step, others), TURNS, callables)
    return Pair(trial, shares, subject, _tests(one, other))


def _tests(*calls: Call) -> tuple[str, ...]:
    return tuple(dict.fromkeys(call.test for call in calls if call.test))


def _needed(call: Call, given: Sequence[str], kept: Sequence[str] = ()) -> list[Step]:
    """The earlier steps that make or change what the call works on, but for the objects that it is given."""
    wanted = {*_variables(call.step), *kept} - set(given)
    steps: list[Step] = []
    for step in reversed(call.before):
        if step.result in wanted or (receiver_of(step) in wanted and step.result not in given):
            steps.append(step)
            wanted |= set(_variables(step)) - set(given)
    return steps[::-1]


def _variables(step: Step) -> list[str]:
    values = [*filter(None, [step.receiver]), *(value for _, value in step.walk())]
    return [value.data for value in values if value.kind == "object"]


def _free(stem: str, taken: set[str]) -> str:
    return next(name for number in count(1) if (name := f"{stem}{number if number > 1 else ''}") not in taken)


def _free_names(call: Call, taken: set[str]) -> dict[str, str]:
    names = {}
    for variable in call.classes:
        names[variable] = _free(variable.rstrip("0123456789"), taken)
        taken.add(names[variable])
    return names


def _renamed(value: Value, names: Mapping[str, str]) -> Value:
    if value.kind == "object":
        return value._replace(data=names.get(value.data, value.data))
    return (
        value._replace(items=tuple(_renamed(item, names) for item in value.items)) if value.items else value
    )


def _renamed_step(step: Step, names: Mapping[str, str]) -> Step:
    return step._replace(
        receiver=step.receiver and _renamed(step.receiver, names),
        arguments=tuple(_renamed(value, names) for value in step.arguments),
        keywords=tuple((key, _renamed(value, names)) for key, value in step.keywords),
        result=names.get(step.result, step.result),
    )


def _lines(steps: Sequence[Step], names: Mapping[str, str]) -> list[str]:
    return [statement(_renamed_step(step, names)) for step in steps]


def _action(step: Step, names: Mapping[str, str]) -> str:
    """A statement that binds no name, as `x += y` would. The thread drops the result, so its end is checked too."""
    step = _renamed_step(step, names)
    if step.form == "set" and step.arguments[0].kind == "literal" and type(step.arguments[0].data) is str:
        step = step.replaced(
            (0,), Value("code", "{}.encode().decode()", step.arguments)
        )  # a constant is never freed
    plain = statement(step._replace(result=""))
    is_in_place = step.target.startswith("__i") and step.target not in plain and "= " in plain
    return statement(step._replace(result="_")).removeprefix("_ = ") if is_in_place else plain
