"""Stand-ins for the compilers and for strip. They see each command last, so no build system can undo the flags."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from toolchain.base.files import write_atomic
from toolchain.interpreter import host
from toolchain.interpreter.compilers import find_launcher
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import SettingsFile

_ANNOUNCE = Path(__file__).with_name("announce.c")
# gcc merges these with a following cast, which UBSan then misses. Code that needs them as constants goes without.
_UNMERGED_ROUNDING = " ".join(f"-fno-builtin-{name}" for name in ("ceil", "ceilf", "floor", "floorf"))
_INSTRUMENTING = r"""#!/bin/sh
case " $* " in
    *" -c "*|*" -S "*) step=compile ;;
    *" -E "*|*" -M "*|*" -MM "*) step=preprocess ;;
    *" -print-"*|*" --print-"*|*" -dump"*|" -v "|*"--version "*) exec {real} "$@" ;;
    *) step=link ;;
esac
# A build system's feature test may rely on -Werror; real code must not fail on warnings that our flags bring.
case "$PWD $*" in
    *conftest*|*_configtest*|*meson-private*|*CMakeScratch*|*CMakeTmp*) feature_test=1 ;;
    *) feature_test= ;;
esac
previous=
for word do
    shift
    if [ "$previous" = -Xlinker ]; then
        previous=
        case $word in -s|-S|--strip-*) ;; *) set -- "$@" -Xlinker "$word" ;; esac
        continue
    fi
    previous=$word
    case $word in
        -Xlinker|-s|-g0|-flto|-flto=*|-fno-fat-lto-objects) continue ;;
        -Werror|-Werror=*|-pedantic-errors) [ -n "$feature_test" ] || continue ;;
        -fno-strict-overflow) word=-fwrapv ;;
        -Wl,*-s|-Wl,*-S|-Wl,*-[sS],*|-Wl,*--strip-*)
            word=$(printf '%s,' "$word" | sed -E ':again; s/,(-s|-S|--strip-all|--strip-debug),/,/; t again; s/,$//')
            [ "$word" = -Wl ] && continue ;;
    esac
    set -- "$@" "$word"
done
case $step in
    preprocess) exec {real} "$@" {cflags} ;;
    compile)
        # Standard input cannot be read for a second try.
        case "{if_possible}:$feature_test: $* " in
            :*|*:1:*|*" - "*) ;;
            *) {launcher} {real} "$@" {cflags} {if_possible} && exit ;;
        esac
        exec {launcher} {real} "$@" {cflags} ;;
esac
# The runtime's symbols are in the interpreter, not in the module.
case " $* " in
    *" -shared "*) set -- "$@" -Wl,-z,undefs ;;
    *" -r "*|*" -nostdlib "*|*" -fsyntax-only "*|*" -x"*) ;;
    *) [ -n "$feature_test" ] || set -- "$@" {announce} ;;
esac
exec {real} "$@" {cflags} {ldflags}
"""

_STRIP = """#!/bin/sh
# Keeps the symbols. With -o, the output must still appear.
output= input= previous=
for word do
    if [ "$previous" = -o ]; then output=$word; elif [ -f "$word" ]; then input=$word; fi
    previous=$word
done
[ -z "$output" ] || [ "$output" -ef "$input" ] || cp -- "$input" "$output"
"""


def extension_flags(interpreter: Interpreter, settings: SettingsFile) -> tuple[list[str], list[str]]:
    """The flags that come last when compiling, and those added when linking."""
    recipe, is_gcc = interpreter.recipe, interpreter.compiler.family == "gcc"
    flags = [f"-fsanitize={recipe.runtime}", "-U_FORTIFY_SOURCE"]  # fortified calls bypass the interceptors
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


def write_compilers(folder: Path, interpreter: Interpreter, settings: SettingsFile) -> None:
    """`folder`/instrumenting is for the project; `folder`/plain for dependencies that have no wheel."""
    compiler = interpreter.compiler
    cflags, ldflags = map(shlex.join, extension_flags(interpreter, settings))
    launcher = shlex.join(find_launcher(interpreter.recipe.compiler))
    merges_casts = compiler.family == "gcc" and "undefined" in interpreter.recipe.sanitizers
    if_possible = _UNMERGED_ROUNDING if merges_casts else ""
    announce = folder / "announce.o"
    folder.mkdir(exist_ok=True)
    compiler.compile(_ANNOUNCE.name, "-fPIC", "-c", _ANNOUNCE, "-o", announce)
    for program, names in ((compiler.cc, ("cc", "gcc", "clang")), (compiler.cxx, ("c++", "g++", "clang++"))):
        real = shlex.join([program, *compiler.driver_flags])
        script = _INSTRUMENTING.format(
            real=real,
            launcher=launcher,
            cflags=cflags,
            ldflags=ldflags,
            announce=announce,
            if_possible=if_possible,
        )
        for name in dict.fromkeys([*names, os.path.basename(program)]):
            write_atomic(folder / "instrumenting" / name, script, executable=True)
            write_atomic(
                folder / "plain" / name, f'#!/bin/sh\nexec {real} "$@" -fno-sanitize=all\n', executable=True
            )
    for name in (
        "strip",
        "llvm-strip",
        f"llvm-strip-{compiler.major}",
        f"{host.architecture()}-linux-gnu-strip",
    ):
        write_atomic(folder / "instrumenting" / name, _STRIP, executable=True)
    for kind in ("instrumenting", "plain"):
        (folder / kind / host.COMPILER_MARKER).touch()


def rust_variables(folder: Path, interpreter: Interpreter) -> dict[str, str]:
    target = f"{host.architecture()}-unknown-linux-gnu"
    flags = f"-Zsanitizer={interpreter.recipe.runtime} -Zexternal-clangrt -Cforce-frame-pointers=yes -Cdebuginfo=1"
    if interpreter.recipe.runtime == "thread":
        flags += " -Cunsafe-allow-abi-mismatch=sanitizer"
    return {
        "RUSTC_BOOTSTRAP": "1",
        "RUSTFLAGS": f"{flags} -Copt-level=1 -Cstrip=none",
        # With a target named, cargo leaves build scripts and macros uninstrumented, as they must be.
        "CARGO_BUILD_TARGET": target,
        f"CARGO_TARGET_{target.upper().replace('-', '_')}_LINKER": str(folder / "plain" / "cc"),
        "CARGO_PROFILE_RELEASE_LTO": "off",
        "MATURIN_STRIP": "false",
    }
