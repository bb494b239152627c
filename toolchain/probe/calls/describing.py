"""Describes an argument in plain tuples, as model.Value has them, without running any code of the project or a test."""

import _io
import builtins
import sys
from os import fstat, pread

from .catalogue import Catalogue, Module, is_test_module, key_of
from .native import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Plain = tuple[str, Any, tuple[Any, ...]]

globals()["__builtins__"] = dict(vars(builtins))  # tests replace some

_LONGEST, _MOST_ITEMS, _MOST_VALUES, _DEEPEST = 1 << 16, 24, 150, 8
_SIMPLE = {id(kind) for kind in (type(None), bool, float, complex, type(...))}
_CONTAINERS = (list, tuple, set, frozenset, dict)
_BY_REPR = {
    *("datetime.date", "datetime.time", "datetime.datetime", "datetime.timedelta", "datetime.timezone"),
    *("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "builtins.range", "re.Pattern"),
}
_ITERATORS = ("list_iterator", "tuple_iterator", "range_iterator", "str_ascii_iterator", "bytes_iterator")
_POINTERS = ("_ctypes._Pointer", "ctypes.c_void_p", "builtins.PyCapsule", "_cffi_backend._CDataBase")
_Function, _Method = type(key_of), type(key_of.__get__(0))
_NOTHING: "Plain" = ("literal", None, ())
_LOWEST_ADDRESS, _HIGHEST_ADDRESS = 1 << 32, 1 << 48


class Describer:
    """One for each call."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.left, self.is_exact = catalogue, _MOST_VALUES, True

    def value(self, value: "Any", depth: int = 0) -> "Plain":
        kind = type(value)
        self.left -= 1
        if kind is str or kind is bytes:
            return "literal", self._cut(value), ()
        if kind is int:
            is_address = _LOWEST_ADDRESS <= value < _HIGHEST_ADDRESS and native.is_address(value)
            return ("address", None, ()) if is_address else ("literal", value, ())
        if id(kind) in _SIMPLE:
            return "literal", value, ()
        if depth > _DEEPEST:
            return self._roughly(_NOTHING)
        if kind is list or kind is tuple or kind is dict:
            return self._container(kind, value, depth)
        if key := self.catalogue.knows(kind):
            return (
                "object",
                (native.object_number(value, False) or native.object_number(value, True), key),
                (),
            )
        return self._other(value, kind, depth)

    def _cut(self, data: "Any") -> "Any":
        self.is_exact &= len(data) <= _LONGEST
        return data[:_LONGEST]

    def _roughly(self, value: "Plain") -> "Plain":
        self.is_exact = False
        return value

    def _container(self, base: "Any", value: "Any", depth: int) -> "Plain":
        items: list[Plain] = []
        for count, item in enumerate(dict.items(value) if base is dict else base.__iter__(value)):
            if count == _MOST_ITEMS or (self.left < 0 and count > 1):
                self.is_exact = False
                break
            items += [self.value(part, depth + 1) for part in (item if base is dict else (item,))]
        return base.__name__, None, tuple(sorted(items, key=repr) if base in (set, frozenset) else items)

    def _code(self, template: str, depth: int, *parts: "Any") -> "Plain":
        return "code", template, tuple(self.value(part, depth + 1) for part in parts)

    def _other(self, value: "Any", kind: "Any", depth: int) -> "Plain":
        key, bases = key_of(kind), [key_of(base) for base in type.__dict__["__mro__"].__get__(kind)]
        if kind is bytearray:
            return "bytearray", bytes(self._cut(value)), ()
        if kind is memoryview:
            return "memoryview", self._cut(value.tobytes()) if value.nbytes <= _LONGEST else b"", ()
        if kind is slice:
            return self._code("slice({}, {}, {})", depth, value.start, value.stop, value.step)
        if any(base in _POINTERS for base in bases):
            return "address", None, ()
        if "_io._IOBase" in bases:
            return self._file(value, kind)
        if key == "array.array":
            self.is_exact &= len(value) <= _MOST_ITEMS
            some = value[:_MOST_ITEMS]
            # Its numbers may be no characters. They are not varied, since CPython leaks when it is given ''.
            if value.typecode in "uw":
                return "code", f"array.array({value.typecode!r}, bytes.fromhex({some.tobytes().hex()!r}))", ()
            return self._code(f"array.array({value.typecode!r}, {{}})", depth, some.tolist())
        if key == "numpy.ndarray" or "numpy.generic" in bases:
            return self._array(value, depth)
        if "scipy.sparse._base._spbase" in bases and max(value.shape) ** 2 <= _LONGEST:
            return self._code(f"scipy.sparse.{kind.__name__}({{}})", depth, value.toarray())
        if key in _BY_REPR and type(getattr(value, "tzinfo", None)).__name__ in ("NoneType", "timezone"):
            text, module = repr(value), key.partition(".")[0]
            text = text if module == "builtins" or text.startswith(f"{module}.") else f"{module}.{text}"
            return "code", text.replace("{", "{{").replace("}", "}}"), ()
        if key.startswith("pathlib.") and key.endswith("PosixPath"):
            return self._code("pathlib.Path({})", depth, str(value))
        if key.removeprefix("builtins.") in _ITERATORS:
            _, (items,), *place = value.__reduce__()
            return self._code("iter({})", depth, items[place[0] or 0 :] if place else items)
        if issubclass(kind, type) or kind is _Function or kind is type(len) or kind is _Method:
            return _named(value) or self._roughly(
                ("code", "type('Class', (), {{}})", ()) if issubclass(kind, type) else ("function", None, ())
            )
        return self._instance(value, kind, bases, depth)

    def _instance(self, value: "Any", kind: "Any", bases: "list[str]", depth: int) -> "Plain":
        named = _named(kind)
        if named and "enum.Enum" in bases and str(name := vars(value).get("_name_")).isidentifier():
            return "code", f"{{}}.{name}", (named,)
        for base in _CONTAINERS:
            if issubclass(kind, base):
                plain = self._container(base, value, depth)
                if named and base is tuple and hasattr(kind, "_fields"):
                    return "code", "{}(*{})", (named, plain)
                if bases[0] in ("collections.OrderedDict", "collections.Counter") and named:
                    return "code", "{}({})", (named, plain)
                return plain if kind is base else self._roughly(plain)
        for simple, plainly in ((str, str.__str__), (int, int.__index__), (float, float.__float__)):
            if issubclass(kind, simple):
                return self._roughly(self.value(plainly(value), depth))
        if issubclass(kind, bytes):
            return self._roughly(("literal", self._cut(b"".join([value])), ()))
        if issubclass(kind, BaseException) and named:
            return self._roughly(("code", "{}()", (named,)))
        if kind is object:
            return "code", "object()", ()
        spaces = [type.__dict__["__dict__"].__get__(base) for base in type.__dict__["__mro__"].__get__(kind)]
        has = {name for space in spaces for name in space}
        if "__call__" in has:
            return self._roughly(("function", None, ()))
        if "read" in has or "write" in has:
            return self._roughly(("BytesIO", b"", ()))
        start = next(space["__init__"] for space in spaces if "__init__" in space)
        is_made_plainly = (
            type(start) is _Function and start.__code__.co_argcount - len(start.__defaults__ or ()) == 1
        )
        if named and is_made_plainly and named[1][0].partition(".")[0] in self.catalogue.packages:
            return self._roughly(
                ("code", "{}()", (named,))
            )  # such as the settings that a native decoder reads
        return self._roughly(("code", "iter([])" if "__next__" in has else "object()", ()))

    def _file(self, file: "Any", kind: "Any") -> "Plain":
        is_text = issubclass(kind, _io._TextIOBase)
        data: Any = "" if is_text else b""
        for base in (_io.BytesIO, _io.StringIO):
            if issubclass(kind, base) and not base.closed.__get__(file):
                return base.__name__, self._cut(base.getvalue(file)[base.tell(file) :]), ()
        if kind.__module__ == "_io" and not file.closed and kind is not _io.BufferedRWPair:
            raw = getattr(file, "buffer", file)
            raw = getattr(raw, "raw", raw)
            if type(raw) is _io.FileIO and raw.readable() and fstat(raw.fileno()).st_size:
                data = pread(raw.fileno(), _LONGEST, 0)
                data = data.decode("utf-8", "replace") if is_text else data
        return self._roughly(("StringIO" if is_text else "BytesIO", data, ()))

    def _array(self, array: "Any", depth: int) -> "Plain":
        dtype = array.dtype
        if dtype.kind not in "biufcSU":
            return self._roughly(("code", "numpy.zeros(1)", ()))
        name = dtype.name if dtype.isnative and dtype.kind not in "SU" else dtype.str
        if type(array).__name__ != "ndarray":
            return self._code(f"numpy.dtype({name!r}).type({{}})", depth, array.item())
        if 0 < array.size <= _MOST_ITEMS:
            return self._code(f"numpy.array({{}}, {name!r})", depth, array.tolist())
        shape = array.shape if array.size <= _LONGEST else tuple(min(size, 16) for size in array.shape)
        some = array.flat[:_MOST_ITEMS].tolist()
        return self._roughly(self._code(f"numpy.resize(numpy.array({{}}, {name!r}), {shape})", depth, some))


def _named(value: "Any") -> "Plain | None":
    """A class or a function that a script can import."""
    if issubclass(type(value), type):
        module, _, name = key_of(value).rpartition(".")
    else:
        module, name = getattr(value, "__module__", None) or "", value.__qualname__
    home = sys.modules.get(module)
    if not issubclass(type(home), Module) or vars(home).get(name) is not value or is_test_module(module):
        return None
    top, file = module.partition(".")[0], vars(home).get("__file__") or ""
    if top in ("pytest", "_pytest", "unittest") or not (
        top in sys.stdlib_module_names or "/site-packages/" in file
    ):
        return None
    return "named", (module, name), ()
