"""Finds the compiler that a recipe pins: installed, or fetched into the store."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.errors import SetupError
from toolchain.base.home import store_root
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler as Compiler
from toolchain.interpreter.compiler_model import identify
from toolchain.recipe.model import CompilerPin

_CXX = {"gcc": "g++", "clang": "clang++"}


def compiler_packages(family: str, major: str = "") -> tuple[str, str]:
    """The compiler with its sanitizer runtimes and symbolizer, for apt and for dnf."""
    suffix = f"-{major}" if major else ""
    if family == "clang":
        return f"clang{suffix} libclang-rt{suffix}-dev llvm{suffix}", "clang compiler-rt llvm"
    return f"gcc{suffix} g++{suffix}", "gcc gcc-c++ libasan libubsan libtsan"


def runtime_packages(compiler: Compiler) -> tuple[str, str]:
    """What completes an installed compiler. Fedora numbers the packages of each clang but its default."""
    apt, dnf = compiler_packages(compiler.family, str(compiler.major))
    default = host.which(compiler.names[0])
    if compiler.family == "clang" and not (default and os.path.samefile(default, compiler.cc)):
        dnf = " ".join(f"{name}{compiler.major}" for name in dnf.split())
    return apt, dnf


def packages_for(pin: CompilerPin) -> tuple[str, str] | None:
    """What to install for this pin; None if the distribution has nothing that would meet it."""
    if pin.family == "auto":
        return compiler_packages("gcc")
    if host.uses_dnf():  # it has one gcc, so another is no remedy for the wrong one
        return None if host.which(_CXX[pin.family]) else compiler_packages(pin.family)
    names = capture(["apt-cache", "pkgnames", f"{pin.family}-"]).stdout if shutil.which("apt-cache") else ""
    offered = sorted(map(int, re.findall(rf"(?m)^{pin.family}-(\d+)$", names))) or [int(pin.major)]
    fitting = [str(major) for major in offered if str(major) == pin.major or pin.accepts(str(major))]
    absent = [major for major in fitting if not host.which(f"{_CXX[pin.family]}-{major}")]
    return compiler_packages(pin.family, absent[0]) if absent else None


def find_compiler(pin: CompilerPin, *, fetch: bool = False) -> Compiler:
    seen = []
    for compiler in _installed(pin):
        if pin.accepts(compiler.version):
            return compiler
        seen.append(str(compiler))
    if pin.family != "auto" and (fetch or fetched_folder(pin).is_dir()):
        from toolchain.interpreter.conda import fetched_compiler

        return fetched_compiler(replace(pin, version=pin.preferred), fetched_folder(pin), may_fetch=fetch)
    packages = packages_for(pin)
    install = host.install_command([packages]) if packages else ""
    if pin.family == "auto":
        raise SetupError("no C and C++ compiler was found", f"Install one: {install}")
    found = f" (found {', '.join(dict.fromkeys(seen))})" if seen else ""
    first = f"Install it: {install}" if install else "This system's packages do not have it. Pin another."
    raise SetupError(
        f"the recipe pins {pin.family} {pin.version}, which is not installed{found}",
        f"{first}\n  Or let sanenv fetch it into the store, without root: --fetch-compiler",
    )


def fetched_folder(pin: CompilerPin) -> Path:
    return store_root() / "compilers" / f"{pin.family}-{pin.preferred}-{host.architecture()}"


def _installed(pin: CompilerPin) -> Iterator[Compiler]:
    """The pin's own version first, then the machine's default, then the newest."""
    numbered = [f"-{number}" for number in range(30, 9, -1)] if pin.is_floor or not pin.version else []
    suffixes = dict.fromkeys([f"-{pin.major}" if pin.version else "", "", *numbered])
    for family, cxx_name in _CXX.items():
        for suffix in suffixes if pin.family in {"auto", family} else ():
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
