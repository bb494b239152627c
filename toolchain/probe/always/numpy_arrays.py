"""Keeps NumPy's caches of small blocks from hiding a use after free, or a leak."""

import sys

from .. import _native
from ..watchers import Watcher

_CORE_NAMES = "numpy._core._multiarray_umath", "numpy.core._multiarray_umath"
_ROWS = [[0]] * 16


class NumpyArrays(Watcher):
    def module_loaded(self, path: str, is_own: bool) -> None:
        """Importing NumPy loads more extensions after its core, which is ready by then."""
        _native.bypass_array_cache(getattr(_core(), "_ARRAY_API", None))

    def at_end(self) -> None:
        flush_stale_pointers()


def flush_stale_pointers() -> None:
    """NumPy recycles its notes on what it converted lately. They point to those arrays until they are reused."""
    if convert := getattr(_core(), "array", None):
        convert(_ROWS)


def _core() -> object:
    return sys.modules.get(_CORE_NAMES[0]) or sys.modules.get(_CORE_NAMES[1])


def watcher(options: object) -> Watcher:
    return NumpyArrays()
