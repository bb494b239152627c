"""Says which of the marked functions each test of the plain pass entered."""

import os

from ....probe import _native, journal
from ....probe.protocol import JOB_VARIABLE, ProbeFailed
from ....probe.watchers import Watcher
from .events import Entered

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_marks: "Any" = _native


def reaches_change() -> bool:
    """Whether the running test has, so far. For another check's watcher in the plain pass."""
    return bool(_marks.entered_marks(False))


class Reach(Watcher):
    def __init__(self, code: "dict[str, list[tuple[int, int, int]]]") -> None:
        self.code = code

    def module_loaded(self, path: str, is_own: bool) -> None:
        functions = self.code.get(_native.real_path(path))
        if functions and not _marks.mark_functions(os.fsencode(path), functions):
            journal.write(ProbeFailed(message=f"--since cannot watch the functions of {path}"))

    def before_test(self, name: str) -> None:
        if marks := _marks.entered_marks(True):
            journal.write(Entered(test="", marks=tuple(marks)))

    def after_test(self, name: str) -> None:
        journal.write(Entered(test=name, marks=tuple(_marks.entered_marks(True))))


def watcher(options: "dict[str, Any]") -> Watcher:
    return Reach(options["code"]) if options["code"] and JOB_VARIABLE not in os.environ else Watcher()
