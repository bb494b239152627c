"""What `--misuse`, `--fuzz` and `--races` share: the recorded calls, containment, and reproducers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolchain.checks.model import Check, Kind
from toolchain.recipe.check_options import Option

if TYPE_CHECKING:
    from toolchain.findings.model import VariedCalls

LEAVE_OUT = Option(
    "leave-out", tuple[str, ...](), "Make up no call of these functions, methods or classes.", "PATTERN"
)
UNCONTAINED = Option("uncontained", False, "Make up calls even if the kernel cannot contain them.")

_KINDS = {
    "system-error": Kind(
        "Native code broke a rule of the C API, and CPython raised SystemError.",
        "Check the argument, and the result of each call, before using it; return failure only with an exception set.",
    ),
    "panic": Kind(
        "Rust code panicked. Python gets a PanicException, which `except Exception` does not catch.",
        "Return a PyErr in place of the unwrap, expect, index or arithmetic that fails.",
    ),
}


def summary_rows(label: str, counts: VariedCalls | None) -> Iterator[tuple[str, str]]:
    if counts:
        noun = "callable" if counts.callables == 1 else "callables"
        yield label, f"{counts.calls:,} calls to {counts.tried:,} of {counts.callables:,} {noun}"
        for reason, count in Counter(one.reason for one in counts.left).most_common():
            names = [one.callable for one in counts.left if one.reason == reason][:3]
            more = f" and {count - len(names):,} more" * (count > len(names))
            yield "left out", f"{', '.join(names)}{more}: {reason}"


CHECK = Check("calls", __name__, (LEAVE_OUT, UNCONTAINED), _KINDS)
