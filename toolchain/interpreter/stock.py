"""The `preload` recipe: the user's own interpreter, with the runtime loaded before it."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path

from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.home import plain_alias
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.build import HOOKS
from toolchain.interpreter.compilers import Compiler
from toolchain.interpreter.model import Plan
from toolchain.recipe.settings import Settings

BLIND_SPOTS = (
    "preload: the interpreter is not instrumented, so bad accesses inside the C API go unseen; "
    "its free lists hide use after free of floats, tuples, lists and dicts; "
    "and a leaked Python object may lack its native function, or name a neighbouring test"
)


def find_stock_python(settings: Settings) -> tuple[Path, str]:
    chosen = settings.values.python
    program = shutil.which(chosen) if chosen else shutil.which("python3") or sys.executable
    if not program:
        raise ConfigError(f"python: '{chosen}' was not found", "Name a CPython 3.10 or later.")
    question = (
        "import sys; print(sys.implementation.name, '%d.%d.%d' % sys.version_info[:3], sys._base_executable)"
    )
    answer = capture([program, "-I", "-c", question], cwd=settings.project).stdout.rstrip("\n").split(" ", 2)
    if len(answer) != 3 or answer[0] != "cpython" or int(answer[1].split(".")[1]) < 10:
        raise ConfigError(f"{program} is not CPython 3.10 or later", "Name one in SANENV_PYTHON.")
    return Path(answer[2]).resolve(), answer[1]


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
