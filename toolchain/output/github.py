"""GitHub Actions annotations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from toolchain.base.text import inert_line
from toolchain.findings.model import Finding, Result
from toolchain.output import stacks, summary, wording
from toolchain.symbols import location
from toolchain.symbols.source_files import SourceFiles

MAX_ERRORS = 10  # per step, and as many warnings; GitHub drops the rest without a word
MAX_MESSAGE = 4000
_MOST_PROBLEMS = 3


def render(result: Result) -> str:
    sources = stacks.sources_of(result)
    problems = [summary.problem_text(problem) for problem in summary.obstacles(result)]
    if len(problems) > _MOST_PROBLEMS:
        rest = problems[_MOST_PROBLEMS - 1 :]
        problems[_MOST_PROBLEMS - 1 :] = [f"{len(rest):,} more problems: {' '.join(rest)}"]
    lines = [_command("error", [text], title="sanenv") for text in problems]
    lesser = [finding for finding in result.findings if not result.fails(finding)]
    lines += _annotations("error", result.failing, MAX_ERRORS - len(lines), sources)
    lines += _annotations("warning", lesser, MAX_ERRORS, sources)
    overview = [f"{label}: {text}" for label, text in summary.overview(result)]
    lines.append(_command("notice", [summary.verdict(result), *overview], title="sanenv"))
    return "\n".join(lines) + "\n"


def _annotations(level: str, findings: Sequence[Finding], room: int, sources: SourceFiles) -> Iterator[str]:
    shown = findings if len(findings) <= room else findings[: room - 1]
    for finding in shown:
        at = location.of_finding(finding, sources)
        message = [wording.sentence(finding)]
        message += [
            f"{stacks.heading(finding, stack)}: {stacks.frame_name(frame)} {stacks.frame_place(frame, sources)}"
            for stack in finding.stacks
            if (frame := stacks.focus(finding, stack))
        ]
        message += [f"{label}: {', '.join(values)}" for label, values in wording.facts(finding, 5)]
        title = f"{wording.marked_title(finding, 200)} [{finding.id}]"
        yield _command(level, message, file=at.path, line=str(at.line), title=title)
    if left := findings[len(shown) :]:
        listed = [
            f"{wording.marked_title(f, 200)} {stacks.finding_place(f, sources)} [{f.id}]" for f in left[:100]
        ]
        yield _command(level, listed, title=f"sanenv: {wording.counted(len(left), 'more finding')}")


def _command(level: str, message: list[str], **properties: str) -> str:
    values = (
        f"{name}={_escape(inert_line(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    text = wording.shorten("\n".join(map(inert_line, message)), MAX_MESSAGE)
    return f"::{level} {','.join(values)}::{_escape(text)}"


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
