"""Names what a build would lack before it starts."""

from __future__ import annotations

import tempfile
from pathlib import Path

import msgspec

from toolchain.base.errors import SetupError
from toolchain.interpreter import host
from toolchain.interpreter.compilers import Compiler, runtime_packages
from toolchain.recipe.model import Recipe

_NATIVE = Path(__file__).with_name("native")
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


def missing_for_build(recipe: Recipe, compiler: Compiler) -> list[Missing]:
    missing = [Missing(name, packages) for name, packages in _PROGRAMS.items() if not host.which(name)]
    headers = _HEADERS | (_HEADERS_FROM_3_14 if recipe.python.series >= (3, 14) else {})
    missing += [Missing(name, headers[name]) for name in headers if _lacks_header(name, recipe, compiler)]
    return missing + missing_for_sanitizers(recipe, compiler)


def _lacks_header(name: str, recipe: Recipe, compiler: Compiler) -> bool:
    question = _NATIVE / "has_header.c"
    return "lacking" in compiler.run("-E", "-P", *recipe.build.cflags, f"-DHEADER=<{name}>", question).stdout


def missing_for_sanitizers(recipe: Recipe, compiler: Compiler) -> list[Missing]:
    packages = runtime_packages(compiler)
    missing = []
    with tempfile.TemporaryDirectory() as folder:
        source = _NATIVE / "links.cpp"
        sanitize = ",".join(name for name in recipe.sanitizers if name != "leak")
        if compiler.run(f"-fsanitize={sanitize}", source, "-o", Path(folder, "main"), cxx=True).returncode:
            missing.append(Missing(f"the sanitizer runtimes of {compiler}", packages))
    return missing + missing_symbolizer(compiler)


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
