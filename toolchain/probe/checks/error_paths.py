"""Notes the project's call sites in the plain pass, and fails each of them in a pass of its own."""

from . import Check
from .error_paths_native import watch_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Orders


class ErrorPaths(Check):
    """It acts only in a process that runs pytest."""

    def __init__(self) -> None:
        self.waiting: list[str] | None = []

    def module_loaded(self, path: str, is_own: bool) -> None:
        if is_own and self.waiting is None:
            watch_module(path)
        elif is_own and self.waiting is not None:
            self.waiting.append(path)

    def pytest_plugin(self, orders: "Orders", tracker: object) -> object:
        for path in self.waiting or ():
            watch_module(path)
        self.waiting = None
        if "sites" in orders.extra:
            from .error_paths_trials import Trials

            return Trials(orders.extra["sites"], tracker, orders.extra["is_debugged"])
        from .error_paths_noting import Noting

        return Noting()


def check(options: object) -> Check:
    return ErrorPaths()
