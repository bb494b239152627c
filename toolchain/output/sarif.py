"""SARIF 2.1.0, within the limits of GitHub code scanning."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from toolchain import __version__
from toolchain.base.errors import Exit
from toolchain.base.files import fingerprint
from toolchain.base.text import inert_line
from toolchain.findings import severity
from toolchain.findings.codec import dump_json
from toolchain.findings.identity import is_own, own_frame, place
from toolchain.findings.model import Finding, Problem, Result, Stack
from toolchain.output import stacks, summary, wording
from toolchain.symbols import location
from toolchain.symbols.source_files import SourceFiles

MAX_RESULTS = 5000  # GitHub keeps no more
MAX_LOCATIONS = 100
MAX_BYTES = 9_000_000  # GitHub's limit is 10 MB after compression
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_UNCHECKED = "The run cannot be called clean."
_SECURITY = ("address", "memory")
_RANKS = {"high": 90, "medium": 50, "low": 10}
_SCORES = {"high": "8.0", "medium": "5.0", "low": "2.0"}  # GitHub's bands have the same names

Json = dict[str, Any]


def render(result: Result) -> str:
    sources = stacks.sources_of(result)
    obstacles = summary.obstacles(result)
    kept = result.findings[: max(1, MAX_RESULTS - len(obstacles) - 1)]
    for with_stacks in (True, False):
        data = dump_json(_document(result, kept, obstacles[: MAX_RESULTS - 2], sources, with_stacks))
        if len(data) <= MAX_BYTES:
            break
    return data.decode()


def _document(
    result: Result,
    kept: tuple[Finding, ...],
    obstacles: list[Problem],
    sources: SourceFiles,
    with_stacks: bool,
) -> Json:
    if left_out := len(result.findings) - len(kept):
        message = f"{wording.counted(left_out, 'more finding')} did not fit; --format json has them all."
        obstacles = [*obstacles, Problem(code="cut", message=message)]
    rules: Json = {}
    for finding in kept:  # a rule has the security severity of its gravest finding
        if _rule_id(finding) not in rules:
            rules[_rule_id(finding)] = _finding_rule(finding)
    rules |= {f"sanenv/{p.code}": _rule(f"sanenv/{p.code}", p.code, _UNCHECKED, p.remedy) for p in obstacles}
    # GitHub ignores notifications, and opens alerts even for suppressed results. So problems are
    # results, and what is suppressed is only counted.
    results = [_finding(one, result.fails(one), sources, with_stacks) for one in kept]
    results += map(_problem, obstacles)
    notes = [{"level": "note", "message": _text(f"{a}: {b}")} for a, b in summary.overview(result)[:200]]
    run = {
        "tool": {"driver": {"name": "sanenv", "version": __version__, "rules": list(rules.values())}},
        "invocations": [
            {
                "executionSuccessful": result.exit_code != Exit.UNCHECKED,
                "exitCode": int(result.exit_code),
                "exitCodeDescription": summary.verdict(result),
                "toolExecutionNotifications": notes,
            }
        ],
        "results": results,
        "properties": {"suppressed": len(result.suppressed), "setAside": len(result.set_aside)},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule_id(finding: Finding) -> str:
    return f"{finding.sanitizer}/{finding.kind}"


def _finding_rule(finding: Finding) -> Json:
    rule = _rule(_rule_id(finding), finding.kind, wording.meaning(finding), wording.general_hint(finding))
    if finding.sanitizer in _SECURITY:
        score = _SCORES[severity.of(finding).severity]
        rule["properties"] = {"tags": ["security", finding.sanitizer], "security-severity": score}
    else:
        rule["properties"] = {"tags": ["reliability", finding.sanitizer]}
    return rule


def _rule(id_: str, name: str, meaning: str, advice: str) -> Json:
    return {
        "id": id_,
        "shortDescription": _text(name or id_, 1000),
        "fullDescription": _text(meaning, 1000),
        "help": _text(f"{meaning} {advice}".strip()),
        "defaultConfiguration": {"level": "error"},
    }


def _finding(finding: Finding, fails: bool, sources: SourceFiles, with_stacks: bool) -> Json:
    grade = severity.of(finding).severity
    entry: Json = {
        "ruleId": _rule_id(finding),
        "level": "error" if fails else "warning" if grade == "medium" else "note",
        "rank": _RANKS[grade],
        "message": _text(wording.paragraph(finding), 3000),
        "locations": [_physical(location.of_finding(finding, sources))],
        "partialFingerprints": _fingerprints(finding.id),
        "properties": {
            "severity": grade,
            "count": finding.count,
            "bytes": finding.bytes,
            "tests": list(finding.tests[:20]),
        },
    }
    others = [(stacks.heading(finding, stack), own_frame(stack)) for stack in finding.stacks[1:]]
    others += [("also here", place(variant)) for variant in finding.variants[1:]]
    related = [(label, at) for label, frame in others if frame and (at := location.of_frame(frame, sources))]
    if related:
        entry["relatedLocations"] = [
            {"id": number, "message": _text(label), **_physical(at)}
            for number, (label, at) in enumerate(list(dict.fromkeys(related))[:MAX_LOCATIONS], 1)
        ]
    if with_stacks and finding.stacks:
        every = [_stack(finding, stack, sources) for stack in finding.stacks]
        entry["stacks"] = [stack for n, stack in enumerate(every) if stack not in every[:n]]  # must be unique
    return entry


def _stack(finding: Finding, stack: Stack, sources: SourceFiles) -> Json:
    frames = []
    for frame in stack.frames[:MAX_LOCATIONS]:
        at = location.of_frame(frame, sources) if is_own(frame) or frame.origin == "python" else None
        text = f"{stacks.frame_name(frame)} {stacks.frame_place(frame, sources)}".strip()
        frames.append({"location": {"message": _text(text, 500), **(_physical(at) if at else {})}})
    return {"message": _text(stacks.heading(finding, stack)), "frames": frames}


def _problem(problem: Problem) -> Json:
    return {
        "ruleId": f"sanenv/{problem.code}",
        "level": "error",
        "message": _text(summary.problem_text(problem), 3000),
        "locations": [_physical(location.of_project())],
        "partialFingerprints": _fingerprints(fingerprint(problem.code, problem.message)),
    }


def _fingerprints(id_: str) -> dict[str, str]:
    """GitHub's upload action adds primaryLocationLineHash itself, and warns of any value but its own."""
    return {"sanenvId/v1": id_}


def _physical(at: location.Location) -> Json:
    uri = quote(at.path, errors="replace")
    region = {"startLine": at.line, "startColumn": 1, "endLine": at.line}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _text(text: str, limit: int = 2000) -> Json:
    """In a SARIF message `[a](b)` is a link and `{0}` a placeholder."""
    text = inert_line(text).replace("](", "] (").replace("{", "{{").replace("}", "}}")
    return {"text": wording.shorten(text, limit) or "-"}
