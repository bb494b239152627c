"""Lets a `new` that cannot be met throw std::bad_alloc, as it does outside. The runtimes end the process instead."""

from .. import _native
from ..watchers import Watcher


class BadAlloc(Watcher):
    def module_loaded(self, path: str, is_own: bool) -> None:
        _native.let_new_throw(path)


def watcher(options: object) -> Watcher:
    return BadAlloc()
