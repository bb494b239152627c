"""Has the project's modules save their line counts in the run's folder, however their process ends."""

import os

from ..protocol import Event
from . import Check


class LinesCounted(Event, tag="coverage"):
    """Written by sanenv, once all passes have ended."""

    files: tuple[tuple[str, tuple[int, ...], tuple[int, ...]], ...]  # each with its covered and missed lines
    unread: tuple[str, ...] = ()  # object files


class Coverage(Check):
    def module_loaded(self, path: str, is_own: bool) -> None:
        from .. import _native  # which sanenv itself, reading the event above, does not have

        if is_own:
            _native.count_lines_of(os.fsencode(path))  # type: ignore[attr-defined]


def check(options: dict[str, str]) -> Check:
    os.environ.update(GCOV_PREFIX=options["counts"], GCOV_PREFIX_STRIP="0")
    return Coverage()
