"""The verdict: each rule in turn reads the record, and adds to the result."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from toolchain.findings.model import Result
from toolchain.record.model import Record
from toolchain.verdict import (
    coverage,
    cycles,
    deaths,
    error_paths,
    hints,
    legibility,
    modules,
    numpy_arrays,
    proofs,
    references,
    references_failing,
    reports,
    scope,
    steps,
    tests,
)

Rule = Callable[[Record, Result], Result]

RULES: tuple[Rule, ...] = (
    reports.rule,
    tests.rule,
    modules.rule,
    deaths.rule,
    legibility.rule,
    scope.rule,
    steps.rule,
    proofs.rule,
    cycles.rule,
    numpy_arrays.rule,
    references.rule,
    error_paths.rule,
    references_failing.rule,
    coverage.rule,
    hints.rule,
)


def judge(record: Record) -> Result:
    if not record.description.is_set_up:
        return Result(problems=(steps.NEVER_BEGAN,))
    result = Result(notes=record.description.notes)
    for rule in RULES:
        result = rule(record, result)
    return replace(
        result, problems=tuple(dict.fromkeys(result.problems)), notes=tuple(dict.fromkeys(result.notes))
    )
