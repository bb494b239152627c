"""Proves that the sanitizers are at work in this process, and mends what would keep them from it."""

import _tracemalloc
import sys

from .. import _native, journal
from ..protocol import Proof
from ..watchers import Watcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_is_free_threaded = "t" in sys.abiflags
_is_gil_enabled = getattr(sys, "_is_gil_enabled", bool)


class Liveness(Watcher):
    def __init__(self, sanitizer: str, object_memory: bool) -> None:
        self.sanitizer = sanitizer
        self.object_memory = object_memory  # whether Python's own allocators are meant to be ASan's
        self.has_project = False
        self.told: str | None = None

    def project_loaded(self) -> None:
        self.has_project, self.told = True, None
        self.prove()

    def after_test(self, name: str) -> None:
        self.prove()

    def at_end(self) -> None:
        self.prove()

    def prove(self) -> None:
        if self.has_project and (lapse := self.lapse()) != self.told:
            self.told = lapse
            journal.write(Proof(sanitizer=self.sanitizer, lapse=lapse))

    def lapse(self) -> str:
        if self.sanitizer == "thread":
            if not _native.has_thread_runtime():
                return "its runtime is not in the process"
            return "the GIL was on, which hides races" if _is_free_threaded and _is_gil_enabled() else ""
        if not _native.has_red_zones(False):
            return "a small block from malloc had no red zone behind it"
        if self.object_memory and not _native.has_red_zones(True):
            return "a small block from PyMem_Malloc had no red zone behind it"
        return ""


def watcher(options: "dict[str, Any]") -> Watcher:
    if options["object_memory"] and _native.has_red_zones(False) and not _native.has_red_zones(True):
        # tracemalloc would put the old allocators back when it stops.
        depth = _tracemalloc.get_traceback_limit() if _tracemalloc.is_tracing() else 0
        _tracemalloc.stop()
        _native.use_plain_allocators()
        if depth:
            _tracemalloc.start(depth)
    return Liveness(options["sanitizer"], options["object_memory"])
