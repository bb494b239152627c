"""`--references`: starts the pytest that audits counts, and again without any test that it died in."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from toolchain.base.console import step
from toolchain.findings import checks
from toolchain.probe.checks.references_events import Audited
from toolchain.probe.protocol import Orders
from toolchain.recipe.profiles import Option
from toolchain.record import progress
from toolchain.record.description import PASSES
from toolchain.record.model import Record
from toolchain.record.references import PASS, is_placeless_leak
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite, launch_once
from toolchain.verdict.excuses import excuse

_MOST_STARTS = 5
# The plain pass has looked for memory errors. The ledger needs locals to be on the real stack.
_OPTIONS = {"malloc_context_size": "0", "quarantine_size_mb": "8", "detect_stack_use_after_return": "0"}

Trials = list[tuple[str, int]]
"""Tests, each with the site that is made to fail in it, or 0."""


def audit_references(folder: RunFolder, suite: Suite) -> None:
    if checks.REFERENCES not in folder.description.checks or "api_rules" not in folder.checks:
        return
    record = folder.record()
    endings = progress.endings(record)
    trials = [
        (test, 0) for test, one in endings.items() if one.entered and one.outcome in ("passed", "failed")
    ]
    with step("auditing reference counts"):
        run_audit(folder, suite, PASS, trials, lost=_lost_types(record))


def _lost_types(record: Record) -> dict[str, tuple[str, ...]]:
    """By the test, or the shared fixture, that made the leaked objects."""
    lost: defaultdict[str, set[str]] = defaultdict(set)
    for seen in record.observations:
        if is_placeless_leak(seen.report) and seen.context and not excuse(seen, record):
            maker = seen.context.phase if seen.context.shared else seen.test
            lost[maker or ""].add(seen.report.object_type or "")
    return {maker: tuple(sorted(types)) for maker, types in lost.items()}


def run_audit(folder: RunFolder, suite: Suite, name: str, trials: Trials, **more: Any) -> None:
    """`name` is that of the pass, and of its check in the probe."""
    options = tuple(Option(tool="asan", name=key, value=value, origin="") for key, value in _OPTIONS.items())
    profile = replace(folder.profile, options=(*folder.profile.options, *options), python_frames=False)
    wanted = {check: folder.checks[check] for check in ("liveness", "bad_alloc", "api_rules")}
    wanted[name] = {"own_modules": folder.environment.built.modules}
    own = RunFolder(folder.path / PASSES / name, folder.environment, profile, folder.request, checks=wanted)
    plain = folder.so_far()
    skipped = tuple(progress.fatal_collectors(plain))
    more["seconds"] = {test: ending.seconds for test, ending in progress.endings(plain).items()}
    for _ in range(_MOST_STARTS):
        if not trials:
            return
        extra = {"trials": trials, "exceptions": checks.DEEP in folder.description.checks, **more}
        only = tuple(test for test, _ in trials)
        orders = Orders(only=only, second_run=True, skip_collectors=skipped, extra={"references": extra})
        with (own.path / "logs" / "output.txt").open("ab") as output:
            launch_once(own, suite, orders, output)
        record = own.so_far()
        if any(record.events(Audited)) or not record.attempts or record.attempts[-1].test not in only:
            return
        trials = [trial for trial in trials if trial[0] != record.attempts[-1].test]
