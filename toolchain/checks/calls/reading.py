"""Reads the files that the recorder wrote, one for each process of the plain pass."""

from __future__ import annotations

import marshal
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from toolchain.base.errors import ConfigError

_FORMAT = 1

Plain = tuple[str, Any, tuple[Any, ...]]


@dataclass(slots=True)
class Entry:
    """One call. An object is known by a number that holds within its process; 0 if its origin was not seen."""

    index: int
    test: str
    role: str  # function, construct, method, get, set or delete
    owner: str  # a module, or the key of a type; empty for a slot
    name: str
    receiver: Plain | None
    arguments: tuple[Plain, ...]
    keywords: tuple[tuple[str, Plain], ...]
    is_exact: bool
    made: int = 0
    made_type: str = ""
    raised: str = ""
    is_initialised: bool = False
    reaches_change: bool = False  # with --since: in this test, a call of its function did

    @property
    def subject(self) -> int:
        return self.receiver[1][0] if self.receiver and self.receiver[0] == "object" else 0

    def values(self) -> Iterator[Plain]:
        pending = [*filter(None, [self.receiver]), *self.arguments, *(value for _, value in self.keywords)]
        while pending:
            yield (value := pending.pop())
            pending += value[2]


@dataclass
class Trace:
    """What one process did."""

    entries: list[Entry] = field(default_factory=list)
    makers: dict[int, Entry] = field(default_factory=dict)
    uses: defaultdict[int, list[Entry]] = field(default_factory=lambda: defaultdict(list))  # as the receiver
    constants: dict[int, tuple[str, str]] = field(
        default_factory=dict
    )  # a module, and a path that starts in it


class NativeType(NamedTuple):
    bases: list[str]
    members: list[tuple[str, str, str]]  # each with its sort and its docstring
    doc: str
    library: str
    is_subclassable: bool
    exports_buffer: bool
    in_python: list[str]  # of __new__ and __init__


@dataclass
class Recorded:
    traces: list[Trace] = field(default_factory=list)
    types: dict[str, NativeType] = field(default_factory=dict)
    functions: dict[tuple[str, str], str] = field(default_factory=dict)  # docstrings, by module and name
    paths: dict[str, tuple[str, str]] = field(default_factory=dict)  # the plainest to each type and function
    constants: dict[str, tuple[str, str]] = field(default_factory=dict)  # one of each type that has any
    failures: set[str] = field(default_factory=set)
    has_unseen_reach: bool = (
        False  # the changed code also ran outside the recorded calls, as a deallocator does
    )


def read_recorded(folder: Path) -> Recorded:
    recorded = Recorded()
    for path in sorted(folder.glob("*.calls"), key=lambda path: (len(path.name), path.name)):
        recorded.traces.append(_read_trace(path, recorded))
    return recorded


def _items(path: Path) -> Iterator[tuple[Any, ...]]:
    """A process may have died as it wrote."""
    with path.open("rb") as stream:
        while size := int.from_bytes(stream.read(4), "little"):
            try:
                yield marshal.loads(stream.read(size))
            except (EOFError, ValueError, TypeError):
                return


def _read_trace(path: Path, recorded: Recorded) -> Trace:
    trace, test = Trace(), ""
    by_number: dict[int, Entry] = {}
    for tag, *fields in _items(path):
        if tag == "call":
            trace.entries.append(entry := Entry(fields[0], test, *fields[1:]))
            by_number[fields[0]] = entry
        elif tag == "raised" and fields[0] in by_number:
            by_number[fields[0]].raised = fields[1]
        elif tag == "made" and fields[0] in by_number:
            by_number[fields[0]].made, by_number[fields[0]].made_type = fields[1:]
        elif tag == "noted":
            recorded.has_unseen_reach |= not by_number.keys() >= set(fields[0])
            for number in by_number.keys() & set(fields[0]):
                by_number[number].reaches_change = True
        elif tag == "test":
            test = fields[0]
        elif tag == "format":
            if fields[0] != _FORMAT:
                raise ConfigError(f"{path}: format {fields[0]} is not known", "Run `sanenv test` again.")
            test = fields[1]
        elif tag == "class":
            recorded.types[fields[0]] = NativeType(*fields[1:])
        elif tag == "function":
            recorded.functions[fields[0], fields[1]] = fields[2]
        elif tag == "names":
            _add_names(fields[0], trace, recorded)
        elif tag == "failed":
            recorded.failures.add(fields[0])
    _link(trace)
    return trace


def _plainness(name: tuple[str, str]) -> tuple[int, int, str]:
    parts = name[1].split(".")
    return sum(part.startswith("_") for part in parts), len(parts), name[1]


def _add_names(names: list[tuple[Any, str, str]], trace: Trace, recorded: Recorded) -> None:
    def keep(table: dict[Any, tuple[str, str]], key: Any, name: tuple[str, str]) -> None:
        own = str(key).rpartition(".")[2]  # an alias is second to the name that it was given
        table[key] = min(
            table.get(key, name),
            name,
            key=lambda one: (_plainness(one)[0], not one[1].endswith(f".{own}"), _plainness(one)),
        )

    for key, module, path in names:
        if isinstance(key, str):
            keep(recorded.paths, key, (module, path))
        else:
            keep(trace.constants, key[0], (module, path))
            keep(recorded.constants, key[1], (module, path))


def _link(trace: Trace) -> None:
    """Joins each `__new__` with its `__init__`, and lists what was done to each object."""
    entries, trace.entries = trace.entries, []
    for entry in entries:
        number = entry.subject
        if entry.name == "__init__" and entry.receiver and number:
            maker = trace.makers.get(number)
            if maker and maker.role == "construct" and not maker.is_initialised and not trace.uses[number]:
                entry.reaches_change |= maker.reaches_change
                maker.role = ""  # replaced by this one, which comes after all that its arguments are made of
            if not maker or not maker.role:
                entry.role, entry.owner, entry.made = "construct", entry.receiver[1][1], number
                entry.made_type, entry.receiver, entry.is_initialised = entry.owner, None, True
        trace.entries.append(entry)
        if entry.made:
            trace.makers[entry.made] = entry
        if entry.subject:
            trace.uses[entry.subject].append(entry)
    trace.entries = [entry for entry in trace.entries if entry.role]
