"""One module for each check that runs inside the tested process. Its `check(options)` returns a `Check`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol import Orders


class Check:
    """Each method is a moment at which a check may act."""

    def module_loaded(self, path: str, is_own: bool) -> None:
        """For each ELF file, before an extension's slots run. A single-phase module is initialised already."""

    def project_loaded(self) -> None:
        """Once in each process that holds the project's code, forks included."""

    def before_test(self, name: str) -> None:
        pass

    def after_test(self, name: str) -> None:
        pass

    def at_end(self) -> None:
        """While the interpreter still holds its roots, in a process that ran tests or the project's code."""

    def pytest_plugin(self, orders: "Orders", tracker: "Any") -> object:
        """An object with pytest's hooks, or None. `tracker` is this process's tracker.Tracker."""
        return None


active: list[Check] = []


def start(wanted: "dict[str, dict[str, Any]]") -> None:
    for name, options in wanted.items():
        active.append(__import__(f"{__name__}.{name}", fromlist=["check"]).check(options))
