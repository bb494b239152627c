"""Counts the tests. One has run when its body ended without skipping, and all that were selected must have a turn."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from toolchain.findings.model import Problem, Result, TestCounts
from toolchain.probe.protocol import NOT_A_WHEEL_TEST, NotCollected
from toolchain.record import progress
from toolchain.record.model import Attempt, Record
from toolchain.verdict.adding import added, some
from toolchain.verdict.deaths import last_words, timed_out

_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")


def rule(record: Record, result: Result) -> Result:
    counts = _counts(record)
    return added(replace(result, tests=counts), [*_problems(record, counts), *_notes(record)])


def dispensed_with(record: Record) -> list[NotCollected]:
    return [
        one for one in record.not_collected if one.outcome == "skipped" and NOT_A_WHEEL_TEST in one.message
    ]


def _notes(record: Record) -> Iterator[str]:
    if left := dispensed_with(record):
        missing = sorted({name for one in left for name in _MISSING_MODULE.findall(one.message)})
        yield (
            f"not run, as there is no module {some(missing)}: {some(sorted({one.test for one in left}))} "
            "(the release does not test its wheels with these)"
        )
    reasons = [one.skip_reason for one in progress.endings(record).values()]
    reasons += [one.message for one in record.not_collected if one.outcome == "skipped" and one not in left]
    if lacked := Counter(found[1] for reason in reasons if (found := _MISSING_MODULE.search(reason))):
        names = [f"{name} ({count:,})" for name, count in lacked.most_common()]
        yield f"tests or files skipped for want of a module: {some(names)}; add its package to test-requires"


def _counts(record: Record) -> TestCounts:
    endings, deaths, too_slow = progress.endings(record), progress.deaths(record), timed_out(record)
    outcomes = Counter(attempt.outcome for attempt in endings.values())
    outcomes.update({one.test: one.outcome for one in record.not_collected}.values())
    outcomes.update("failed" if attempt.process in too_slow else "crashed" for attempt in deaths.values())
    return TestCounts(
        passed=outcomes["passed"],
        failed=outcomes["failed"],
        crashed=outcomes["crashed"],
        skipped=outcomes["skipped"],
        not_run=len(progress.selected(record) - endings.keys() - deaths.keys()),
    )


def _has_run(attempt: Attempt) -> bool:
    return attempt.outcome == "crashed" or (
        attempt.entered and (attempt.outcome != "skipped" or attempt.xfailed)
    )


def nothing_ran(record: Record) -> bool:
    is_expected = record.description.expects_tests or any(one.runner for one in record.processes.values())
    ran = progress.deaths(record) or any(map(_has_run, progress.endings(record).values()))
    return is_expected and not ran and not progress.is_empty_shard(record)


def _problems(record: Record, counts: TestCounts) -> Iterator[Problem]:
    fatal = progress.fatal_collectors(record)
    failed = dict.fromkeys(one.test for one in record.not_collected if one.outcome == "failed")
    broken = [name for name in failed if not any(path.endswith(name) for path in fatal)]
    is_empty = nothing_ran(record)
    if is_empty:
        only_skips = counts.skipped and not counts.failed + counts.not_run
        yield Problem(
            code="no-tests",
            message=f"No test ran: {'every test was skipped' if only_skips else 'see the output above'}.",
            remedy=f"Check the selection. {_import_remedy(record)}",
            decisive=not any(record.processes[number].runner for number in last_words(record)),
        )
    elif broken:
        yield Problem(
            code="not-collected",
            message=f"The tests of {some(broken)} could not be collected, and did not run.",
            remedy=_import_remedy(record),
        )
    if counts.not_run and not counts.failed and not is_empty:
        yield Problem(
            code="tests-not-run",
            message=f"{counts.not_run} of the selected tests did not run.",
            remedy="Mend the crash, drop -x and --maxfail, or raise max-crashes."
            if counts.crashed
            else "See why the runner stopped, above.",
            decisive=False,
        )
    for collector in fatal:
        message = f"A process died while pytest collected {collector}, so its tests did not run."
        yield Problem(code="tests-not-run", message=message, remedy="Mend that fault first.", decisive=False)


def _import_remedy(record: Record) -> str:
    texts = [one.message for one in record.not_collected if one.outcome == "failed"]
    texts += [process.gave_up or "" for process in record.processes.values()]
    missing = sorted({name for text in texts for name in _MISSING_MODULE.findall(text)})
    cause = f"There is no module {some(missing)}: add" if missing else "If an import failed, add"
    return f"{cause} its package to test-requires, or leave that file out: sanenv test -- --ignore=FILE"
