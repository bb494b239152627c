"""Proves that an interpreter reports planted faults, with symbols."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from toolchain.base.errors import SetupError
from toolchain.base.home import plain_alias
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.model import Interpreter

_SOURCE = Path(__file__).with_name("native") / "selftest.c"
_MODULES = "ssl, zlib, ctypes, sqlite3"
_CAUSES = {
    "ptrace": "LeakSanitizer cannot work under a debugger, strace or a sandbox that forbids ptrace; "
    "in Docker, add --cap-add=SYS_PTRACE.",
    "Shadow memory range|unexpected memory mapping|ADDR_NO_RANDOMIZE|disable ASLR": host.LAYOUT_REMEDY,
    "ReserveShadowMemoryRange|failed to allocate": "Lift the limit on address space: ulimit -v unlimited",
    "symbolizer": "Install llvm-symbolizer.",
}


def self_test(interpreter: Interpreter) -> None:
    runtime = interpreter.recipe.runtime
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        interpreter.compiler.compile(
            "the self-test",
            *("-shared", "-fPIC", "-g", "-fno-omit-frame-pointer", f"-fsanitize={runtime}"),
            *(f"-I{interpreter.include}", _SOURCE, "-o", folder / "selftest.so"),
        )

        def expect(what: str, code: str, pattern: str) -> None:
            python = plain_alias(interpreter.prefix) / "bin" / "python3"
            done = capture([python, "-s", "-c", code], env=bare_environment(interpreter), cwd=folder)
            output = done.stdout + done.stderr
            if not re.search(pattern, output, re.DOTALL):
                raise SetupError(f"self-test failed: {what}", explain_failure(output), details=output[:3000])

        expect(
            f"the interpreter cannot import {_MODULES}", f"import {_MODULES}; print('imported')", "^imported"
        )
        for fault, report in interpreter.recipe.needs.planted_faults.items():
            check = "; selftest.check_leaks()" if fault == "leak" else ""
            expect(
                f"a planted {fault} was not reported with its function and line",
                f"import selftest; selftest.planted_{fault}(8){check}",
                rf"{report}.* planted_{fault}\w* [^\n]*selftest\.c:\d+",
            )


def bare_environment(interpreter: Interpreter) -> dict[str, str]:
    """The least with which the interpreter reports to stderr."""
    options = "leak_check_at_exit=0:verify_asan_link_order=0"
    env = {
        **host.scrubbed_environment(),
        "ASAN_OPTIONS": options,
        "LD_PRELOAD": " ".join(interpreter.preload),
    }
    if symbolizer := interpreter.compiler.symbolizer:
        env |= {"ASAN_SYMBOLIZER_PATH": symbolizer, "TSAN_SYMBOLIZER_PATH": symbolizer}
    return env


def explain_failure(output: str) -> str:
    return next(
        (remedy for sign, remedy in _CAUSES.items() if re.search(sign, output)), "Run `sanenv doctor`."
    )
