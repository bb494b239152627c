"""Turns a recorded call into steps that stand alone: each of its objects is written as the calls that made it."""

from __future__ import annotations

from collections.abc import Callable as Function
from collections.abc import Iterable

from toolchain.checks.calls.naming import Names
from toolchain.checks.calls.reading import Entry, Plain, Trace
from toolchain.probe.calls.model import Call, Step, Value, code

_HISTORY, _FOLLOWING, _MOST_STEPS, _DEEPEST = 10, 4, 24, 6
# Taken to change nothing, and so left out of a history.
_LOOKS = {
    f"__{name}__"
    for name in ("len", "repr", "str", "hash", "bool", "eq", "ne", "lt", "le", "gt", "ge", "contains")
}
_LOOKS |= {"__sizeof__", "__iter__", "__reduce__"}
_NO_TRACE = Trace()

Samples = dict[str, tuple[Trace, Entry]]
"""For each class, a plain call that makes an object of it. One stands in for an object of unseen origin."""


class Unwritable(Exception):
    pass


class Slice:
    """The steps of one call. They are added depth first, so that each variable is set before it is used."""

    def __init__(self, names: Names, samples: Samples, is_allowed: Function[[Entry], bool]) -> None:
        self.names, self.samples, self.is_allowed = names, samples, is_allowed
        self.steps: list[Step] = []
        self.classes: dict[str, str] = {}
        self.is_exact = True
        self._variables: dict[tuple[int, int], str] = {}
        self._added: set[tuple[int, int]] = set()

    def call(self, trace: Trace, entry: Entry) -> Call:
        """Raises Unwritable."""
        self._add(trace, entry, 0)
        count, is_exact = len(self.steps), self.is_exact
        later = [*trace.uses.get(entry.subject, ()), *trace.uses.get(entry.made, ())]
        later = sorted(
            (one for one in later if one.index > entry.index and one.test == entry.test), key=_place
        )
        names = [one.name for one in later]
        unlike_first = (
            sorted(later, key=lambda one: names[: later.index(one)].count(one.name))
            if len(later) < 50
            else later
        )
        for one in sorted(unlike_first[:_FOLLOWING], key=_place):
            self._try(trace, one, 1)
        before, step, after = self.steps[: count - 1], self.steps[count - 1], self.steps[count:]
        return Call(step, tuple(before), tuple(after), entry.test, self.classes, is_exact)

    def sequence(self, trace: Trace, entries: Iterable[Entry]) -> None:
        """All of these in their order, as far as they can be written."""
        for entry in entries:
            self._try(trace, entry, 0)

    def _try(self, trace: Trace, entry: Entry, depth: int) -> None:
        state = list(self.steps), dict(self.classes), dict(self._variables), set(self._added)
        try:
            self._add(trace, entry, depth)
        except Unwritable:
            self.steps, self.classes, self._variables, self._added = state
            self.is_exact = False

    def _add(self, trace: Trace, entry: Entry, depth: int) -> None:
        if (id(trace), entry.index) in self._added:
            return
        name = self.names.callable_of(entry)
        if not name or depth > _DEEPEST or not self.is_allowed(entry):
            raise Unwritable
        self._added.add((id(trace), entry.index))
        self.is_exact &= entry.is_exact

        def value(plain: Plain) -> Value:
            return self._value(plain, trace, entry, depth)

        receiver = value(entry.receiver) if entry.receiver else None
        arguments = tuple(map(value, entry.arguments))
        keywords = tuple((key, value(one)) for key, one in entry.keywords)
        target = entry.name if receiver else self.names.callables[name].target
        result = ""
        if entry.made and (made := self.names.class_of(entry.made_type)):
            made = name if entry.role == "construct" else made
            result = self._variables[id(trace), entry.made] = self.names.variable(made, self.classes)
            self.classes[result] = made
        self.steps.append(Step(name, entry.role, target, receiver, arguments, keywords, result, entry.raised))

    def _value(self, plain: Plain, trace: Trace, user: Entry, depth: int) -> Value:
        kind, data, items = plain
        if kind == "named":
            module, path = self.names.recorded.paths.get(".".join(data)) or (data[0], ".".join(data))
            if module != "builtins":
                self.names.modules.add(module)
            return code(path.removeprefix("builtins."))
        if kind == "object":
            return self._object(data[0], data[1], trace, user, depth)
        if kind == "code" and data.startswith(("numpy.", "scipy.sparse.")):
            self.names.modules.add("numpy" if data.startswith("numpy.") else "scipy.sparse")
        return Value(kind, data, tuple(self._value(item, trace, user, depth) for item in items))

    def _object(self, number: int, key: str, trace: Trace, user: Entry, depth: int) -> Value:
        if number in trace.constants:
            return self._constant(trace.constants[number])
        if (id(trace), number) not in self._variables:
            if maker := trace.makers.get(number):
                self._try(trace, maker, depth + 1)
            if (id(trace), number) not in self._variables:
                if (stand_in := self._stand_in(key, depth)).kind != "object":
                    return stand_in
                self._variables[id(trace), number] = stand_in.data
            tests = user.test, maker and maker.test
            uses = (one for one in trace.uses[number] if one.index < user.index and one.test in tests)
            changes = [one for one in uses if one.role != "get" and one.name not in _LOOKS and not one.raised]
            self.is_exact &= len(changes) <= _HISTORY
            for one in changes if len(changes) <= _HISTORY else changes[: _HISTORY - 3] + changes[-3:]:
                if len(self.steps) < _MOST_STEPS:
                    self._try(trace, one, depth + 1)
        return Value("object", self._variables[id(trace), number])

    def _constant(self, name: tuple[str, str]) -> Value:
        self.names.modules.add(name[0])
        return code(name[1])

    def _stand_in(self, key: str, depth: int) -> Value:
        name, constants = self.names.class_of(key), self.names.recorded.constants
        if sample := self.samples.get(name):
            self.is_exact = False
            self._added.discard((id(sample[0]), sample[1].index))  # each object gets a variable of its own
            self._add(*sample, depth + 1)
            return Value("object", self.steps[-1].result)
        if key in constants:
            self.is_exact = False
            return self._constant(constants[key])
        bare = Entry(-len(self.steps) - 1, "", "construct", key, "__new__", None, (), (), True, -1, key)
        if (
            name in self.names.callables
        ):  # its constructor may be CPython's own, which the recorder does not see
            self._add(_NO_TRACE, bare, depth + 1)
            return Value("object", self.steps[-1].result)
        raise Unwritable


def _place(entry: Entry) -> int:
    return entry.index
