"""The verdict: each rule in turn reads the record, and adds to the result."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from toolchain.findings.model import Result
from toolchain.record.model import Record
from toolchain.verdict import (
    coverage,
    deaths,
    error_paths,
    hints,
    legibility,
    modules,
    proofs,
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
    error_paths.rule,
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
