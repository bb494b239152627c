"""After the plain pass, starts the one that fails each call site that the plain pass reached."""

from __future__ import annotations

from collections.abc import Iterable

from toolchain.base.console import say
from toolchain.checks.error_paths import FAIL_AT
from toolchain.checks.error_paths.inside.events import (
    PASS,
    Address,
    SitePlanned,
    SiteSeen,
    SitesNearChange,
    SitesReached,
)
from toolchain.checks.error_paths.plan import best_first, choose_sites, parse_place
from toolchain.checks.reach.focus import spared_tests
from toolchain.findings.logs.frames import make_frame
from toolchain.findings.model import Frame, Report, Stack
from toolchain.probe.protocol import Calls
from toolchain.record.model import Record
from toolchain.record.reading import frame_context, symbolized
from toolchain.run.folder import RunFolder
from toolchain.run.further import jobs_of, run_tests_again
from toolchain.run.pytest_runner import Suite

WATCHER = "error_paths.watcher"


def fail_each_site(folder: RunFolder, suite: Suite) -> None:
    if WATCHER not in folder.watchers:
        return
    record = folder.record()
    seen = {entry.site: entry for entry in record.events(SiteSeen)}
    troubled = {one.test for one in record.observations if one.test}
    places = [parse_place(text) for text in FAIL_AT.of(folder.environment.settings)]
    frames_at = _frames_at(seen.values(), record)
    in_order = record.selections[0].tests if record.selections else ()
    sites = choose_sites(
        seen.values(), best_first(record.events(SitesReached), in_order, troubled), frames_at, places
    )
    if spared_tests(record) and not places:
        near = {number for event in record.events(SitesNearChange) for number in event.sites}
        if any(site.candidates and site.number in near for site in sites):
            sites = [site for site in sites if site.number in near]
    trials = folder.further_pass(PASS, folder.watchers)
    for site in sites:
        trials.write(Calls(key=str(site.number), native=seen[site.number].callers))
        trials.write(
            SitePlanned(site=site.number, call=site.call, cause=site.cause, has_test=bool(site.candidates))
        )
    wanted = [(site.number, site.call, site.cause, site.candidates) for site in sites if site.candidates]
    if wanted:
        say(f"making calls fail, one at a time, at {len(wanted)} {'site' if len(wanted) == 1 else 'sites'}")
        tests = [test for site in sites for test, _ in site.candidates]
        extra = {"sites": wanted, "is_debugged": folder.launcher is not None}
        run_tests_again(trials, record, suite, tests, extra, min(jobs_of(folder, suite), len(wanted)))


def _frames_at(seen: Iterable[SiteSeen], record: Record) -> dict[Address, tuple[Frame, ...]]:
    """An address has several frames where calls were inlined."""
    addresses = {address for entry in seen for address in (*entry.callers, *entry.callee)}
    context = frame_context({module.path for module in record.modules if module.is_own}, record.description)
    raw = (make_frame("", "", module, offset, context) for module, offset in addresses)
    reports = [
        Report(sanitizer="python", kind="", stacks=(Stack(role="", frames=(frame,)),)) for frame in raw
    ]
    named = symbolized(reports, context, record.description)
    return {address: report.stacks[0].frames for address, report in zip(addresses, named, strict=True)}
