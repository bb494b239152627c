"""Runs inside gdb. CPython's own py-bt needs an interpreter with full debug information; this one asks the process."""

import json
import linecache
import os
import re
from pathlib import Path

import gdb  # type: ignore[import-not-found, import-untyped, unused-ignore]

PLAN = json.loads(Path(os.environ["SANENV_DEBUG_PLAN"]).read_text("utf-8"))

_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')
_TEST_RUNNER = re.compile(r"/(?:_pytest|pluggy|_sanenv_probe)/")


def python_stack() -> "list[tuple[str, int, str]]":
    """File, line and function, innermost first. faulthandler's writer needs no lock and allocates nothing."""
    selected = gdb.selected_frame()
    if not (thread := _call("void *", "PyGILState_GetThisThreadState")):
        return []
    descriptor = _call("int", "memfd_create", _call("char *", "Py_GetPlatform"), 0)
    try:
        _call("long", _writer(), descriptor, thread)
        with open(f"/proc/{gdb.selected_inferior().pid}/fd/{descriptor}", encoding="unicode_escape") as dump:
            return [(file, int(line), function) for file, line, function in _FRAME.findall(dump.read())]
    finally:
        _call("int", "close", descriptor)
        selected.select()


def _call(returns: str, function: str, *arguments: int) -> int:
    language = gdb.parameter("language")
    gdb.execute("set language c", to_string=True)
    try:
        types, values = ", ".join(["long"] * len(arguments)), ", ".join(map(str, arguments))
        return int(gdb.parse_and_eval(f"(({returns} (*)({types or 'void'})) {function})({values})"))
    finally:
        gdb.execute(f"set language {language}", to_string=True)


def _writer() -> str:
    for name in ("_Py_DumpTraceback", "PyUnstable_DumpTraceback"):
        try:
            gdb.execute(f"info address {name}", to_string=True)
        except gdb.error:
            continue
        return name
    raise gdb.GdbError("This interpreter is stripped of the function that prints Python's stack.")


def _in_project(file: str) -> str:
    """The user's own copy of an installed or copied file."""
    for copy in ("/site-packages", *PLAN["copies"]):
        inside = file.partition(f"{copy}/")[2]
        for path in (Path(PLAN["sources"], inside), Path(PLAN["sources"], "src", inside)):
            if inside and path.is_file():
                return str(path)
    return file


class PyBacktrace(gdb.Command):  # type: ignore[misc]
    """Show the Python stack of the current thread. `py-bt full` includes the test runner's frames."""

    def invoke(self, arguments: str, from_tty: bool) -> None:
        frames = python_stack()
        print("Traceback (most recent call first):" if frames else "This thread runs no Python code.")
        for number, (file, line, function) in enumerate(frames):
            if number and arguments != "full" and _TEST_RUNNER.search(file):
                print("  ... the test runner (py-bt full)")
                return
            print(f'  File "{_in_project(file)}", line {line}, in {function}')
            if source := linecache.getline(file, line).strip():
                print(f"    {source}")


PyBacktrace("py-bt", gdb.COMMAND_STACK, gdb.COMPLETE_NONE)
