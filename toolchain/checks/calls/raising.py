"""Arguments that behave like a recorded value, until native code asks them for one thing."""

from __future__ import annotations

from collections.abc import Iterator

from toolchain.probe.calls.model import Value
from toolchain.probe.calls.source import expression

_BASES = {"BytesIO": "io.BytesIO", "StringIO": "io.StringIO"} | {
    name: name
    for name in ("str", "bytes", "bytearray", "int", "float", "list", "tuple", "dict", "set", "frozenset")
}
_OF_ANYTHING = "repr str format hash eq ne lt gt bool len iter getitem contains getattribute"
_OF_NUMBERS = "index int float add radd mul rmul"
_OF_BASE = {
    "int": _OF_NUMBERS,
    "float": _OF_NUMBERS,
    "str": "fspath .encode .lower",
    "bytes": "buffer",
    "list": "setitem .append",
    "dict": "setitem delitem .keys .items .values .get",
    **dict.fromkeys(("io.BytesIO", "io.StringIO"), ".read .readinto .readline .write .seek .tell .flush"),
}


def raising_arguments(value: Value) -> Iterator[tuple[str, str]]:
    """Each is a definition, and the expression to pass in the value's place."""
    kind = type(value.data).__name__ if value.kind == "literal" else value.kind
    base = _BASES.get(kind, "")
    content = expression(Value("literal", value.data) if kind.endswith("IO") else value)
    if value.kind in ("function", "code"):
        yield "def raising(*args, **kwargs):\n    raise ValueError", "raising"
    if value.kind in ("list", "tuple", "set", "dict", "code"):
        yield f"def raising():\n    yield from {content}\n    raise ValueError", "raising()"
    for word in f"{_OF_ANYTHING} {_OF_BASE.get(base, '')}".split():
        name = word[1:] if word[0] == "." else f"__{word}__"
        raises = f"    def {name}(self, *args):\n        raise ValueError"
        hashable = f"\n\n    def __hash__(self):\n        return hash({content})" * (
            name == "__eq__" and value.kind == "literal"
        )
        yield f"class Raising:\n{raises}{hashable}", "Raising()"
        if base:
            yield f"class Raising({base}):\n{raises}{hashable}", f"Raising({content})"
            yield (
                f"class Raising({base}):\n    calls = []\n\n    def {name}(self, *args):\n"
                "        Raising.calls.append(1)\n        if len(Raising.calls) % 2 == 0:\n"
                f"            raise ValueError\n        return super().{name}(*args){hashable}",
                f"Raising({content})",
            )
