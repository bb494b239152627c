"""Carries allocation stacks through wheels and libraries without frame pointers, to the project's code beyond."""

import os

from .. import _native
from ..watchers import Watcher


class WheelStacks(Watcher):
    def __init__(self, linked: list[str]) -> None:
        self.linked = linked
        self.owners: set[bool] = set()

    def module_loaded(self, path: str, is_own: bool) -> None:
        if not is_own and "/site-packages/" not in path:
            if os.path.basename(path) not in self.linked:
                return
            _native.note_library(os.fsencode(path))
        self.owners.add(is_own)
        if len(self.owners) == 2:
            _native.mend_stacks()


def watcher(options: dict[str, list[str]]) -> Watcher:
    return WheelStacks(options.get("linked", []))
