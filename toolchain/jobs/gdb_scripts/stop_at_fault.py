"""Runs inside gdb, after py_bt.py: lets the program and all its children run until one is at the finding's place."""

import json
import linecache
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gdb  # type: ignore[import-not-found, import-untyped, unused-ignore]

python_stack: "Callable[[], list[tuple[str, int, str]]]" = globals()["python_stack"]

Json = Any

_REPORTERS = ("__asan_on_error", "__ubsan_on_report", "__tsan_on_report", "report_rule")
_TEST_BEGINS = "rearm"  # of the probe
_DEEPEST = 200
_FIXED_ADDRESS = b"\x02\x00"  # ELF's type of a program that is not position-independent
_CYTHON_PLACE = re.compile(r'\s*/\* "(.+)":(\d+)$')
_CYTHON_MARK = "# <<<<<<<<<<<<<<"
_SETTINGS = """
    set pagination off
    set confirm off
    set breakpoint pending on
    set print thread-events off
    set print inferior-events off
    set detach-on-fork off
    set schedule-multiple on
    set unwindonsignal on
    handle all nostop noprint pass
    handle SIGSEGV SIGBUS SIGFPE SIGILL SIGABRT stop print pass
"""


class Hunt:
    def __init__(self, plan: Json) -> None:
        self.plan = plan
        self.event: Any = None
        self.is_armed = not plan["in_a_test"]
        self.calls: dict[tuple[int, int], Any] = {}  # breakpoints, by process and address
        self.marks = [_mark(name) for name in (_REPORTERS if plan["at_once"] else (_TEST_BEGINS,))]

    def run(self) -> Any:
        """The frame at the finding's place; None if the program ends first."""
        gdb.events.stop.connect(self._note)
        gdb.events.new_objfile.connect(self._arm)
        command = "run"
        while True:
            self.event = None
            _quietly(command)
            command = "continue"
            if self.event and (frame := self._stopped()):
                self._hand_over()
                return frame
            if self.event and getattr(self.event, "stop_signal", "") == "SIGINT":
                return None
            if not gdb.selected_inferior().pid:
                if not (living := [inferior for inferior in gdb.inferiors() if inferior.pid]):
                    return None
                _quietly(f"inferior {living[-1].num}")

    def _hand_over(self) -> None:
        """`continue` then stops at the next report, or the next such allocation."""
        gdb.events.new_objfile.disconnect(self._arm)
        for mark in gdb.breakpoints():
            mark.silent = False
            mark.enabled = mark.location != _TEST_BEGINS

    def _note(self, event: Any) -> None:
        self.event = event

    def _stopped(self) -> Any:
        hit = getattr(self.event, "breakpoints", ())
        if not self.plan["at_once"] and any(mark in hit for mark in self.marks):
            self.is_armed = True
            self._arm()
            return None
        frames = list(_frames())
        for stop in self.plan["stops"]:
            here = [frame for frame in frames if _is_at(frame, stop["place"])]
            if here and (self.plan["at_once"] or self._is_the_call(stop, here[0], frames)):
                return next((f for f in here if f.find_sal().line == stop["place"]["line"]), here[0])
        # A stack that runs out does so at another place each time.
        return frames[0] if self.plan["is_fatal"] and self.marks[0] in hit else None

    def _is_the_call(self, stop: Json, frame: Any, frames: "list[Any]") -> bool:
        if frame.pc() != frames[0].pc():
            return False
        if not all(any(_is_at(one, caller) for one in frames) for caller in stop["callers"]):
            return False
        try:
            innermost = [[os.path.basename(file), line] for file, line, _ in python_stack()[:1]]
        except (gdb.error, gdb.GdbError):
            return True
        return not stop["python"] or innermost == [stop["python"]]

    def _arm(self, event: Any = None) -> None:
        if self.plan["at_once"] or not self.is_armed:
            return
        if event and not any(
            event.new_objfile.filename.endswith(s["place"]["module"]) for s in self.plan["stops"]
        ):
            return
        for stop in self.plan["stops"]:
            if (address := _address(stop["place"])) and (
                key := (_pid(), _start_of(address))
            ) not in self.calls:
                self.calls[key] = _mark(f"*{key[1]:#x}")


def _quietly(command: str) -> None:
    gdb.execute(command, to_string=True)


def _mark(place: str) -> Any:
    _quietly(f"break {place}")
    mark = gdb.breakpoints()[-1]
    mark.silent = True
    return mark


def _pid() -> int:
    return int(gdb.selected_inferior().pid)


def _frames() -> "Iterator[Any]":
    frame = gdb.newest_frame()
    for _ in range(_DEEPEST):
        if frame is None:
            return
        yield frame
        frame = frame.older()


_bases: "dict[tuple[int, str], int]" = {}


def _address(place: Json) -> int:
    """0 while the module is not loaded."""
    key = _pid(), place["module"]
    if key not in _bases:
        if not (start := _loaded_at(*key)):
            return 0
        is_fixed = bytes(gdb.selected_inferior().read_memory(start + 16, 2)) == _FIXED_ADDRESS
        _bases[key] = 0 if is_fixed else start
    return _bases[key] + int(place["offset"])


def _loaded_at(pid: int, module: str) -> int:
    """The symbolizer maps the file too, but not to run it."""
    start = end = 0
    for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines() if pid else ():
        if line.endswith(f"/{module}"):
            addresses, rights, offset = line.split()[:3]
            low, high = (int(address, 16) for address in addresses.split("-"))
            is_code_in_first_page = low == end and "x" in rights  # as lld lays out a small module
            start, end = (start if int(offset, 16) or is_code_in_first_page else low), high
            if "x" in rights:
                return start
    return 0


def _start_of(address: int) -> int:
    """The instruction that holds this address."""
    line_start = gdb.find_pc_line(address).pc or address
    return int(gdb.selected_inferior().architecture().disassemble(line_start, address)[-1]["addr"])


def _is_at(frame: Any, place: Json) -> bool:
    """A caller's address is the one after its call, and an instruction is at most 15 bytes long."""
    address, pc = _address(place), frame.pc()
    if not address or abs(pc - address) > 15:
        return False
    return _start_of(address) in (pc, _start_of(pc - 1) if pc != gdb.newest_frame().pc() else pc)


def _cython_line(frame: Any) -> str:
    """Cython quotes each statement in a comment above the C that it becomes."""
    place = frame.find_sal()
    if not place.symtab or not (frame.name() or "").startswith("__pyx_"):
        return ""
    statement = ""
    for line in reversed(linecache.getlines(place.symtab.fullname())[: place.line]):
        if _CYTHON_MARK in line:
            statement = line.partition(_CYTHON_MARK)[0].strip().removeprefix("*").strip()
        elif found := _CYTHON_PLACE.match(line):
            return f"In Cython, {found[1]}:{found[2]}: {statement}"
    return ""


def main(plan: Json) -> None:
    for setting in _SETTINGS.strip().splitlines():
        _quietly(setting)
    for name, value in plan["variables"].items():
        _quietly(f"set environment {name}={value}")
    for copy in plan["copies"]:
        _quietly(
            "set substitute-path "
            + " ".join(json.dumps(p, ensure_ascii=False) for p in (copy, plan["sources"]))
        )
    _quietly(f"set directories $cdir:{plan['copies'][0]}")  # generated files are only in the copy
    frame = Hunt(plan).run()
    if frame is None:
        print(f"sanenv: the program did not reach {plan['title']} under gdb.")
        return
    Path(plan["reached"]).touch()
    frame.select()
    if (source := frame.find_sal().symtab) and os.path.isabs(source.filename):
        _quietly("set filename-display absolute")  # which is the user's path, and not the copy's
    where = "the fault" if plan["at_once"] else "the origin"
    print(
        f"\nsanenv: stopped at {where} of {plan['title']}. `bt` shows the native stack, and `py-bt` Python's."
    )
    gdb.execute("frame")
    if cython := _cython_line(frame):
        print(cython)


main(globals()["PLAN"])
