"""Says which object a count belongs to, without running any of its own code."""

from __future__ import annotations

import sys
import types

_LONGEST_VALUE = 40
_LITERALS = (str, bytes, int, float, complex, bool, type(None), type(...), type(NotImplemented))


def all_types() -> list[type]:
    found: dict[int, type] = {}
    pending: list[type] = [object]
    while pending:
        kind = pending.pop()
        if id(kind) not in found:
            found[id(kind)] = kind
            pending += type.__subclasses__(kind)
    return list(found.values())


def type_name(kind: type) -> str:
    name: str = type.__dict__["__qualname__"].__get__(kind)
    module = getattr(kind, "__module__", "")
    return f"{module}.{name}" if isinstance(module, str) and module not in ("", "builtins") else name


def object_name(target: object) -> str:
    kind = type(target)
    if isinstance(target, type) and issubclass(kind, type):
        return type_name(target)
    if kind is types.ModuleType:
        return str(vars(target).get("__name__", ""))
    if kind in (types.FunctionType, types.BuiltinFunctionType):
        return str(getattr(target, "__qualname__", ""))
    value = _value_of(target)
    variable = "" if kind in _LITERALS[5:] else _variable_holding(target)
    return f"{variable} = {value}" if variable and value else variable or value


def _value_of(target: object) -> str:
    if type(target) not in _LITERALS or (type(target) is int and target.bit_length() > 100):
        return ""
    text = ascii(target)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _variable_holding(target: object) -> str:
    modules = [(name, vars(one)) for name, one in list(sys.modules.items()) if type(one) is types.ModuleType]
    for owner, variables in modules:
        for name, value in list(variables.items()):
            if value is target:
                return f"{owner}.{name}"
    for kind in all_types():
        for name, value in list(type.__dict__["__dict__"].__get__(kind).items()):
            if value is target:
                return f"{type_name(kind)}.{name}"
    return ""
