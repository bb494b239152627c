"""The recorded calls as lines, and as things to do to any object of their class."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ....probe.calls.model import Call, Recording, Step, Value, code
from ....probe.calls.source import arguments, expression, statement
from ...calls.inside.trials import Line, Trial

_MOST_USES, _MOST_WRITTEN = 60, 2000
# By their names, the members that are likeliest to free or move what an object holds come first.
_CHANGES = (
    "clear", "close", "reset", "free", "release", "finish", "final", "exit", "resize", "size", "pop",
    "remove", "del", "discard", "insert", "append", "add", "extend", "update", "set", "feed", "write", "sort",
    "load",
)  # fmt: skip
_LOOKS = (
    "__len__", "__repr__", "__str__", "__hash__", "__bool__", "__eq__", "__ne__", "__lt__", "__le__",
    "__gt__", "__ge__", "__sizeof__",
)  # fmt: skip

_written: dict[int, tuple[Step, Line]] = {}


class Use(NamedTuple):
    """One call on a variable."""

    set_up: tuple[Line, ...]  # makes its other objects
    step: Step

    @property
    def lines(self) -> tuple[Line, ...]:
        return (*self.set_up, line(self.step))

    @property
    def action(self) -> str:
        """As a statement of a function, where it must not assign to a name."""
        step = self.step._replace(result="")
        is_in_place = step.receiver and step.target.startswith("__i") and "= " in statement(step)
        return (
            f"{expression(step.receiver)}.{step.target}({arguments(step)})"
            if is_in_place and step.receiver
            else statement(step)
        )

    @property
    def name(self) -> str:
        return named(self.step)


class Held(NamedTuple):
    """Steps after which a variable holds an object."""

    steps: tuple[Step, ...]
    variable: str
    classes: dict[str, str]
    test: str


def named(step: Step) -> str:
    verb = {"get": "reading ", "set": "setting ", "delete": "deleting "}.get(step.form)
    return f"{verb}{step.target}" if verb else f"{step.target.rpartition('.')[2]}()"


def line(step: Step) -> Line:
    """Remembered by identity, since steps that pass 1 and True are equal."""
    if id(step) not in _written:
        if len(_written) > _MOST_WRITTEN:
            _written.clear()
        _written[id(step)] = step, Line(statement(step), step.callable)
    return _written[id(step)][1]


def lines(steps: Iterable[Step]) -> tuple[Line, ...]:
    return tuple(map(line, steps))


def trial(
    call: Call,
    before: tuple[Line, ...],
    varied: Line,
    after: tuple[Line, ...],
    words: str,
    cause: str = "",
    key: object = None,
) -> Trial:
    return Trial((*before, varied, *after), len(before), call.step.callable, words, call.test, cause, key)


def mapped(step: Step, change: Callable[[Value], Value]) -> Step:
    def deep(value: Value) -> Value:
        return change(value._replace(items=tuple(map(deep, value.items))))

    return step._replace(
        receiver=step.receiver and deep(step.receiver),
        arguments=tuple(map(deep, step.arguments)),
        keywords=tuple((name, deep(value)) for name, value in step.keywords),
    )


def renamed(step: Step, names: dict[str, str]) -> Step:
    """A result that has no new name is dropped."""
    step = mapped(
        step, lambda value: value._replace(data=names[value.data]) if value.kind == "object" else value
    )
    return step._replace(result=names.get(step.result, ""))


def variables(step: Step) -> set[str]:
    values = (*(value for _, value in step.walk()), step.receiver)
    return {value.data for value in values if value and value.kind == "object"}


def receiver_of(step: Step) -> str:
    return step.receiver.data if step.receiver and step.receiver.kind == "object" else ""


def rebound(call: Call, variable: str, step: Step | None = None) -> Use:
    """The call, or this step in its place, on another object."""
    step = step or call.step
    subject = call.subject
    needed, earlier = variables(step) - {subject}, []
    for one in reversed(call.before):
        if one.result in needed or receiver_of(one) in needed:
            earlier.append(one)
            needed |= variables(one) - {subject}
    names = {name: f"other{index + 1 if index else ''}" for index, name in enumerate(sorted(needed))} | {
        subject: variable
    }
    *set_up, last = (
        renamed(one._replace(result=one.result * (one.result != subject)), names)
        for one in (*reversed(earlier), step)
    )
    return Use(lines(set_up), last)


def repeated(use: Use, times: int = 70) -> str:
    """Often enough to make a table grow, and with another key each time."""

    def numbered(value: Value) -> Value:
        if value == use.step.receiver:  # which might double each time
            return code("[]")
        forms = {str: f"{expression(value)} + str(i)", bytes: f"{expression(value)} + b'%d' % i", int: "i"}
        return (
            code(forms[type(value.data)]) if value.kind == "literal" and type(value.data) in forms else value
        )

    step = use.step._replace(arguments=(*map(numbered, use.step.arguments[:1]), *use.step.arguments[1:]))
    return f"for i in range({times}):\n    {use._replace(step=step).action}"


def _fullness(call: Call) -> int:
    return min(
        sum(bool(step.values) for step in call.before if call.subject in (receiver_of(step), step.result)), 3
    )


def _likelihood(use: Use) -> int:
    name = use.step.target.lower()
    rank = next((index for index, word in enumerate(_CHANGES) if word in name), len(_CHANGES))
    return 2 if name == "__init__" else rank


class Uses:
    """Of the calls that are known to do no harm as they stand."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.calls: dict[str, list[Call]] = {}  # by callable
        self._held: dict[str, Held | None] = {}
        self._on: dict[tuple[str, str], list[Use]] = {}

    def forget(self, name: str) -> None:
        for other, calls in self.calls.items():
            self.calls[other] = [
                call
                for call in calls
                if all(one.callable != name for one in (*call.before, call.step, *call.after))
            ]
        self._on.clear()
        self._held.clear()

    def add(self, call: Call) -> None:
        self.calls.setdefault(call.step.callable, []).append(call)
        self._on.clear()
        self._held.clear()

    def of_members(self, name: str) -> list[Call]:
        """One call of each method, and of each way to use each attribute; two where there are few."""
        first: list[Call] = []
        second: list[Call] = []
        for member in self.recording.members(name):
            calls = [call for call in self.calls.get(member.name, ()) if receiver_of(call.step)]
            calls.sort(
                key=lambda call: (
                    call.classes.get(call.subject) != name,
                    bool(call.step.raised),
                    -_fullness(call),
                )
            )
            for form in dict.fromkeys(call.step.form for call in calls):
                alike = [call for call in calls if call.step.form == form]
                first += alike[:1]
                second += alike[1:2] if form == "method" else ()
        return first + second[: max(_MOST_USES // 3 - len(first), 0)]

    def makers(self, name: str) -> list[Call]:
        """Those that give an object of this class."""
        calls = (
            call for each in self.calls.values() for call in each if call.step.result and not call.step.raised
        )
        return sorted(
            (call for call in calls if call.classes.get(call.step.result) == name),
            key=lambda call: call.step.callable != name,
        )

    def holder(self, name: str) -> Held | None:
        """Of this class or a subclass, and with something in it if can be."""
        if name not in self._held:
            self._held[name] = self._best_holder(name)
        return self._held[name]

    def _best_holder(self, name: str) -> Held | None:
        classes = self.recording.classes
        for kind in (name, *(other for other in classes if name in classes[other].bases)):
            used = [call for call in self.of_members(kind) if call.classes.get(call.subject) == kind]
            if used:
                call = max(
                    used,
                    key=lambda call: (
                        call.is_exact,
                        not call.step.raised,
                        _fullness(call),
                        -len(call.before),
                    ),
                )
                return Held(call.before, call.subject, call.classes, call.test)
            for call in self.makers(kind):
                return Held((*call.before, call.step), call.step.result, call.classes, call.test)
        return None

    def initialisers(self, name: str, variable: str) -> Iterator[Use]:
        for call in self.calls.get(name, ()):
            if call.step.form == "construct" and not call.step.raised:
                step = call.step._replace(
                    form="method", target="__init__", receiver=Value("object", call.subject), result=""
                )
                yield rebound(call, variable, step)

    def on(self, name: str, variable: str) -> list[Use]:
        if (name, variable) not in self._on:
            self._on[name, variable] = [rebound(call, variable) for call in self.of_members(name)]
        return self._on[name, variable]

    def changes(self, name: str, variable: str, most: int = _MOST_USES) -> list[Use]:
        """Those that may change the object, the likeliest first."""
        uses = [
            use for use in self.on(name, variable) if use.step.form != "get" and use.step.target not in _LOOKS
        ]
        return sorted([*uses, *list(self.initialisers(name, variable))[:1]], key=_likelihood)[:most]
