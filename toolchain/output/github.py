"""GitHub Actions annotations."""

from __future__ import annotations

from toolchain.base.text import inert_line
from toolchain.findings.model import Result
from toolchain.output import stacks, summary, wording
from toolchain.symbols import location

MAX_ERRORS = 10  # per step; GitHub drops the rest without a word
MAX_MESSAGE = 4000
_MOST_PROBLEMS = 3


def render(result: Result) -> str:
    sources = stacks.sources_of(result)
    problems = [summary.problem_text(problem) for problem in summary.obstacles(result)]
    if len(problems) > _MOST_PROBLEMS:
        rest = problems[_MOST_PROBLEMS - 1 :]
        problems[_MOST_PROBLEMS - 1 :] = [f"{len(rest):,} more problems: {' '.join(rest)}"]
    lines = [_command("error", [text], title="sanenv") for text in problems]
    room = MAX_ERRORS - len(lines)
    shown = result.findings if len(result.findings) <= room else result.findings[: room - 1]
    for finding in shown:
        at = location.of_finding(finding, sources)
        message = [wording.sentence(finding)]
        message += [
            f"{stacks.heading(finding, stack)}: {stacks.frame_name(frame)} {stacks.frame_place(frame, sources)}"
            for stack in finding.stacks
            if (frame := stacks.focus(stack))
        ]
        message += [f"{label}: {', '.join(values)}" for label, values in wording.facts(finding, 5)]
        title = f"{wording.shorten(wording.title(finding), 200)} [{finding.id}]"
        lines.append(_command("error", message, file=at.path, line=str(at.line), title=title))
    if left := result.findings[len(shown) :]:
        listed = [f"{wording.title(f)} {stacks.finding_place(f, sources)} [{f.id}]" for f in left[:100]]
        lines.append(_command("error", listed, title=f"sanenv: {wording.counted(len(left), 'more finding')}"))
    overview = [f"{label}: {text}" for label, text in summary.overview(result)]
    lines.append(_command("notice", [summary.verdict(result), *overview], title="sanenv"))
    return "\n".join(lines) + "\n"


def _command(level: str, message: list[str], **properties: str) -> str:
    values = (
        f"{name}={_escape(inert_line(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    text = wording.shorten("\n".join(map(inert_line, message)), MAX_MESSAGE)
    return f"::{level} {','.join(values)}::{_escape(text)}"


def _escape(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
