"""Finds the compiler that a recipe pins: installed, or fetched into the store."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path

from toolchain.base.errors import SetupError
from toolchain.base.home import store_root
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler as Compiler
from toolchain.interpreter.compiler_model import identify
from toolchain.recipe.model import CompilerPin


def compiler_packages(family: str, major: str = "") -> tuple[str, str]:
    """The compiler with its sanitizer runtimes and symbolizer, for apt and for dnf."""
    suffix = f"-{major}" if major else ""
    if family == "clang":
        return f"clang{suffix} libclang-rt{suffix}-dev llvm{suffix}", "clang compiler-rt llvm"
    return f"gcc{suffix} g++{suffix}", "gcc gcc-c++ libasan libubsan libtsan"


def find_compiler(pin: CompilerPin, *, fetch: bool = False) -> Compiler:
    seen = []
    for compiler in _installed(pin):
        if f"{compiler.version}.".startswith(f"{pin.version}.") or not pin.version:
            return compiler
        seen.append(str(compiler))
    if pin.family != "auto" and (fetch or fetched_folder(pin).is_dir()):
        from toolchain.interpreter.conda import fetched_compiler

        return fetched_compiler(pin, fetched_folder(pin), may_fetch=fetch)
    install = host.install_command([compiler_packages(pin.family, pin.version.partition(".")[0])])
    if pin.family == "auto":
        raise SetupError("no C and C++ compiler was found", f"Install one: {install}")
    found = f" (found {', '.join(dict.fromkeys(seen))})" if seen else ""
    raise SetupError(
        f"the recipe pins {pin.family} {pin.version}, which is not installed{found}",
        f"Install it: {install}\n  Or let sanenv fetch it into the store, without root: --fetch-compiler",
    )


def fetched_folder(pin: CompilerPin) -> Path:
    return store_root() / "compilers" / f"{pin.family}-{pin.version}-{host.architecture()}"


def _installed(pin: CompilerPin) -> Iterator[Compiler]:
    major = pin.version.partition(".")[0]
    for family, cxx_name in (("gcc", "g++"), ("clang", "clang++")):
        if pin.family not in {"auto", family}:
            continue
        for suffix in [f"-{major}", ""] if major else ["", *(f"-{number}" for number in range(30, 9, -1))]:
            cc, cxx = host.which(family + suffix), host.which(cxx_name + suffix)
            if cc and cxx and (compiler := identify(family, cc, cxx)):
                yield compiler


def find_launcher(pin: CompilerPin) -> list[str]:
    """The command that goes before the compiler's, such as ccache."""
    if pin.launcher in {"", "none"}:
        return []
    name, *arguments = ["ccache"] if pin.launcher == "auto" else shlex.split(pin.launcher)
    if path := host.which(name):
        return [path, *arguments]
    if pin.launcher == "auto":
        return []
    raise SetupError(
        f"the recipe's compiler.launcher, {name}, is not installed",
        f"Install it: {host.install_command([(name, name)])}",
    )
