"""From a run's folder to its record."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from toolchain.findings.logs.frames import make_frame
from toolchain.findings.model import Frame, Report, Stack
from toolchain.findings.vocabulary.origin import Context
from toolchain.probe.protocol import Calls
from toolchain.record.description import FILE, PASSES, Description, read_description
from toolchain.record.journal import Journal
from toolchain.record.logs import LogReader, python_frames
from toolchain.record.model import Record
from toolchain.record.modules import inspect_modules
from toolchain.symbols.source_files import SourceFiles
from toolchain.symbols.symbolize import enrich


def read_record(folder: Path) -> Record:
    return with_passes(read_one_pass(folder), folder)


def with_passes(record: Record, folder: Path) -> Record:
    descriptions = sorted(folder.glob(f"{PASSES}/*/{FILE}"))
    return replace(record, passes={path.parent.name: read_record(path.parent) for path in descriptions})


def read_one_pass(folder: Path) -> Record:
    description = read_description(folder)
    journal = Journal(folder, description)
    modules = inspect_modules(journal.module_paths, description, began=(folder / FILE).stat().st_mtime)
    context = frame_context({module.path for module in modules if module.is_own}, description)
    reader = LogReader(journal, context)
    seen = list(reader.read(folder / "logs"))
    calls = [_as_report(one, context) for one in journal.calls.values()]
    reports = symbolized([*(one.report for one in seen), *calls], context, description)
    record = journal.record()
    return replace(
        record,
        modules=modules,
        observations=tuple(replace(one, report=report) for one, report in zip(seen, reports, strict=False)),
        stacks={key: one.stacks[0] for key, one in zip(journal.calls, reports[len(seen) :], strict=True)},
        damage=(*record.damage, *reader.problems),
        remarks=tuple(reader.notes),
    )


def _as_report(calls: Calls, context: Context) -> Report:
    native = (make_frame("", "", module, offset, context) for module, offset in calls.native)
    stack = Stack(role="access", frames=(*native, *python_frames(calls.python)))
    return Report(sanitizer="python", kind="", stacks=(stack,))


def frame_context(own_modules: set[str], description: Description) -> Context:
    """A module's path in a report is the one it was loaded by, which may lead through the workspace's alias."""
    paths = {*own_modules, *description.modules}
    aliases = {path.replace(description.workspace, description.workspace_alias, 1) for path in paths}
    return Context(frozenset(paths | aliases), description.interpreter)


def symbolized(reports: list[Report], context: Context, description: Description) -> list[Report]:
    """With names and lines for raw frames, and paths in the user's project for those in the build's copy."""
    files = SourceFiles(description.source_roots)

    in_copy = re.compile(rf"^{re.escape(description.copies)}/\d+/root")

    @cache
    def readable(frame: Frame) -> Frame:
        if frame.origin == "python":
            return replace(
                frame, file=in_copy.sub("", frame.file or "").removeprefix(f"{description.project}/")
            )
        relative = files.relative(frame) if frame.origin == "project" else None
        return replace(frame, file=relative, raw_file=frame.raw_file or frame.file) if relative else frame

    roots = [Path(root) for root in description.source_roots]
    return [
        replace(
            one,
            stacks=tuple(replace(stack, frames=tuple(map(readable, stack.frames))) for stack in one.stacks),
        )
        for one in enrich(reports, context, roots, description.symbolizer, own_only=True)
    ]
