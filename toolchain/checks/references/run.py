"""`--references`: starts the pytest that audits counts, and again without any test that it died in."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from toolchain.base.console import step
from toolchain.checks.error_paths.judge import survived
from toolchain.checks.error_paths.run import WATCHER as FAILS_CALLS
from toolchain.checks.reach.focus import spared_tests
from toolchain.checks.references import DEEP
from toolchain.checks.references.inside.events import FAILING_PASS, PASS, Audited
from toolchain.findings.identity import is_placeless_leak
from toolchain.recipe.profiles import Option
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.further import run_tests_again
from toolchain.run.pytest_runner import Suite
from toolchain.verdict.excuses import excuse

_MOST_STARTS = 5
# The plain pass has looked for memory errors. Tracking ownership needs locals to be on the real stack.
_OPTIONS = dict.fromkeys(
    (
        "malloc_context_size",
        "quarantine_size_mb",
        "thread_local_quarantine_size_kb",
        "detect_stack_use_after_return",
    ),
    "0",
)

Turns = list[tuple[str, int]]
"""Tests, each with the site that is made to fail in it, or 0."""


def audit_references(folder: RunFolder, suite: Suite) -> None:
    record = folder.record()
    spared = spared_tests(record)
    endings = {test: one for test, one in progress.endings(record).items() if test not in spared}
    turns = [
        (test, 0) for test, one in endings.items() if one.entered and one.outcome in ("passed", "failed")
    ]
    with step("auditing reference counts"):
        _audit(folder, suite, PASS, "references.watcher", turns, lost=_lost_types(record))


def audit_failing_paths(folder: RunFolder, suite: Suite) -> None:
    """With --error-paths: where the calls fail that the project lived through."""
    if FAILS_CALLS in folder.watchers:
        sites = survived(folder.record())
        turns = [(tried.test, site.site) for site, tried, _ in sites]
        operands = {site.site: (tried.argument, site.call, site.cause) for site, tried, _ in sites}
        with step("auditing reference counts where calls fail"):
            _audit(folder, suite, FAILING_PASS, "references.failing", turns, operands=operands)


def _lost_types(record: Record) -> dict[str, tuple[str, ...]]:
    """By the test, or the shared fixture, that made the leaked objects."""
    lost: defaultdict[str, set[str]] = defaultdict(set)
    for seen in record.observations:
        if is_placeless_leak(seen.report) and seen.context and not excuse(seen, record):
            maker = seen.context.phase if seen.context.shared else seen.test
            lost[maker or ""].add(seen.report.object_type or "")
    return {maker: tuple(sorted(types)) for maker, types in lost.items()}


def _audit(folder: RunFolder, suite: Suite, name: str, watcher: str, turns: Turns, **extra: Any) -> None:
    options = tuple(Option(tool="asan", name=key, value=value, origin="") for key, value in _OPTIONS.items())
    profile = replace(folder.profile, options=(*folder.profile.options, *options), python_frames=False)
    watchers = {one: folder.watchers[one] for one in ("liveness", "bad_alloc", "api_rules")}
    watchers[watcher] = {}
    own, plain = folder.further_pass(name, watchers, profile), folder.so_far()
    extra["exceptions"] = DEEP.of(folder.environment.settings)
    for _ in range(_MOST_STARTS):
        if not turns:
            return
        tests = [test for test, _ in turns]
        run_tests_again(own, plain, suite, tests, extra | {"turns": turns})
        record = own.so_far()
        last = record.attempts[-1].test if record.attempts else None
        # xdist's workers add @group to a test's id.
        others = [turn for turn in turns if last not in (turn[0], turn[0].rpartition("@")[0])]
        if any(record.events(Audited)) or others == turns or any(one.in_probe for one in record.observations):
            return
        turns = others
