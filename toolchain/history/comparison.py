"""Which findings the changes added, and which the merge base had already."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from toolchain.findings.grouping.group import group, parts, worst_first
from toolchain.findings.grouping.merge import BASELINE, Ids, apply_baseline
from toolchain.findings.identity import is_own, place
from toolchain.findings.model import Finding, Report, Result
from toolchain.history.changes import Changes


class _Line(NamedTuple):
    file: str
    line: int


def compare(result: Result, base: Result, changes: Changes, tried: Result) -> Result:
    """`tried` is what the branch's scripts showed in the base. What a rule hid there was there all the same."""
    seen = *base.findings, *base.suppressed, *tried.findings, *tried.suppressed
    known = [one for one in seen if one.sanitizer != "runtime"]
    new: list[Finding] = []
    old = [one for one in result.suppressed if one.rule != BASELINE]
    notes, matched = [], set()
    for finding in (*result.findings, *(one for one in result.suppressed if one.rule == BASELINE)):
        earlier = [one for one in known if _is_same(finding, one, changes)]
        matched |= {one.id for one in earlier}
        if not earlier:
            (old if finding.rule else new).append(finding)
            continue
        added = _at_new_places(finding, earlier, changes)
        if rest := [part for part in parts(finding) if part not in added]:
            old += (known_in_base(one, changes) for one in (group(rest) if added else [finding]))
        if added:
            new += group(added)
            notes.append(
                f"{finding.id} is in the base too, but now also at an added line, and so counts as new"
            )
    gone = replace(base, findings=tuple(one for one in base.findings if one.id not in matched))
    fixed = {one.id: one for one in (*result.fixed, *apply_baseline(result, gone).fixed)}
    return replace(
        result,
        findings=worst_first(new),
        suppressed=tuple(old),
        fixed=tuple(fixed.values()),
        notes=(*result.notes, *notes),
    )


def known_in_base(finding: Finding, changes: Changes) -> Finding:
    return replace(finding, rule=BASELINE, reason=f"already in {changes.base[:12]}")


def _is_same(finding: Finding, earlier: Finding, changes: Changes) -> bool:
    """An id holds the names of the function and the file, which may have been changed."""
    if earlier.injected and not finding.injected:  # it no longer takes a failure
        return False
    if Ids([earlier]).accept(finding):
        return True
    sort = [(one.sanitizer, one.kind, one.object_type, not one.injected) for one in (finding, earlier)]
    if sort[0] != sort[1] or not (finding.file and earlier.file and earlier.line):
        return False
    return changes.place_now(earlier.file, earlier.line) == (changes.name_of(finding.file), finding.line)


def _at_new_places(finding: Finding, earlier: Sequence[Finding], changes: Changes) -> list[Report]:
    """An edited or moved line counts as added too, so each place that has gone excuses one that has come."""
    before = [part for one in earlier for part in parts(one)]
    known_callers = {_callers(part) for part in before}

    def added_line(part: Report) -> _Line | None:
        # Whether a helper leaks or overflows is often its caller's doing.
        is_new_caller = part.sanitizer in ("address", "leak") and _callers(part) not in known_callers
        return next((one for one in _lines(part, is_new_caller) if changes.is_added(*one)), None)

    def lost_line(part: Report) -> _Line | None:
        is_lost_caller = _callers(part) not in map(_callers, parts(finding))
        return next((one for one in _lines(part, is_lost_caller) if not changes.place_now(*one)), None)

    come = [(line, part) for part in parts(finding) if (line := added_line(part))]
    if len({line for line, _ in come}) > len(set(filter(None, map(lost_line, before)))):
        return [part for _, part in come]
    return []


def _callers(report: Report) -> tuple[str | None, ...]:
    return tuple(frame.function for stack in report.stacks[:1] for frame in stack.frames if is_own(frame))[
        1:2
    ]


def _lines(report: Report, with_callers: bool) -> Iterator[_Line]:
    callers = [frame for stack in report.stacks[:1] for frame in stack.frames if is_own(frame)]
    for one in (place(report), report.injected, *(callers if with_callers else ())):
        if one and one.file and one.line:
            yield _Line(one.file, one.line)
