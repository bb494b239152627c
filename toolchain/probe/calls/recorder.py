"""Writes each recorded call to this process's file as it begins and as it ends. reading.py makes sense of them."""

import _imp
import builtins
import os
import sys
from _signal import NSIG, getsignal  # type: ignore[import-not-found]
from _tracemalloc import is_tracing
from marshal import dumps

from ..watchers import Watcher
from .catalogue import Catalogue, key_of
from .describing import Describer
from .native import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

globals()["__builtins__"] = dict(vars(builtins))  # tests replace some

FORMAT = 1
_COMPARISONS = ("__lt__", "__le__", "__eq__", "__ne__", "__gt__", "__ge__")
_PLAIN_RESULTS = {id(kind) for kind in (type(None), bool, int, float, str, bytes, list, tuple, dict)}
_REUSES_ADDRESSES = "t" in sys.abiflags  # elsewhere ASan's quarantine keeps a dead object's address unused
_HERE = os.path.dirname(__file__)


class Hooking(Watcher):
    """Hooks each of the project's extension modules once it is complete."""

    def __init__(self, packages: "list[str]") -> None:
        self.catalogue = Catalogue(packages, self.write)
        self.own_files: set[str] = set()
        execute = _imp.exec_dynamic

        def execute_and_hook(module: "Any") -> int:
            status = execute(module)
            if getattr(getattr(module, "__spec__", None), "origin", None) in self.own_files:
                self.guarded(self.catalogue.add_module, module)
            return status

        _imp.exec_dynamic = execute_and_hook

    def module_loaded(self, path: str, is_own: bool) -> None:
        if is_own:
            self.own_files.add(path)
            native.hook_code_of(os.fsencode(path))

    def write(self, entry: "tuple[Any, ...]") -> None:
        pass

    def guarded(self, work: "Callable[..., Any]", *arguments: "Any") -> "Any":
        """A failure of ours must not reach the test. What a signal's handler raises meanwhile must."""
        try:
            return work(*arguments)
        except Exception as error:
            last = error.__traceback__
            while last and last.tb_next:
                last = last.tb_next
            if last and _is_handler(last.tb_frame):
                raise
            self.write(("failed", f"{type(error).__name__}: {error}"))
            return None


class Recorder(Hooking):
    def __init__(self, folder: str, packages: "list[str]", everything: bool) -> None:
        super().__init__(packages)
        self.folder, self.everything = os.fsencode(folder), everything
        self.serial, self.path, self.steps, self.test = 0, b"", 0, ""
        self.steps_of_hook: dict[int, list[int]] = {}  # those of this test, and the last before it
        native.record_calls(self.before, self.after, everything)

    def write(self, entry: "tuple[Any, ...]") -> None:
        if self.serial != (serial := native.identity()[1]):  # a fork has a file of its own
            self.serial, self.path = serial, b"%s/%d.calls" % (self.folder, serial)
            self.write(("format", FORMAT, self.test))
        data = dumps(entry, 2)
        native.append_to(self.path, len(data).to_bytes(4, "little") + data)

    def before_test(self, name: str) -> None:
        self._begin(name)

    def after_test(self, name: str) -> None:
        self._begin("")

    def at_end(self) -> None:
        native.record_calls(None, None, False)
        if self.own_files:
            self.guarded(self.catalogue.write_names)

    def _begin(self, test: str) -> None:
        if (hooks := native.take_noted_hooks()) and self.test:
            self.write(("noted", [step for hook in hooks for step in self.steps_of_hook.get(hook, [0])]))
        for steps in self.steps_of_hook.values():
            del steps[:-1]
        self.test = test
        native.record_next_test()
        if self.catalogue.has_news:
            self.guarded(self.catalogue.write_names)
        if self.own_files:
            self.write(("test", test))

    def before(self, *call: "Any") -> "int | None":
        if is_tracing():  # the test is measuring memory
            return None
        step: int | None = self.guarded(self._write_call, *call)
        return step

    def after(self, *ending: "Any") -> None:
        self.guarded(self._write_ending, *ending)

    def _write_call(
        self, hook: int, variant: int, receiver: "Any", arguments: "list[Any]", keywords: "dict[str, Any]"
    ) -> "int | None":
        role, owner, name = self.catalogue.hooks[hook]
        if role.startswith("unbound"):
            # Only a method of a Cython extension type that takes *args has had its receiver taken out already.
            if not (arguments or self.catalogue.knows(type(receiver))):
                return None
            receiver = receiver if self.catalogue.knows(type(receiver)) else arguments.pop(0)
            role = {"unbound": "method", "unbound class": "function"}.get(role, role[len("unbound ") :])
        if role == "slot":
            role, name = "method", _COMPARISONS[variant] if name == "__lt__" else name
            name = "__delitem__" if name == "__setitem__" and len(arguments) == 1 else name
        if name == "__new__":
            role, owner = "construct", self.catalogue.knows(receiver) if isinstance(receiver, type) else ""
        elif name == "__init__" and (_REUSES_ADDRESSES or not native.object_number(receiver, False)):
            native.object_number(receiver, True)
        describer = Describer(self.catalogue)
        described = (
            None if role in ("function", "construct") else describer.value(receiver),
            tuple(describer.value(one) for one in arguments[:64]),
            tuple((key, describer.value(one)) for key, one in keywords.items() if type(key) is str),
        )
        self.steps += 1
        self.steps_of_hook.setdefault(hook, []).append(self.steps)
        role = "delete" if role == "set" and not arguments else role
        self.write(("call", self.steps, role, owner, name, *described, describer.is_exact))
        return self.steps

    def _write_ending(self, step: int, result: "Any", is_fresh: bool, raised: "type | None") -> None:
        if raised:
            self.write(("raised", step, key_of(raised).rpartition(".")[2]))
        elif id(type(result)) not in _PLAIN_RESULTS and (key := self.catalogue.knows(type(result))):  # noqa: SIM102
            if is_fresh or not native.object_number(result, False):
                self.write(("made", step, native.object_number(result, True), key))


def _is_handler(frame: "Any") -> bool:
    """Whether one of the calls that led to this frame was that of a signal's handler."""
    handlers = (getsignal(number) for number in range(1, NSIG))
    codes = [getattr(getattr(one, "func", one), "__code__", None) for one in handlers]
    while frame and not frame.f_code.co_filename.startswith(_HERE):
        if any(frame.f_code is code for code in codes):
            return True
        frame = frame.f_back
    return False
