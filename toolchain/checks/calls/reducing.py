"""From the recorded calls of a finding's tests to a short script that shows the same fault alone."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from toolchain.base.text import decode
from toolchain.checks.calls.findings import shown
from toolchain.checks.calls.inside.events import Reduced
from toolchain.checks.calls.passes import Script, confirm, open_pass, run_inside
from toolchain.checks.calls.raising import raising_arguments
from toolchain.checks.calls.recording import all_calls
from toolchain.checks.calls.unwrapping import Unwrapped, unwrap
from toolchain.findings.grouping.group import parts
from toolchain.findings.identity import identify, is_own, place
from toolchain.findings.model import Finding, Report
from toolchain.probe.calls.model import Call, Step, code
from toolchain.probe.calls.source import script, statement
from toolchain.run.folder import RunFolder

PASS = "reducing"
_OPTIONS = {"symbolize": "0", "print_legend": "0"}
_MOST_TRIALS, _CALLS_TO_VARY, _VALUES_TO_VARY, _LONGEST_UNSHRUNK = 20_000, 3, 8, 60
_WRONG_RESULTS = ("null-without-exception", "result-with-exception")

_Trial = tuple[list[tuple[str, str]], int]
"""Statements, each with its callable, and the place of the one that matters."""


def reduce_to_script(folder: RunFolder, finding: Finding, others: Collection[str]) -> str | None:
    """After a plain pass that recorded everything. `others` are the ids of the run's other findings."""
    calls, sequences, modules = all_calls(folder.path, folder.environment.built.names)
    unvaried = [*map(_as_recorded, calls), *((_lines(steps), len(steps) - 1) for steps in sequences)]
    trials = list(_with_raising_arguments(calls))[:_MOST_TRIALS] if finding.injected else list(unvaried)
    for test in () if finding.injected else _unwrapped_tests(folder):
        trials += [([(line, "") for line in lines], len(lines) - 1) for lines in test.cases if lines]
        modules = (*modules, *test.modules)
    seen = [one.report for one in folder.record().observations if is_same_fault(one.report, finding, others)]
    orders = {
        "trials": trials,
        "unvaried": unvaried[: len(calls)] if finding.injected else [],
        "modules": list(modules),
        "sort": {"address": "fault", "undefined": "undefined", "leak": "leak"}.get(finding.sanitizer, ""),
        "places": sorted({text for report in seen for text in _places(report)}),
    }
    scripts = []
    if trials:
        run_inside(own := open_pass(folder, PASS, _OPTIONS, python_frames=False), "calls.reducing", orders)
        scripts = [Script(one.script, one.callable) for one in own.so_far().events(Reduced)]
    if not finding.injected:  # what shows during an import, or is too faint to be shrunk
        loaded = (module.shown for module in folder.record().modules if module.is_own and module.is_extension)
        names = {name.partition(".")[0].replace(os.sep, ".") for name in loaded}
        scripts += [Script(f"import {name}\n") for name in sorted(names) if finding.phases]
        scripts += [
            _whole(steps, modules) for steps in sequences if len(steps) <= _LONGEST_UNSHRUNK and not scripts
        ]
    confirm(folder, PASS, scripts)
    fitting = (
        one.script.text
        for one in shown(folder.record(), PASS)
        if any(is_same_fault(report, finding, others) for report in one.reports)
    )
    return min(fitting, key=len, default=None)


def _unwrapped_tests(folder: RunFolder) -> Iterator[Unwrapped]:
    for selection in folder.so_far().selections[:1]:
        for test in selection.tests[:_CALLS_TO_VARY]:
            with suppress(OSError):
                yield unwrap(decode(Path(selection.root, test.partition("::")[0]).read_bytes()), test)


def is_same_fault(report: Report, finding: Finding, others: Collection[str]) -> bool:
    """Under a failed call, and without a frame of the project, a fault has an id that no script can give it."""
    if identify(report) in (finding.id, *finding.aliases):
        return True
    if identify(report) in others:
        return False
    return any(_is_alike(report, part) for part in (finding, *parts(finding)))


def _is_alike(report: Report, part: Report) -> bool:
    here, there = place(report), place(part)
    is_leak = report.kind == "leak" and part.kind in ("leak", "surplus-reference")
    if is_leak and not here:  # of an object that the script made
        is_placeless = not there or part.injected or part.kind != "leak"
        return bool(is_placeless and report.object_type) and report.object_type in (
            part.object_type,
            "Raising",
        )
    if not (here and there and part.injected):
        return False
    if report.kind == "system-error":
        return part.kind in _WRONG_RESULTS and here.function in _functions(part)
    is_of_its_kind = report.kind == part.kind or (part.kind == "null-argument" and report.kind == "segv")
    return is_of_its_kind and (there.file, there.line) in _lines_of(report)


def _functions(report: Report) -> set[str | None]:
    return {frame.function for stack in report.stacks for frame in stack.frames if is_own(frame)}


def _lines_of(report: Report) -> set[tuple[str | None, int | None]]:
    return {
        (frame.file, frame.line) for stack in report.stacks[:1] for frame in stack.frames if is_own(frame)
    }


def _places(report: Report) -> list[str]:
    """As a log without symbols names them."""
    frames = [frame for stack in report.stacks[:1] for frame in stack.frames if frame.origin == "project"]
    return [f"{frame.module}+{frame.offset:#x}" for frame in frames[:1] if frame.offset is not None]


def _lines(steps: Sequence[Step]) -> list[tuple[str, str]]:
    return [(statement(step), step.callable) for step in steps]


def _as_recorded(call: Call) -> _Trial:
    return _lines([*call.before, call.step, *call.after]), len(call.before)


def _whole(steps: Sequence[Step], modules: Collection[str]) -> Script:
    raising = [index for index, step in enumerate(steps) if step.raised]
    return Script(script(list(map(statement, steps)), modules, raising), steps[-1].callable)


def _with_raising_arguments(calls: Sequence[Call]) -> Iterator[_Trial]:
    turns: Counter[object] = Counter()
    for call in calls:
        shape = call.step.callable, tuple((value.kind, type(value.data)) for value in call.step.values)
        turns[shape] += 1
        values = [(path, value) for path, value in call.step.walk() if value.kind != "object"]
        for path, value in values[:_VALUES_TO_VARY] if turns[shape] <= _CALLS_TO_VARY else ():
            for definition, argument in raising_arguments(value):
                varied = _lines([call.step.replaced(path, code(argument)), *call.after])
                yield [*_lines(call.before), (definition, ""), *varied], len(call.before) + 1
