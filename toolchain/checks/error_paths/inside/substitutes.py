"""Puts an object whose special methods are Python code in the place of a test's built-in argument."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from .events import Argument
from .native import native

_METHODS = "bool hash eq ne lt le gt ge len str repr getattribute getitem setitem delitem contains int float"
_BASES: dict[type, type] = {bool: int, type(None): object}  # these have no subclasses
_TAKE_AN_INDEX = ("PyLong_As", "PyNumber_Index", "PyNumber_AsSsize_t")
_replaced: list[list[object]] = []  # each value has a reference too many, and would look leaked


@contextmanager
def replacing(argument: Argument | None, call: str = "") -> Iterator[list[object]]:
    """Gives the values that it has replaced."""
    _replaced.append(replaced := list[object]())
    if argument is None:
        yield replaced
        return
    name_sum, first_line, offset, slot = argument

    def substitute(value: object) -> object:
        replaced.append(value)
        return _in_place_of(value, call)

    def on_call(frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if code.co_firstlineno != first_line or sum(map(ord, getattr(code, "co_qualname", ""))) != name_sum:
            return None
        frame.f_trace, frame.f_trace_opcodes = on_step, True
        return on_step

    def on_step(frame: FrameType, event: str, _: object) -> Any:
        if event == "opcode" and frame.f_lasti == offset:
            native.replace_argument(frame, slot, substitute)
        return on_step

    sys._getframe().f_trace_opcodes = True  # 3.12 reads this when tracing starts
    sys.settrace(on_call)
    try:
        yield replaced
    finally:
        sys.settrace(None)


def _in_place_of(value: Any, call: str) -> object:
    base: Any = _BASES.get(type(value), type(value))
    if base is int and call.startswith(_TAKE_AN_INDEX):  # these read a subclass of int directly
        return type("Index", (), {"__index__": lambda _: int(value)})()
    if base is float and call == "PyFloat_AsDouble":
        return type("Number", (), {"__float__": lambda _: value})()
    names = (f"__{name}__" for name in _METHODS.split())
    methods = {name: _in_python(getattr(base, name)) for name in names if getattr(base, name, None)}
    methods["__bool__"] = lambda _: bool(value)
    if hasattr(base, "__iter__"):
        methods["__iter__"] = lambda self: (item for item in base.__iter__(self))
    kind = type(base.__name__, (base,), methods)
    return kind() if base is object else kind(value)


def _in_python(method: Callable[..., object]) -> Callable[..., object]:
    return lambda *args: method(*args)
