"""Confirms the finding at one end of a history, searches it, and checks the other end if the answer rests on it."""

from __future__ import annotations

from typing import NamedTuple

from toolchain.base.console import say
from toolchain.base.errors import ConfigError, Exit, SetupError
from toolchain.base.files import remove_tree
from toolchain.history.checkout import own_tree
from toolchain.history.search import first_with
from toolchain.jobs.bisect.lines import Commits, Line, choose_line
from toolchain.jobs.bisect.looking import Answer, Looker
from toolchain.jobs.rerun import Case

_WORDS = {True: "has it", False: "does not have it", None: "skipped"}


class Bisection(NamedTuple):
    revision: str
    lines: list[str]  # for people
    exit_code: Exit


def bisect(case: Case, good: str, bad: str | None) -> Bisection:
    line = choose_line(case, good, bad)
    if line.good == line.bad:
        raise ConfigError(f"--good: {good} is the {line.noun} that has the finding", "Name an older one.")
    parents = line.between()
    say(f"looking for finding {case.finding.id} in {len(parents)} {line.noun}{'s' * (len(parents) > 1)}")
    answers: dict[str, Answer] = {}
    with own_tree(case.project.resolve(), "bisect") as folder:
        looker = Looker(case, line, folder)
        remove_tree(looker.logs)

        def look(revision: str, suspects: int = 0) -> bool | None:
            ahead = f", {suspects} left, about {(suspects - 1).bit_length()} to try" if suspects else ""
            say(f"step {len(answers) + 1}{ahead}: {line.title(revision)}")
            has_it, remark = answers[revision] = (
                looker.look(revision) if answers else looker.confirm(revision)
            )
            say(f"  {_WORDS[has_it]}{f': {remark}' if remark else ''}")
            return None if has_it is None else has_it != line.is_reversed

        look(line.bad)
        if not answers[line.bad].has_it:
            raise _not_shown(line, answers[line.bad], f"Its output is in {looker.logs}.")
        *unsure, first = first_with(parents, look)
        before = {one for revision in (*unsure, first) for one in parents[revision]} - {*unsure}
        if first == line.good or not before <= answers.keys():
            look(line.good)
            if answers[line.good].has_it:
                older = "a newer" if line.is_reversed else "an older"
                raise ConfigError(
                    f"--good: {line.title(line.good)} has the finding too", f"Name {older} one."
                )
            before.add(line.good)
    lines = [
        f"first {line.noun} {'without' if line.is_reversed else 'with'} the finding: {line.title(first)}"
    ]
    lines += [f"or, as it could not be tried: {line.title(one)}: {answers[one].remark}" for one in unsure]
    lines += [
        f"note: {line.title(one)} was taken to be without it, but {answers[one].remark}"
        for one in sorted({*before, first} & answers.keys())
        if answers[one].remark
    ]
    if lines[1:]:
        lines.append(f"the output of each step is in {looker.logs}")
    return Bisection(first, lines, Exit.UNCHECKED if unsure else Exit.CLEAN)


def _not_shown(line: Line, answer: Answer, logs: str) -> SetupError:
    message = (
        f"the finding does not show in {line.title(line.bad)}{f': {answer.remark}' if answer.remark else ''}"
    )
    is_edited = isinstance(line, Commits) and line.repository.output("status", "--porcelain", "-uno")
    cause = "It may come from your uncommitted edits." if is_edited else "It may be mended, or come and go."
    return SetupError(message, f"{cause} {logs}")
