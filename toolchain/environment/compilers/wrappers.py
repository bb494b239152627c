"""Wrappers round the compilers and strip. They see each command last, so no build system can undo the flags."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from toolchain.base.files import file_sha256, fingerprint, write_atomic
from toolchain.environment.model import Workspace
from toolchain.interpreter import host
from toolchain.interpreter.compilers import find_launcher
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import SettingsFile

_ANNOUNCE = Path(__file__).with_name("announce.c")
_UNNOTICED = Path(__file__).with_name("unnoticed.c")
_RUST_LOCKS = Path(__file__).with_name("rust_locks.c")
_SCRIPTS = Path(__file__).with_name("shell")
# gcc merges these with a following cast, which UBSan then misses. Code that needs them as constants goes without.
_UNMERGED_ROUNDING = [f"-fno-builtin-{name}" for name in ("ceil", "ceilf", "floor", "floorf")]
_NO_STACK_CHECKS = {
    "gcc": ["--param=asan-stack=0"],
    "clang": ["-mllvm", "-asan-stack=0", "-Qunused-arguments"],
}


def can_fill_locals(interpreter: Interpreter) -> bool:
    return interpreter.compiler.family == "clang" or interpreter.compiler.major >= 12


def extension_flags(workspace: Workspace) -> dict[str, Sequence[str]]:
    """All that the wrappers add to a command, by the names that shell/compiler.sh uses."""
    interpreter, settings = workspace.interpreter, workspace.settings.values
    family, sanitizers = interpreter.compiler.family, interpreter.recipe.sanitizers
    cflags, ldflags = _sanitizing_flags(interpreter, settings)
    fills = settings.fill_locals and can_fill_locals(interpreter)
    runtimes = [f"-l{interpreter.recipe.runtime[0]}san", *(["-lubsan"] if "undefined" in sanitizers else [])]
    return {
        "cflags": cflags,
        "ldflags": ldflags,
        "check_cflags": workspace.check_flags.compile,
        "check_ldflags": workspace.check_flags.link,
        "assertions": ["-UNDEBUG"] if settings.assertions else [],
        "fill_locals": ["-ftrivial-auto-var-init=pattern"] if fills else [],
        "rounding": _UNMERGED_ROUNDING if family == "gcc" and "undefined" in sanitizers else [],
        # Cython's long functions take half the time to compile, and gain little from optimisation.
        "cython_flags": ["-Og"] if family == "gcc" and _optimisation(cflags) == ["-O1"] else [],
        "no_stack_checks": _NO_STACK_CHECKS[family] if interpreter.recipe.runtime == "address" else [],
        # Named so that what was linked without it is built again.
        **({"rust_locks": [file_sha256(_RUST_LOCKS)]} if interpreter.recipe.runtime == "thread" else {}),
        "light_files": settings.light_files,
        "light_flags": ["-fno-sanitize=undefined,float-cast-overflow", "-g1", "-Og"],
        "runtimes": ["-Wl,--push-state,--no-as-needed", *runtimes, "-Wl,--pop-state"]
        if family == "gcc"
        else [],
    }


def flags_key(workspace: Workspace) -> str:
    """Changes with anything that the wrappers do to a command."""
    scripts = [file_sha256(path) for path in sorted(_SCRIPTS.glob("*.sh"))]
    return fingerprint(extension_flags(workspace), workspace.check_flags.rust, scripts)


def _optimisation(cflags: Sequence[str]) -> list[str]:
    return [flag for flag in cflags if flag.startswith("-O")]


def _sanitizing_flags(interpreter: Interpreter, settings: SettingsFile) -> tuple[list[str], list[str]]:
    recipe, is_gcc = interpreter.recipe, interpreter.compiler.family == "gcc"
    flags = [f"-fsanitize={recipe.runtime}", "-U_FORTIFY_SOURCE"]  # fortified calls bypass the interceptors
    if is_gcc:  # a third of the time goes on following variables through optimised code
        flags.append("-fno-var-tracking-assignments")
    if recipe.runtime == "address":
        flags.append("-D_GLIBCXX_SANITIZE_VECTOR")
    if "undefined" in recipe.sanitizers:
        # `function` objects to the casts in every method table, `vptr` to hidden visibility;
        # `object-size` repeats what ASan says.
        off = "vptr,object-size" if is_gcc else "vptr,object-size,function"
        flags += ["-fsanitize=undefined,float-cast-overflow", f"-fno-sanitize={off}"]
    return (
        [*flags, *recipe.extensions.cflags, *settings.cflags],
        [*recipe.extensions.ldflags, *settings.ldflags],
    )


def write_compilers(folder: Path, workspace: Workspace) -> None:
    """`folder`/instrumenting is for the project; `folder`/plain for dependencies that have no wheel."""
    interpreter = workspace.interpreter
    compiler, announce = interpreter.compiler, folder / "announce.o"
    folder.mkdir(exist_ok=True)
    compiler.compile(_ANNOUNCE.name, "-fPIC", "-c", _ANNOUNCE, "-o", announce)
    lists = extension_flags(workspace)
    lists |= {"launcher": find_launcher(interpreter.recipe.compiler), "announce": [str(announce)]}
    lists["hider"] = [str(_hider(folder, interpreter))]
    for program, names in ((compiler.cc, ("cc", "gcc", "clang")), (compiler.cxx, ("c++", "g++", "clang++"))):
        real = [program, *compiler.driver_flags]
        for name in dict.fromkeys([*names, os.path.basename(program)]):
            _write_script(folder / "instrumenting" / name, "compiler.sh", real=real, **lists)
            _write_script(folder / "plain" / name, "plain.sh", real=real)
    for name in (
        "strip",
        "llvm-strip",
        f"llvm-strip-{compiler.major}",
        f"{host.architecture()}-linux-gnu-strip",
    ):
        _write_script(folder / "instrumenting" / name, "strip.sh")
    _write_script(
        folder / "rust-linker",
        "rust_linker.sh",
        linker=[str(folder / "instrumenting" / "cc")],
        plain=[compiler.cc, *compiler.driver_flags],
        locks=[str(_RUST_LOCKS)],
    )
    asserts = ["-Cdebug-assertions=on"] if workspace.settings.values.assertions else []
    _write_script(
        folder / "rustc-wrapper", "rustc.sh", rustflags=_rust_flags(folder, workspace), assertions=asserts
    )
    if cargo := host.which("cargo"):
        _write_script(folder / "instrumenting" / "cargo", "cargo.sh", real=[cargo], target=[_rust_target()])
    for kind in ("instrumenting", "plain"):
        (folder / kind / host.COMPILER_MARKER).touch()


def _hider(folder: Path, interpreter: Interpreter) -> Path:
    library = folder / f"unnoticed-{file_sha256(_UNNOTICED)[:8]}.so"
    if not library.exists():
        partial = library.with_suffix(".partial")
        interpreter.compiler.compile(_UNNOTICED.name, "-fPIC", "-shared", _UNNOTICED, "-o", partial, "-ldl")
        partial.replace(library)
    return library


def _write_script(path: Path, script: str, **lists: Sequence[str]) -> None:
    head = [f"#!{host.which('bash') or '/bin/bash'}"]
    head += [f"{name}=({shlex.join(words)})" for name, words in lists.items()]
    write_atomic(path, "\n".join([*head, (_SCRIPTS / script).read_text()]), executable=True)


def _rust_flags(folder: Path, workspace: Workspace) -> list[str]:
    runtime = workspace.interpreter.recipe.runtime
    linker = folder / "rust-linker" if runtime == "thread" else folder / "instrumenting" / "cc"
    return [
        *(f"-Zsanitizer={runtime}", "-Zexternal-clangrt", f"-Clinker={linker}"),
        *(
            "-Cforce-frame-pointers=yes",
            "-Cdebuginfo=1",
            "-Copt-level=1",
            "-Cstrip=none",
            "-Csplit-debuginfo=off",
        ),
        *(["-Cunsafe-allow-abi-mismatch=sanitizer"] if runtime == "thread" else []),
        *workspace.check_flags.rust,
    ]


def _rust_target() -> str:
    return f"{host.architecture()}-unknown-linux-gnu"


def rust_variables(folder: Path) -> dict[str, str]:
    target = _rust_target()
    return {
        "RUSTC_BOOTSTRAP": "1",
        "RUSTC_WRAPPER": str(folder / "rustc-wrapper"),
        # Only with a target named does cargo tell the project's code from build scripts and macros.
        "CARGO_BUILD_TARGET": target,
        f"CARGO_TARGET_{target.upper().replace('-', '_')}_LINKER": str(folder / "plain" / "cc"),
        "MATURIN_STRIP": "false",
    }
