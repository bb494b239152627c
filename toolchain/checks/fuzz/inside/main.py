"""One job: loads the engine and the project, and gives rounds to the targets until the time is up."""

from __future__ import annotations

import gc
import marshal
import os
import random
import signal
from contextlib import suppress
from time import monotonic
from typing import Any

from ....probe import _native, journal, process, watchers
from ....probe.calls.native import native
from ....probe.protocol import JOURNAL
from ....probe.trials.containment import Containment
from ...calls.inside.events import INPUT
from .campaign import Campaign
from .events import FaultMet, Follower, HarnessLeft, JobEnded, Round
from .harnesses import from_plain, imported
from .sharing import Shares
from .workers import Workers

_ROUNDS_OF_COUNTED_CALLS = 8


class _Edges(watchers.Watcher):
    def __init__(self, counters: dict[str, tuple[int, int, int]]) -> None:
        self.counters = counters

    def module_loaded(self, path: str, is_own: bool) -> None:
        if found := self.counters.pop(_native.real_path(path), None):
            native.watch_edges(os.fsencode(path), *found)


def main() -> None:
    with open(f"{process.folder}/{INPUT}", "rb") as stream:
        orders = marshal.loads(stream.read())
    process.leave_checks_to_forks()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the last round's inputs are kept
    os.environ["RUST_BACKTRACE"] = "0"  # which would cost each panic as much as a thousand calls
    engine_folder = f"{process.copy}/engine"
    containment = Containment(is_optional=orders["uncontained"], writable=[engine_folder])
    if not containment.prove():
        return
    native.load_engine(os.fsencode(orders["engine"]), sum(size for _, size, _ in orders["counters"].values()))
    watchers.active.append(edges := _Edges(orders["counters"]))
    for path in _native.loaded_modules():  # a .pth file may have imported some
        edges.module_loaded(path, True)
    workers = Workers(containment, f"{engine_folder}/run", imported(orders["imports"]))
    gc.collect()
    gc.freeze()
    with suppress(KeyboardInterrupt):
        _give_rounds(orders, workers)


def _give_rounds(orders: dict[str, Any], workers: Workers) -> None:
    targets, most_calls = from_plain(orders["targets"]), orders["most_calls"]
    shares = Shares([len(one.harnesses) for one in targets], orders["seconds"], process.job, most_calls)
    follower, campaigns = Follower(f"{process.folder}/{JOURNAL}"), dict[int, Campaign]()
    chance = random.Random(f"{orders['seed']} {process.job[0]}")
    end = monotonic() + orders["seconds"]

    def catch_up() -> None:
        for event in follower.news():
            if isinstance(event, Round):
                shares.note(event)
            elif isinstance(event, HarnessLeft):
                shares.leave(event.target, event.harness)
            elif isinstance(event, FaultMet):
                workers.signatures.update(event.signatures)

    def campaign_of(number: int) -> Campaign:
        if number not in campaigns:
            standing = shares.standings[number]
            campaigns[number] = Campaign(number, targets[number], standing, workers, orders["corpus"])
        return campaigns[number]

    for number in range(len(targets))[process.job[0] :: process.job[1]]:
        campaign_of(number).try_earlier_crashes()
    catch_up()
    # However slow the machine, something is tried.
    while (turn := shares.next()) and (monotonic() < end or not any(one.rounds for one in shares.standings)):
        seconds = orders["seconds"] if most_calls else shares.seconds_for(*turn)
        calls = most_calls // _ROUNDS_OF_COUNTED_CALLS + 1 if most_calls else None
        campaign_of(turn[0]).take_turn(turn[1], chance.randrange(1, 1 << 31), seconds, calls, end)
        catch_up()
    for campaign in campaigns.values():
        campaign.minimise()
        campaign.blame_leaks()
    journal.write(JobEnded())
