"""Puts the probe into a venv."""

from __future__ import annotations

import marshal
import os
import shutil
from functools import cache
from pathlib import Path

from toolchain.base.files import file_sha256, fingerprint, remove_tree, write_atomic
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive
from toolchain.environment.model import Built, Workspace
from toolchain.interpreter.model import Interpreter
from toolchain.probe.protocol import PLUGIN

PACKAGE = "_sanenv_probe"
_ROOT = Path(__file__).resolve().parents[2]
_NATIVE = "probe/_native.so"


def _files(*endings: str) -> list[Path]:
    folders = _ROOT / "probe", *_ROOT.glob("checks/*/inside")
    return sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in endings)


@cache
def probe_version() -> str:
    return fingerprint([file_sha256(path) for path in _files(".py", ".c", ".h")])


def install_probe(site_packages: Path, workspace: Workspace, built: Built | None = None) -> None:
    built = built or Built()
    package, info = site_packages / PACKAGE, site_packages / "sanenv_probe-1.dist-info"
    remove_tree(package)
    for source in _files(".py"):  # at the same places, so that relative imports hold on both sides
        target = package / source.relative_to(_ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
    for folder in (package, package / "checks", *package.glob("checks/*")):
        (folder / "__init__.py").touch()
    shutil.copy(_native_half(workspace.interpreter), package / _NATIVE)
    in_copy = built.in_place or workspace.settings.values.editable
    settings = {
        "preload": list(workspace.interpreter.preload),
        "names": list(built.names),
        "project": str(workspace.root),
        "built": [str((workspace.folder if in_copy else workspace.venv).resolve())],
    }
    write_atomic(package / "probe/venv.marshal", marshal.dumps(settings, 2))
    # The name sorts first, so that the probe runs before any other package's start-up code.
    write_atomic(
        site_packages / "00-sanenv.pth", f"import {PACKAGE}.probe.boot; {PACKAGE}.probe.boot.start()\n"
    )
    write_atomic(info / "METADATA", "Metadata-Version: 2.1\nName: sanenv-probe\nVersion: 1\n")
    write_atomic(info / "entry_points.txt", f"[pytest11]\n{PLUGIN} = {PACKAGE}.probe.pytest.plugin\n")
    # The .py files are left out, or pytest would try to rewrite the asserts of modules that are already imported.
    write_atomic(info / "RECORD", f"00-sanenv.pth,,\n{info.name}/entry_points.txt,,\n")


def is_intact(site_packages: Path) -> bool:
    names = [*(str(path.relative_to(_ROOT)) for path in _files(".py")), _NATIVE, "probe/venv.marshal"]
    return all((site_packages / PACKAGE / name).is_file() for name in names)


def compile_probe(interpreter: Interpreter, library: Path, *more_flags: str) -> None:
    """A file is compiled again only if it, or any header, has changed."""
    flags = (
        "-O2",
        "-fno-strict-aliasing",
        "-g1",
        "-DNDEBUG",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-omit-frame-pointer",
    )
    folders = f"-I{interpreter.include}", f"-I{_ROOT / 'probe' / 'native'}"
    shared = interpreter.plan.key, flags, more_flags, [file_sha256(path) for path in _files(".h")]
    objects = {
        path: store_root() / "probes" / f"{fingerprint(shared, file_sha256(path))}.o" for path in _files(".c")
    }
    for source, compiled in objects.items():
        if not compiled.exists():
            compiled.parent.mkdir(parents=True, exist_ok=True)
            partial = compiled.with_suffix(f".{os.getpid()}.partial")
            interpreter.compiler.compile(
                "the probe", *flags, *more_flags, *folders, "-c", source, "-o", partial
            )
            partial.replace(compiled)
    interpreter.compiler.compile("the probe", "-shared", *objects.values(), "-o", library, "-ldl")


def _native_half(interpreter: Interpreter) -> Path:
    version = fingerprint([file_sha256(path) for path in _files(".c", ".h")])
    library = store_root() / "probes" / f"{interpreter.plan.key}-{version}.so"
    with exclusive(lock_path(library.name), "compiling the probe"):
        if not library.is_file() or not library.stat().st_size:
            library.parent.mkdir(parents=True, exist_ok=True)
            compile_probe(interpreter, partial := library.with_suffix(".partial"))
            partial.replace(library)
    return library
