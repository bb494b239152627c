"""The audit of references, with one call made to fail in each trial."""

from ....probe.watchers import Watcher
from ...error_paths.inside.native import watch_module
from .watcher import References

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ....probe.protocol import Orders
    from .plugin import Auditing


class FailingReferences(References):
    def follow(self, path: str, is_own: bool) -> None:
        if is_own:  # first, so that the project's calls reach the audit's thunks before these wrappers
            watch_module(path)
        super().follow(path, is_own)

    def new_plugin(self, orders: "Orders") -> "Auditing":
        from .plugin import FailingAuditing

        return FailingAuditing(orders)


def watcher(options: object) -> Watcher:
    return FailingReferences()
