"""After the last pass, reads the counts that every process saved."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree, write_atomic
from toolchain.base.home import store_root
from toolchain.checks.coverage.gcov import measure
from toolchain.checks.coverage.inside.watcher import OF_FURTHER_PASSES, OF_TESTS, LinesCounted
from toolchain.findings.grouping.totals import merged_files
from toolchain.findings.model import FileCoverage
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite
from toolchain.symbols.location import from_repository

WATCHER = "coverage.watcher"
LCOV = "coverage.lcov"


def measure_coverage(folder: RunFolder, suite: Suite) -> None:
    if WATCHER not in folder.watchers:
        return
    description, counts = folder.description, Path(folder.watchers[WATCHER]["counts"])
    gcov = _gcov(folder.environment.interpreter.compiler)
    of_tests, unread = measure(counts / OF_TESTS, description.modules, gcov, description.source_roots)
    further, _ = measure(counts / OF_FURTHER_PASSES, (), gcov, description.source_roots)
    remove_tree(counts)
    files = merged_files([*of_tests, *(replace(one, beyond_tests=one.covered) for one in further)])
    folder.write(
        LinesCounted(
            files=tuple((one.file, one.covered, one.missed) for one in files),
            unread=tuple(unread),
            beyond_tests={one.file: one.beyond_tests for one in files if one.beyond_tests},
        )
    )
    lcov = _as_lcov(files, description.source_roots)
    write_atomic(folder.path / LCOV, lcov.encode("utf-8", "surrogateescape"))


def _gcov(compiler: Compiler) -> list[str]:
    """Only the compiler's own version reads its counts."""
    name, words = ("gcov", []) if compiler.family == "gcc" else ("llvm-cov", ["gcov"])
    real = Path(compiler.cc).resolve()
    beside = real.with_name(real.name.replace("gcc", name) if "gcc" in real.name else name)
    program = str(beside) if beside.exists() else host.which(f"{name}-{compiler.major}") or host.which(name)
    if not program:
        raise SetupError(f"--coverage needs the {name} of {compiler}", "Install it, or leave the flag out.")
    return [program, *words]


def _as_lcov(files: Iterable[FileCoverage], roots: Sequence[str]) -> str:
    """Coverage services want paths from the repository, of which the project may be one folder."""
    lines = []
    for one in files:
        counts = dict.fromkeys(one.missed, 0) | dict.fromkeys(one.covered, 1)
        found = next((path for root in roots if (path := Path(root, one.file)).is_file()), None)
        in_checkout = found and not found.is_relative_to(store_root().resolve()) and from_repository(found)
        lines += [f"SF:{in_checkout or one.file}", *(f"DA:{line},{counts[line]}" for line in sorted(counts))]
        lines += [f"LF:{len(counts)}", f"LH:{len(one.covered)}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines)
