"""What holds for every further pass: a failure of sanenv's own machinery is never put down to a test."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.findings.model import Problem, Result
from toolchain.probe.protocol import CopyLacks
from toolchain.record.model import Record
from toolchain.verdict.adding import added, some


def rule(record: Record, result: Result) -> Result:
    return added(result, (remark for name, one in record.passes.items() for remark in _remarks(name, one)))


def machinery_failed(name: str, how: str) -> Problem:
    remedy = (
        f"This is a fault of sanenv's. Read passes/{name}/logs in the results folder, and please report it."
    )
    return Problem(code="pass-failed", message=f"The pass '{name}' {how}", remedy=remedy)


def _remarks(name: str, record: Record) -> Iterator[Problem | str]:
    yield from record.damage
    for process in record.processes.values():
        if process.probe_failure:
            yield machinery_failed(name, f"went wrong: {process.probe_failure}")
    if any(seen.in_probe for seen in record.observations):
        yield machinery_failed(name, "crashed in sanenv's own code.")
    if lacking := sorted({path for event in record.events(CopyLacks) for path in event.paths}):
        yield f"too large for the copy of the tree that further passes run in: {some(lacking)}"
