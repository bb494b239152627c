"""Whether one revision has the finding."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from toolchain.base.errors import SanenvError
from toolchain.checks.registry import load_settings
from toolchain.environment import tree
from toolchain.findings.grouping.merge import Ids
from toolchain.findings.model import Finding, Frame, Result
from toolchain.history.checkout import carry, lend_settings
from toolchain.jobs.bisect.lines import Line
from toolchain.jobs.replay import OUTDATED
from toolchain.jobs.rerun import Case, run_again, ways_to_show
from toolchain.jobs.revisions import arguments_for_revision, flags_for_revision, output_to
from toolchain.symbols.source_files import SourceFiles
from toolchain.verdict.rerun import Rerun

_NOT_RUN = "the test does not run there"
_OF_THE_TESTS = re.compile(r"(^|/)(tests?|testing)/|(^|/)(test_[^/]*|[^/]*_test|tests?|conftest)\.py$")
_NATIVE = re.compile(r"\.([ch](pp|xx)?|cc|hh|in[cl]?|src|rs|pyx|px[di])$")


class Answer(NamedTuple):
    has_it: bool | None  # None if that cannot be told
    remark: str = ""  # why not, or what makes a "no" less than sure


class Looker:
    def __init__(self, case: Case, line: Line, folder: Path) -> None:
        self.case, self.line, self.folder = case, line, folder
        self.settings = load_settings(case.project, case.description.flags)
        self.logs = folder.with_name("logs")
        # A quick way for a failed call names its file and function, which may once have been others.
        self.ways = ways_to_show(case)[-1 if case.finding.injected else 0 :]
        self.ways = [way._replace(tests=()) if way.runs_scripts else way for way in self.ways]
        self.text = _text_at(case.finding, case.result)
        # A revision with none of these is from before the fault was written.
        name = _bare_name(case.finding)
        is_written_out = name and line.has_sources() and _mentions(self.settings.project, {name})
        self.traces = {name, self.text} if is_written_out else set()

    def confirm(self, revision: str) -> Answer:
        """Keeps the quickest way that shows the finding in a revision that should have it."""
        while not (answer := self.look(revision)).has_it and self.ways[1:]:
            del self.ways[0]
        return answer

    def look(self, revision: str) -> Answer:
        answer = self._run(revision, carries=True)
        if answer.has_it is None and answer.remark == _NOT_RUN and self.line.has_sources():
            own = self._run(revision, carries=False)
            if own.has_it is not None:
                return (
                    own
                    if own.has_it
                    else Answer(False, "today's tests do not run there, so its own were used")
                )
        return answer

    def _run(self, revision: str, *, carries: bool) -> Answer:
        self.logs.mkdir(exist_ok=True)
        project = None
        try:
            with output_to(self.logs / f"{revision}{'' if carries else '-own'}.txt", with_progress=False):
                project = self.line.put(revision, self.folder)
                if not project.is_dir():
                    return Answer(False)
                lend_settings(self.settings, project)
                if carries:
                    carry(self.settings.project, project, self._files_to_carry())
                with _working_in(self.settings.project, project):
                    answer = self._judge(run_again(self._case_in(project, revision), self.ways[0]))
        except SanenvError as error:
            with (self.logs / f"{revision}.txt").open("a", errors="replace") as log:
                print(error.details, error.message, file=log, sep="\n")
            answer = Answer(None, error.message)
        is_too_early = project and self.traces and not answer.has_it and not _mentions(project, self.traces)
        return Answer(False) if is_too_early else answer

    def _files_to_carry(self) -> Iterator[str]:
        project, description = self.settings.project, self.case.description
        words = (*self.case.finding.tests, *description.arguments, *description.command)
        named = {
            os.path.relpath(folder / word.partition("::")[0], project)
            for word in words
            for folder in (project, Path.cwd())
        }
        for name in tree.list_sources(project):
            if (name in named or _OF_THE_TESTS.search(name)) and not _NATIVE.search(name):
                yield name

    def _case_in(self, project: Path, revision: str) -> Case:
        description, original = self.case.description, self.settings.project
        description = replace(
            description,
            flags=flags_for_revision(self.settings) | {"locked": False} | self.line.flags(revision),
            arguments=tuple(arguments_for_revision(description.arguments, original, project)),
            command=tuple(word.replace(f"{original}/", f"{project}/") for word in description.command),
        )
        return replace(self.case, project=project, description=description, folder=self.case.folder.resolve())

    def _judge(self, outcome: Rerun) -> Answer:
        now, before = outcome.result, self.case.result
        others = Ids(one for one in (*before.findings, *before.suppressed) if one.id != self.case.finding.id)
        unknown = [one for one in (*now.findings, *now.suppressed) if one not in others]
        if same := outcome.still_there or next((one for one in unknown if self._is_the_same(one, now)), None):
            self.traces |= {_bare_name(same), _text_at(same, now)} if self.traces else set()
            return Answer(True)
        if now.tests.crashed and (
            crash := next((one for one in unknown if one.sanitizer == "address"), None)
        ):
            return Answer(
                None, f"another fault ends the test: {crash.kind} in {crash.function or 'a library'}"
            )
        if any(OUTDATED in doubt.message for doubt in outcome.doubts):
            return Answer(False, "the script uses a name that is missing there")
        has_tests = not (self.case.description.command or self.ways[0].runs_scripts)
        if has_tests and not (now.tests.passed or now.tests.failed or now.tests.crashed):
            return Answer(None, _NOT_RUN)
        if doubt := next((one for one in outcome.doubts if one.decisive), None):
            return Answer(None, doubt.message.rstrip("."))
        return Answer(
            False, "the test fails there, perhaps before it reaches the fault" * bool(outcome.broken_tests)
        )

    def _is_the_same(self, one: Finding, result: Result) -> bool:
        """An id holds the names of the function and the file, and either may have been another."""
        wanted = self.case.finding
        if (one.sanitizer, one.kind, one.object_type) != (wanted.sanitizer, wanted.kind, wanted.object_type):
            return False
        if one.function == wanted.function:
            return not one.function or one.file != wanted.file
        return bool(self.text) and _text_at(one, result) == self.text


def _bare_name(finding: Finding) -> str:
    return re.split(r"[.:]", re.sub(r"[<(].*", "", finding.function or ""))[-1]


def _text_at(finding: Finding, result: Result) -> str:
    """Without its white space."""
    sources = SourceFiles(root for run in result.runs for root in run.source_roots)
    frame = Frame(function=finding.function, file=finding.file, line=finding.line)
    return "".join(word for _, text in sources.excerpt(frame, 0) for word in text.split())


def _mentions(project: Path, texts: set[str]) -> bool:
    sources = (project / file for file in tree.list_sources(project) if _NATIVE.search(file))
    contents = (b"".join(path.read_bytes().split()) for path in sources if path.is_file())
    return any(os.fsencode(text) in content for content in contents for text in texts if text)


@contextmanager
def _working_in(original: Path, project: Path) -> Iterator[None]:
    """A command of `sanenv run` starts in the current folder, which must not be the user's."""
    here = Path.cwd()
    there = project / here.relative_to(original) if here.is_relative_to(original) else here
    there.mkdir(parents=True, exist_ok=True)
    os.chdir(there)
    try:
        yield
    finally:
        os.chdir(here)
