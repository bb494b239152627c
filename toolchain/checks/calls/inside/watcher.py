"""Records calls in the plain pass."""

from ....probe import process
from ....probe.watchers import Watcher
from .events import RECORDED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watcher(options: "dict[str, Any]") -> Watcher:
    if process.copy:  # a further pass that started the plain one's watchers
        return Watcher()
    import os

    from ....probe.calls.recorder import Recorder

    os.makedirs(folder := f"{process.folder}/{RECORDED}", exist_ok=True)
    return Recorder(folder, options["packages"], options["everything"])
