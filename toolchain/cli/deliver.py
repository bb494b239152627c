"""Sends a rendered result to stdout or to a file."""

from __future__ import annotations

import io
import sys
from pathlib import Path

from toolchain.base.console import say
from toolchain.base.errors import ConfigError
from toolchain.base.files import write_atomic
from toolchain.findings.model import Result
from toolchain.output import render, summary, terminal

_BY_ENDING = {".json": "json", ".sarif": "sarif", ".xml": "junit", ".md": "markdown", ".html": "html"}


def deliver(result: Result, format: str | None, output: Path | None, *, all_frames: bool = False) -> None:
    if output is not None and str(output) != "-":
        text = render(result, format or _BY_ENDING.get(output.suffix.lower(), "text"), all_frames=all_frames)
        try:
            write_atomic(output, text)
        except OSError as error:
            raise ConfigError(
                f"{output}: {error.strerror}", "Give -o a place that can be written."
            ) from error
        say(f"wrote {output}: {summary.verdict(result)}")
    elif format in (None, "text"):
        terminal.show(result, all_frames=all_frames)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # what the formats declare, whatever the locale
        terminal.write_stdout(render(result, format))
