"""The pytest plugin's entry: decides whether this pytest belongs to the run, and wires up its parts."""

from __future__ import annotations

import marshal
import os
import subprocess
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .. import _native, imports, journal, process, shortcuts, watchers
from ..protocol import ORDERS, ContextBegan, GaveUp, Orders
from ..tracker import Tracker
from . import private
from .missing import MissingModules
from .resume import Resumption
from .selection import Selection
from .suites import Suites
from .tracking import Tracking


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--only-test", action="append", metavar="ID", help="run only the test with this id (sanenv)"
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    shortcuts.end_start_up()
    plugins = early_config.pluginmanager
    private.find_modules_with(early_config, imports.find_for_pytest)
    # A pytest that a test starts is just a child of that test.
    if not process.folder or process.follows_tests or process.is_runner:
        yield
        return
    orders = Orders(**marshal.loads(Path(process.folder, ORDERS).read_bytes()))
    tracker = Tracker("pytest", second_run=orders.second_run)
    missing = MissingModules(orders)
    parts = [
        missing,
        *(Tracking(tracker), Selection(orders), Suites(), _Housekeeping(orders, tracker)),
        Resumption(orders, tracker) if orders.resume else None,
        *(watcher.pytest_plugin(orders, tracker) for watcher in watchers.active),
    ]
    for part in filter(None, parts):
        plugins.register(part, f"sanenv-{type(part).__name__.strip('_').lower()}")
    private.keep_bytecode_in(Path(process.config.scratch, "bytecode"))
    with tracker.within(ContextBegan(phase="collection", collector="conftest")):
        outcome = yield
    if outcome.excinfo:
        missing.look_at(str(outcome.excinfo[1]))
        journal.write(GaveUp(message=f"{outcome.excinfo[0].__name__}: {outcome.excinfo[1]}"))


def _is_another(imported: str, wanted: str) -> bool:
    is_same = _native.real_path(imported) == _native.real_path(wanted)
    return not (is_same or imports.is_built(imported) or imports.is_built(wanted))


class _Housekeeping:
    def __init__(self, orders: Orders, tracker: Tracker) -> None:
        self.orders = orders
        self.tracker = tracker
        self.began_session = False
        self.screen: int | None = None
        if not os.environ.get("PYTEST_XDIST_WORKER"):
            process.at_end.append(self._conclude)
            if not process.config.supervised:
                _native.owe_verdict(True)
                self.screen = os.dup(1)  # pytest is about to capture it

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        private.keep_cache_in(config, os.path.join(process.config.scratch, "pytest-cache"))
        option = config.option
        option.continue_on_collection_errors = True  # the verdict counts what was missed
        if hasattr(option, "benchmark_disable") and not option.benchmark_only:
            option.benchmark_disable = True  # times mean nothing here, and --benchmark-enable still wins
        if getattr(option, "maxworkerrestart", 0) is None:
            option.maxworkerrestart = str(self.orders.max_crashes - 1)
        if self.orders.second_run:  # which must leave the first one's files and verdict
            option.xmlpath, option.maxfail, option.lf, option.stepwise = None, 0, False, False
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> Iterator[None]:
        self.began_session = True
        if session.config.pluginmanager.has_plugin("dsession"):
            process.leave_tests_to_workers()
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self) -> Iterator[None]:
        shortcuts.pool_bookkeeping()
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: Any) -> Generator[None, Any, None]:
        """pytest's own test of this is off, because it would object to the installed copy of a file."""
        outcome = yield
        imported = private.imported_file(collector)
        if isinstance(collector, pytest.Module) and imported and _is_another(imported, str(collector.path)):
            reason = f"{imported} has the same module name, and was imported instead; rename one of the two"
            outcome.force_result(pytest.CollectReport(collector.nodeid, "failed", reason, []))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        scheduler = node.config.pluginmanager.get_plugin("dsession").sched
        if error and not (scheduler and scheduler.collection_is_completed):
            pytest.exit("a worker died while collecting tests")  # its replacement would too

    def _conclude(self) -> None:
        if self.tracker.pid != _native.identity()[0]:  # a test's forked child
            return
        if not self.began_session:
            journal.write(GaveUp())
        elif (
            self.screen is not None
        ):  # under `sanenv env` nobody watches, so it has its own findings reported
            sys.stdout.flush()
            if status := subprocess.call(process.config.report_command, stdout=self.screen):
                process.exit_unchecked(status)
        _native.owe_verdict(False)
