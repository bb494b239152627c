"""After the last pass, reads the counts that every process saved."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree, write_atomic
from toolchain.checks.coverage.gcov import measure
from toolchain.checks.coverage.inside.watcher import LinesCounted
from toolchain.findings.model import FileCoverage
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite

WATCHER = "coverage.watcher"
LCOV = "coverage.lcov"


def measure_coverage(folder: RunFolder, suite: Suite) -> None:
    if WATCHER not in folder.watchers:
        return
    description, counts = folder.description, Path(folder.watchers[WATCHER]["counts"])
    gcov = _gcov(folder.environment.interpreter.compiler)
    files, unread = measure(counts, description.modules, gcov, description.source_roots)
    remove_tree(counts)
    folder.write(
        LinesCounted(files=tuple((one.file, one.covered, one.missed) for one in files), unread=tuple(unread))
    )
    write_atomic(folder.path / LCOV, _as_lcov(files).encode("utf-8", "surrogateescape"))


def _gcov(compiler: Compiler) -> list[str]:
    """Only the compiler's own version reads its counts."""
    name, words = ("gcov", []) if compiler.family == "gcc" else ("llvm-cov", ["gcov"])
    real = Path(compiler.cc).resolve()
    beside = real.with_name(real.name.replace("gcc", name) if "gcc" in real.name else name)
    program = str(beside) if beside.exists() else host.which(f"{name}-{compiler.major}") or host.which(name)
    if not program:
        raise SetupError(f"--coverage needs the {name} of {compiler}", "Install it, or leave the flag out.")
    return [program, *words]


def _as_lcov(files: Iterable[FileCoverage]) -> str:
    lines = []
    for one in files:
        counts = dict.fromkeys(one.missed, 0) | dict.fromkeys(one.covered, 1)
        lines += [f"SF:{one.file}", *(f"DA:{line},{counts[line]}" for line in sorted(counts))]
        lines += [f"LF:{len(counts)}", f"LH:{len(one.covered)}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines)
