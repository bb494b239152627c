"""The ways in which a sanitizer runtime itself fails, and what mends each."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple


class Failure(NamedTuple):
    kind: str
    pattern: str | None
    meaning: str
    remedy: str


FAILURES = (
    Failure(
        "runtime-not-first",
        r"(?<===)ASan runtime does not come first|ASan runtime does not come first .{1,30}; you should",
        "An instrumented library was loaded into a program that started without the sanitizer's runtime.",
        "Use an instrumented interpreter (`sanenv test`), or put the runtime first in LD_PRELOAD: "
        "LD_PRELOAD=$(gcc -print-file-name=libasan.so).",
    ),
    Failure(
        "runtime-not-loaded",
        r"undefined symbol: __(?:a|t|m|ub)san_\w+|ERROR: ld\.so: object '[^']{0,300}san[^'/]{0,40}' from LD_PRELOAD",
        "The sanitizer's runtime is not in the process, so nothing was checked.",
        "Use an instrumented interpreter (`sanenv test`), or preload the runtime of the compiler that built "
        "the module.",
    ),
    Failure(
        "incompatible-runtimes",
        r"Your application is linked against incompatible ASan runtimes",
        "Two sanitizer runtimes are in one process: gcc's and clang's, or a static and a shared one.",
        "Build the interpreter and every instrumented module with one compiler, and preload no second runtime.",
    ),
    Failure(
        "interceptors-not-working",
        r"ERROR: Interceptors are not working",
        "The runtime was loaded too late to replace malloc and the other library functions.",
        "Set DYLD_INSERT_LIBRARIES as the log says, on the real Python binary: macOS drops it at a shell or "
        "launcher.",
    ),
    Failure(
        "cxx-runtime-missing",
        r"CHECK failed: .{0,300}real_+(?:cxa_throw|cxa_rethrow|Unwind_Raise)",
        "A C++ exception was thrown, but the C++ library was not loaded when the sanitizer started.",
        "Link the interpreter with libstdc++, as sanenv's recipes do, or add libstdc++.so to LD_PRELOAD after "
        "the runtime.",
    ),
    Failure(
        "leak-check-failed",
        r"LeakSanitizer has encountered a fatal error",
        "The leak check could not stop and scan the process, so leaks were not checked.",
        "Run without gdb or strace, and allow ptrace in containers (--cap-add SYS_PTRACE). After 'Tracer "
        "caught signal 11', add intercept_tls_get_addr=0 to ASAN_OPTIONS.",
    ),
    Failure(
        "leak-check-unsupported",
        r"Sanitizer: detect_leaks is not supported on this platform",
        "This runtime cannot check leaks, and stopped at start-up.",
        "Remove detect_leaks=1, or check leaks on Linux.",
    ),
    Failure(
        "shadow-memory",
        r"Shadow memory range interleaves|ReserveShadowMemoryRange failed|Sanitizer: unexpected memory mapping"
        r"|Sanitizer can ?not mmap the shadow|FATAL: Code 0x\w+ is out of application range"
        r"|Sanitizer: unsupported VMA range|==ERROR: Failed to mmap",
        "The runtime could not reserve its shadow memory.",
        "Lift any `ulimit -v`. If the kernel randomises addresses widely, run under `setarch -R` or set "
        "vm.mmap_rnd_bits=28.",
    ),
    Failure(
        "runtime-out-of-memory",
        r"ERROR: \w{1,20}Sanitizer:? (?:failed to (?:de)?allocate|out of memory: failed to allocate)"
        r"|Sanitizer: (?:hard rss limit exhausted|internal allocator is out of memory)",
        "The runtime ran out of memory or address space for its own use.",
        "Lift any `ulimit -v`, run fewer processes at once, or lower quarantine_size_mb.",
    ),
    Failure(
        "bad-suppressions",
        r"Sanitizer: failed to (?:read suppressions file|parse suppressions)",
        "The runtime could not use its suppression file.",
        "Give an absolute path, and check the file with `sanenv suppress lint`.",
    ),
    Failure(
        "bad-options",
        r"ERROR: (?:Invalid value for (?:bool|int|uptr|signal handler) option: |Flag parsing failed)"
        r"|ERROR: expected '=' in \w*SAN_OPTIONS"
        r"|Sanitizer: ERROR: (?:expected '='|unterminated string)",
        "The runtime refused its options.",
        "Write the *SAN_OPTIONS variables as name=value pairs between colons, with 0 or 1 for switches.",
    ),
    Failure(
        "log-not-writable",
        r"==ERROR: Can't (?:open file|create directory)",
        "The runtime could not write its report, which is lost.",
        "Point log_path at a writable folder.",
    ),
    Failure(
        "deepbind",
        r"You are trying to dlopen a .{1,500} with RTLD_DEEPBIND",
        "A library was opened with RTLD_DEEPBIND, which bypasses the sanitizer's malloc.",
        "Drop RTLD_DEEPBIND (see sys.setdlopenflags and ctypes.CDLL) while sanitizing.",
    ),
    Failure(
        "threads-after-fork",
        r"Sanitizer: starting new threads after multi-threaded fork is not supported",
        "A forked child of a threaded process started a thread.",
        "Add die_after_fork=0 to TSAN_OPTIONS, or use the spawn start method.",
    ),
    Failure(
        "nested-bug",
        r"Sanitizer: (?:nested bug in the same thread|while reporting a bug found another)",
        "The process crashed again while the runtime was reporting, so the report is incomplete.",
        "Turn off Python's faulthandler (pytest -p no:faulthandler), or set handle_segv=2:use_sigaltstack=0.",
    ),
    Failure(
        "deadly-signal",
        None,  # known only at the log's end, by the report that never came
        "The runtime caught a fatal signal, and printed no report.",
        "If the line repeats without end, the kernel randomises addresses too widely for this runtime: run under "
        "`setarch -R`, or set vm.mmap_rnd_bits=28. Otherwise the log is cut.",
    ),
    Failure(
        "check-failed",
        r"Sanitizer:? CHECK failed: |(?<===)CHECK failed: ",
        "An internal check of the runtime failed.",
        "Try a newer compiler. If the runtime was preloaded, use an instrumented interpreter instead.",
    ),
    Failure(
        "fatal-error",
        r"FATAL: \w{1,20}Sanitizer: \w|==\s?ERROR: \w{1,20}Sanitizer failed to ",
        "The runtime stopped with an error of its own.",
        "Add verbosity=1 to its options to see more.",
    ),
)
BY_KIND = {failure.kind: failure for failure in FAILURES}
_PATTERNS = [(re.compile(failure.pattern), failure) for failure in FAILURES if failure.pattern]


@lru_cache(maxsize=128)
def find_failure(line: str) -> tuple[Failure, int] | None:
    """The failure that a line announces, and where its text starts."""
    for pattern, failure in _PATTERNS:
        if match := pattern.search(line):
            start = match.start()
            while start and line[start - 1].isalpha() and match[0].startswith("Sanitizer"):
                start -= 1
            return failure, start
    return None
