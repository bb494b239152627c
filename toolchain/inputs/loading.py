"""INPUT, as `report` and `suppress` take it: logs, folders, archives and findings.json files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from toolchain.base.console import say
from toolchain.base.errors import ConfigError
from toolchain.base.text import decode, decode_blocks
from toolchain.findings import codec
from toolchain.findings.grouping.group import group
from toolchain.findings.grouping.merge import apply_baseline, merge
from toolchain.findings.grouping.tally import Tally
from toolchain.findings.logs.parse import parse_stream
from toolchain.findings.model import Problem, Report, Result
from toolchain.findings.vocabulary.origin import NO_CONTEXT
from toolchain.inputs.scripts import with_scripts
from toolchain.inputs.unpack import RESULT_FILE, SESSION_FILE, Damaged, Member, Unpacker, choose
from toolchain.symbols.symbolize import enrich

LAST_RUN = Path(".sanenv/last")
MAX_RESULT_BYTES = 512 << 20  # reading one takes about six times its size
MAX_STACKS = 250_000

_WRAPPED_RESULT = re.compile(r'(?:.*\n){1,3}\{\s*"schema": ?\d+,\s*"findings"')  # after a comment or a fence
_FINDINGS_KEY = re.compile(r'"findings"\s*:\s*\[')
_OTHER_KEY = re.compile(r'"(?:\$?schema|check_name)"\s*:')
_CONTROL = re.compile(r"[\x01-\x07\x0e-\x1a\x1c-\x1f]")
_JSON_START = re.compile(r'\s*(?:\{(?!"log":)|\[\s*[{\]])')


def load_inputs(inputs: Sequence[str]) -> Result:
    """One result from all inputs; with none, the last run's."""
    if not inputs and not LAST_RUN.is_dir():
        raise ConfigError(
            f"no INPUT was given, and there is no {LAST_RUN}", "Name a log, or run `sanenv test`."
        )
    loader = _Loader()
    for name in inputs or [str(LAST_RUN)]:
        loader.load(name)
    return loader.result()


class _Loader:
    def __init__(self) -> None:
        self.tally = Tally()
        self.results: list[Result] = []
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.files_read = 0

    def load(self, name: str) -> None:
        before = self.files_read
        if name == "-":
            if sys.stdin is None:
                raise ConfigError("standard input is closed", "Name a log instead of '-'.")
            if sys.stdin.isatty():
                say("paste the log, then press Ctrl-D")
            self._stream(sys.stdin.buffer, "standard input", named=True)
        elif name and Path(name).is_dir():
            self._folder(Path(name))
        else:
            self._file(name, named=True)
        if self.files_read == before:
            remedy = "See that the run took place, and that it wrote its logs or results there."
            self.problems.append(
                Problem(code="no-input", message=f"{name} holds no log or result.", remedy=remedy)
            )

    def result(self) -> Result:
        findings = group(enrich(self.tally.reports(), NO_CONTEXT, [Path.cwd()], own_only=True))
        logs = Result(findings=findings, problems=tuple(self.problems), notes=tuple(self.notes))
        return merge([*self.results, logs])

    def _folder(self, folder: Path) -> None:
        names = list(self._walk(folder))
        wanted, note = choose(names)
        if note:
            self.notes.append(f"{folder}: {note}")
        for name in names:
            if name in wanted:
                self._file(str(folder / name), named=False)

    def _walk(self, folder: Path) -> Iterator[str]:
        def refuse(error: OSError) -> None:
            raise ConfigError(f"{error.filename}: {error.strerror}", "Check the folder's permissions.")

        visited = set()
        for top, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
            here = Path(top)
            below = sorted(name for name in folders if name != ".git")
            folders.clear()
            if here.resolve() in visited:
                continue
            visited.add(here.resolve())
            if RESULT_FILE in files:
                yield (here / RESULT_FILE).relative_to(folder).as_posix()
            elif SESSION_FILE in files:  # a run that never got to write its result
                self.results.append(_unfinished_run(here))
                self.files_read += 1
            else:
                folders += below
                paths = (here / name for name in sorted(files))
                yield from (path.relative_to(folder).as_posix() for path in paths if path.is_file())

    def _file(self, name: str, *, named: bool) -> None:
        try:
            with open(name, "rb") as stream:
                self._stream(stream, name, named=named)
        except OSError as error:
            remedy = "Give a log, a folder of logs, a findings.json, or - for standard input."
            raise ConfigError(f"{name}: {error.strerror}", remedy) from error

    def _stream(self, stream: IO[bytes], name: str, *, named: bool) -> None:
        unpacker = Unpacker(name)
        try:
            for member in unpacker.members(stream, name):
                self._member(member, named=named and member.name == name)
        except Damaged as error:
            self._damaged(error)
        self.notes += unpacker.notes

    def _member(self, member: Member, *, named: bool) -> None:
        start = decode(member.start[:8192])
        file_name = member.name.rpartition("/")[2]
        if _is_result(file_name, start, named=named):
            result, path = codec.decode(_whole(member), member.name), Path(member.name)
            self.results.append(with_scripts(result, path.parent) if os.path.isfile(path) else result)
        elif member.binary or not self._log(member, doubtful=len(_CONTROL.findall(start)) > len(start) / 25):
            if named:
                raise ConfigError(f"{member.name}: a binary file, not a log", "Give the sanitizer's output.")
            self.notes.append(f"{member.name}: a binary file, not read")
            return
        elif file_name == SESSION_FILE:
            message = f"{member.name} belongs to a run that wrote no {RESULT_FILE}."
            remedy = "Unpack the archive, and give the folder."
            self.problems.append(
                Problem(code="unfinished-run", message=message, remedy=remedy, decisive=False)
            )
        elif named and not member.start:
            self.notes.append(f"{member.name} is empty")
        self.files_read += 1

    def _log(self, member: Member, *, doubtful: bool) -> bool:
        """False if the file does not look like text, and holds no report either."""
        before = self.tally.added
        parsed = parse_stream(decode_blocks(self._until_damage(member)), self._add, source=member.name)
        self.problems += parsed.problems
        self.notes += parsed.notes
        return not doubtful or self.tally.added > before or bool(parsed.problems)

    def _add(self, report: Report) -> None:
        self.tally.add(report)
        if self.tally.distinct > MAX_STACKS:
            raise ConfigError(
                f"the logs hold reports with more than {MAX_STACKS:,} different stacks",
                "Give fewer logs at a time.",
            )

    def _until_damage(self, member: Member) -> Iterator[bytes]:
        try:
            yield from member.blocks
        except Damaged as error:
            self._damaged(error)

    def _damaged(self, error: Damaged) -> None:
        message = f"{error}; only what came before was read."
        self.problems.append(
            Problem(code="damaged-input", message=message, remedy="Fetch it again.", decisive=False)
        )


def _whole(member: Member) -> bytes:
    blocks, size = [], 0
    for block in member.blocks:
        if (size := size + len(block)) > MAX_RESULT_BYTES:
            raise ConfigError(
                f"{member.name}: over {MAX_RESULT_BYTES >> 20} MiB, which is too much for a {RESULT_FILE}",
                "Give the run's logs instead: they are read as a stream.",
            )
        blocks.append(block)
    return b"".join(blocks)


def _unfinished_run(folder: Path) -> Result:
    from toolchain.inputs.results_folder import judge_folder

    result, baseline = judge_folder(folder)
    # A baseline that was this very folder went when the run began.
    is_there = baseline and not Path(baseline).resolve().is_relative_to(folder.resolve())
    return apply_baseline(result, load_inputs([baseline])) if is_there else result


def _is_result(file_name: str, start: str, *, named: bool) -> bool:
    """JSON that the user names must be a result: read as a log, it would pass for a clean one."""
    if file_name == RESULT_FILE or _WRAPPED_RESULT.match(start):
        return True
    if not _JSON_START.match(start):
        return named and file_name.endswith(".json") and not start.strip()
    return bool(
        _FINDINGS_KEY.search(start) or (named and (file_name.endswith(".json") or _OTHER_KEY.search(start)))
    )
