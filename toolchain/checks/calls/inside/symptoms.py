"""Tells faults apart by a log that has no symbols. That is enough to choose which trials to make scripts of."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from json import loads
from typing import NamedTuple

from ....probe.protocol import NOTE_MARK
from . import errors
from .events import LARGEST_BLOCK, gist

_REPORT = re.compile(
    r"^(\S+:\d+):\d+: runtime error: |ERROR: \w+Sanitizer: (?:attempting )?(\S+)", re.MULTILINE
)
_LEAK = re.compile(r"^(?:Direct|Indirect) leak of ", re.MULTILINE)
_FRAME = re.compile(r"^ +#\d+ .*?\((/.*?)\+(0x[0-9a-f]+)\)", re.MULTILINE)
_ADDRESS = re.compile(r"(?:address|on|malloc\(\)-ed:) (0x[0-9a-f]+)")
_PANICKED_AT = re.compile(r"panicked at (\S+)")
_REFUSED = re.compile(r"failed to allocate (0x[0-9a-f]+) bytes")
_OUT_OF_MEMORY = ("allocation-size-too-big", "out-of-memory", "requested", "allocator")
_NEVER_GRANTED = 1 << 44  # bytes
_DEPTH = 2
STARVED = "starved"

_is_own = cache(errors.is_own)


class Symptom(NamedTuple):
    kind: str
    places: tuple[str, ...] = ()  # the innermost of the project's code
    detail: str = ""


class Seen(NamedTuple):
    symptom: Symptom
    address: int = 0  # of the fault


def was_refused_memory(log: str) -> bool:
    """By a limit that a script will not have, or in a way that the runtime cannot go on from."""
    return len(_until_refusal(log)) < len(log)


def _until_refusal(log: str) -> str:
    ours = (one.start() for one in _REFUSED.finditer(log) if int(one[1], 16) <= LARGEST_BLOCK)
    fatal = (one.start() for one in _REPORT.finditer(log) if one[2] in _OUT_OF_MEMORY)
    return log[: min((*ours, *fatal), default=None)]


def ran_out_of_memory(log: str) -> bool:
    """Whether, before any report, a block was refused that a large machine would grant."""
    end = first.start() if (first := _REPORT.search(log)) else len(log)
    return any(int(size, 16) < _NEVER_GRANTED for size in _REFUSED.findall(log, 0, end))


def reported(log: str) -> list[Seen]:
    """What one trial wrote. What came of a refusal of memory would not happen elsewhere."""
    log = _until_refusal(log)
    starts, seen = list(_REPORT.finditer(log)), []
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        text = log[start.start() : following.start() if following else None]
        places = _places(text.partition("\n\n")[0]) or _places(text)[:1]
        address = _ADDRESS.search(text[:300])
        if (
            start[2] == "stack-overflow"
        ):  # it may end anywhere in the cycle; without ours, the cycle is CPython's
            cycle = sorted({place for place in places if places.count(place) > 2})
            seen += [Seen(Symptom(start[2], tuple(cycle[:1])))] * bool(cycle)
        elif start[1]:
            seen.append(Seen(Symptom("undefined", (start[1], *places[1:_DEPTH]))))
        else:
            seen.append(
                Seen(Symptom(start[2], tuple(places[:_DEPTH])), int(address[1], 16) if address else 0)
            )
    return seen


def starved(log: str) -> list[Seen]:
    """A death after a block was refused that a script is granted. Only the script can show what would follow."""
    before = _until_refusal(log)
    after = _REFUSED.sub("", log[len(before) :])
    is_ours = _REFUSED.match(log, len(before))
    deaths = [one for one in reported(after) if is_ours and one.symptom.kind not in ("undefined", "ABRT")]
    return [Seen(one.symptom._replace(kind=STARVED)) for one in deaths]


def leaked(log: str) -> Iterator[tuple[int, Symptom]]:
    """What a leak check wrote, each with the context in which it was allocated."""
    mark = NOTE_MARK.decode()
    records = _LEAK.split(log)[1:]
    places = cache(lambda index: tuple(_places(records[index])[:_DEPTH]) if index < len(records) else ())
    for line in log.splitlines():
        for group in loads(line[len(mark) :]).get("groups", ()) if line.startswith(mark) else ():
            if group["roots"] and not (group["inherited"] or group["excuse"] or group["importing"]):
                yield group["context"], Symptom("leak", places(group["record"]), group["untraversed"])


def raised(kind: str, error: BaseException, name: str, output: str) -> Symptom:
    """Of a SystemError or a panic that came from a statement about this callable."""
    for place in _PANICKED_AT.findall(output)[-1:] if kind == "panic" else ():
        return Symptom(
            kind, (place, *[name] * place.startswith("/"))
        )  # a library's place serves many callers
    stack = errors.system_error_stack()
    places = [f"{module.rpartition('/')[2]}+{offset:#x}" for module, offset in stack if _is_own(module)]
    return Symptom(kind, tuple(places[:_DEPTH]) or (name,), gist(errors.message_of(error)))


def _places(text: str) -> list[str]:
    return [
        f"{module.rpartition('/')[2]}+{offset}" for module, offset in _FRAME.findall(text) if _is_own(module)
    ]
