"""Says what the run covered, so that a baseline or an audit knows what its silence is worth."""

from __future__ import annotations

from msgspec.structs import replace

from toolchain.findings.model import Result, RunInfo
from toolchain.record.model import Record
from toolchain.verdict.tests import dispensed_with


def rule(record: Record, result: Result) -> Result:
    description, selection = record.description, next(iter(record.selections), None)
    is_whole = selection is not None and not selection.narrowed and not result.tests.not_run
    lacks_files = dispensed_with(record) or any(one.outcome == "failed" for one in record.not_collected)
    info = RunInfo(
        project=description.project,
        recipe=description.recipe,
        python=description.python,
        compiler=description.compiler,
        checks=description.checks,
        packages=description.packages,
        instrumented=description.instrumented,
        commit=description.commit,
        complete=is_whole and not lacks_files,
        shard=description.shard,
        suite=selection.suite if selection else "",
        source_roots=description.source_roots,
        wraps_usually=description.wraps_usually,
    )
    return replace(result, runs=(info,))
