"""This process's part in a run: that it began, the modules it loads, and its end."""

import _frozen_importlib as bootstrap
import _imp
import atexit
import os
import sys
from gc import disable as stop_collector
from sys import _getframe, getrecursionlimit, setrecursionlimit

from . import _native, ancestry, journal, shortcuts, watchers
from .protocol import (
    COPY_VARIABLE,
    JOB_VARIABLE,
    JOURNAL,
    PLUGIN,
    RUN_TABLE,
    Config,
    GaveUp,
    Leaving,
    ModuleLoaded,
    ProbeFailed,
    ProjectLoaded,
    RunnerStarted,
    Started,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

folder = ""
copy = os.environ.get(COPY_VARIABLE, "")  # in a further pass, the folder of its copy of the tree
job = tuple(map(int, os.environ.get(JOB_VARIABLE, "0/1").split("/")))  # its index, and how many there are
config: Config
follows_tests = False  # some runner above this process says which test is running
is_runner = False
has_project = False
at_end: "list[Callable[[], None]]" = []

_COULD_NOT_CHECK = 3  # sanenv's exit code
_modules: set[str] = set()
_started = Started()
_finished_serial = 0
_is_quiet_fork = False
_has_workers = False
_method = type((lambda: None).__get__(0))


def join(run_folder: str, given: Config, options: dict[str, str], restarted: bool) -> bool:
    """False in a subinterpreter."""
    global folder, config, follows_tests
    run_table, events = os.fsencode(f"{run_folder}/{RUN_TABLE}"), os.fsencode(f"{run_folder}/{JOURNAL}")
    logs = os.fsencode(given.logs)
    prefix = logs + b"/runtime" if options and not restarted else b""
    if not _native.start(
        run_table, events, logs, prefix, given.python_frames, not given.supervised, given.status_after_report
    ):
        return False
    folder, config = run_folder, given
    _started.birth, _started.ancestors = ancestry.own_birth(), tuple(ancestry.ancestors())
    _started.options, _started.restarted = options, restarted
    _started.folder = _native.real_path(".") if options else ""
    journal.write(_started)
    follows_tests = any(_native.follow(*ancestor) for ancestor in _started.ancestors)
    config.free_lists = config.free_lists and not _native.disable_free_lists()
    watchers.start(config.watchers)
    # A free list would hand a block of the pool on to the tested code.
    if config.pool and not config.free_lists:
        shortcuts.start(follows_tests)
    _watch_imports()
    _tame_faulthandler()
    atexit.register(_at_exit)
    os._exit = _checked_exit  # how forked children end, multiprocessing's among them
    os.register_at_fork(after_in_child=_after_fork)
    return True


def birth() -> int:
    return _started.birth


def become_runner() -> None:
    global is_runner
    is_runner = True
    _native.hold_files()


def leave_tests_to_workers() -> None:
    """Each takes a row of its own."""
    global _has_workers
    _has_workers = True
    _native.leave_row()
    _native.forget_stacks()


def leave_checks_to_forks() -> None:
    """This process only watches them: it has no time limit, and no leak check at its end."""
    global _finished_serial
    _finished_serial = _native.identity()[1]
    _native.leave_row()


def _watch_imports() -> None:
    def watch(module: "Any", loader: str) -> None:
        load = getattr(module, loader)

        def load_and_note(*args: "Any") -> "Any":
            try:
                return _native.importing(load, *args) if module is _imp else load(*args)
            finally:
                note_modules()

        setattr(module, loader, load_and_note)

    watch(_imp, "create_dynamic")
    _native.after_import("_ctypes", lambda module: watch(module, "dlopen"))
    _native.after_import("_cffi_backend", lambda module: watch(module, "load_library"))
    _imp.exec_dynamic = _method(_native.importing, _imp.exec_dynamic)
    bootstrap._find_and_load = _method(_native.importing, bootstrap._find_and_load)  # type: ignore[attr-defined]


def _tame_faulthandler() -> None:
    import faulthandler

    enable = faulthandler.enable

    def enable_beside_asan(*args: "Any", **options: "Any") -> None:
        enable(*args, **options)
        _native.large_signal_stack()

    faulthandler.enable = enable_beside_asan
    if faulthandler.is_enabled():
        _native.large_signal_stack()


def note_modules() -> None:
    global has_project
    for name in _native.loaded_modules():
        if "/" in name and name not in _modules and "/_sanenv_probe/" not in name:
            _modules.add(name)
            path = _native.real_path(name)
            is_own = path.startswith(config.project_modules)
            _native.note_module(os.fsencode(name), os.fsencode(path), is_own)
            if not path.startswith(config.quiet_folders):
                journal.write(ModuleLoaded(path=path))
            for watcher in watchers.active:
                watcher.module_loaded(name, is_own)
            if is_own and not has_project:
                has_project = True
                _announce_project()


def _announce_project() -> None:
    shortcuts.end_start_up()
    _native.hold_files()
    journal.write(ProjectLoaded())
    for watcher in watchers.active:
        watcher.project_loaded()


def _after_fork() -> None:
    global _is_quiet_fork
    caller = _getframe().f_back
    # subprocess forks only to start another program.
    if _is_quiet_fork or (caller and caller.f_globals.get("__name__") == "subprocess"):
        _is_quiet_fork = False
    else:
        announce_fork()


def fork_quietly() -> int:
    """A fork that is no process of the run unless it calls `announce_fork`."""
    import warnings

    global _is_quiet_fork
    _is_quiet_fork = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            return os.fork()
    finally:
        _is_quiet_fork = False


def announce_fork() -> None:
    global _started, is_runner, follows_tests
    is_runner, follows_tests = False, follows_tests or is_runner
    _started = Started(birth=ancestry.own_birth(), forked_from=_started.serial)
    journal.write(_started)
    if has_project:
        _announce_project()


def finish() -> None:
    """The checks' last turn, taken once."""
    global _finished_serial
    if _finished_serial == _native.identity()[1]:
        return
    _finished_serial = _native.identity()[1]
    setrecursionlimit(max(getrecursionlimit(), 1000))
    _native.forget_stacks()  # daemon threads are about to lose their frames
    try:
        note_modules()
        for watcher in watchers.active if has_project or (is_runner and not _has_workers) else ():
            watcher.at_end()
    except Exception as error:
        journal.write(ProbeFailed(message=repr(error)))


def _at_exit() -> None:
    finish()
    _conclude()
    if not (follows_tests or is_runner) and _ran_pytest_without_plugin():
        journal.write(RunnerStarted())
        journal.write(GaveUp())
        sys.stdout.flush()
        os.write(
            2, b"sanenv: pytest ran without sanenv's plugin, so no test was seen; remove `-p no:sanenv`\n"
        )
        if not config.supervised:
            exit_unchecked(_COULD_NOT_CHECK)


def _conclude() -> None:
    for action in at_end:
        action()


def insist_on_plugin(pytest_config: "Any") -> None:
    """Also where pytest is told to load no plugin by itself."""
    manager = pytest_config.PytestPluginManager
    consider_env = manager.consider_env

    def consider_env_and_plugin(self: "Any") -> None:
        consider_env(self)
        if not (follows_tests or is_runner):
            self.import_plugin(PLUGIN, consider_entry_points=True)

    manager.consider_env = consider_env_and_plugin


def _ran_pytest_without_plugin() -> bool:
    """`import pytest` alone does not load helpconfig."""
    return "_pytest.helpconfig" in sys.modules and f"{__package__}.pytest.plugin" not in sys.modules


def _checked_exit(status: int) -> "NoReturn":
    if not sys.is_finalizing():
        stop_collector()  # the checks' own work must not finalise a parent's garbage
        if is_runner:
            caller = _getframe().f_back
            journal.write(Leaving(caller=caller.f_globals.get("__name__", "") if caller else ""))
        finish()
        _conclude()
    exit_unchecked(status)


def exit_unchecked(status: int) -> "NoReturn":
    _native.exit_now(status)
