"""Names what a build would lack before it starts."""

from __future__ import annotations

import tempfile
from pathlib import Path

import msgspec

from toolchain.base.errors import SetupError
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.compilers import Compiler, runtime_packages
from toolchain.recipe.model import Recipe

_NATIVE = Path(__file__).with_name("native")
_STARTS = 20  # an older ASan fails about one start in four
_PROGRAMS = {
    "bash": ("bash", "bash"),
    "git": ("git", "git"),
    "make": ("make", "make"),
    "patch": ("patch", "patch"),
    "pkg-config": ("pkg-config", "pkgconf-pkg-config"),
    "tar": ("tar", "tar"),
    "xz": ("xz-utils", "xz"),
}
_HEADERS = {
    "stdio.h": ("libc6-dev", "glibc-devel"),
    "openssl/ssl.h": ("libssl-dev", "openssl-devel"),
    "zlib.h": ("zlib1g-dev", "zlib-devel"),
    "ffi.h": ("libffi-dev", "libffi-devel"),
    "sqlite3.h": ("libsqlite3-dev", "sqlite-devel"),
    "bzlib.h": ("libbz2-dev", "bzip2-devel"),
    "lzma.h": ("liblzma-dev", "xz-devel"),
}
_HEADERS_FROM_3_14 = {"zstd.h": ("libzstd-dev", "libzstd-devel")}


class Missing(msgspec.Struct, frozen=True):
    what: str
    packages: tuple[str, str]  # for apt and for dnf


def require_machine(recipe: Recipe, compiler: Compiler) -> None:
    require(missing_for(recipe, compiler))
    _require_runtime_start(recipe, compiler)


def missing_for(recipe: Recipe, compiler: Compiler) -> list[Missing]:
    return ([] if recipe.python.stock else _missing_for_build(recipe, compiler)) + _missing_runtimes(
        recipe, compiler
    )


def _missing_for_build(recipe: Recipe, compiler: Compiler) -> list[Missing]:
    missing = [Missing(name, packages) for name, packages in _PROGRAMS.items() if not host.which(name)]
    headers = _HEADERS | (_HEADERS_FROM_3_14 if recipe.python.series >= (3, 14) else {})
    missing += [Missing(name, headers[name]) for name in headers if _lacks_header(name, recipe, compiler)]
    return missing


def _lacks_header(name: str, recipe: Recipe, compiler: Compiler) -> bool:
    question = _NATIVE / "has_header.c"
    return "lacking" in compiler.run("-E", "-P", *recipe.build.cflags, f"-DHEADER=<{name}>", question).stdout


def _missing_runtimes(recipe: Recipe, compiler: Compiler) -> list[Missing]:
    packages = runtime_packages(compiler)
    missing = []
    with tempfile.TemporaryDirectory() as folder:
        source = _NATIVE / "links.cpp"
        sanitize = ",".join(name for name in recipe.sanitizers if name != "leak")
        if compiler.run(f"-fsanitize={sanitize}", source, "-o", Path(folder, "main"), cxx=True).returncode:
            missing.append(Missing(f"the sanitizer runtimes of {compiler}", packages))
    return missing + missing_symbolizer(compiler)


def _require_runtime_start(recipe: Recipe, compiler: Compiler) -> None:
    """Where addresses stay random, a runtime may fail now and then. Learn that before minutes of building."""
    if host.fix_address_layout():
        return
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "main")
        words = f"-fsanitize={recipe.runtime}", _NATIVE / "links.cpp", "-o", program
        compiler.compile("a test program", *words, cxx=True)
        for _ in range(_STARTS):
            if (done := capture([program], env={"ASAN_OPTIONS": "detect_leaks=0"}, timeout=10)).returncode:
                raise SetupError(
                    f"the {recipe.runtime} sanitizer does not start reliably while personality() is refused",
                    host.LAYOUT_REMEDY,
                    details=done.stderr[:1000],
                )


def missing_symbolizer(compiler: Compiler) -> list[Missing]:
    """gcc's runtime has its own."""
    if compiler.family == "gcc" or compiler.symbolizer:
        return []
    return [Missing("llvm-symbolizer", runtime_packages(compiler))]


def require(missing: list[Missing]) -> None:
    if missing:
        raise SetupError(
            f"this machine lacks {', '.join(item.what for item in missing)}",
            f"Install them: {host.install_command(item.packages for item in missing)}",
        )
