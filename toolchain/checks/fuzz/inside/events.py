"""What the jobs write to the journal. They read it too, and so learn from each other."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from ....probe.protocol import Event

PASS, SHRINKING_PASS = "fuzz", "fuzz-shrinking"
DIED, TOO_DEEP, REPORTED, LEAKED, HUNG, GAINED = range(1, 7)  # why an input was handed over, as in fuzz.h


class Planned(Event, tag="fuzz-planned"):
    """Written by sanenv."""

    callables: tuple[str, ...]  # by the number of each target
    left: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    jobs: int = 0


class Round(Event, tag="fuzz-round"):
    target: int
    harness: int
    seconds: float = 0
    cpu_seconds: float = 0
    calls: int = 0
    deaths: int = 0
    edges: tuple[int, ...] = ()  # that this target had not reached
    is_search: bool = True  # else it only ran inputs that were there


class Pulse(Event, tag="fuzz-pulse"):
    """During a long round, for the progress line."""

    calls: int  # in that round
    edges: tuple[int, ...]


class FaultMet(Event, tag="fuzz-fault"):
    target: int
    harness: int
    reason: int
    signatures: tuple[int, ...]
    data: str  # shrunk, in hex
    lines: tuple[str, ...] = ()  # the harness's
    place: int = 0
    stored: str = ""  # the file in the corpus


class LeakBlamed(Event, tag="fuzz-blamed"):
    signature: int  # the fault's first
    edges: tuple[int, ...]  # that its input takes
    suspects: tuple[int, ...]  # those of them that best tell when its object is lost
    precedence: int = 0


class FaultShrunk(Event, tag="fuzz-shrunk"):
    number: int  # among the faults that were met
    lines: tuple[str, ...] = ()  # none if nothing went wrong when it ran alone
    raising: tuple[int, ...] = ()
    is_repeat: bool = False
    is_plain: bool = False  # it takes no buffer of the exact size


class HarnessLeft(Event, tag="fuzz-left"):
    target: int
    harness: int
    reason: str


class JobEnded(Event, tag="fuzz-ended"):
    pass


_KINDS = {kind.tag: kind for kind in (Round, Pulse, FaultMet, HarnessLeft)}


class Follower:
    """Reads a journal that is still being written."""

    def __init__(self, path: str) -> None:
        self._path, self._position = path, 0

    def news(self) -> Iterator[Event]:
        with open(self._path, "rb") as stream:
            stream.seek(self._position)
            text = stream.read()
        whole = text[: text.rfind(b"\n") + 1]
        self._position += len(whole)
        for line in whole.splitlines():
            if line.startswith(b'{"event":"fuzz-'):
                fields: dict[str, Any] = json.loads(line)
                if kind := _KINDS.get(fields.pop("event")):
                    yield kind(**fields)
