"""`--misuse`: a fixed set of variations on each call that the tests make into native code."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from toolchain.checks.calls import summary_rows
from toolchain.checks.model import Check
from toolchain.recipe.check_options import Option

if TYPE_CHECKING:
    from toolchain.findings.model import Result

MISUSE = Option("misuse", False, "Then make the calls that the tests never made.")


def _summary(result: Result) -> Iterator[tuple[str, str]]:
    yield from summary_rows(MISUSE.key, result.misuse)


CHECK = Check(MISUSE.key, __name__, (MISUSE,), summary=_summary)
