"""What watches a tested process: modules of always/, and of the checks' inside/. Each has `watcher(options)`."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import Orders


class Watcher:
    """Each method is a moment at which a watcher may act."""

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


active: list[Watcher] = []


def start(wanted: "dict[str, dict[str, Any]]") -> None:
    """Each is named NAME, in always/, or FOLDER.NAME, in that check's inside/."""
    for name, options in wanted.items():
        path = f"checks.{name.replace('.', '.inside.', 1)}" if "." in name else f"probe.always.{name}"
        active.append(__import__(path, globals(), fromlist=["watcher"], level=2).watcher(options))
