"""Markdown for a job summary or a comment, within GitHub's limit for a step summary."""

from __future__ import annotations

import re

from toolchain.base.text import inert_line
from toolchain.findings import severity
from toolchain.findings.model import Finding, Result
from toolchain.output import stacks, summary, wording
from toolchain.output.terminal import Page
from toolchain.symbols.source_files import SourceFiles

MAX_BYTES = 1_000_000  # GitHub allows 1 MiB; the rest is left for other writers
_MOST_ROWS = 1000
_MOST_REMARKS = 100
_TABLE_HEAD = "\n| # | Severity | Kind | Function | Where | Count | Id |\n|--:|---|---|---|---|--:|---|\n"


def render(result: Result) -> str:
    sources = stacks.sources_of(result)
    remarks = [("problem", summary.problem_text(problem)) for problem in summary.obstacles(result)]
    remarks += summary.overview(result)
    lines = [f"## sanenv: {summary.verdict(result)}", ""]
    lines += [f"- **{label}**: {code_span(text, 600)}" for label, text in remarks[:_MOST_REMARKS]]
    if len(remarks) > _MOST_REMARKS:
        lines.append(f"- and {len(remarks) - _MOST_REMARKS:,} more remarks (see `--format json`)")
    text = "\n".join(lines) + "\n"
    room = MAX_BYTES - len(text.encode()) - 500
    rows = _fit([_row(n, f, sources) for n, f in enumerate(result.findings[:_MOST_ROWS], 1)], room // 2)
    if rows:
        text += _TABLE_HEAD + "".join(rows)
    if len(rows) < len(result.findings):
        text += f"\n{wording.counted(len(result.findings) - len(rows), 'more finding')} did not fit here.\n"
    room -= sum(len(row.encode()) for row in rows)
    shown = [*enumerate(result.findings[: len(rows)], 1), *((0, hang) for hang in result.hangs)]
    sections = _fit([_section(number, finding, sources) for number, finding in shown], room)
    text += "".join(sections)
    if len(sections) < len(shown):
        text += f"\nThe stacks of {len(shown) - len(sections):,} more did not fit; `--format html` has them all.\n"
    return text


def _fit(pieces: list[str], room: int) -> list[str]:
    for index, piece in enumerate(pieces):
        room -= len(piece.encode())
        if room < 0:
            return pieces[:index]
    return pieces


def _row(number: int, finding: Finding, sources: SourceFiles) -> str:
    size = f" ({finding.bytes:,} bytes)" if finding.bytes is not None else ""
    condition = f" if {wording.failed_call(finding.injected)} fails" if finding.injected else ""
    texts = (
        finding.kind + condition,
        finding.function or "",
        stacks.finding_place(finding, sources),
        finding.id,
    )
    kind, function, where, id_ = (
        code_span(text.replace("\\|", "\\ |"), 200).replace("|", "\\|") for text in texts
    )
    grade = severity.of(finding).severity
    return f"| {number} | {grade} | {kind} | {function} | {where} | {finding.count:,}{size} | {id_} |\n"


def _section(number: int, finding: Finding, sources: SourceFiles) -> str:
    page = Page(sources)
    page.finding(finding)
    body = wording.shorten(page.text().partition("\n")[2], 30_000).rstrip()
    lead, grade = (f"{number}.", f" ({severity.of(finding).severity})") if number else ("Timed out:", "")
    return f"\n### {lead} {code_span(wording.title(finding), 200)}{grade}\n\n{fenced(body, 'text')}\n"


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def code_span(text: str, limit: int) -> str:
    """Only in a code span is nothing a link, a tag, a mention or an emoji."""
    text = wording.shorten(inert_line(text), limit).strip()
    fence = "`" * (_longest_backticks(text) + 1)
    space = " " if "`" in text else ""
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
