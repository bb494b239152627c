"""Gives each observation its test or phase, and the command that shows it again."""

from __future__ import annotations

import os
import shlex

from msgspec.structs import replace

from toolchain.findings.model import Frame, Report
from toolchain.record.description import Description
from toolchain.record.model import Observation, Record


def attributed(seen: Observation, record: Record) -> Report:
    context, report, description = seen.context, seen.report, record.description
    phases = [context.phase] if context and context.phase else []
    if during_import(seen, description):
        phases = ["import"]
    elif not context and report.sanitizer != "runtime":
        phases = ["command" if description.command else "start-up"]
    details = report.details
    if report.object_type and (site := _site_in_package(report, description)):
        details = {**details, "site": site}
    return replace(
        report,
        tests=(seen.test,) if seen.test and context and not context.shared else (),
        phases=tuple(phases),
        reproduce=rerun_line(seen.test, record, collector=context.collector if context else None),
        details=details,
    )


def rerun_line(test: str | None, record: Record, *flags: str, collector: str | None = None) -> str:
    description = record.description
    words = description.command or (_choosing(test, record) if test else [])
    if not words and collector and collector != "conftest":
        words = [collector]
    return shlex.join([*description.invocation, *flags, *(["--", *words] if words else [])])


def during_import(seen: Observation, description: Description) -> bool:
    return seen.importing and not _in_test_file(seen.report, description)


def _python_frames(report: Report) -> list[Frame]:
    return [frame for stack in report.stacks[:1] for frame in stack.frames if frame.origin == "python"]


def _in_test_file(report: Report, description: Description) -> bool:
    """pytest imports test files too, but what their top level does is not a module's initialisation."""
    for frame in _python_frames(report):
        file = frame.file or ""
        if file.startswith("<frozen importlib"):
            return False
        if frame.function == "<module>":
            # The record gives files in the project by their relative paths.
            return file.startswith(description.root + os.sep) or not file.startswith((os.sep, "<"))
    return False


def _site_in_package(report: Report, description: Description) -> str | None:
    """The project's own Python function that made an object. A test's is no use: one bug would get many ids."""
    for frame in _python_frames(report)[:1]:
        top = (frame.file or "").partition("/site-packages/")[2].partition("/")[0]
        if top in description.names and "test" not in os.path.basename(frame.file or ""):
            return frame.function
    return None


def _choosing(test: str, record: Record) -> list[str]:
    """A test's id is relative to pytest's root, and pytest is started in the project."""
    description, selection = record.description, next(iter(record.selections), None)
    if selection and not selection.by_path:
        return [*description.arguments, f"--only-test={test}"]
    root = selection.root if selection else ""
    if root and not root.startswith(description.workspace) and root != description.project:
        file, separator, rest = test.partition("::")
        return [os.path.relpath(os.path.join(root, file), description.project) + separator + rest]
    return [test]
