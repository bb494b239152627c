"""Writes values, calls and whole scripts as Python. Both sanenv and the probe import this file."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from keyword import iskeyword
from typing import Any

from .model import Call, Step, Value

STANDARD_MODULES = (
    "array", "collections", "contextlib", "copy", "datetime", "decimal", "fractions", "functools", "gc", "io",
    "itertools", "operator", "pathlib", "pickle", "re", "threading", "uuid", "weakref",
)  # fmt: skip
_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "and": "&",
    "xor": "^",
    "or": "|",
    "floordiv": "//",
    "truediv": "/",
    "matmul": "@",
}
OPERATORS = {
    **{f"__{name}__": symbol for name, symbol in _SYMBOLS.items()},
    "__lt__": "<",
    "__le__": "<=",
    "__eq__": "==",
    "__ne__": "!=",
    "__gt__": ">",
    "__ge__": ">=",
}
_BUILT_IN = ("len", "repr", "str", "hash", "iter", "next", "abs", "bool", "int", "float", "reversed")
# By the method's name and the number of its arguments. {0} is the receiver.
_SYNTAX = {
    **{(name, 1): f"{{0}} {symbol} {{1}}" for name, symbol in OPERATORS.items()},
    **{(f"__r{name}__", 1): f"{{1}} {symbol} {{0}}" for name, symbol in _SYMBOLS.items()},
    **{(f"__{name}__", 0): f"{name}({{0}})" for name in _BUILT_IN},
    ("__neg__", 0): "-{0}",
    ("__pos__", 0): "+{0}",
    ("__invert__", 0): "~{0}",
    ("__getitem__", 1): "{0}[{1}]",
    ("__setitem__", 2): "{0}[{1}] = {2}",
    ("__delitem__", 1): "del {0}[{1}]",
    ("__contains__", 1): "{1} in {0}",
    ("__divmod__", 1): "divmod({0}, {1})",
}
_BRACKETS = re.compile(r"[(\[{][^()\[\]{}]*[)\]}]")
_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|#.*""")
_DOTTED = re.compile(r"(?<![\w.])[^\W\d]\w*(?:\.\w+)+")
_ZEROS = re.compile(b"(\0{8,})")
_SHORT = 40


def literal(data: Any) -> str:
    if isinstance(data, float) and data - data != 0:
        return f"float('{data}')"
    if isinstance(data, complex):
        return f"complex({literal(data.real)}, {literal(data.imag)})"
    if isinstance(data, int) and data.bit_length() > 256:  # decimal digits have a limit
        return hex(data)
    if isinstance(data, str | bytes) and len(data) > _SHORT:
        for size in range(1, 9):
            if data[:size] * (len(data) // size) == data:
                return f"{data[:size]!r} * {len(data) // size}"
    if isinstance(data, bytes) and len(data) > _SHORT and len(pieces := _ZEROS.split(data)) > 1:
        texts = (f"bytes({len(one)})" if index % 2 else repr(one) for index, one in enumerate(pieces) if one)
        return " + ".join(texts)
    return "..." if data is ... else repr(data)


def expression(value: Value) -> str:
    kind, data, items = value
    if kind == "literal":
        return literal(data)
    if kind == "object":
        return str(data)
    if kind == "function":
        return "lambda *args, **kwargs: None"
    if kind in ("bytearray", "memoryview", "BytesIO", "StringIO"):
        return f"{'io.' * kind.endswith('IO')}{kind}({literal(data) if data or kind == 'memoryview' else ''})"
    parts = [expression(item) for item in items]
    if kind == "code":
        return str(data.format(*parts))
    if kind == "dict":
        return (
            "{" + ", ".join(f"{key}: {item}" for key, item in zip(parts[::2], parts[1::2], strict=True)) + "}"
        )
    listed = ", ".join(parts)
    if kind == "tuple":
        return f"({listed}{',' * (len(parts) == 1)})"
    return (
        f"[{listed}]"
        if kind == "list"
        else f"{{{listed}}}"
        if kind == "set" and parts
        else f"{kind}([{listed}])"
    )


def arguments(step: Step) -> str:
    named = (
        f"{name}={expression(value)}" if _is_name(name) else f"**{{{name!r}: {expression(value)}}}"
        for name, value in step.keywords
    )
    return ", ".join([*map(expression, step.arguments), *named])


def statement(step: Step) -> str:
    text = _action(step)
    return f"{step.result} = {text}" if step.result and not _is_in_place(step) else text


def statements(call: Call) -> list[str]:
    return [statement(step) for step in (*call.before, call.step, *call.after)]


def _is_name(name: str) -> bool:
    return name.isidentifier() and not iskeyword(name)


def _is_in_place(step: Step) -> bool:
    is_variable = step.receiver is not None and step.receiver.kind == "object" and not step.result
    is_operator = step.target.startswith("__i") and step.target[3:-2] in _SYMBOLS
    return is_variable and is_operator and len(step.values) == 1


def is_atom(text: str) -> bool:
    """Whether an expression needs no brackets as an operand."""
    bare, before = _STRING.sub("", text), ""
    while bare != before:
        before, bare = bare, _BRACKETS.sub("", bare)
    return not re.search(r"[^\w.]", bare)


def _operand(value: Value) -> str:
    text = expression(value)
    return text if is_atom(text) else f"({text})"


def _action(step: Step) -> str:
    if step.receiver is None:
        return f"{step.target}({arguments(step)})"
    receiver, name = _operand(step.receiver), step.target
    if step.form != "method" and not _is_name(name):
        function = {"get": "getattr", "set": "setattr", "delete": "delattr"}[step.form]
        return f"{function}({', '.join([receiver, repr(name), *map(expression, step.arguments)])})"
    if step.form == "set":
        return f"{receiver}.{name} = {expression(step.arguments[0])}"
    if step.form != "method":
        return f"{'del ' * (step.form == 'delete')}{receiver}.{name}"
    if _is_in_place(step):
        return f"{receiver} {_SYMBOLS[name[3:-2]]}= {expression(step.values[0])}"
    if not step.keywords and (syntax := _SYNTAX.get((name, len(step.arguments)))):
        return syntax.format(receiver, *map(expression if "[" in syntax else _operand, step.arguments))
    member = receiver if name == "__call__" else f"{receiver}.{name}"
    return f"{member if _is_name(name) else f'getattr({receiver}, {name!r})'}({arguments(step)})"


def imports(lines: Iterable[str], modules: Collection[str]) -> list[str]:
    """Those of `modules`, and of the standard ones above, that the lines name."""
    found = set()
    for dotted in _DOTTED.findall(_STRING.sub("", "\n".join(lines))):
        while "." in dotted:
            dotted = dotted.rpartition(".")[0]
            if dotted in modules or dotted in STANDARD_MODULES:
                found.add(dotted)
                break
    return sorted(found, key=lambda name: (name not in STANDARD_MODULES, name))


def script(lines: Sequence[str], modules: Collection[str], raising: Collection[int] = ()) -> str:
    """`raising` are the places of the statements that raise an ordinary exception, after which it must go on."""
    body: list[str] = []
    for index, line in enumerate(lines):
        is_guarded = index in raising and index < len(lines) - 1
        text = (
            "with contextlib.suppress(Exception):\n    " + line.replace("\n", "\n    ")
            if is_guarded
            else line
        )
        is_block = line.startswith(("class ", "def "))
        body += [*[""] * (is_block and body[-1:] not in ([], [""])), text, *[""] * is_block]
    head = [f"import {name}" for name in imports(body, modules)]
    return "\n".join([*head, *[""] * bool(head), *body]).rstrip("\n") + "\n"
