"""What each sanitizer needs: the one place where they differ."""

from __future__ import annotations

from typing import Literal

import msgspec

# Each sanitizer's short name, as in ASAN_OPTIONS and libasan.so.
TOOLS = {"address": "asan", "leak": "lsan", "undefined": "ubsan", "thread": "tsan"}


class Runtime(msgspec.Struct, frozen=True, kw_only=True):
    """A sanitizer that the interpreter itself is built with."""

    name: Literal["address", "thread"]
    companions: tuple[str, ...]  # the sanitizers that can run beside it
    option_tools: tuple[str, ...]  # whose *_OPTIONS it reads
    initialiser: bytes  # a symbol that every instrumented module asks for
    oldest_python: tuple[int, int]
    watches_freed_memory: bool  # so CPython's free lists hide faults from it
    interpreter_flags: dict[str, tuple[str, ...]] = {}  # by compiler family
    options_while_building: str  # the build runs its own half-made interpreter, which must be quick and quiet
    planted_faults: dict[str, str]  # each of the self-test's faults, and the words of its report

    @property
    def tool(self) -> str:
        return TOOLS[self.name]


RUNTIMES = {
    "address": Runtime(
        name="address",
        companions=("leak", "undefined"),
        option_tools=("asan", "lsan", "ubsan"),
        initialiser=b"__asan_init",
        oldest_python=(3, 10),
        watches_freed_memory=True,
        # Red zones around the interpreter's own locals cost time, and give false errors when greenlet copies a stack.
        interpreter_flags={
            "gcc": ("--param=asan-stack=0", "-fno-sanitize-address-use-after-scope"),
            "clang": ("-mllvm", "-asan-stack=0", "-fno-sanitize-address-use-after-scope"),
        },
        options_while_building="detect_leaks=0:malloc_context_size=0:quarantine_size_mb=1:"
        "detect_stack_use_after_return=0",
        planted_faults={"overflow": "heap-buffer-overflow", "leak": "Direct leak of"},
    ),
    "thread": Runtime(
        name="thread",
        companions=("undefined",),
        option_tools=("tsan",),
        initialiser=b"__tsan_init",
        oldest_python=(3, 13),
        watches_freed_memory=False,
        options_while_building="report_bugs=0",
        planted_faults={"race": "data race"},
    ),
}
