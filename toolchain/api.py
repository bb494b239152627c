"""sanenv's log reader as a library: parse, group, render."""

from __future__ import annotations

import os
from collections.abc import Iterable

from toolchain.base.errors import ConfigError, Exit
from toolchain.base.text import decode
from toolchain.findings.grouping.group import group
from toolchain.findings.grouping.merge import apply_baseline, merge
from toolchain.findings.logs.parse import Parsed, parse_text
from toolchain.findings.model import Finding, Frame, Problem, Report, Result, Stack
from toolchain.findings.vocabulary.origin import NO_CONTEXT, Context
from toolchain.inputs.loading import load_inputs
from toolchain.output import FORMATS
from toolchain.output import render as _render

__all__ = [
    "FORMATS", "ConfigError", "Context", "Exit", "Finding", "Frame", "Parsed", "Problem", "Report", "Result",
    "Stack", "analyze", "apply_baseline", "group", "load", "merge", "parse", "render",
]  # fmt: skip


def parse(log: str | bytes, context: Context = NO_CONTEXT) -> Parsed:
    """Every report in a log, in order, and whatever could not be read."""
    return parse_text(log if isinstance(log, str) else decode(log), context)


def analyze(log: str | bytes, context: Context = NO_CONTEXT) -> Result:
    """A log's distinct findings, with its problems and notes. Touches no file."""
    parsed = parse(log, context)
    return Result(findings=group(parsed.reports), problems=parsed.problems, notes=parsed.notes)


def load(first: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Result:
    """What `sanenv report` makes of these logs, folders, archives and findings.json files."""
    return load_inputs([os.fspath(path) for path in (first, *more)])


def render(
    result: Result | Iterable[Finding],
    format: str = "text",
    *,
    color: bool = False,
    width: int = 100,
    all_frames: bool = False,
) -> str:
    """A result, or bare findings, in one of FORMATS."""
    whole = result if isinstance(result, Result) else Result(findings=tuple(result))
    return _render(whole, format, color=color, width=width, all_frames=all_frames)
