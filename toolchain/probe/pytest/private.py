"""All use of pytest's private parts. tests/checks/test_safe_ground.py runs it under the oldest that is promised."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest


def find_modules_with(config: Any, find_spec: Callable[..., Any]) -> None:
    """pytest's import hook comes before all others."""
    config.pluginmanager.rewrite_hook._find_spec = find_spec


def keep_bytecode_in(folder: Path) -> None:
    rewrite: Any = sys.modules["_pytest.assertion.rewrite"]
    rewrite.get_cache_dir = lambda source: folder.joinpath(*source.parts[1:-1])


def keep_cache_in(config: pytest.Config, folder: str) -> None:
    config._inicache["cache_dir"] = folder


def imported_file(collector: pytest.Collector) -> str | None:
    """Without importing it, if that has not happened."""
    return getattr(getattr(collector, "_obj", None), "__file__", None)


def unittest_outcome(item: pytest.Item) -> str:
    """A TestCase's errors are kept on the item, and not raised."""
    errors = vars(item).pop("_excinfo", None)
    return (
        "passed" if not errors else "skipped" if errors[0].errisinstance(pytest.skip.Exception) else "failed"
    )


@contextmanager
def repeatable(item: Any) -> Iterator[None]:
    """Round one run of a test, which then holds none of that run's objects."""
    doctest = getattr(item, "dtest", None)
    names = dict(doctest.globs) if doctest else {}  # running a doctest clears them
    if hasattr(item, "_request") and not item._request:
        item._initrequest()
    yield
    if hasattr(item, "_request"):
        item._request, item.funcargs = False, None
    vars(item).pop("_excinfo", None)
    item._report_sections.clear()
    if doctest:
        doctest.globs.update(names)


@contextmanager
def muted(config: pytest.Config) -> Iterator[None]:
    reporter: Any = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None:
        yield
        return
    screen, reporter._tw._file = reporter._tw._file, io.StringIO()
    try:
        yield
    finally:
        reporter._tw._file = screen
        if screen.isatty() or reporter._tw.width_of_current_line:
            reporter._tw._current_line = ""
            reporter.currentfspath = None
        screen.write("\n")
