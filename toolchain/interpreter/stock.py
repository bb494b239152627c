"""The `preload` recipe: the user's own interpreter, with the runtime loaded before it."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.home import plain_alias
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.build import HOOKS
from toolchain.interpreter.compilers import Compiler
from toolchain.interpreter.model import Plan
from toolchain.interpreter.pyenv import pyenv_roots
from toolchain.recipe.settings import Settings
from toolchain.recipe.versions import Wanted, wanted_version


def find_stock_python(settings: Settings) -> Stock:
    chosen = settings.values.python
    if wanted := wanted_version(chosen):
        for program in _candidates(wanted):
            found = _identify(program, settings.project)
            if found and found.fits(wanted):
                return found
        raise ConfigError(
            f"{settings.python_origin}: no CPython {chosen} was found on PATH or in pyenv",
            "Install it, or give its path instead.",
        )
    named = shutil.which(chosen) if chosen else shutil.which("python3") or sys.executable
    if not named:
        raise ConfigError(f"python: '{chosen}' was not found", "Name a CPython 3.10 or later.")
    if not (found := _identify(named, settings.project)):
        raise ConfigError(f"{named} is not CPython 3.10 or later", "Name one with --python.")
    return found


class Stock(NamedTuple):
    path: Path
    version: str
    free_threaded: bool

    def fits(self, wanted: Wanted) -> bool:
        is_release = f"{self.version}.".startswith(f"{wanted.release or wanted.series}.")
        return is_release and self.free_threaded == wanted.free_threaded


def _candidates(wanted: Wanted) -> Iterator[str | Path]:
    name = f"python{wanted.series}{'t' * wanted.free_threaded}"
    for folder in os.get_exec_path():
        if program := shutil.which(name, path=folder):
            yield program
    for root in pyenv_roots():  # its shims answer only for the versions that are switched on
        yield from sorted(root.glob(f"versions/*/bin/{name}"))


def _identify(program: str | Path, folder: Path) -> Stock | None:
    question = "import sys; print(sys.implementation.name, *sys.version_info[:3], sys.abiflags, sys._base_executable)"
    answer = capture([program, "-I", "-c", question], cwd=folder).stdout.rstrip("\n")
    found = re.fullmatch(r"cpython 3 (\d\d+) (\d+) (\w*) (.+)", answer)
    return Stock(Path(found[4]).resolve(), f"3.{found[1]}.{found[2]}", "t" in found[3]) if found else None


def prepare_stock(plan: Plan, folder: Path) -> None:
    """Fill a store entry: the hooks as a library, and links to the interpreter and its headers."""
    assert plan.stock_python is not None
    question = "import sysconfig; print(sysconfig.get_path('include'))"
    include = Path(capture([plan.stock_python, "-I", "-c", question]).stdout.strip())
    if not (include / "Python.h").is_file():
        install = host.install_command([("python3-dev", "python3-devel")])
        raise SetupError(f"{plan.stock_python} has no headers in {include}", f"Install them: {install}")
    series = ".".join(plan.version.split(".")[:2])
    for link, target in (
        (folder / "bin" / "python3", plan.stock_python),
        (folder / "include" / f"python{series}", include),
    ):
        link.parent.mkdir(parents=True)
        link.symlink_to(target)
    plan.compiler.compile(HOOKS.name, "-O1", "-fPIC", "-shared", HOOKS, "-o", folder / "hooks.so")
    (folder / "preload").write_text("\n".join(_runtime_libraries(plan.compiler, plan.recipe.needs.tool)))


def preloaded_libraries(folder: Path) -> tuple[str, ...]:
    # The hooks come first, or the runtime's own empty ones would win.
    return str(plain_alias(folder) / "hooks.so"), *(folder / "preload").read_text().splitlines()


def _runtime_libraries(compiler: Compiler, tool: str) -> list[str]:
    names = [f"lib{tool}.so"]
    if compiler.family == "clang":
        names = [f"libclang_rt.{tool}-{host.architecture()}.so", f"libclang_rt.{tool}.so"]
    for name in names:
        path = Path(compiler.run(f"-print-file-name={name}").stdout.strip())
        if path.is_absolute():
            return [str(path.resolve()), "libstdc++.so.6"]
    raise SetupError(f"{compiler} has no shared {tool} runtime to preload", "Use the asan recipe instead.")
