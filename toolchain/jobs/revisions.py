"""What `--since` and `bisect` share: running the tests of another revision, out of the user's sight."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

from toolchain.checks.registry import OPTIONS
from toolchain.history import SINCE
from toolchain.recipe.settings import Settings


def flags_for_revision(settings: Settings) -> dict[str, Any]:
    """A revision is built by its own settings, but checked as today's ask."""
    values = settings.values
    checks = {option.key: option.of(settings) for option in OPTIONS if option.help}
    same = {"recipe": values.recipe, "python": values.python, "threads": values.threads}
    return settings.flags | checks | same | {SINCE.key: "", "baseline": "", "durations": ""}


def arguments_for_revision(arguments: Sequence[str], project: Path, revision: Path) -> list[str]:
    """pytest's, without the test files that the revision lacks, and with no path into the user's tree."""
    words: list[str] = []
    for word in arguments:
        moved = word.replace(f"{project}/", f"{revision}/") if word != str(project) else str(revision)
        is_option_value = (
            bool(words) and words[-1].startswith("-") and not word.partition("::")[0].endswith(".py")
        )
        if is_option_value or not _names_a_file(word, project) or _names_a_file(moved, revision):
            words.append(moved)
    return words


def _names_a_file(word: str, folder: Path) -> bool:
    return os.path.exists(folder / word.partition("::")[0])


@contextmanager
def output_to(log: Path, *, with_progress: bool) -> Iterator[None]:
    """What the tests print goes to the log. `with_progress` keeps sanenv's own steps on the screen."""
    sys.stdout.flush()
    sys.stderr.flush()
    with ExitStack() as held:
        file = held.enter_context(log.open("wb"))
        if with_progress:
            screen = held.enter_context(open(os.dup(2), "w", buffering=1, errors="backslashreplace"))
            held.enter_context(redirect_stderr(screen))
        for number in (1, 2):
            saved = os.dup(number)
            held.callback(os.close, saved)
            held.callback(os.dup2, saved, number)
            os.dup2(file.fileno(), number)
        held.callback(sys.stderr.flush)
        yield
