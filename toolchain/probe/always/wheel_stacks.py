"""Carries allocation stacks through wheels that have no frame pointers, to the project's code that called them."""

from .. import _native
from ..watchers import Watcher


class WheelStacks(Watcher):
    def __init__(self) -> None:
        self.owners: set[bool] = set()

    def module_loaded(self, path: str, is_own: bool) -> None:
        if is_own or "/site-packages/" in path:
            self.owners.add(is_own)
            if len(self.owners) == 2:
                _native.mend_stacks()


def watcher(options: object) -> Watcher:
    return WheelStacks()
