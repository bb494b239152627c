"""GitLab's code quality report."""

from __future__ import annotations

from toolchain.base.files import fingerprint
from toolchain.base.text import inert_line
from toolchain.findings import severity
from toolchain.findings.codec import dump_json
from toolchain.findings.model import Result
from toolchain.output import stacks, summary, wording
from toolchain.symbols import location

_SEVERITY = {"high": "critical", "medium": "major", "low": "minor"}


def render(result: Result) -> str:
    sources = stacks.sources_of(result)
    entries = [
        _entry(
            f"{finding.sanitizer}/{finding.kind}",
            wording.paragraph(finding),
            finding.id,
            "blocker" if finding.sanitizer == "runtime" else _SEVERITY[severity.of(finding).severity],
            location.of_finding(finding, sources),
        )
        for finding in result.findings
    ]
    entries += [
        _entry(
            f"sanenv/{problem.code}",
            summary.problem_text(problem),
            fingerprint(problem.code, problem.message),
            "blocker",
            location.of_project(),
        )
        for problem in summary.obstacles(result)
    ]
    return dump_json(entries).decode()


def _entry(check: str, text: str, id_: str, severity: str, at: location.Location) -> dict[str, object]:
    return {
        "description": wording.shorten(inert_line(text), 2000),
        "check_name": check,
        "fingerprint": id_,
        "severity": severity,
        "location": {"path": at.path, "lines": {"begin": at.line}},
    }
