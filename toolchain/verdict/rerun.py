"""Whether a finding is gone, judged from a run of its tests and the full run before it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from toolchain.base.errors import Exit
from toolchain.findings import needs
from toolchain.findings.grouping.merge import Ids
from toolchain.findings.model import Finding, Problem, Result
from toolchain.record.model import Attempt


class Rerun(Struct, frozen=True, kw_only=True):
    wanted: Finding
    result: Result
    still_there: Finding | None
    new: tuple[Finding, ...]
    doubts: tuple[Problem, ...]  # why its absence proves nothing
    broken_tests: tuple[str, ...]  # they got further before

    @property
    def exit_code(self) -> Exit:
        if any(finding.sanitizer == "runtime" for finding in self.result.findings):
            return Exit.UNCHECKED
        if self.still_there or self.new:
            return Exit.FINDINGS
        if self.doubts:
            return Exit.UNCHECKED
        return Exit.TESTS_FAILED if self.broken_tests else Exit.CLEAN


def judge_rerun(
    wanted: Finding,
    before: Result,
    now: Result,
    earlier: Sequence[Attempt],
    later: Sequence[Attempt],
    doubts: Iterable[str] = (),
) -> Rerun:
    """`doubts` are those of the finding's check."""
    had, has = {one.test: one for one in earlier}, {one.test: one for one in later}
    itself, known = Ids([wanted]), Ids([*before.findings, *before.suppressed])
    was_set_aside = wanted in before.set_aside
    seen = (*now.findings, *now.suppressed, *(now.set_aside if was_set_aside else ()))
    still_there = next((finding for finding in seen if finding in itself), None)
    broken = [test for test, one in has.items() if test in had and _stops_sooner(had[test], one, wanted)]
    if not has and any(run.status for run in now.runs) and not any(run.status for run in before.runs):
        broken.append("the command")
    return Rerun(
        wanted=wanted,
        result=now,
        still_there=still_there,
        new=tuple(
            finding for finding in now.findings if finding is not still_there and not known.accept(finding)
        ),
        doubts=() if still_there else tuple(_doubts(wanted, before, now, has, doubts)),
        broken_tests=tuple(broken),
    )


def _stops_sooner(before: Attempt, now: Attempt, wanted: Finding) -> bool:
    """One of the finding's tests that fails in a new place may no longer come as far as the fault."""
    if now.test in wanted.tests and now.outcome == "failed":
        return before.outcome != "failed" or before.failure.splitlines()[-1:] != now.failure.splitlines()[-1:]
    return before.outcome == "passed" and now.outcome != "passed"


def _doubts(
    wanted: Finding, before: Result, now: Result, has: dict[str, Attempt], more: Iterable[str]
) -> Iterator[Problem]:
    def doubt(message: str) -> Problem:
        return Problem(
            code="rerun-unproven", message=message, remedy="Run `sanenv test` for a new full result."
        )

    # A fix may take away all that a function did with references.
    yield from (problem for problem in now.problems if problem.code != "nothing-to-audit")
    yield from map(doubt, more)
    needed = needs.needed(wanted)
    if wanted.sanitizer != "runtime" and not any(
        needs.could_show(r, wanted.sanitizer, needed) for r in now.runs
    ):
        yield doubt(f"The settings no longer have the {' and '.join(needed) or wanted.sanitizer} check.")
    if missing := [test for test in wanted.tests if test not in has or has[test].outcome == "skipped"]:
        yield doubt(f"{missing[0]}{f' and {len(missing) - 1} more' if missing[1:] else ''} did not run.")
    for hang in now.hangs:
        yield doubt(f"{', '.join(hang.tests) or 'A test'} did not end.")
    # A known crash in a test that did not have it may come before the fault.
    crashes = [f for f in (*now.findings, *now.suppressed) if f.sanitizer == "address" and not f.injected]
    for crash in crashes:
        same = Ids([crash])
        earlier = [f for f in (*before.findings, *before.suppressed) if f in same]
        if earlier and not set(crash.tests) <= {test for finding in earlier for test in finding.tests}:
            yield doubt(f"Finding {crash.id} now ends one of its tests early.")
