"""The audit of references, with one call made to fail in each trial."""

from . import Check
from .error_paths_native import watch_module
from .references import References

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .references_plugin import Auditing


class FailingReferences(References):
    def follow(self, path: str, is_own: bool) -> None:
        if is_own:  # first, so that the project's calls reach the audit's thunks before these wrappers
            watch_module(path)
        super().follow(path, is_own)

    def new_plugin(self, orders: "dict[str, Any]") -> "Auditing":
        from .references_plugin import FailingAuditing

        return FailingAuditing(**orders)


def check(options: "dict[str, Any]") -> Check:
    return FailingReferences(options["own_modules"])
