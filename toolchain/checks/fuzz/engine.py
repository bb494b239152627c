"""libFuzzer, from the compiler's own runtime libraries, and what it needs of a build."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from toolchain.base.errors import SetupError
from toolchain.base.files import file_sha256, fingerprint
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive
from toolchain.environment.model import CheckFlags
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler

_ARCHIVE = "libclang_rt.fuzzer_no_main"
_COMPARISONS = (
    "bcmp",
    "memcmp",
    "memmem",
    "strcmp",
    "strncmp",
    "strcasecmp",
    "strncasecmp",
    "strstr",
    "strcasestr",
)
_IN_RUST = ("level=3", "inline-8bit-counters", "trace-compares", "stack-depth")
# Left undefined, so that the engine adds no hook to every allocation. It would use that only to look for leaks.
_LINK = ("-shared", "-Wl,--wrap=__sanitizer_install_malloc_and_free_hooks", "-lpthread", "-ldl")

BUILD_FLAGS = CheckFlags(
    compile=(
        "-fsanitize-coverage=inline-8bit-counters,trace-cmp,stack-depth",
        "-fsanitize-recover=address",  # the search goes on after a bad read; elsewhere the probe ends the process
        *(f"-fno-builtin-{name}" for name in _COMPARISONS),
    ),
    rust=("-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{name}" for name in _IN_RUST)),
)


def library_for(compiler: Compiler) -> Path:
    """As one that a process can load, which is linked once and kept in the store."""
    archive = _archive_of(compiler)
    library = (
        store_root() / "probes" / f"libfuzzer-{fingerprint(file_sha256(archive), compiler.cxx, _LINK)}.so"
    )
    with exclusive(lock_path(library.name), "linking libFuzzer"):
        if not library.is_file() or not library.stat().st_size:
            library.parent.mkdir(parents=True, exist_ok=True)
            partial = library.with_suffix(".partial")
            whole = "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"
            compiler.compile("libFuzzer", *whole, *_LINK, "-o", partial, cxx=True)
            partial.replace(library)
    return library


def _archive_of(compiler: Compiler) -> Path:
    for name in (f"{_ARCHIVE}.a", f"{_ARCHIVE}-{host.architecture()}.a"):
        path = Path(compiler.run(f"-print-file-name={name}").stdout.strip())
        if path.is_absolute() and path.is_file():
            return path
    package = f"libclang-rt-{compiler.major}-dev", "compiler-rt"
    raise SetupError(f"the libFuzzer of {compiler} is not installed", host.install_command([package]))


def counters_of(modules: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """For each module that counts its edges: the counters' address, their number, and how many others come before."""
    found, total = {}, 0
    for path in sorted(modules):
        try:
            with open(path, "rb") as stream:
                section = ELFFile(stream).get_section_by_name("__sancov_cntrs")
        except (OSError, ELFError):
            continue
        if section is not None and (size := section["sh_size"]):
            found[os.path.realpath(path)] = section["sh_addr"], size, total
            total += size
    return found
