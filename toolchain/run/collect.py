"""Turns a run's folder into a result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from toolchain.findings.group import group
from toolchain.findings.identity import identify
from toolchain.findings.merge import apply_baseline
from toolchain.findings.model import Frame, Problem, Report, Result, RunInfo
from toolchain.findings.origin import Context
from toolchain.inputs import suppression_files as rules
from toolchain.inputs.loading import load_inputs
from toolchain.run import blame, guards
from toolchain.run.journal import Journal
from toolchain.run.logs import LogReader, Observation
from toolchain.run.session import Description, read_description
from toolchain.symbols.source_files import SourceFiles
from toolchain.symbols.symbolize import enrich

_NO_TESTS_COLLECTED = 5


def collect_folder(folder: Path, baseline: Result | None = None) -> Result:
    """With the suppression files and the baseline that the run was started with."""
    description = read_description(folder)
    result = _gather(folder, description)
    result = rules.apply_files(result, [*rules.shipped_files(), *map(Path, description.suppressions)])
    if description.baseline:
        result = apply_baseline(result, baseline or load_inputs([description.baseline]))
    return result


def _gather(folder: Path, description: Description) -> Result:
    journal = Journal(folder)
    audit = guards.ModuleAudit(journal, description)
    context = Context(_spellings({*audit.own, *description.modules}, description), description.interpreter)
    reader = LogReader(journal, context)
    seen = _enriched(list(reader.read(folder / "logs")), context, description)
    fatal = {
        one.pid for one in seen if one.report.sanitizer in {"address", "runtime"} or one.report.kind == "segv"
    }
    seen = _without_repeats(seen, journal)
    readable = _ReadablePaths(description)
    hangs: list[Report] = []
    by_reason: defaultdict[str | None, list[Report]] = defaultdict(list)
    for one in seen:
        report = readable(blame.attributed(one, journal, description))
        if one.event == "hang":
            hangs.append(
                replace(report, kind="timeout", message=f"no end after {description.timeout:g} s", details={})
            )
        else:
            by_reason[blame.reason_to_set_aside(one, journal, description)].append(report)
    inherited = by_reason.pop(blame.INHERITED, [])
    counted = (
        {identify(report) for reports in by_reason.values() for report in reports} if inherited else set()
    )
    by_reason[blame.INHERITED] = [report for report in inherited if identify(report) not in counted]
    findings = group(by_reason.pop(None, []))
    hung = {
        test
        for one in seen
        if one.event == "hang" and one.context and (test := one.context.test or one.context.during)
    }
    counts = journal.counts(hung)
    expects_modules = not guards.is_empty_shard(journal, description) and not journal.pids("gave-up")
    problems = [
        *audit.problems(expected=expects_modules and not (fatal and journal.fatal_collectors)),
        *guards.test_problems(journal, description, counts, explained=bool(fatal)),
        *guards.process_problems(journal, fatal),
        *_step_problems(journal),
        *_symbolizer_problems(seen, audit),
        *reader.problems,
    ]
    notes = [*description.notes, *audit.notes(), *reader.notes]
    if "leak" in description.sanitizers and (
        missed := journal.pids("process") - journal.checked - journal.pytests - fatal
    ):
        notes.append(
            f"not checked for leaks: {len(missed)} child processes that were killed or replaced themselves"
        )
    selection = next(iter(journal.selections), None)
    info = RunInfo(
        project=description.project,
        recipe=description.recipe,
        python=description.python,
        compiler=description.compiler,
        sanitizers=description.sanitizers,
        packages=description.packages,
        complete=bool(selection and not selection.narrowed and not counts.not_run and not problems)
        and not any(entry.outcome == "failed" for entry in journal.by_event["collection"]),
        shard=description.shard,
        suite=selection.suite if selection else "",
        status=_own_status(journal, seen),
        source_roots=description.source_roots,
    )
    return Result(
        findings=findings,
        set_aside=tuple(
            replace(finding, reason=reason)
            for reason, reports in by_reason.items()
            for finding in group(reports)
        ),
        hangs=group(hangs),
        tests=counts,
        modules=audit.modules(),
        problems=tuple(dict.fromkeys(problems)),
        notes=tuple(dict.fromkeys(notes)),
        runs=(info,),
    )


def _spellings(modules: set[str], description: Description) -> frozenset[str]:
    """A module's path in a report is the one it was loaded by, which may lead through the workspace's alias."""
    return frozenset(
        modules | {path.replace(description.workspace, description.workspace_alias, 1) for path in modules}
    )


def _enriched(seen: list[Observation], context: Context, description: Description) -> list[Observation]:
    roots = [Path(root) for root in description.source_roots]
    reports = enrich([one.report for one in seen], context, roots, description.symbolizer, own_only=True)
    return [replace(one, report=report) for one, report in zip(seen, reports, strict=True)]


def _without_repeats(seen: list[Observation], journal: Journal) -> list[Observation]:
    """The second run, for leaks, meets the first one's other faults again; those are counted already."""

    def is_second(one: Observation) -> bool:
        return (one.context.pid if one.context else one.pid) in journal.reruns

    def key(one: Observation) -> tuple[str, object]:
        context = one.context
        return identify(one.report), (context.test, context.phase, context.during) if context else None

    first = {key(one) for one in seen if not is_second(one) and not (one.inherited or one.excuse)}
    return [one for one in seen if not is_second(one) or key(one) not in first]


class _ReadablePaths:
    """Paths in the build's copy, or relative to its build folder, become paths in the user's project."""

    def __init__(self, description: Description) -> None:
        self.sources = SourceFiles(description.source_roots)
        self.project = description.project + "/"
        self.frame = cache(self._frame)

    def __call__(self, report: Report) -> Report:
        stacks = (replace(stack, frames=tuple(map(self.frame, stack.frames))) for stack in report.stacks)
        return replace(report, stacks=tuple(stacks))

    def _frame(self, frame: Frame) -> Frame:
        if frame.origin == "python":
            return replace(frame, file=(frame.file or "").removeprefix(self.project))
        relative = self.sources.relative(frame) if frame.origin == "project" else None
        return replace(frame, file=relative, raw_file=frame.raw_file or frame.file) if relative else frame


def _own_status(journal: Journal, seen: Sequence[Observation]) -> int:
    """The status of a step that failed for a reason of its own, and not because of a report or a failed test."""
    explained = {one.context.phase for one in seen if one.context and one.context.event == "step"}
    main_is_explained = (
        bool(journal.crashes or journal.fatal_collectors)
        or any(one.report.sanitizer == "address" and one.pid in journal.pytests for one in seen)
        or (not journal.pytests and any(one.report.sanitizer == "address" for one in seen))
    )
    for step in journal.by_event["step-ended"]:
        is_explained = step.phase in explained if step.phase else main_is_explained
        if step.status and not is_explained and not (journal.pytests and step.status == _NO_TESTS_COLLECTED):
            return step.status
    return 0


def _step_problems(journal: Journal) -> Iterator[Problem]:
    steps, ends = journal.by_event["step"], journal.by_event["step-ended"]
    if len(ends) < len(steps):
        yield Problem(code="unfinished-run", message="The run was cut short.", remedy="Run it again.")
    for start, end in zip(steps, ends, strict=False):
        times = [entry.time for entry in journal.by_event["program"]]
        if start.phase and not any(start.time <= time <= end.time for time in times):
            yield Problem(
                code="nothing-instrumented",
                message=f"The {start.phase} ran no program that this build made.",
                remedy="Have the build make them. CMake and Meson build in $SANENV_BUILD_DIR.",
            )


def _symbolizer_problems(seen: Sequence[Observation], audit: guards.ModuleAudit) -> Iterator[Problem]:
    with_lines = {Path(path).name for path in audit.own if audit.loaded[path].has_lines}
    frames = [
        frame
        for one in seen
        for stack in one.report.stacks
        for frame in stack.frames
        if frame.module in with_lines
    ]
    if frames and not any(frame.function for frame in frames):
        message = "The reports have no function names: the symbolizer is missing or failed."
        yield Problem(code="no-symbolizer", message=message, remedy="Run `sanenv doctor`.")
