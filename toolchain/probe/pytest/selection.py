"""Narrows the collected tests to a shard, or to those that need a second run."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

import pytest

from .. import journal, process
from ..protocol import Orders, Selected
from .shards import split


def plain_id(test: str, collected: Container[str]) -> str:
    """xdist's workers add @group to the id of a test that has one."""
    return test.rpartition("@")[0] if test not in collected and "@" in test else test


def has_named_paths(config: pytest.Config) -> bool:
    return getattr(getattr(config, "args_source", None), "name", "ARGS") == "ARGS"


class Selection:
    def __init__(self, orders: Orders) -> None:
        self.orders = orders
        self.deselected = False
        self.suite = ""
        self.total = 0
        # Not for a second run: what another file does as it is collected may matter to these tests.
        files = {
            os.path.basename(test.partition("::")[0]) for test in orders.only or () if not orders.second_run
        }
        self.wanted_files = (
            {*files, "__init__.py"} if files and all(name.endswith(".py") for name in files) else None
        )

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """A few tests need not wait for the whole suite to be collected."""
        is_unwanted = self.wanted_files and collection_path.name not in self.wanted_files
        return True if is_unwanted and collection_path.suffix == ".py" else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        path = str(collector.path).removeprefix(f"{process.copy}/root")
        if path in self.orders.skip_collectors and not isinstance(collector, pytest.Session):
            reason = "the process died while collecting this; see sanenv's findings"
            return pytest.CollectReport(collector.nodeid, "failed", reason, [])
        return None

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self.deselected |= bool(items)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Iterator[None]:
        yield
        names = [item.nodeid for item in items]
        only = config.option.only_test if self.orders.only is None else self.orders.only
        collected = set(names)
        wanted = collected if only is None else {plain_id(test, collected) for test in only}
        self.deselected |= only is not None
        if self.orders.shard:
            index, count = self.orders.shard
            durations = self.orders.durations
            wanted = wanted & split(names, count, durations)[index - 1]
            # Shards that saw other tests or other durations do not add up to the suite.
            self.suite = hashlib.sha256(
                json.dumps([sorted(names), sorted(durations.items())]).encode()
            ).hexdigest()
        items[:] = [item for item in items if item.nodeid in wanted]
        self.total = len(names)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = session.config
        # Paths from the project's settings are its whole suite; paths from the command line may not be.
        given = has_named_paths(config) and self.orders.has_arguments
        option = config.option
        narrowed = (
            self.deselected or given or bool(option.ignore or option.ignore_glob or getattr(option, "lf", 0))
        )
        if option.collectonly:
            return
        selected = Selected(
            tests=tuple(item.nodeid for item in session.items),
            total=self.total,
            suite=self.suite[:16],
            narrowed=narrowed,
            root=str(config.rootpath),
            by_path=not (option.pyargs or (has_named_paths(config) and not self.orders.has_arguments)),
        )
        journal.write(selected)
