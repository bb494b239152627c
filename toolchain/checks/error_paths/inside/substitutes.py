"""Puts another object in the place of a test's built-in argument: one whose special methods are Python code, or a
value of the same type that no conversion takes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from types import FrameType
from typing import Any

from .events import Argument, Instruction
from .native import native

_METHODS = "bool hash eq ne lt le gt ge len str repr getattribute getitem setitem delitem contains int float"
_BASES: dict[type, type] = {bool: int, type(None): object}  # these have no subclasses
_PLAIN = (*_BASES, int, float, str, bytes, tuple, list, dict, set, frozenset, object)
_TAKE_AN_INDEX = ("PyLong_As", "PyNumber_Index", "PyNumber_AsSsize_t")
_HUGE = 1 << 1024  # also for a double
_kept: list[object] = []  # a replaced value has a reference too many, and would look leaked


@contextmanager
def before_each(instruction: Instruction | None, act: Callable[[FrameType], object]) -> Iterator[None]:
    """Acts whenever this thread is about to run the instruction."""
    if instruction is None:
        yield
        return
    name_sum, first_line, offset = instruction

    def on_call(frame: FrameType, event: str, _: object) -> Any:
        code = frame.f_code
        if code.co_firstlineno != first_line:
            return None
        if sum(map(ord, getattr(code, "co_qualname", code.co_name))) != name_sum:
            return None
        frame.f_trace, frame.f_trace_opcodes = on_step, True
        return on_step

    def on_step(frame: FrameType, event: str, _: object) -> Any:
        if event == "opcode" and frame.f_lasti == offset:
            act(frame)
        return on_step

    sys._getframe().f_trace_opcodes = True  # 3.12 reads this when tracing starts
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(None)


def replace(frame: FrameType, argument: Argument, call: str, cause: str) -> bool:
    """Whether there was such an argument."""
    slot, *path = argument[1]
    count = len(_kept)

    def substitute(value: object) -> object:
        if (other := _changed(value, path, call, cause)) is not None:
            _kept.append(value)
        return other

    native.replace_argument(frame, slot, substitute)
    return len(_kept) > count


def _changed(value: Any, path: Sequence[int], call: str, cause: str) -> object:
    """A copy in which the item at the path is replaced, or None."""
    if not path and cause == "value":
        return _odd(value, call)
    if not path:
        return _in_place_of(value, call) if type(value) in _PLAIN else None
    if type(value) not in (list, tuple, dict):
        return None
    items = list(chain(*value.items()) if type(value) is dict else value)
    if path[0] >= len(items) or (item := _changed(items[path[0]], path[1:], call, cause)) is None:
        return None
    items[path[0]] = item
    return dict(zip(items[::2], items[1::2], strict=True)) if type(value) is dict else type(value)(items)


def _odd(value: Any, call: str) -> object:
    odd: object = _HUGE
    if type(value) is str:
        odd = f"{value}\ud800"
    elif type(value) is bytes:  # of one byte there is a single object, which others use too
        odd = (b"\0" if call.startswith("PyBytes_") else b"\xff") + (value[1:] or b".")
    elif type(value) is not int:
        return None
    _kept.append(odd)
    return native.expect_odd_value(odd)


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
