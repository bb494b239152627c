"""`--error-paths`: each call in the project's native code that a test reached, and that can fail, fails once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolchain.checks.model import Check, Kind
from toolchain.recipe.check_options import Option

if TYPE_CHECKING:
    from toolchain.findings.model import Result

ERROR_PATHS = Option("error-paths", False, "Then make each native call fail once.")
FAIL_AT = Option("fail-at", tuple[str, ...](), "Make only the calls on this line fail.", "FILE:LINE")

_KINDS = {
    "null-without-exception": Kind(
        "A function returned failure, with no exception set.",
        "Set an exception before returning; after a failed malloc, PyErr_NoMemory().",
    ),
    "result-with-exception": Kind(
        "A function returned a result, with an exception still set.",
        "Check the call's result, and either return failure or clear the exception.",
    ),
    "null-argument": Kind("NULL was passed to the C API in place of an object."),
    "uncaught-exception": Kind("A C++ exception was not caught."),
    "panic": Kind("Rust code panicked, which reaches Python as a PanicException."),
    "exit": Kind("Native code ended the process."),
    "unreleased-buffer": Kind("A buffer was taken from an object, and never released."),
}


def _sites(number: int) -> str:
    return f"{number:,} call site{'s' * (number != 1)}"


def _summary(result: Result) -> Iterator[tuple[str, str]]:
    if sites := result.error_paths:
        yield "error paths", f"{_sites(sites.reached)} reached, {sites.failed:,} made to fail"
        yield from (("left out", f"{_sites(n)}: {why}") for why, n in Counter(sites.left).most_common())
    elif result.tests.passed and any("address" in run.sanitizers for run in result.runs):
        yield "not checked", "error paths (--error-paths makes each native call fail once)"


CHECK = Check(ERROR_PATHS.key, __name__, (ERROR_PATHS, FAIL_AT), _KINDS, _summary)
