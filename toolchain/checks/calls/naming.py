"""The names by which users know the project's callables, and by which scripts reach them."""

from __future__ import annotations

import builtins
import re
from collections.abc import Collection
from itertools import count
from keyword import iskeyword

from toolchain.checks.calls.reading import Entry, Recorded
from toolchain.probe.calls.model import Callable, Class
from toolchain.probe.calls.source import STANDARD_MODULES

_FORMS = {"static": "function", "method": "method", "attribute": "attribute"}
_LONGEST_VARIABLE = 16


class Names:
    def __init__(self, recorded: Recorded, packages: Collection[str]) -> None:
        self.recorded = recorded
        self.modules = {module for module, _ in (*recorded.paths.values(), *recorded.constants.values())}
        self.classes: dict[str, Class] = {}
        self.callables: dict[str, Callable] = {}
        self._owners: dict[tuple[str, str], str] = {}
        self._taken = {
            *packages,
            *STANDARD_MODULES,
            "numpy",
            "scipy",
            "self",
            "other",
            *(m.partition(".")[0] for m in self.modules),
        }
        for key, kind in sorted(recorded.types.items()):
            if kind.members or not kind.bases or key in recorded.paths:  # else it is a test's subclass
                self._add_class(key)
        for (module, name), doc in sorted(recorded.functions.items()):
            if path := self.path(f"{module}.{name}"):
                self.callables.setdefault(path, Callable(path, "function", path, doc=doc))

    def path(self, key: str) -> str:
        return self.recorded.paths.get(key, ("", ""))[1]

    def _name(self, key: str) -> str:
        return self.path(key) or key.removeprefix("builtins.").lstrip(".")

    def _add_class(self, key: str) -> None:
        kind, name, path = self.recorded.types[key], self._name(key), self.path(key)
        bases = tuple(self._name(base) for base in kind.bases if base in self.recorded.types)
        self.classes[name] = Class(name, path, bases, kind.library, kind.is_subclassable, kind.exports_buffer)
        if path and not kind.in_python:
            self.callables[name] = Callable(name, "construct", path, name, kind.doc)
        for member, sort, doc in kind.members:
            if path or sort != "static":
                target = f"{path}.{member}" if sort == "static" else member
                self.callables[f"{name}.{member}"] = Callable(
                    f"{name}.{member}", _FORMS[sort], target, name, doc
                )

    def _lineage(self, key: str) -> list[str]:
        types = self.recorded.types
        return [one for one in (key, *(types[key].bases if key in types else ())) if one in types]

    def class_of(self, key: str) -> str:
        """The nearest that is not a test's own."""
        return next((name for name in map(self._name, self._lineage(key)) if name in self.classes), "")

    def maker_of(self, entry: Entry) -> str:
        """The class that takes the arguments which native code was given."""
        needed = {"__new__", "__init__"} if entry.is_initialised else {"__new__"}
        usable = (
            key for key in self._lineage(entry.owner) if needed.isdisjoint(self.recorded.types[key].in_python)
        )
        return next(filter(None, map(self.path, usable)), "")

    def callable_of(self, entry: Entry) -> str:
        """Empty if no script could make this call."""
        if entry.role == "construct":
            name = self.maker_of(entry)
            if name:
                self.callables.setdefault(name, Callable(name, "construct", name, name))
            return name
        if entry.role == "function":
            owner = self.path(entry.owner) if entry.owner in self.recorded.types else ""
            name = f"{owner}.{entry.name}" if owner else self.path(f"{entry.owner}.{entry.name}")
            return name if name in self.callables else ""
        keys = [
            value[1][1] for value in (entry.receiver, *entry.arguments[:1]) if value and value[0] == "object"
        ]
        for key in keys:
            if (key, entry.name) not in self._owners:
                owners = list(map(self._name, self._lineage(key)))
                names = owners if entry.name == "__init__" else [f"{owner}.{entry.name}" for owner in owners]
                self._owners[key, entry.name] = next((name for name in names if name in self.callables), "")
            if self._owners[key, entry.name]:
                return self._owners[key, entry.name]
        return ""

    def variable(self, class_name: str, used: Collection[str]) -> str:
        words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", class_name.rpartition(".")[2])
        stems = ("_".join(words).lower(), "".join(words[-1:]).lower(), "obj")
        stem = next(stem for stem in stems if stem == "obj" or self._is_free(stem))
        return next(name for n in count(1) if (name := f"{stem}{n if n > 1 else ''}") not in used)

    def _is_free(self, name: str) -> bool:
        is_reserved = iskeyword(name) or hasattr(builtins, name) or name in self._taken
        return 1 < len(name) <= _LONGEST_VARIABLE and not is_reserved
