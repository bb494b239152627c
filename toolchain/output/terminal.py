"""The report for a terminal or a CI log."""

from __future__ import annotations

import os
import shutil
import sys
import textwrap
from collections.abc import Container, Sequence
from pathlib import Path

from toolchain.base.errors import Exit
from toolchain.base.text import inert_line
from toolchain.findings import severity
from toolchain.findings.grouping import causes
from toolchain.findings.model import Finding, Frame, Problem, Report, Result, Stack
from toolchain.output import stacks, summary, wording
from toolchain.symbols.source_files import SourceFiles

MOST_IN_FULL = 50
_MOST_SCRIPT_LINES = 30

_NEXT = "`sanenv debug N` opens gdb at finding N, and `sanenv rerun N` checks your fix"
_STYLES = {"bad": "1;31", "warn": "1;33", "good": "1;32", "strong": "1", "faint": "2", "place": "36"}
_TONES = {"high": "bad", "medium": "warn", "low": "strong"}


def show(result: Result, *, all_frames: bool = False) -> None:
    write_stdout(result_text(result, color=_wants_color(), width=_width(), all_frames=all_frames))


def show_left(result: Result) -> None:
    page = page_for_stdout(SourceFiles(()))
    for (check, reason), names in summary.left_by_reason(result).items():
        page.line(("strong", f"{check}: {reason}"))
        for name in names:
            page.line(("", f"  {name}"))
    write_stdout(page.text() if summary.left_by_reason(result) else "No check left anything out.\n")


def page_for_stdout(sources: SourceFiles, *, all_frames: bool = False) -> Page:
    return Page(sources, color=_wants_color(), width=_width(), all_frames=all_frames)


def style_of(code: Exit) -> str:
    return {Exit.CLEAN: "good", Exit.FINDINGS: "bad"}.get(code, "warn")


def write_stdout(text: str) -> None:
    """A reader that leaves early, as `head` does, must not change the exit code."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def finding_text(
    finding: Finding, source_roots: Sequence[str | Path], *, color: bool = False, width: int = 100
) -> str:
    page = Page(SourceFiles(source_roots), color=color, width=width)
    page.finding(finding)
    return page.text()


def result_text(result: Result, *, color: bool = False, width: int = 100, all_frames: bool = False) -> str:
    sources = stacks.sources_of(result)
    page = Page(sources, color=color, width=width, all_frames=all_frames)
    in_full = len(result.findings) if all_frames else MOST_IN_FULL
    related = _relations(result.findings)
    for number, finding in enumerate(result.findings[:in_full], 1):
        page.finding(finding, f"{number}. ")
        if number in related:
            page.labelled("related", [related[number]], "strong", 3, 9)
        page.line()
    if len(result.findings) > in_full:
        page.line(("faint", "The others are in the index below; --all-frames shows them in full too."))
        page.line()
    for hang in result.hangs:
        page.finding(hang, "Timed out: ")
        page.line()
    for problem in result.problems:
        page.problem(problem)
    for label, text in summary.overview(result):
        page.labelled(label, [text], "faint", 0, 12)
    if page.folded:
        page.labelled("more", ["`sanenv report --all-frames` unfolds the stacks"], "faint", 0, 12)
    if result.findings and result.runs:
        page.labelled("next", [_NEXT], "faint", 0, 12)
    if len(result.findings) > 1:
        page.line()
        page.index(result.findings, related)
    page.line((style_of(result.exit_code), summary.verdict(result)))
    return page.text()


def _relations(findings: Sequence[Finding]) -> dict[int, str]:
    """By a finding's number: the one above it whose cause it shares."""
    relations: dict[int, str] = {}
    leader = 0
    for index, finding in enumerate(findings[1:], 1):
        if words := causes.shared(finding, findings[leader]):
            relations[index + 1] = f"to {leader + 1}: {words}"
        else:
            leader = index
    return relations


def _width() -> int:
    return min(shutil.get_terminal_size().columns, 120) if sys.stdout.isatty() else 100


def _wants_color() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    forced = os.environ.get("FORCE_COLOR", "0") not in ("", "0")
    return forced or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


class Page:
    """Collects lines. Every piece of text is cleaned before it is styled."""

    def __init__(
        self, sources: SourceFiles, *, color: bool = False, width: int = 100, all_frames: bool = False
    ):
        self.folded = False
        self._sources, self._color, self._width, self._all_frames = sources, color, max(width, 40), all_frames
        self._lines: list[str] = []

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def line(self, *pieces: tuple[str, str]) -> None:
        cleaned = [(style, inert_line(text)) for style, text in pieces]
        styled = (
            f"\x1b[{_STYLES[s]}m{text}\x1b[0m" if s and self._color and text else text for s, text in cleaned
        )
        self._lines.append("".join(styled).rstrip())

    def labelled(self, label: str, values: Sequence[str], style: str, indent: int, column: int) -> None:
        whole = label in ("rerun", "tests", "script")  # these are for copying
        for value in values:
            for text in [value] if whole else self._wrap(value, indent + column):
                self.line((style, f"{' ' * indent}{label:<{column}}"), ("", text))
                label = ""

    def finding(self, finding: Finding, lead: str = "") -> None:
        seen = f", {finding.count:,} reports" if finding.count > 1 and finding.kind != "leak" else ""
        grade = severity.of(finding).severity
        self.line(
            (_TONES[grade], lead + wording.shorten(wording.title(finding), 300)),
            ("", f"  [{finding.id}{seen}]"),
            (_TONES[grade], "" if finding.kind == "timeout" else f"  {grade}"),
        )
        for text in self._wrap(wording.sentence(finding), 3):
            self.line(("", f"   {text}"))
        self.stacks(finding)
        # Tests that hang in the same call are one finding, but each has its own Python stack.
        others = finding.variants[1:] if self._all_frames or finding.kind == "timeout" else ()
        for variant in others:
            for stack in variant.stacks:
                self._stack("also ", variant, stack, around=0)
        for label, values in wording.facts(finding, len(finding.tests) if self._all_frames else 5):
            self.labelled(label, values, "strong", 3, 9)
            if label == "script" and finding.script:
                self._script(finding.script)

    def stacks(self, finding: Finding) -> None:
        for index, stack in enumerate(finding.stacks):
            self._stack("", finding, stack, around=0 if index else 1)
        if not finding.stacks and finding.file:
            self.line(("place", f"     {wording.position(finding.file, finding.line)}"))

    def problem(self, problem: Problem) -> None:
        self.labelled("Problem", [problem.message], "warn", 0, 12)
        if problem.remedy:
            self.labelled("  remedy", [problem.remedy], "faint", 0, 12)
        self.line()

    def index(self, findings: Sequence[Finding], related: Container[int]) -> None:
        """`+` marks a finding that shares a cause with the one above."""
        titles = [wording.shorten(wording.title(finding), 100) for finding in findings]
        digits, column = len(str(len(findings))), min(max(map(len, titles)), 56)
        for number, (finding, title) in enumerate(zip(findings, titles, strict=True), 1):
            grade = severity.of(finding).severity
            self.line(
                ("faint", f"{number:>{digits}} {'+' if number in related else ' '} {finding.id}  "),
                (_TONES[grade], f"{grade:<6}  "),
                ("strong", f"{title:<{column}}  "),
                ("place", stacks.finding_place(finding, self._sources) or next(iter(finding.tests), "")),
            )

    def _stack(self, lead: str, report: Report, stack: Stack, around: int) -> None:
        heading, focus = lead + stacks.heading(report, stack), stacks.focus(report, stack)
        runs = stacks.runs(stack, focus, self._all_frames)
        self.folded |= any(run.folded for run in runs)
        outermost = f"  (+{runs.pop().caption})" if len(runs) > 1 and runs[-1].folded else ""
        self.line(("strong", f"   {heading}"), ("faint", outermost))
        for run in runs:
            if run.folded:
                self.line(("faint", f"     ... {wording.shorten(run.caption, 200)}"))
                continue
            for frame in run.frames:
                name = wording.shorten(stacks.frame_name(frame), 200)
                place = stacks.frame_place(frame, self._sources)
                self.line(
                    ("strong" if frame is focus else "", f"     {name}{name and '  '}"), ("place", place)
                )
                if frame is focus:
                    self._source(frame, around)
                    focus = None
        if self._all_frames and stack.left_out:
            self.line(("faint", f"     ... and {wording.counted(stack.left_out, 'frame')} in the raw log"))

    def _script(self, script: str) -> None:
        lines = script.expandtabs(4).strip("\n").split("\n")
        shown = lines if self._all_frames else lines[:_MOST_SCRIPT_LINES]
        for line in shown:
            self.line(("", " " * 14 + (line if self._all_frames else wording.shorten(line, 300))))
        if hidden := len(lines) - len(shown):
            self.line(("faint", f"{' ' * 14}... and {wording.counted(hidden, 'more line')}"))

    def _source(self, frame: Frame, around: int) -> None:
        for number, text in self._sources.excerpt(frame, around):
            mark, style = (">", "") if number == frame.line else (" ", "faint")
            code = wording.shorten(text, 300 if number == frame.line else self._width - 16)
            self.line(("faint", f"       {mark}{number:>5} | "), (style, code))

    def _wrap(self, text: str, indent: int) -> list[str]:
        wrapper = textwrap.TextWrapper(self._width - indent, break_long_words=False, break_on_hyphens=False)
        return [line for part in text.split("\n") for line in wrapper.wrap(part)] or [""]
