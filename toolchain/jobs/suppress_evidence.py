"""Reads the runs and logs against which rules are judged."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from toolchain.base.errors import ConfigError
from toolchain.base.text import decode_blocks
from toolchain.checks.registry import load_settings
from toolchain.findings.logs.lines import LineSplitter
from toolchain.inputs.loading import load_inputs
from toolchain.inputs.unpack import RESULT_FILE, Damaged, Member, Unpacker
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.usage import Use, read_tables


def load_evidence(inputs: Sequence[str]) -> Evidence:
    return Evidence(load_inputs(inputs or [_last_run()]))


def load_audit_evidence(inputs: Sequence[str], *, complete: bool) -> Evidence:
    """Also with the logs' tables of suppressions used, which a result does not keep."""
    with tempfile.TemporaryDirectory(prefix="sanenv-") as scratch:
        names = [
            _rereadable(name, Path(scratch, f"input-{number}"))
            for number, name in enumerate(inputs or [_last_run()], 1)
        ]
        result = load_inputs(names)
        uses = [use for name in names for log in _logs(name) for use in _uses(log)]
    return Evidence(result, uses, vouched_complete=complete)


def _last_run() -> str:
    last = load_settings(Path.cwd()).out
    if not last.exists():
        raise ConfigError("there is no last run", "Run `sanenv test` first, or name a run or log with --run.")
    return str(last)


def _rereadable(name: str, copy: Path) -> str:
    """A pipe can be read only once."""
    is_stdin = name == "-" and sys.stdin is not None
    if not is_stdin and not Path(name).is_fifo():
        return name
    with (
        open(sys.stdin.fileno() if is_stdin else name, "rb", closefd=not is_stdin) as pipe,
        copy.open("wb") as out,
    ):
        shutil.copyfileobj(pipe, out)
    return str(copy)


def _logs(name: str) -> Iterator[Path]:
    if Path(name).is_file():
        yield Path(name)
    for top, folders, files in os.walk(name):
        is_run = RESULT_FILE in files  # sanenv's own runs give the runtime no rules
        folders[:] = [] if is_run else [folder for folder in folders if folder != ".git"]
        yield from () if is_run else filter(Path.is_file, (Path(top, file) for file in files))


def _uses(log: Path) -> Iterator[Use]:
    # load_inputs has made a problem of any damage already.
    with log.open("rb") as stream, suppress(Damaged):
        for member in Unpacker(str(log)).members(stream, str(log)):
            if not member.binary:
                yield from read_tables(_lines(member))


def _lines(member: Member) -> Iterator[str]:
    for lines in LineSplitter().split(decode_blocks(member.blocks)):
        yield from lines
