"""Reads the journal: who started, which tests they ran, and how they ended."""

from __future__ import annotations

import struct
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import singledispatchmethod
from pathlib import Path
from typing import Any

from toolchain.base.errors import ConfigError
from toolchain.findings.model import Problem
from toolchain.probe import protocol as events
from toolchain.recipe.profiles import vet_variables
from toolchain.record.description import Description
from toolchain.record.messages import parse_line, typed
from toolchain.record.model import Attempt, Options, Process, Record, Step

_KINDS = {kind.tag: kind for kind in events.Event.__subclasses__() if kind.__module__ == events.__name__}
_NO_SERIAL = 1 << 32  # numbers from here on are for processes that have no serial


class Journal:
    def __init__(self, folder: Path, description: Description) -> None:
        self.folder, self.description = folder, description
        self.module_paths: set[str] = set()
        self.contexts: dict[int, events.ContextBegan] = {}
        self.calls: dict[str, events.Calls] = {}
        self._processes: dict[int, dict[str, Any]] = {}
        self._latest_with: dict[int, int] = {}  # by process id, which each new container hands out again
        self._born: dict[tuple[int, int], int] = {}
        self._collectors: defaultdict[int, list[str]] = defaultdict(list)
        self._attempts: list[Attempt] = []
        self._running: dict[tuple[int, str], int] = {}
        self._selections: list[events.Selected] = []
        self._not_collected: list[events.NotCollected] = []
        self._steps: list[Step] = []
        self._step_starts: list[events.StepStarted] = []
        self._others: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._unreadable = 0
        path = folder / events.JOURNAL
        for line in path.read_bytes().split(b"\n") if path.exists() else ():
            if line:
                self._read(line)

    def _read(self, line: bytes) -> None:
        try:
            fields = parse_line(line)
            kind = _KINDS.get(tag := str(fields.get("event")))
            event = typed(kind, fields) if kind else None
        except ValueError:
            self._unreadable += 1
        else:
            self._add(event) if event else self._others[tag].append(fields)

    def number_of(self, pid: int, serial: int = 0) -> int:
        """Of a process, which is entered if it was unknown."""
        number = serial or self._latest_with.get(pid) or _NO_SERIAL + len(self._processes)
        if number not in self._processes:
            is_open = self._steps and self._steps[-1].status is None
            self._processes[number] = {"pid": pid, "step": len(self._steps) - 1 if is_open else None}
            self._latest_with[pid] = number
        return number

    def _writer(self, event: events.Event) -> dict[str, Any]:
        return self._processes[self.number_of(event.pid, event.serial)]

    def context_at(self, time: int, number: int) -> events.ContextBegan | None:
        """What was going on then, for that process."""
        steps = [step for step in self._step_starts if step.time <= time]
        if steps and steps[-1].phase:
            return events.ContextBegan(phase=steps[-1].phase)
        process = self._processes[number]
        runner = process if "runner" in process else self._processes.get(process.get("parent") or 0, {})
        timeline = [
            one for one in self.contexts.values() if "runner" not in runner or one.pid == runner["pid"]
        ]
        index = bisect_right([context.time for context in timeline], time)
        return timeline[index - 1] if index else None

    def record(self) -> Record:
        """Without modules and observations."""
        for number, collectors in self._collectors.items():
            self._processes[number]["collecting"] = collectors[-1] if collectors else None
        return Record(
            description=self.description,
            processes={number: Process(number=number, **one) for number, one in self._processes.items()},
            attempts=tuple(self._attempts),
            selections=tuple(self._selections),
            not_collected=tuple(self._not_collected),
            steps=tuple(self._steps),
            contexts=self.contexts,
            damage=tuple(self._damage()),
            other_events=dict(self._others),
        )

    def _damage(self) -> Iterator[Problem]:
        run_table = self.folder / events.RUN_TABLE
        reports, entries = (
            struct.unpack_from(events.RUN_TABLE_HEADER, run_table.read_bytes())
            if run_table.exists()
            else (0, 0)
        )
        remedy = "Check the free space, and the limits and privileges that the tests leave a process with."
        for count, what in (
            (self._unreadable, "lines of the run's journal are damaged"),
            (entries, "lines of the run's journal could not be written"),
            (reports, "parts of sanitizer reports could not be written"),
        ):
            if count:
                yield Problem(code="damaged-log", message=f"{count} {what}.", remedy=remedy, decisive=False)

    @singledispatchmethod
    def _add(self, event: events.Event) -> None:
        raise TypeError(event)

    @_add.register
    def _(self, event: events.StepStarted) -> None:
        self._steps.append(Step(phase=event.phase))
        self._step_starts.append(event)

    @_add.register
    def _(self, event: events.StepEnded) -> None:
        self._steps[-1:] = [Step(phase=step.phase, status=event.status) for step in self._steps[-1:]]

    @_add.register
    def _(self, event: events.Started) -> None:
        process = self._writer(event)
        above = (self._born[ancestor] for ancestor in event.ancestors if ancestor in self._born)
        process["parent"] = event.forked_from or next(above, None)
        process["options"] = self._processes.get(event.forked_from, {}).get("options") or _options(
            event.options, event.folder, overruled=event.restarted
        )
        self._born[event.pid, event.birth] = event.serial

    @_add.register
    def _(self, event: events.Program) -> None:
        parent = self._latest_with.get(event.process)
        self._latest_with.pop(event.pid, None)
        given = {
            name: text.replace(self.description.options.get(name, ""), "")
            for name, text in event.options.items()
        }
        options = _options(given, event.folder, overruled=False)
        self._writer(event).update(program=event.path, parent=parent, options=options)
        self.module_paths.add(event.path)

    @_add.register
    def _(self, event: events.Exited) -> None:
        self._processes[self.number_of(event.process)]["status"] = event.status
        if event.pid:
            self._writer(event)["forks_runners"] = True

    @_add.register
    def _(self, event: events.Leaving) -> None:
        self._writer(event)["left_through"] = event.caller

    @_add.register
    def _(self, event: events.ModuleLoaded) -> None:
        self.module_paths.add(event.path)

    @_add.register
    def _(self, event: events.ProjectLoaded) -> None:
        self._writer(event)["has_project"] = True
        if self.description.format == 1:
            self._add(events.Proof(pid=event.pid, sanitizer="address"))
            self._add(events.Proof(pid=event.pid, sanitizer="thread"))

    @_add.register
    def _(self, event: events.Proof) -> None:
        process = self._writer(event)
        if event.lapse:
            process["lapses"] = {**process.get("lapses", {}), event.sanitizer: event.lapse}
        else:
            process["proved"] = process.get("proved", frozenset()) | {event.sanitizer}

    @_add.register
    def _(self, event: events.LeaksChecked) -> None:
        self._add(events.Proof(pid=event.pid, sanitizer="leak"))

    @_add.register
    def _(self, event: events.ProbeFailed) -> None:
        self._writer(event)["probe_failure"] = event.message

    @_add.register
    def _(self, event: events.RunnerStarted) -> None:
        self._writer(event).update(runner=event.runner, second_run=event.rerun)

    @_add.register
    def _(self, event: events.ContextBegan) -> None:
        self.contexts[event.number] = event
        number = self.number_of(event.pid, event.serial)
        self._writer(event)["place"] = event.test or event.during or event.collector or event.phase
        if event.collector:
            self._collectors[number].append(event.collector)
        if event.test:
            self._running[number, event.test] = len(self._attempts)
            self._attempts.append(Attempt(test=event.test, process=number))

    @_add.register
    def _(self, event: events.CollectorLeft) -> None:
        collectors = self._collectors[self.number_of(event.pid, event.serial)]
        if event.collector in collectors:
            collectors.remove(event.collector)

    @_add.register
    def _(self, event: events.NotCollected) -> None:
        if not self._writer(event).get("second_run"):
            self._not_collected.append(event)

    @_add.register
    def _(self, event: events.Selected) -> None:
        if not self._writer(event).get("second_run"):
            self._selections.append(event)

    @_add.register
    def _(self, event: events.TestEnded) -> None:
        number = self.number_of(event.pid, event.serial)
        index = self._running.pop((number, event.test), len(self._attempts))
        attempt = Attempt(
            test=event.test,
            process=number,
            outcome=event.outcome,
            entered=event.ran,
            xfailed=event.xfailed,
            seconds=event.seconds,
            set_up_seconds=event.set_up_seconds,
            failure=event.failure,
            skip_reason=event.skip_reason,
        )
        self._attempts[index : index + 1] = [attempt]

    @_add.register
    def _(self, event: events.Calls) -> None:
        self.calls[event.key] = event

    @_add.register
    def _(self, event: events.Finished) -> None:
        self._writer(event).update(finished=event.status, is_worker=event.worker)

    @_add.register
    def _(self, event: events.GaveUp) -> None:
        self._writer(event).setdefault("gave_up", event.message)


def _options(variables: dict[str, str], folder: str, *, overruled: bool) -> Options:
    if not any(variables.values()):
        return Options()
    try:
        vetted = vet_variables(variables, " in the command or a test", Path(folder))
    except ConfigError as error:
        return Options(notes=(f"not understood: {error.message}",), overruled=overruled)
    return Options(
        notes=vetted.notes,
        detects_leaks=vetted.detects_leaks,
        suppressions=tuple(str(path) for path in vetted.suppressions if path.is_file()),
        overruled=overruled,
    )
