"""Reads from an ELF file whether it was built with a sanitizer."""

from __future__ import annotations

import os
from contextlib import suppress

import msgspec

_INITIALISERS = {"address": b"__asan_init", "thread": b"__tsan_init"}


class Inspection(msgspec.Struct, frozen=True):
    instrumented: bool = False
    is_extension: bool = False
    has_lines: bool = False
    has_rust: bool = False
    has_ubsan: bool = False
    needed: tuple[str, ...] = ()  # the libraries that it links


def is_library(path: str) -> bool:
    if ".so" not in os.path.basename(path):
        return False
    with suppress(OSError), open(path, "rb") as stream:
        return stream.read(4) == b"\x7fELF"
    return False


def inspect(path: str, runtime: str) -> Inspection:
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError), open(path, "rb") as stream:
        elf = ELFFile(stream)
        table = elf.get_section_by_name(".dynstr")
        names = table.data() if table else b""
        dynamic = elf.get_section_by_name(".dynamic")
        tags = dynamic.iter_tags("DT_NEEDED") if isinstance(dynamic, DynamicSection) else ()
        comment = elf.get_section_by_name(".comment")
        return Inspection(
            has_rust=comment is not None and b"rustc version" in comment.data(),
            has_ubsan=b"__ubsan_handle_" in names,
            needed=tuple(getattr(tag, "needed", "") for tag in tags),
            instrumented=_INITIALISERS[runtime] + b"\0" in names,
            is_extension=b"\0PyInit" in names or b"\0PyModExport" in names,
            has_lines=elf.get_section_by_name(".debug_line") is not None,
        )
    return Inspection()
