"""One module per format, each rendering a Result to text."""

from __future__ import annotations

import importlib

from toolchain.base.errors import ConfigError, suggest
from toolchain.findings.grouping.group import ranked
from toolchain.findings.model import Result

FORMATS = ("text", "json", "sarif", "junit", "markdown", "html", "github", "gitlab")


def render(
    result: Result, format: str, *, color: bool = False, width: int = 100, all_frames: bool = False
) -> str:
    """`color`, `width` and `all_frames` are for the text format."""
    if format not in FORMATS:
        raise ConfigError(f"no such format '{format}'", suggest(format, FORMATS))
    result = ranked(result)
    if format == "text":
        from toolchain.output.terminal import result_text

        return result_text(result, color=color, width=width, all_frames=all_frames)
    if format == "json":
        from toolchain.findings.codec import encode

        return encode(result).decode()
    text: str = importlib.import_module(f"toolchain.output.{format}").render(result)
    return text
