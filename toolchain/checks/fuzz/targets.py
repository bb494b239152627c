"""From the recorded calls to what is fuzzed: a target for each argument that holds data, with a few harnesses."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from toolchain.base.files import fingerprint
from toolchain.checks.fuzz.inside.corpus import LONGEST_INPUT
from toolchain.checks.fuzz.inside.harnesses import DATA, EXACT, Harness, Target
from toolchain.probe.calls import model
from toolchain.probe.calls.model import Call, Callable, Recording, Step, Value, code
from toolchain.probe.calls.source import statement

_MOST_VARIANTS, _MOST_READERS, _MOST_FIRST_READERS = 6, 24, 6
_READING = ("__next__", "__iter__", "__len__", "__repr__", "__str__")
_OF_BYTES = {
    "array.array('B', {})": EXACT,
    "numpy.array({}, 'uint8')": f"numpy.frombuffer({DATA}, 'uint8').copy()",
}


class _Slot(NamedTuple):
    """Where one call took data."""

    call: Call
    path: model.Path
    seed: bytes
    is_text: bool
    form: str  # the expression that passes an input there
    exact_form: str = ""
    preparation: str = ""  # part of the same line, so that no shrinking can drop it


def targets_of(recording: Recording, tests_folder: Path) -> list[Target]:
    """The relative paths that tests passed start at `tests_folder`."""
    targets = []
    for one in recording.callables.values():
        by_argument: dict[tuple[str, bool], list[_Slot]] = {}
        for slot in _slots(one, tests_folder):
            by_argument.setdefault((_argument(slot), slot.is_text), []).append(slot)
        for (argument, is_text), slots in by_argument.items():
            if all(not slot.seed and slot.form.startswith("io.") for slot in slots):
                continue  # a file to write to
            slots.sort(key=lambda slot: not slot.seed)
            targets.append(
                Target(
                    callable=one.name,
                    argument=argument,
                    folder=_folder(one.name, argument, is_text),
                    is_text=is_text,
                    seeds=tuple(dict.fromkeys(slot.seed for slot in slots)),
                    harnesses=_harnesses(slots, recording),
                )
            )
    # Should the time not reach all: what the tests gave the most data is the likeliest to be a decoder.
    return sorted(targets, key=lambda one: (one.is_text, -sum(min(len(seed), 100) for seed in one.seeds)))


def _folder(name: str, argument: str, is_text: bool) -> str:
    whole = f"{name}-{argument.removeprefix('argument ')}{'-text' * is_text}"
    plain = re.sub(r"[^\w.-]", "_", whole, flags=re.ASCII)[:120]
    return plain if plain == whole else f"{plain}-{fingerprint(whole, length=6)}"


def _argument(slot: _Slot) -> str:
    step, place = slot.call.step, slot.path[0]
    is_named = place >= len(step.arguments)
    return f"argument {step.keywords[place - len(step.arguments)][0] if is_named else place + 1}"


def _slots(one: Callable, tests_folder: Path) -> list[_Slot]:
    """The arguments themselves. If none ever holds data, the first item of a list."""

    def at_depth(depth: int) -> Iterator[_Slot]:
        for call in one.calls:
            for place, value in enumerate(call.step.values):
                if depth and not (value.kind in ("list", "tuple") and value.items):
                    continue
                path, value = ((place, 0), value.items[0]) if depth else ((place,), value)
                if slot := _slot(call, path, value, tests_folder):
                    yield slot

    return list(at_depth(0)) or list(at_depth(1))


def _slot(call: Call, path: model.Path, value: Value, tests_folder: Path) -> _Slot | None:
    kind, data, items = value
    is_path = kind == "code" and data == "pathlib.Path({})"
    name = items[0].data if is_path else data
    if (is_path or (kind == "literal" and isinstance(data, str))) and (
        content := _content(name, tests_folder)
    ):
        file = f"input{suffix if re.fullmatch(r'[.A-Za-z0-9]*', suffix := Path(name).suffix) else ''}"
        form = f"pathlib.Path({file!r})" if is_path else repr(file)
        return _Slot(
            call,
            path,
            content,
            False,
            form,
            preparation=f"with open({file!r}, 'wb') as file_: file_.write({DATA})\n",
        )
    if kind == "code" and data in _OF_BYTES and all(isinstance(item.data, int) for item in items[0].items):
        return _Slot(call, path, bytes(item.data for item in items[0].items), False, _OF_BYTES[data])
    if kind in ("code", "object") or not isinstance(data, str | bytes):
        return None
    form = DATA if kind == "literal" else f"{'io.' * kind.endswith('IO')}{kind}({DATA})"
    if isinstance(data, str):
        return _Slot(call, path, data.encode("utf-8", "surrogatepass"), True, form)
    if kind == "memoryview":
        return _Slot(call, path, data, False, f"memoryview({EXACT})")
    return _Slot(call, path, data, False, form, "" if kind == "BytesIO" else EXACT)


def _content(name: str, tests_folder: Path) -> bytes:
    """Of the file that a text names. A bare word is taken for no name."""
    with suppress(OSError, ValueError):
        path = tests_folder / name
        if ("." in name or os.sep in name) and path.is_file() and path.stat().st_size <= LONGEST_INPUT:
            return path.read_bytes() if path.stat().st_size else b""
    return b""


def _harnesses(slots: Sequence[_Slot], recording: Recording) -> tuple[Harness, ...]:
    """As the tests made the call, in each of a few unlike ways; and then with each way of reading coming first."""
    variants: dict[tuple[str, ...], _Slot] = {}
    for slot in slots:
        if len(variants) < _MOST_VARIANTS:
            variants.setdefault(_lines_up_to(slot, slot.form)[0], slot)
    chosen = list(variants.values())
    plans = [(slot, _followers(slot.call), 0) for slot in chosen]
    for slot in list({slot.call.classes.get(slot.call.subject): slot for slot in reversed(chosen)}.values()):
        recorded, readers = _followers(slot.call), _readers(slot.call, recording)
        if set(readers) - set(recorded):
            plans.append((slot, [*recorded, *readers], len(readers)))
            others = [line for line in readers if line not in recorded[:1] and line.endswith((")", "pass"))]
            plans += [(slot, [line, line, *recorded], 0) for line in others[:_MOST_FIRST_READERS]]
    return tuple(
        dict.fromkeys(
            _harness(slot, form, following, guesses)
            for slot, following, guesses in plans
            for form in (slot.exact_form, slot.form)
            if form
        )
    )


def _harness(slot: _Slot, form: str, following: Sequence[str], guesses: int) -> Harness:
    lines, guarded = _lines_up_to(slot, form)
    place, step, count = len(lines) - 1, slot.call.step, len(lines) + len(following)
    has_receiver = step.receiver is not None and step.receiver.kind == "object"
    return Harness(
        lines=(*lines, *following),
        place=place,
        guarded=(*guarded, *range(place if has_receiver else place + 1, count)),
        guessed=tuple(range(count - guesses, count)),
        seed=slot.seed,
        raised=step.raised,
        plain_line="" if form == slot.form else _lines_up_to(slot, slot.form)[0][-1],
        test=slot.call.test,
    )


def _lines_up_to(slot: _Slot, form: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """With the places of those that raised. From the first data that went in, the history is left out."""
    call, before, has_had_data = slot.call, [], False
    for step in call.before:
        has_had_data |= step.callable == call.step.callable
        if step.result or not has_had_data:
            before.append(step)
    lines = *map(statement, before), slot.preparation + statement(call.step.replaced(slot.path, code(form)))
    return lines, tuple(index for index, step in enumerate(before) if step.raised)


def _followers(call: Call) -> list[str]:
    return [statement(step) for step in call.after if step.result or step.callable != call.step.callable]


def _readers(call: Call, recording: Recording) -> list[str]:
    """A call of each public member of the object that took the data, or that came of it."""
    lines = []
    for variable in dict.fromkeys([call.step.result, call.subject]):
        members = (
            recording.members(call.classes[variable])
            if call.classes.get(variable) in recording.classes
            else []
        )
        for member in members:
            if member.name != call.step.callable and (member.target in _READING or member.target[0] != "_"):
                lines.append(_reading(member, variable))
    # Attributes last.
    ordered = sorted(dict.fromkeys(lines), key=lambda line: not line.endswith((")", "pass")))
    return ordered[:_MOST_READERS]


def _reading(member: Callable, variable: str) -> str:
    if member.target in ("__iter__", "__next__"):
        return f"for _ in zip(range(100), {variable}): pass"
    receiver = Value("object", variable)
    if member.form == "attribute":
        return statement(Step(member.name, "get", member.target, receiver))
    plain = (one.step for one in member.calls if all(value.kind != "object" for _, value in one.step.walk()))
    step = next(plain, Step(member.name, "method", member.target))
    return statement(step._replace(receiver=receiver, result=""))
