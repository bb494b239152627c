"""After the plain pass, starts the one that fails each call site that the plain pass reached."""

from __future__ import annotations

from collections.abc import Iterable

from toolchain.base.console import say
from toolchain.findings.frames import make_frame
from toolchain.findings.model import Frame, Report, Stack
from toolchain.probe.checks.error_paths_events import PASS, Address, SitePlanned, SiteSeen, SitesReached
from toolchain.probe.protocol import Calls, Orders
from toolchain.record import progress
from toolchain.record.model import Record
from toolchain.record.reading import frame_context, symbolized
from toolchain.run.error_paths_plan import best_first, choose_sites, parse_place
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite, launch_once


def fail_each_site(folder: RunFolder, suite: Suite) -> None:
    if "error_paths" not in folder.checks:
        return
    record = folder.record()
    seen = {entry.site: entry for entry in record.events(SiteSeen)}
    troubled = {one.test for one in record.observations if one.test}
    places = [parse_place(text) for text in folder.environment.settings.values.fail_at]
    frames_at = _frames_at(seen.values(), record)
    in_order = record.selections[0].tests if record.selections else ()
    sites = choose_sites(
        seen.values(), best_first(record.events(SitesReached), in_order, troubled), frames_at, places
    )
    trials = folder.further_pass(PASS, folder.checks)
    for site in sites:
        trials.write(
            Calls(key=str(site.number), native=tuple(call[:2] for call in seen[site.number].callers))
        )
        trials.write(
            SitePlanned(site=site.number, call=site.call, cause=site.cause, has_test=bool(site.candidates))
        )
    wanted = [(site.number, site.call, site.candidates) for site in sites if site.candidates]
    with trials.step() as step:
        if wanted:
            say(
                f"making calls fail, one at a time, at {len(wanted)} {'site' if len(wanted) == 1 else 'sites'}"
            )
            orders = Orders(
                only=tuple({test: None for _, _, candidates in wanted for test, _, _ in candidates}),
                second_run=True,
                has_arguments=suite.selection.has_arguments,
                skip_collectors=tuple(progress.fatal_collectors(record)),
                extra={"sites": wanted, "is_debugged": folder.launcher is not None},
            )
            with (trials.path / "logs" / "output.txt").open("ab") as output:
                step.status = launch_once(trials, suite, orders, output)


def _frames_at(seen: Iterable[SiteSeen], record: Record) -> dict[Address, tuple[Frame, ...]]:
    """An address has several frames where calls were inlined."""
    addresses = {address for entry in seen for address in (*entry.callers, entry.callee)}
    context = frame_context({module.path for module in record.modules if module.is_own}, record.description)
    raw = (make_frame("", "", module, offset, context) for module, offset, _ in addresses)
    reports = [
        Report(sanitizer="python", kind="", stacks=(Stack(role="", frames=(frame,)),)) for frame in raw
    ]
    named = symbolized(reports, context, record.description)
    return {address: report.stacks[0].frames for address, report in zip(addresses, named, strict=True)}
