"""Plain aligned tables, which stay whole in pipes and logs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from toolchain.base.text import inert_line


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[inert_line(str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
