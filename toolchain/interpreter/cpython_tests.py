"""CPython's own `test` package and its C helpers, for suites that borrow from them.

They would slow every build, so they are made from the pinned source when a project first names them.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from toolchain.base.console import step, warn
from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree, write_atomic
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive
from toolchain.interpreter.model import Interpreter
from toolchain.interpreter.pyenv import export_python_build
from toolchain.interpreter.sources import unpack_source
from toolchain.recipe.settings import SettingsFile

_PACKAGE = "test"
_C_MODULE = re.compile(rb"_test(?:(?:internal|limited)?capi|buffer)\b")
_SUBMODULES = rb"(?:support|\w+_tests|pickletester|test_\w+)\b"
_FROM_PACKAGE = re.compile(
    rb"""(?:import|from|\(\s*["']) *test\.%b|from test import (?:\(\s*)?(?:\w+,\s*)*%b"""
    % (_SUBMODULES, _SUBMODULES)
)
_USED_BY_PACKAGE = {"_testcapi", "_testinternalcapi"}
_IN_VENV = "cpython-tests"


def add_cpython_tests(
    interpreter: Interpreter, settings: SettingsFile, files: Iterable[Path], site_packages: Path
) -> None:
    """Make what these files of a project name importable in its venv. If that fails, the tests will show it."""
    if interpreter.recipe.has_test_modules:
        return
    folder = site_packages.parent / _IN_VENV
    if not (wanted := [part for part in sorted(parts_named_in(files)) if not (folder / part).exists()]):
        return
    kept = store_root() / "sources" / f"cpython-tests-{interpreter.plan.key}"
    with exclusive(lock_path(kept.name), "CPython's test helpers"):
        try:
            _make([part for part in wanted if not (kept / part).exists()], kept, interpreter, settings)
        except SetupError as error:
            warn(f"tests that import CPython's test helpers may fail: {error.message}. {error.remedy}")
        for part in wanted:
            if (kept / part).exists():  # copied, so that pruning the store's sources cannot break the venv
                remove_tree(partial := folder / ".partial")
                shutil.copytree(kept / part, partial)
                partial.rename(folder / part)
    parts = sorted(folder.glob("[!.]*"))
    write_atomic(
        site_packages / "cpython-tests.pth", "".join(f"../{_IN_VENV}/{part.name}\n" for part in parts)
    )


def parts_named_in(files: Iterable[Path]) -> set[str]:
    parts: set[str] = set()
    for file in files:
        with suppress(OSError):
            code = file.read_bytes() if file.suffix in (".py", ".pyx") else b""
            parts.update(name.decode() for name in _C_MODULE.findall(code))
            if (b"test." in code or b"from test " in code) and _FROM_PACKAGE.search(code):
                parts |= {_PACKAGE, *_USED_BY_PACKAGE}
    return parts


def _make(parts: list[str], kept: Path, interpreter: Interpreter, settings: SettingsFile) -> None:
    """Each part becomes a folder for sys.path; an empty one if this version has no such module."""
    if not parts:
        return
    kept.mkdir(parents=True, exist_ok=True)
    with step(f"adding CPython's {', '.join(parts)}"), tempfile.TemporaryDirectory(dir=kept) as name:
        work, recipe = Path(name), interpreter.recipe
        plugin = export_python_build(recipe.pyenv, settings, work / "pyenv")
        log = store_root() / "logs" / f"{kept.name}.log"
        unpack_source(recipe, settings, plugin, work / "source", log, whole=True)
        for part in sorted(parts, key=lambda part: part != _PACKAGE):  # the one that cannot fail first
            (made := work / part).mkdir()
            if part == _PACKAGE:
                (work / "source" / "Lib" / part).rename(made / part)
            else:
                _compile(part, work / "source" / "Modules", made, interpreter)
            made.rename(kept / part)


def _compile(module: str, modules: Path, folder: Path, interpreter: Interpreter) -> None:
    files = [*modules.glob(f"{module}.c"), *modules.glob(f"{module}module.c"), *modules.glob(f"{module}/*.c")]
    compiler, include = interpreter.compiler, interpreter.include
    flags = ["-fPIC", "-g1", "-w", f"-fsanitize={interpreter.recipe.runtime}"]
    flags += [
        f"-I{path}" for path in (include, include / "internal", include / "internal" / "mimalloc", modules)
    ]

    def compile_one(file: Path) -> Path:
        compiler.compile(file.name, *flags, "-c", file, "-o", file.with_suffix(".o"))
        return file.with_suffix(".o")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        if objects := list(pool.map(compile_one, files)):
            compiler.compile(module, "-shared", *objects, "-o", folder / f"{module}.so")
