"""Notes the project's call sites in the plain pass, and fails each of them in a pass of its own."""

from ....probe.watchers import Watcher
from .native import watch_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....probe.protocol import Orders


class ErrorPaths(Watcher):
    """It acts only in a process that runs pytest."""

    def __init__(self) -> None:
        self.waiting: list[str] | None = []

    def module_loaded(self, path: str, is_own: bool) -> None:
        if is_own and self.waiting is None:
            watch_module(path)
        elif is_own and self.waiting is not None:
            self.waiting.append(path)

    def pytest_plugin(self, orders: "Orders", tracker: "Any") -> object:
        for path in self.waiting or ():
            watch_module(path)
        self.waiting = None
        if "sites" in orders.extra:
            from .trials import Trials

            return Trials(orders, tracker)
        from .noting import Noting

        return Noting()


def watcher(options: object) -> Watcher:
    return ErrorPaths()
