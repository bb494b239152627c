"""From what the plain pass recorded to the calls that a check varies."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from pathlib import Path

from toolchain.base.console import warn
from toolchain.checks.calls import LEAVE_OUT
from toolchain.checks.calls.histories import Samples, Slice, Unwritable
from toolchain.checks.calls.inside.events import RECORDED
from toolchain.checks.calls.naming import Names
from toolchain.checks.calls.reading import Entry, Plain, Recorded, Trace, read_recorded
from toolchain.checks.reach.focus import focus_of
from toolchain.checks.reach.inside.events import Focused
from toolchain.environment.model import Environment
from toolchain.probe.calls.model import Call, Recording, Step
from toolchain.probe.calls.source import statement
from toolchain.record import progress
from toolchain.run.folder import RunFolder
from toolchain.run.watchers import Watchers

WATCHER = "calls.watcher"
TAKES_ADDRESS = "takes a raw address"
LEFT_OUT = f"named by {LEAVE_OUT.key}"
_LONGEST_SEQUENCE, _MOST_CALLS = 400, 3000

_Candidate = tuple[Trace, Entry]


def recorder(environment: Environment, *, everything: bool = False) -> Watchers:
    """For `Work.watchers`. Without `everything`, a test's first few calls of each callable are recorded."""
    return {WATCHER: {"packages": list(environment.built.names), "everything": everything}}


def recording_of(folder: RunFolder, most: int = 8) -> Recording:
    """Up to `most` calls for each callable, from the tests that passed.

    With `--since`, those whose calls did not reach the changed code are under `spared`.
    """
    plain = folder.so_far()
    failed = {test for test, one in progress.endings(plain).items() if one.outcome != "passed"}
    patterns = LEAVE_OUT.of(folder.environment.settings)
    recorded = read_recorded(folder.path / RECORDED)
    return choose_calls(recorded, folder.environment.built.names, most, failed, patterns, focus_of(plain))


def all_calls(
    results: Path, packages: Collection[str]
) -> tuple[list[Call], list[list[Step]], tuple[str, ...]]:
    """Of every process, up to a crash: each distinct call, the latest first; each test's in order; and the modules."""
    recorded = read_recorded(results / RECORDED)
    names = Names(recorded, packages)
    new_slice = partial(Slice, names, _samples(recorded, names), lambda entry: not _has_address(entry))
    calls: dict[str, Call] = {}
    sequences = []
    for trace in recorded.traces:
        for _, of_one_test in groupby(trace.entries, lambda entry: entry.test):
            entries = list(of_one_test)
            for entry in _spread(entries):
                with suppress(Unwritable):
                    call = new_slice().call(trace, entry)
                    calls.setdefault(_text_of(call), call)
            (whole := new_slice()).sequence(trace, entries[-_LONGEST_SEQUENCE:])
            sequences += [whole.steps] * bool(whole.steps)
    return list(calls.values()), sequences, tuple(sorted(names.modules))


def _spread(entries: list[Entry]) -> list[Entry]:
    """Of a long loop, the last turns and some from all along it."""
    return [*entries[:-_LONGEST_SEQUENCE:-1], *entries[:: 1 + len(entries) // _MOST_CALLS]]


def matches(name: str, patterns: Sequence[str]) -> bool:
    """A pattern names a callable or its class or module, with or without what comes before that."""
    return any(fnmatchcase(f".{name}.", f"*.{pattern}.*") for pattern in patterns)


def choose_calls(
    recorded: Recorded,
    packages: Collection[str],
    most: int,
    failed: Collection[str] = (),
    patterns: Sequence[str] = (),
    focus: Focused | None = None,
) -> Recording:
    names = Names(recorded, packages)
    left: dict[str, str] = {}
    candidates: defaultdict[str, list[_Candidate]] = defaultdict(list)
    for trace in recorded.traces:
        for entry in trace.entries:
            if (name := names.callable_of(entry)) and _has_address(entry):
                left[name] = TAKES_ADDRESS
            elif name and entry.test not in failed:
                candidates[name].append((trace, entry))
    left |= {name: LEFT_OUT for name in names.callables if matches(name, patterns)}
    for pattern in patterns:
        if not any(matches(name, [pattern]) for name in names.callables):
            warn(f"{LEAVE_OUT.key}: '{pattern}' names no native callable that the tests loaded")
    samples = _samples(recorded, names, left)
    reaching = _reaching(recorded, names, candidates, focus) if focus else {}
    unreached = [name for name, each in reaching.items() if not each]
    candidates.update({name: each for name, each in reaching.items() if each})

    def calls_of(name: str) -> Iterator[Call]:
        seen: set[str] = set()
        for trace, entry in _unlike_first(candidates[name])[: most * 4]:
            with suppress(Unwritable):
                call = Slice(names, samples, lambda one: names.callable_of(one) not in left).call(
                    trace, entry
                )
                if (text := _text_of(call)) not in seen and len(seen) < most:
                    seen.add(text)
                    yield call
            if len(seen) == most:
                return

    callables = {
        name: one._replace(calls=tuple(calls_of(name)))
        for name, one in sorted(names.callables.items())
        if name not in left
    }
    return Recording(
        callables,
        names.classes,
        tuple(sorted(names.modules)),
        left,
        tuple(sorted(recorded.failures)),
        tuple(unreached),
    )


def _reaching(
    recorded: Recorded, names: Names, candidates: dict[str, list[_Candidate]], focus: Focused
) -> dict[str, list[_Candidate]]:
    """The calls that reach the change, for the callables of which that is known."""
    entries = (one for trace in recorded.traces for one in trace.entries)
    noted, spared = {names.callable_of(one) for one in entries if one.reaches_change}, set(focus.spared)
    if not noted or "" in noted or recorded.has_unseen_reach:  # then all calls of its tests are taken to
        return {name: [one for one in each if one[1].test not in spared] for name, each in candidates.items()}
    # Several operators may be one native function, and a test may have called only one of them.
    has_operators = {name.rpartition(".")[0] for name in noted if name.endswith("__")}
    untested = (
        name
        for name, one in names.callables.items()
        if not (
            name in noted or focus.has_idle_caller or (name.endswith("__") and one.owner in has_operators)
        )
    )
    return {name: [] for name in untested} | {
        name: each if name in noted else [] for name, each in candidates.items()
    }


def _text_of(call: Call) -> str:
    """Not its repr, which refuses a very long integer."""
    return "\n".join(map(statement, (*call.before, call.step)))


def _has_address(entry: Entry) -> bool:
    return any(value[0] == "address" for value in entry.values())


def _size(entry: Entry) -> int:
    """An empty argument has little to vary, and a long one makes a long script."""
    sizes = [len(data) if isinstance(data, str | bytes) else 1 for _, data, _ in entry.values()]
    return len(sizes) + sum(sizes) // 40 + 3 * sum(not size for size in sizes)


def _samples(recorded: Recorded, names: Names, left: Collection[str] = ()) -> Samples:
    makers: defaultdict[str, list[_Candidate]] = defaultdict(list)
    for trace in recorded.traces:
        for entry in trace.makers.values():
            name = names.callable_of(entry)
            if name and name not in left and not entry.raised and not _has_address(entry):
                makers[names.class_of(entry.made_type)].append((trace, entry))

    def cost(candidate: _Candidate) -> tuple[object, ...]:
        trace, entry = candidate
        objects = [value[1][0] for value in entry.values() if value[0] == "object"]
        unknown = sum(number not in trace.makers for number in objects)
        return unknown, len(objects), not entry.is_exact, not entry.arguments, _size(entry), entry.test

    return {name: min(each, key=cost) for name, each in makers.items()}


def _shape(value: Plain, depth: int = 0) -> object:
    kind, data, items = value
    if kind == "literal":
        is_empty = isinstance(data, str | bytes) and not data
        return type(data).__name__, is_empty, isinstance(data, str) and data.isascii()
    detail = data[1] if kind == "object" else data[:12] if kind == "code" else None
    return kind, detail, frozenset(_shape(item, depth + 1) for item in items) if depth < 1 else bool(items)


def _unlike_first(candidates: list[_Candidate]) -> list[_Candidate]:
    """First those that bring a new keyword or type of argument, then a new test. Not by process, which -n changes."""

    def plainness(candidate: _Candidate) -> tuple[object, ...]:
        trace, entry = candidate
        history = sum(
            one.index < entry.index and bool(one.arguments) for one in trace.uses.get(entry.subject, ())[:12]
        )
        is_unknown = bool(entry.receiver) and entry.subject not in trace.makers
        return (
            bool(entry.raised),
            is_unknown,
            not entry.is_exact,
            _size(entry) // 12,
            -min(history, 3),
            entry.test,
        )

    def traits(trace: Trace, entry: Entry) -> set[object]:
        maker = trace.makers.get(entry.subject)
        return {
            (entry.role, len(entry.arguments), entry.receiver and _shape(entry.receiver)),
            *((place, _shape(value)) for place, value in (*enumerate(entry.arguments), *entry.keywords)),
            *(("made with", name) for name, _ in (maker.keywords if maker else ())),
            ("made of", maker and tuple(_shape(value, 1) for value in maker.arguments)),
            *(key for key, _ in entry.keywords),
        }

    ordered = sorted(candidates, key=plainness)
    rest = [(one, traits(*one)) for one in ordered]
    chosen: list[_Candidate] = []
    known: set[object] = set()
    while rest := [(one, has) for one, has in rest if not has <= known]:
        # A keyword that no chosen call has is worth more than another type of value.
        best, has = max(
            rest, key=lambda pair: (not pair[0][1].raised, bool(chosen) and _gain(pair[1] - known))
        )
        chosen.append(best)
        known |= has
        if len(chosen) > 40:
            break
    taken, turns = {id(entry) for _, entry in chosen}, Counter(entry.test for _, entry in chosen)

    def turn(candidate: _Candidate) -> int:
        turns[candidate[1].test] += 1
        return turns[candidate[1].test]

    return chosen + sorted((one for one in ordered if id(one[1]) not in taken), key=turn)


def _gain(new: set[object]) -> int:
    return sum(3 if isinstance(trait, str) else 1 for trait in new)
