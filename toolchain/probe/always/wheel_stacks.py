"""Carries allocation stacks through wheels that have no frame pointers, to the project's code that called them."""

from .. import _native
from ..watchers import Watcher


class WheelStacks(Watcher):
    def module_loaded(self, path: str, is_own: bool) -> None:
        if is_own or ("/site-packages/" in path and "/_sanenv_probe/" not in path):
            _native.note_code_for_stacks(path, is_own)


def watcher(options: object) -> Watcher:
    return WheelStacks()
