"""A run's folder: what the probe reads and writes there, and the variables that lead every process to it."""

from __future__ import annotations

import marshal
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from toolchain.base.files import fingerprint, write_atomic
from toolchain.base.home import plain_alias, store_root
from toolchain.base.process import Command
from toolchain.environment.model import Environment
from toolchain.probe import protocol
from toolchain.recipe.managed import SANITIZER_STATUS, managed_options
from toolchain.recipe.options import TOOLS, format_options, variable_of
from toolchain.recipe.profiles import Resolved
from toolchain.record import description
from toolchain.record.journal import Journal
from toolchain.record.model import Record
from toolchain.record.reading import read_one_pass, with_passes
from toolchain.run.describing import describe
from toolchain.run.insisted import insisted_options
from toolchain.run.watchers import Watchers

# Not `-m toolchain`, which would prefer a folder of that name in the user's project.
_MAIN = f"import sys; sys.path[0] = {str(Path(__file__).parents[2])!r}; import toolchain.__main__"
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")

Launcher = Callable[[Command, Mapping[str, str], Path], int]


class RunFolder:
    def __init__(
        self,
        path: Path,
        environment: Environment,
        profile: Resolved,
        request: description.Request,
        watchers: Watchers,
        claims: tuple[str, ...],
    ) -> None:
        self.path, self.environment, self.profile, self.request = path, environment, profile, request
        self.watchers = watchers
        self.claims = claims
        (path / "logs").mkdir(parents=True, exist_ok=True)
        self.launcher: Launcher | None = None  # starts the commands instead, as a debugger does
        self._read: tuple[int, Record] | None = None
        self.alias = plain_alias(path)
        self.description = msgspec.structs.replace(
            describe(environment, profile, request, claims, checks_leaks="leaks" in self.watchers),
            copies=str(store_root() / "copies" / fingerprint(path)),
            options=profile.variables(self._managed_options()),
        )
        (path / protocol.JOURNAL).touch()
        (path / protocol.RUN_TABLE).write_bytes(bytes(protocol.RUN_TABLE_SIZE))
        write_atomic(path / protocol.CONFIG, marshal.dumps(vars(self._config()), 2))
        write_atomic(path / description.FILE, msgspec.json.encode(self.description))
        self.order(protocol.Orders())

    def further_pass(self, name: str, watchers: Watchers, profile: Resolved | None = None) -> RunFolder:
        """A folder inside this one, which is read into `record.passes[name]`. It starts only these watchers."""
        path = self.path / description.PASSES / name
        folder = RunFolder(
            path, self.environment, profile or self.profile, self.request, watchers, self.claims
        )
        folder.launcher = self.launcher
        return folder

    def order(self, orders: protocol.Orders) -> None:
        """Tell the next pytest what to run."""
        limit = {"max_crashes": self.environment.settings.values.max_crashes}
        write_atomic(self.path / protocol.ORDERS, marshal.dumps(limit | vars(orders), 2))

    def write(self, event: protocol.Event) -> None:
        with (self.path / protocol.JOURNAL).open("ab") as journal:
            journal.write(protocol.encode(event))

    @contextmanager
    def step(self, phase: str | None = None) -> Iterator[protocol.StepEnded]:
        """The caller sets the status. A step that raises never ends."""
        self.write(protocol.StepStarted(time=time.time_ns(), phase=phase))
        yield (ended := protocol.StepEnded())
        ended.time = time.time_ns()
        self.write(ended)

    def so_far(self) -> Record:
        """The journal's part of the record, without modules and observations."""
        return Journal(self.path, self.description).record()

    def record(self) -> Record:
        """All of it. This pass's own logs are read again only if its journal has grown."""
        size = (self.path / protocol.JOURNAL).stat().st_size
        if self._read is None or self._read[0] != size:
            self._read = size, read_one_pass(self.path)
        return with_passes(self._read[1], self.path)

    def variables(self) -> dict[str, str]:
        variables = {
            protocol.FOLDER_VARIABLE: str(self.alias),
            "PY_IGNORE_IMPORTMISMATCH": "1",
            "DEBUGINFOD_URLS": "",  # or the runtime's symbolizer goes to the network for every module
            **self.profile.variables(self._managed_options()),
        }
        python = self.environment.interpreter.recipe.python
        if python.free_threaded:
            variables["PYTHON_GIL"] = "0"
        elif python.debug:
            variables["PYTHONMALLOC"] = "malloc"  # the debug hooks' padding would hide small overflows
        return variables

    def _managed_options(self) -> dict[str, dict[str, str]]:
        symbolizer = self.environment.interpreter.compiler.symbolizer
        return managed_options(symbolizer, str(self.alias), "leaks" in self.watchers)

    def _config(self) -> protocol.Config:
        environment, interpreter = self.environment, self.environment.interpreter
        workspace, stock = environment.workspace.folder.resolve(), interpreter.plan.stock_python
        managed = self._managed_options()
        options, insisted = self.profile.variables(managed), insisted_options(managed, self.profile)
        return protocol.Config(
            logs=str(self.alias / "logs"),
            scratch=str(workspace / "scratch"),
            watchers=self.watchers,
            python_frames=self.profile.python_frames,
            pool=not (stock or self.profile.check_runner),  # a stock interpreter has no frame pointers
            free_lists=interpreter.recipe.has_free_lists,
            status_after_report=0 if self.profile.halts_on_error else SANITIZER_STATUS,
            supervised=not self.request.is_shell,
            report_command=(sys.executable, "-E", "-c", _MAIN, "report", str(self.path)),
            project_modules=(*environment.built.modules, f"{workspace}/source/", f"{workspace}/work/"),
            quiet_folders=(
                *_SYSTEM_FOLDERS,
                f"{interpreter.prefix}/",
                f"{store_root()}/compilers/",
                *([f"{stock.parent.parent}/lib/"] if stock else []),
            ),
            options={variable_of(tool): options.get(variable_of(tool), "") for tool in TOOLS},
            insisted={variable_of(tool): format_options(insisted[tool]) for tool in TOOLS},
        )
