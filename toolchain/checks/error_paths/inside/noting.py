"""Says which sites each test of the plain pass reached."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

from ....probe import _native, journal
from ....probe.protocol import ProbeFailed
from ...reach.inside.watcher import reaches_change
from .events import NEED_AN_ARGUMENT, Argument, SiteSeen, SitesNearChange, SitesReached, slowness
from .native import native

_TESTS_FOR_A_SITE = 3


class Noting:
    def __init__(self) -> None:
        self.start = 0
        self.near_change: set[int] = set()
        self.causes: dict[int, str] = {}
        self.seconds: dict[int, list[float]] = {}  # of the tests named for each site

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Iterator[None]:
        self.start = _native.now()
        native.note_sites()
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Iterator[None]:
        yield
        reached, seconds = native.take_sites(), (_native.now() - self.start) / 1e9
        if reached is None:
            journal.write(ProbeFailed(message="--error-paths met more call sites than it has room for"))
            return
        if reaches_change() and (near := reached.keys() - self.near_change):
            self.near_change |= near
            journal.write(SitesNearChange(sites=tuple(near)))
        worth_naming: list[tuple[int, Argument | None]] = []
        for site, index in reached.items():
            if site not in self.causes:
                cause, call, callee, callers = native.describe_site(index)
                self.causes[site] = cause
                journal.write(SiteSeen(site=site, cause=cause, call=call, callee=callee, callers=callers))
            (instruction, paths), known = native.arguments_of_site(index), self.seconds.setdefault(site, [])
            is_usable = paths or self.causes[site] not in NEED_AN_ARGUMENT
            if is_usable and (len(known) < _TESTS_FOR_A_SITE or slowness(seconds) < slowness(min(known))):
                known.append(seconds)
                worth_naming += [(site, (instruction, path)) for path in paths] or [(site, None)]
        if worth_naming:
            journal.write(SitesReached(test=item.nodeid, seconds=seconds, sites=tuple(worth_naming)))
