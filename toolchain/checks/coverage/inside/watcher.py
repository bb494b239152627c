"""Has the project's modules save their line counts in the run's folder, however their process ends."""

import os

from ....probe.protocol import COPY_VARIABLE, Event
from ....probe.watchers import Watcher

OF_TESTS, OF_FURTHER_PASSES = "tests", "further"  # folders of counts


class LinesCounted(Event, tag="coverage"):
    """Written by sanenv, once all passes have ended."""

    files: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...]  # each with its covered and missed lines
    unread: tuple[str, ...] = ()  # object files
    beyond_tests: dict[str, tuple[int, ...]] = {}  # by file


class Coverage(Watcher):
    def module_loaded(self, path: str, is_own: bool) -> None:
        from ....probe import _native

        if is_own:
            _native.count_lines_of(os.fsencode(path))  # type: ignore[attr-defined]


def watcher(options: dict[str, str]) -> Watcher:
    part = OF_FURTHER_PASSES if os.environ.get(COPY_VARIABLE) else OF_TESTS
    os.environ.update(GCOV_PREFIX=f"{options['counts']}/{part}", GCOV_PREFIX_STRIP="0")
    return Coverage()
