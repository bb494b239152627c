"""The verdict: each rule in turn reads the record, and adds to the result."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from toolchain.findings.model import Result
from toolchain.findings.needs import TESTS, marked
from toolchain.record.model import Record
from toolchain.verdict import (
    cycles,
    deaths,
    distributions,
    hints,
    legibility,
    modules,
    numpy_arrays,
    passes,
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
    cycles.rule,
    numpy_arrays.rule,
    passes.rule,
    hints.rule,
)


def judge(record: Record, rules_of_checks: Iterable[Rule] = ()) -> Result:
    if not record.description.is_set_up:
        return Result(problems=(steps.NEVER_BEGAN,))
    result = Result(notes=record.description.notes)
    for rule in RULES:
        result = rule(record, result)
    result = marked(result, TESTS)
    for rule in (*rules_of_checks, distributions.rule):
        result = rule(record, result)
    return replace(
        result, problems=tuple(dict.fromkeys(result.problems)), notes=tuple(dict.fromkeys(result.notes))
    )
