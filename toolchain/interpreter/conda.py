"""Fetches a pinned compiler from conda-forge into the store."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path

from toolchain.base.console import step
from toolchain.base.errors import SetupError
from toolchain.base.files import remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias
from toolchain.base.locks import exclusive
from toolchain.base.process import capture
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler, identify
from toolchain.recipe.model import CompilerPin

_FINISHED = "sanenv-packages.txt"


def fetched_compiler(pin: CompilerPin, folder: Path, *, may_fetch: bool) -> Compiler:
    if compiler := _from_folder(pin, folder):
        return compiler
    if not may_fetch:
        raise SetupError(
            f"the fetched compiler in {folder} is incomplete", "Fetch it again: --fetch-compiler"
        )
    with exclusive(lock_path(folder.name), f"fetching {pin.family} {pin.version}"):
        if not _from_folder(pin, folder):
            # Conda packages hold their prefix, so they go straight to it; the marker file comes last.
            remove_tree(folder)
            with step(f"fetching {pin.family} {pin.version} from conda-forge"):
                write_atomic(folder / _FINISHED, "\n".join(_install(pin, folder)) + "\n")
    if compiler := _from_folder(pin, folder):
        return compiler
    raise SetupError(f"the compiler fetched into {folder} does not run", "Install it from your distribution.")


def _from_folder(pin: CompilerPin, folder: Path) -> Compiler | None:
    if not (folder / _FINISHED).is_file():
        return None
    folder = plain_alias(folder)
    if pin.family == "clang":
        cc, cxx = folder / "bin" / "clang", folder / "bin" / "clang++"
        flags = ["--sysroot=/", "-Qunused-arguments", *_system_gcc_for_clang()]
    else:
        triple = f"{host.architecture()}-conda-linux-gnu"
        cc, cxx = folder / "bin" / f"{triple}-gcc", folder / "bin" / f"{triple}-g++"
        flags = ["--sysroot=/", *_system_folders_for_gcc(), f"-Wl,-rpath,{folder / 'lib'}"]
    return identify(pin.family, str(cc), str(cxx), flags) if cc.exists() and cxx.exists() else None


def _system_gcc_for_clang() -> list[str]:
    """Take libstdc++ and the start files from the system, as the wheels that share the process do."""
    gcc = host.which("g++")
    if not gcc:
        return []
    folder = Path(capture([gcc, "-print-libgcc-file-name"]).stdout.strip()).parent
    return [f"--gcc-install-dir={folder}"]


def _system_folders_for_gcc() -> list[str]:
    """Debian's per-architecture folders, which a gcc built elsewhere does not know."""
    multiarch = f"{host.architecture()}-linux-gnu"
    libraries = f"/usr/lib/{multiarch}"
    if not os.path.isdir(libraries):
        return []
    return [f"-idirafter/usr/include/{multiarch}", f"-B{libraries}", f"-Wl,-rpath-link,{libraries}"]


def _install(pin: CompilerPin, folder: Path) -> list[str]:
    try:
        import rattler
    except ImportError as error:
        raise SetupError(
            "fetching a compiler needs py-rattler",
            "Install sanenv with its extra: pip install '.[compilers]'",
        ) from error
    platform = "linux-aarch64" if host.architecture() == "aarch64" else "linux-64"
    if pin.family == "clang":
        names = ["clang", "clangxx", "compiler-rt", "llvm-tools"]
    else:
        names = [f"gcc_impl_{platform}", f"gxx_impl_{platform}"]
    cache = folder.with_name(f"{folder.name}.downloads")

    async def solve_and_install() -> list[str]:
        records = await rattler.solve(
            [os.environ.get("SANENV_CONDA_CHANNEL", "conda-forge")],
            [f"{name}={pin.version}" for name in names],
            gateway=rattler.Gateway(cache_dir=cache),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, target_prefix=folder, cache_dir=cache, show_progress=False)
        return sorted(f"{record.file_name} {(record.sha256 or b'').hex()}" for record in records)

    try:
        return asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class
        remove_tree(folder)
        raise SetupError(
            f"could not fetch {pin.family} {pin.version} from conda-forge",
            "Check that this version exists there, or name a mirror in SANENV_CONDA_CHANNEL.",
            details=str(error)[:2000],
        ) from error
    finally:
        remove_tree(cache)
