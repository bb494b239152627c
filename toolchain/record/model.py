"""What happened in a run. These values say what was seen, and draw no conclusion."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, TypeVar

from msgspec import Struct

from toolchain.findings.model import Problem, Report, Stack
from toolchain.probe.protocol import ContextBegan, Event, NotCollected, Selected
from toolchain.record.description import Description
from toolchain.record.messages import typed

E = TypeVar("E", bound=Event)


class Options(Struct, frozen=True, kw_only=True):
    """Runtime options that a process was given in place of sanenv's."""

    notes: tuple[str, ...] = ()  # what they switched off, and which were ignored
    detects_leaks: bool = True
    suppressions: tuple[str, ...] = ()  # files
    overruled: bool = True  # it ran with those that would hide reports set right


class Process(Struct, frozen=True, kw_only=True):
    """A Python process, a native program of the project, or whatever a step started first."""

    number: int  # unique in the record
    pid: int = 0
    step: int | None = None  # an index
    parent: int | None = None  # the nearest Python process above it
    program: str | None = None  # the path of a native one
    runner: str | None = None  # "pytest" or "unittest", if it says which test is running
    second_run: bool = False  # its tests have been counted already
    has_project: bool = False
    options: Options = Options()
    proved: frozenset[str] = frozenset()  # the sanitizers that it showed to be at work
    lapses: dict[str, str] = {}  # those that at some time were not, and how that showed
    probe_failure: str = ""
    place: str | None = None  # the test or phase that it began last
    collecting: str | None = None  # the file whose collection it never left
    finished: int | None = None  # a runner's own status, if it ended in good order
    is_worker: bool = False
    gave_up: str | None = None
    forks_runners: bool = False
    left_through: str | None = None  # the module that called os._exit
    status: int | None = None  # where its parent told


class Attempt(Struct, frozen=True, kw_only=True):
    """One turn of one test."""

    test: str
    process: int
    outcome: str = "unfinished"  # or passed, failed, skipped, or crashed in a fork of its own
    entered: bool = False  # its body began
    xfailed: bool = False
    seconds: float = 0
    set_up_seconds: float = 0
    failure: str = ""
    skip_reason: str = ""


class Step(Struct, frozen=True, kw_only=True):
    phase: str | None = None  # None for the tests themselves
    status: int | None = None  # None if it never ended


class LoadedModule(Struct, frozen=True, kw_only=True):
    path: str
    shown: str
    is_own: bool = True
    instrumented: bool = True
    is_extension: bool = True
    has_lines: bool = True
    is_fresh: bool = False  # it was written after the tests began
    system_libraries: tuple[str, ...] = ()  # uninstrumented ones that it links


def module_name(path: str) -> str:
    """What is the same in every build of an ELF file: its name without tags and version."""
    return os.path.basename(path).partition(".")[0]


class Observation(Struct, frozen=True, kw_only=True):
    """A sanitizer's report, with who caused it."""

    report: Report
    process: int
    context: ContextBegan | None = None
    event: str = ""  # "abort", "hang" and "rule" are the probe's own reports
    importing: bool = False
    in_probe: bool = False  # the probe's own code crashed
    went_on: bool = False  # the process lived through this report of ASan's
    excuse: str = ""  # why what LSan calls leaked is none of the project's; verdict/excuses.py has each
    inherited: bool = False  # a leaked block from before this process was forked

    @property
    def test(self) -> str | None:
        return (self.context.test or self.context.during) if self.context else None


class Record(Struct, frozen=True, kw_only=True):
    description: Description = Description()
    processes: dict[int, Process] = {}  # by number
    attempts: tuple[Attempt, ...] = ()
    selections: tuple[Selected, ...] = ()
    not_collected: tuple[NotCollected, ...] = ()
    steps: tuple[Step, ...] = ()
    contexts: dict[int, ContextBegan] = {}  # by number
    modules: tuple[LoadedModule, ...] = ()
    observations: tuple[Observation, ...] = ()
    stacks: dict[str, Stack] = {}  # those that checks wrote as `Calls`, by key
    damage: tuple[Problem, ...] = ()  # what could not be written or read
    remarks: tuple[str, ...] = ()  # the log reader's
    other_events: dict[str, list[dict[str, Any]]] = {}  # by tag; see `events`
    passes: dict[str, Record] = {}  # the further passes of deeper checks, by name

    def events(self, kind: type[E]) -> Iterator[E]:
        """A check's own events. The `serial` of each is the number of the process that wrote it."""
        return (typed(kind, fields) for fields in self.other_events.get(kind.tag, ()))
