"""What rules use to add to a result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from toolchain.findings.model import Problem, Result

_SHOWN = 5


def added(result: Result, more: Iterable[Problem | str]) -> Result:
    """A text is a note, which the summary shows and which does not change the exit code."""
    items = list(more)
    return replace(
        result,
        problems=(*result.problems, *(item for item in items if isinstance(item, Problem))),
        notes=(*result.notes, *(item for item in items if isinstance(item, str))),
    )


def with_run(result: Result, **fields: Any) -> Result:
    return replace(result, runs=tuple(replace(run, **fields) for run in result.runs))


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
