"""Looks into the ELF files that a run's processes really loaded."""

from __future__ import annotations

import os
from collections.abc import Iterable

from toolchain.environment import elf
from toolchain.findings.vocabulary import known
from toolchain.record.description import Description
from toolchain.record.model import LoadedModule, module_name


def inspect_modules(
    paths: Iterable[str], description: Description, *, began: float
) -> tuple[LoadedModule, ...]:
    runtime = "thread" if "thread" in description.sanitizers else "address"
    built_here = (f"{description.workspace}/source/", f"{description.workspace}/work/")
    found = {path: elf.inspect(path, runtime) for path in sorted(paths) if "/_sanenv_probe/" not in path}
    listed = {module_name(path) for path in found}
    return tuple(
        LoadedModule(
            path=path,
            shown=description.shown(path),
            is_own=path in description.modules or path.startswith(built_here),
            instrumented=file.instrumented,
            is_extension=file.is_extension,
            has_lines=file.has_lines,
            is_fresh=os.path.exists(path) and os.path.getmtime(path) > began,
            system_libraries=tuple(
                name for name in file.needed if module_name(name) not in listed and not known.is_runtime(name)
            ),
        )
        for path, file in found.items()
    )
