"""Follows the tests of `python -m unittest`, and of any other runner that calls TestCase.run."""

from _thread import get_ident

from . import _native, journal, process
from .protocol import Finished, NotCollected, Selected, TestEnded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .tracker import Tracker

_LISTS = ("failures", "errors", "unexpectedSuccesses", "expectedFailures", "skipped")


class _Tracking:
    def __init__(self) -> None:
        self.tracker: Tracker | None = None
        self.ended: set[str] = set()
        self.thread = get_ident()

    def is_idle(self) -> bool:
        """Whether a test that starts now is the run's own, and no part of another."""
        if process.follows_tests or get_ident() != self.thread:
            return False
        if self.tracker is None and not process.is_runner:
            from .tracker import Tracker

            self.tracker = Tracker("unittest")
            process.at_end.append(self.finish)
        return self.tracker is not None and self.tracker.test is None

    def finish(self) -> None:
        assert self.tracker is not None
        if self.tracker.pid == _native.identity()[0] and self.tracker.test is None:
            journal.write(Finished())

    def run_suite(self, run: "Any", runner: "Any", suite: "Any") -> "Any":
        names = [test.id() for test in _tests_in(suite) if not _is_placeholder(test)]
        journal.write(Selected(tests=tuple(names), total=len(names), narrowed=True))
        result = run(runner, suite)
        for name in set(names) - self.ended if not result.shouldStop else ():
            outcome = _outcome_in(result, name)
            journal.write(TestEnded(test=name, outcome=outcome, ran=outcome == "passed"))
        return result

    def run_test(self, run: "Any", test: "Any", result: "Any") -> "Any":
        assert self.tracker is not None
        before, start = {name: len(getattr(result, name, ())) for name in _LISTS}, _native.now()
        self.tracker.begin_test(test.id())
        try:
            result = run(test, result) or result
        finally:
            self.tracker.end_test()
        new = {name: list(getattr(result, name, ()))[before[name] :] for name in _LISTS}
        failure = "\n".join(str(entry[1]) for entry in (*new["failures"], *new["errors"]))[-4000:]
        skipped = any(entry[0] is test for entry in new["skipped"])
        outcome = "failed" if failure or new["unexpectedSuccesses"] else "skipped" if skipped else "passed"
        self.ended.add(test.id())
        if _is_placeholder(test):
            journal.write(NotCollected(test=test._testMethodName, outcome=outcome, message=failure))
        else:
            seconds = (_native.now() - start) / 1e9
            journal.write(
                TestEnded(test=test.id(), outcome=outcome, ran=True, seconds=seconds, failure=failure)
            )
        return result


def _outcome_in(result: "Any", name: str) -> str:
    """Of a test that has a `run` of its own, or that setUpClass or setUpModule kept from starting."""
    for outcome, entries in (("failed", (*result.errors, *result.failures)), ("skipped", result.skipped)):
        for entry, _ in entries:
            owner = entry.id().rpartition("(")[2].rstrip(")")  # as in "setUpClass (module.Class)"
            if f"{name}.".startswith(f"{owner}."):
                return outcome
    return "passed" if result.testsRun else "skipped"


def _tests_in(suite: "Any") -> "Iterator[Any]":
    if hasattr(suite, "_tests"):
        for member in suite._tests:
            yield from _tests_in(member)
    elif hasattr(suite, "_testMethodName"):
        yield suite


def _is_placeholder(test: object) -> bool:
    """For a module that the loader could not import."""
    return type(test).__module__ == "unittest.loader"


def install(unittest: "Any") -> None:
    tracking, run_test, run_suite = _Tracking(), unittest.TestCase.run, unittest.TextTestRunner.run

    def run(self: "Any", result: "Any" = None) -> "Any":
        return tracking.run_test(run_test, self, result) if tracking.is_idle() else run_test(self, result)

    def run_all(self: "Any", test: "Any") -> "Any":
        return tracking.run_suite(run_suite, self, test) if tracking.is_idle() else run_suite(self, test)

    if not process.follows_tests and not process.is_runner:
        unittest.TestCase.run, unittest.TextTestRunner.run = run, run_all


__unittest = True  # which keeps these frames out of unittest's tracebacks
