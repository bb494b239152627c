"""Finds the project's native functions and types, hooks them, and learns the names that users call them by.

It keeps names only: a reference to a type or a function would outlive what the tests expect.
"""

import sys

from .native import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_module_of, _name_of, _mro_of, _dict_of = (
    type.__dict__[name].__get__ for name in ("__module__", "__qualname__", "__mro__", "__dict__")
)
Module, _Member, _GetSet = type(sys), type(slice.start), type(type.__dict__["__name__"])
_SlotWrapper = type(object.__init__)
# The binding libraries' own types and members.
_GLUE_TYPES = ("_cython_", "nanobind.", "pybind11_builtins.pybind11_", "builtins.pybind11_", "pyo3_runtime.")
_GLUE_NAMES = (
    "cython_function_or_method", "fused_cython_function", "generator", "coroutine", "coroutine_wrapper",
    "async_generator", "_memoryviewslice", "memoryview",
)  # fmt: skip
_GLUE_MEMBERS = ("__pyx_", "_pybind11_", "__pybind11_", "__reduce_cython__", "__setstate_cython__", "__nb_")
_NOT_MEMBERS = {"__dict__", "__weakref__", "__class__", "__new__", "__init__", "__del__", "__getattribute__"}
_NOT_MEMBERS |= {"__buffer__", "__release_buffer__"}  # CPython itself raises SystemError for some flags
_MOST_TYPES = 20_000
_LONGEST_DOC = 400


def key_of(kind: type) -> str:
    try:
        module = _module_of(kind)
    except AttributeError:
        module = ""
    return f"{module if type(module) is str else ''}.{_name_of(kind)}"


def is_test_module(name: str) -> bool:
    return any(
        part in ("test", "tests", "conftest", "__main__")
        or part.startswith("test_")
        or part.endswith("_test")
        for part in name.split(".")
    )


class Catalogue:
    def __init__(self, packages: "list[str]", write: "Callable[[tuple[Any, ...]], None]") -> None:
        self.packages, self.write = set(packages), write
        self.hooks: dict[int, tuple[str, str, str]] = {}  # each one's role, owner and name
        self.is_native: dict[str, bool] = {}  # by a type's key
        self.has_news = False

    def add_module(self, module: "Any") -> None:
        self.has_news = True
        self.packages.add(module.__name__.partition(".")[0])
        pending, seen = [object], set()
        while pending:  # iterators and views have no name in any module
            for kind in type.__subclasses__(pending.pop()):
                if id(kind) not in seen:
                    seen.add(id(kind))
                    pending.append(kind)
                    if native.has_own_slots(kind):
                        self._add_type(kind)
        for path, each in _with_submodules(module.__name__, module):
            for name, value in list(vars(each).items()):
                if issubclass(type(value), type):
                    self.knows(value)
                elif not name.startswith(_GLUE_MEMBERS) and self._hook(value, "function", path, name):
                    self.write(("function", path, name, _doc(value)))

    def knows(self, kind: type) -> str:
        """Its key, if its objects are the project's native ones. Some libraries make a type at its first use."""
        key = key_of(kind)
        if key not in self.is_native and len(self.is_native) < _MOST_TYPES:
            self._add_type(kind)
        return key if self.is_native.get(key) else ""

    def _add_type(self, kind: type) -> None:
        key, own = key_of(kind), dict(_dict_of(kind))
        name, was_native = key.rpartition(".")[2], self.is_native.get(key)
        is_glue = key.startswith(_GLUE_TYPES) or name in _GLUE_NAMES or name.startswith("__pyx_")
        is_glue |= name in ("array", "Enum") and "__setstate_cython__" in own
        self.is_native[key] = False
        if issubclass(kind, type) or (is_glue and name != "pybind11_object"):
            return
        slots = native.hook_slots(kind, list(own.values()))
        self.hooks.update({number: ("slot", "", slot) for number, slot in slots})
        if is_glue:
            return
        is_own = native.has_own_slots(kind)
        members = [
            (name, sort, _doc(value))
            for name, value in own.items()
            if type(name) is str and not name.startswith(_GLUE_MEMBERS)
            if (sort := self._add_member(key, name, value, is_own)) and name not in _NOT_MEMBERS
        ]
        bases = [base for base in map(self.knows, _mro_of(kind)[1:]) if base]
        self.is_native[key] = bool(is_own or members or bases)
        if self.is_native[key] and not was_native:
            written = [name for name in ("__new__", "__init__") if _is_in_python(kind, name)]
            subclassable = bool(type.__dict__["__flags__"].__get__(kind) & 1 << 10)
            traits = _library(kind), subclassable, native.exports_buffer(kind), written
            self.write(("class", key, bases, members, _doc(own.get("__init__")) or _doc(kind), *traits))

    def _add_member(self, key: str, name: str, value: "Any", is_own: bool) -> str:
        """What sort of member it is, if it is a native one."""
        kind = type(value)
        if kind is _GetSet:
            numbers = native.hook_attribute(value)
            for number, role in zip(numbers, ("get", "set"), strict=True):
                if number is not None:
                    self.hooks.setdefault(number, (role, key, name))
            return "attribute" if numbers != (None, None) else ""
        if kind is _Member or kind is _SlotWrapper:
            return ("attribute" if kind is _Member else "method") if is_own else ""
        if kind is property:
            gets = self._hook(value.fget, "unbound get", key, name)
            return "attribute" if self._hook(value.fset, "unbound set", key, name) or gets else ""
        if kind is staticmethod or kind is classmethod:
            role = "function" if kind is staticmethod else "unbound class"
            return "static" if self._hook(value.__func__, role, key, name) else ""
        if kind.__name__ == "instancemethod":
            return "method" if self._hook(value.__func__, "unbound", key, name) else ""
        is_static = kind.__name__ in ("classmethod_descriptor", "builtin_function_or_method", "nb_func")
        role = "function" if is_static else "method" if kind.__name__ == "method_descriptor" else "unbound"
        return ("static" if is_static else "method") if self._hook(value, role, key, name) else ""

    def _hook(self, function: "Any", role: str, owner: str, name: str) -> bool:
        is_fused = _name_of(type(function)) == "fused_cython_function"
        each = list((function.__signatures__ or {}).values()) if is_fused else [function]
        numbers = [native.hook_function(one, is_fused) for one in each]
        for number in numbers:
            if number is not None:
                self.hooks.setdefault(number, (role, owner, name))
        return any(number is not None for number in numbers)

    def write_names(self) -> None:
        """Every path that leads to a class, a function or a constant of the project. The reader takes the plainest."""
        self.has_news = False
        names: list[tuple[Any, str, str]] = []
        for module, value in list(sys.modules.items()):
            is_ours = module.partition(".")[0] in self.packages and not is_test_module(module)
            if is_ours and issubclass(type(value), Module):
                is_importable = vars(value).get("__spec__") is not None
                for path, each in _with_submodules(module, value) if is_importable else ():
                    names += [(key, module, name) for key, name in self._names_in(vars(each), path, 0)]
        self.write(("names", names))

    def _names_in(self, space: "Any", path: str, depth: int) -> "Iterator[tuple[Any, str]]":
        for name, value in list(space.items()):
            if type(name) is not str or name.startswith("__") or not name.isidentifier():
                continue
            if issubclass(type(value), type):
                key = key_of(value)
                if key.partition(".")[0] in self.packages or self.is_native.get(key):
                    self.knows(value)
                    yield key, f"{path}.{name}"
                    if depth < 2 and self.is_native.get(key):
                        yield from self._names_in(_dict_of(value), f"{path}.{name}", depth + 1)
            elif self.is_native.get(key := key_of(type(value))):
                number = native.object_number(value, False) or native.object_number(value, True)
                yield (number, key), f"{path}.{name}"
            elif not depth and (hook := self.hooks.get(native.hook_function(value, False))):
                yield f"{hook[1]}.{hook[2]}", f"{path}.{name}"


def _with_submodules(path: str, module: "Any", depth: int = 0) -> "Iterator[tuple[str, Any]]":
    """Those that an extension made itself, which no import found."""
    yield path, module
    for name, value in list(vars(module).items()) if depth < 3 else ():
        if type(value) is Module and value is not module and vars(value).get("__spec__") is None:
            yield from _with_submodules(f"{path}.{name}", value, depth + 1)


def _doc(value: "Any") -> str:
    if value is None or type(value) is _SlotWrapper:
        return ""
    if issubclass(type(value), type):
        doc = _dict_of(value).get("__doc__")
        return doc[:_LONGEST_DOC] if type(doc) is str else ""
    texts = getattr(value, "__text_signature__", None), getattr(value, "__doc__", None)
    return "\n".join(text for text in texts if type(text) is str)[:_LONGEST_DOC]


def _is_in_python(kind: type, name: str) -> bool:
    found = next(_dict_of(base)[name] for base in _mro_of(kind) if name in _dict_of(base))
    return type(found.__func__ if type(found) is staticmethod else found) is type(_doc)


def _library(kind: type) -> str:
    keys = " ".join(key_of(base) for base in (*_mro_of(kind), *_mro_of(type(kind))))
    return "pybind11" if "pybind11_object" in keys else "nanobind" if "nanobind." in keys else ""
