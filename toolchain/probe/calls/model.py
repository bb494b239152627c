"""Recorded calls, as the checks get them. Both sanenv and the probe import this file."""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from typing import Any, NamedTuple

Path = tuple[int, ...]
"""Of a value in a step: the place of an argument, with the keywords last, and then those of items."""


class Value(NamedTuple):
    """By its kind:

    literal                             `data` is None, a number, a str or bytes
    bytearray, memoryview, BytesIO, StringIO   `data` is the content
    list, tuple, set, frozenset, dict   `items`; a dict's are keys and values in turn
    object                              `data` is the variable that holds a native object
    function                            stands for a function that a test defined
    code                                `data` is an expression, with {} for each of `items`
    """

    kind: str
    data: Any = None
    items: tuple[Value, ...] = ()

    def replaced(self, path: Path, new: Value) -> Value:
        return self._replace(items=_replaced(self.items, path, new)) if path else new


def code(text: str) -> Value:
    return Value("code", text.replace("{", "{{").replace("}", "}}"))


class Step(NamedTuple):
    """One call, which is one statement."""

    callable: str  # its name, as in `Recording.callables`
    form: str  # function, construct, method, get, set or delete
    target: str  # the expression for a function or a class, or else the name of the receiver's member
    receiver: Value | None = None  # for an operator, the left operand
    arguments: tuple[Value, ...] = ()
    keywords: tuple[tuple[str, Value], ...] = ()
    result: str = ""  # the variable for the native object that it gave
    raised: str = ""  # the name of the exception

    @property
    def values(self) -> tuple[Value, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))

    def walk(self) -> Iterator[tuple[Path, Value]]:
        """The arguments and keywords, then their items, and so on."""
        level: list[tuple[Path, Value]] = [((index,), value) for index, value in enumerate(self.values)]
        while level:
            yield from level
            level = [((*path, at), item) for path, one in level for at, item in enumerate(one.items)]

    def replaced(self, path: Path, new: Value) -> Step:
        values, count = _replaced(self.values, path, new), len(self.arguments)
        keywords = zip((name for name, _ in self.keywords), values[count:], strict=True)
        return self._replace(arguments=values[:count], keywords=tuple(keywords))


class Call(NamedTuple):
    step: Step
    before: tuple[Step, ...] = ()  # what made its objects, and was done to them since
    after: tuple[Step, ...] = ()  # the next few calls on its receiver or its result
    test: str = ""  # empty outside a test
    classes: dict[str, str] = {}  # of each variable, as in `Recording.classes`
    is_exact: bool = True  # nothing was cut, or stood in for

    @property
    def subject(self) -> str:
        """The variable of its receiver, or else of its result; or empty."""
        receiver = self.step.receiver
        return receiver.data if receiver and receiver.kind == "object" else self.step.result


class Callable(NamedTuple):
    name: str  # such as lru.LRU.get; that of a constructor is its class's
    form: str  # function, construct, method or attribute
    target: str  # as in Step
    owner: str = ""  # its class
    doc: str = ""
    calls: tuple[
        Call, ...
    ] = ()  # as unlike each other as can be, the plainest first; none if no test called it


class Class(NamedTuple):
    name: str
    expression: str  # empty if no module has it, as for most iterators
    bases: tuple[str, ...] = ()  # the native ones
    library: str = ""  # pybind11 or nanobind
    is_subclassable: bool = False
    exports_buffer: bool = False


class Recording(NamedTuple):
    callables: dict[str, Callable] = {}
    classes: dict[str, Class] = {}
    modules: tuple[str, ...] = ()  # all that statements may name
    left: dict[str, str] = {}  # callables that are not to be called, and why; they are in no call above
    failures: tuple[str, ...] = ()  # of the recorder
    spared: tuple[
        str, ...
    ] = ()  # callables that are not to be varied, since they do not reach what a branch changed

    def members(self, name: str) -> list[Callable]:
        """The methods and attributes of a class, with those that it inherits."""
        found: dict[str, Callable] = {}
        for owner in (name, *self.classes[name].bases):
            for one in self.callables.values():
                if one.owner == owner and one.form in ("method", "attribute"):
                    found.setdefault(one.target, one)
        return list(found.values())

    def save(self, path: str) -> None:
        with open(path, "wb") as stream:
            stream.write(marshal.dumps(_plain(self), 2))


def load(path: str) -> Recording:
    with open(path, "rb") as stream:
        recording: Recording = _typed(marshal.loads(stream.read()))
    return recording


def _replaced(values: tuple[Value, ...], path: Path, new: Value) -> tuple[Value, ...]:
    return (*values[: path[0]], values[path[0]].replaced(path[1:], new), *values[path[0] + 1 :])


_TYPES: tuple[Any, ...] = (Value, Step, Call, Callable, Class, Recording)


def _plain(value: Any) -> Any:
    if type(value) in _TYPES:
        return [_TYPES.index(type(value)), *map(_plain, value)]
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    return tuple(map(_plain, value)) if type(value) is tuple else value


def _typed(value: Any) -> Any:
    if type(value) is list:
        return _TYPES[value[0]]._make(map(_typed, value[1:]))
    if type(value) is dict:
        return {key: _typed(item) for key, item in value.items()}
    return tuple(map(_typed, value)) if type(value) is tuple else value
