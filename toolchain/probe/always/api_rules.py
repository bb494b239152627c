"""Python's allocators need the GIL, and each block must go back to the family that made it."""

import _tracemalloc

from .. import _native
from ..watchers import Watcher


def watcher(options: object) -> Watcher:
    if _native.has_red_zones(True):
        # tracemalloc would put the old allocators back when it stops.
        depth = _tracemalloc.get_traceback_limit() if _tracemalloc.is_tracing() else 0
        _tracemalloc.stop()
        _native.watch_allocators()
        if depth:
            _tracemalloc.start(depth)
    return Watcher()
