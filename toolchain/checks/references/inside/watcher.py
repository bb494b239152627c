"""Audits reference counts, in a pytest of its own that runs each test up to three times."""

import _imp
import os
import sys

from ....probe import _native, process
from ....probe.watchers import Watcher
from .native import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ....probe.protocol import Orders
    from .plugin import Auditing


class References(Watcher):
    """It acts only in the process that runs pytest."""

    def __init__(self) -> None:
        self.loaded: dict[str, bool] = {}  # whether each is the project's
        self.plugin: Auditing | None = None

    def module_loaded(self, path: str, is_own: bool) -> None:
        self.loaded[path] = is_own
        if self.plugin:
            self.follow(path, is_own)
            self.plugin.audit.has_new_code |= is_own

    def follow(self, path: str, is_own: bool) -> None:
        native.follow_module(os.fsencode(path), is_own)

    def new_plugin(self, orders: "Orders") -> "Auditing":
        from .plugin import Auditing

        return Auditing(orders)

    def pytest_plugin(self, orders: "Orders", tracker: object) -> object:
        self.plugin = self.new_plugin(orders)
        for path, is_own in self.loaded.items():
            self.follow(path, is_own)
        self._follow_before_initialising()
        native.follow_project_calls(True)
        return self.plugin

    def _follow_before_initialising(self) -> None:
        load = _imp.create_dynamic

        def create_dynamic(spec: "Any", *rest: "Any") -> "Any":
            if _native.real_path(spec.origin).startswith(process.config.project_modules):
                native.load_early(os.fsencode(spec.origin), sys.getdlopenflags())
                process.note_modules()
            return load(spec, *rest)

        _imp.create_dynamic = create_dynamic


def watcher(options: object) -> Watcher:
    return References()
