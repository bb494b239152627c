"""Has the project's modules save their line counts in the run's folder, however their process ends."""

import os

from ....probe.protocol import Event
from ....probe.watchers import Watcher


class LinesCounted(Event, tag="coverage"):
    """Written by sanenv, once all passes have ended."""

    files: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...]  # each with its covered and missed lines
    unread: tuple[str, ...] = ()  # object files


class Coverage(Watcher):
    def module_loaded(self, path: str, is_own: bool) -> None:
        from ....probe import _native

        if is_own:
            _native.count_lines_of(os.fsencode(path))  # type: ignore[attr-defined]


def watcher(options: dict[str, str]) -> Watcher:
    os.environ.update(GCOV_PREFIX=options["counts"], GCOV_PREFIX_STRIP="0")
    return Coverage()
