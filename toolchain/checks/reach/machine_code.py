"""Which of a module's compiled functions hold certain lines, wherever the compiler has inlined or copied them."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.elf.elffile import ELFFile

from toolchain.checks.reach.sources import Doubt, Span


class Symbol(NamedTuple):
    start: int
    size: int
    name: str


def holders_of(spans: Collection[Span], module: str) -> dict[Symbol, set[Span]]:
    by_line: dict[tuple[str, int], set[Span]] = {}
    for span in spans:
        for line in span.lines:
            by_line.setdefault((span.file, line), set()).add(span)
    holders: dict[Symbol, set[Span]] = {}
    try:
        with open(module, "rb") as stream:
            elf = ELFFile(stream)
            rows = [row for row in _rows(elf, {span.file for span in spans}) if row[1:] in by_line]
            symbols = sorted(_functions(elf)) if rows else []
    except (OSError, ELFError, DWARFError, LookupError, ValueError) as error:
        raise Doubt(f"the line table of {os.path.basename(module)} cannot be read") from error
    by_name = {symbol.name: symbol for symbol in symbols}
    for address, file, line in rows:
        index = bisect_right(symbols, address, key=lambda symbol: symbol.start) - 1
        if index >= 0 and address < symbols[index].start + symbols[index].size:
            # The cold part of a function is entered by a jump from its hot part.
            symbol = by_name.get(symbols[index].name.partition(".cold")[0], symbols[index])
            holders.setdefault(symbol, set()).update(by_line[file, line])
    return holders


def _functions(elf: Any) -> Iterator[Symbol]:
    for table in elf.iter_sections("SHT_SYMTAB"):
        for symbol in table.iter_symbols():
            if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]:
                yield Symbol(symbol["st_value"], symbol["st_size"], symbol.name)


def _rows(elf: Any, files: Collection[str]) -> Iterator[tuple[int, str, int]]:
    dwarf = elf.get_dwarf_info()
    for unit in dwarf.iter_CUs() if dwarf.has_debug_info else ():
        if program := dwarf.line_program_for_CU(unit):
            names = [os.path.basename(os.fsdecode(entry.name)) for entry in program["file_entry"]]
            names = names if program["version"] >= 5 else ["", *names]
            if not set(names).isdisjoint(files):
                for entry in program.get_entries():
                    if (state := entry.state) and not state.end_sequence:
                        yield state.address, names[state.file], state.line
