"""What a process is spared for speed, unless the profile checks the runner too."""

import sys
from gc import disable, enable, freeze, get_referrers, isenabled, unfreeze

from . import _native

# Not those for marks, imports, tmp_path and their like, which make a test's arguments and constants.
_PYTEST_MODULES = (
    "runner reports node main python.py fixtures skipping stash timing compat scope terminal capture logging "
    "warnings junitxml cacheprovider setuponly setupplan faulthandler unraisableexception threadexception "
    "assertion/__init__ config/ _io/"
)
_XDIST_WORKER = ["import sys;exec(eval(sys.stdin.readline()))"]

_has_pool = False
_is_starting = False
_was_collecting = False
_unfrozen: "list[list[list[None]]]" = []  # holds an object made just after the freeze


def start(is_tests_child: bool) -> None:
    global _has_pool, _is_starting, _was_collecting
    _has_pool = _native.sees_objects() and _native.start_pool()
    if not _has_pool:
        return
    _native.pool_imports_of(sys.stdlib_module_names)
    if (sys.orig_argv[1:3] == ["-m", "pytest"] or sys.orig_argv[-1:] == _XDIST_WORKER) and not is_tests_child:
        _is_starting, _was_collecting = True, isenabled()
        disable()
        _native.pool_every_import(True)


def end_start_up() -> None:
    """Before any of the project's code runs. No collection need look at pytest's modules again."""
    global _is_starting
    if _is_starting:
        _is_starting = False
        _native.pool_every_import(False)
        freeze()
        _unfrozen.append([[]])
        if _was_collecting:
            enable()


def unfreeze_tests_objects() -> None:
    """What pytest made as it started can stay frozen, unless something else was frozen since."""
    if not (_unfrozen and get_referrers(_unfrozen[0][0])):
        unfreeze()


def pool_bookkeeping() -> None:
    """The test runner's own objects, which no test hands to an extension."""
    if _has_pool:
        (pytest,) = _folders_of("_pytest")
        own = (pytest + name for name in _PYTEST_MODULES.split())
        # Methods that dataclasses generate are in "<string>".
        library = (*_folders_of("functools"), "<frozen ", "<string>")
        helpers = (*own, *_folders_of("xdist", "_sanenv_probe"), *library)
        _native.pool_bookkeeping(_folders_of("pluggy", "execnet"), helpers)


def _folders_of(*names: str) -> tuple[str, ...]:
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return tuple(file.rpartition("/")[0] + "/" for file in files if file)
