"""Shortens configure, which uses one core: answers come from an earlier run, or from one big link."""

from __future__ import annotations

import os
import re
from pathlib import Path

from toolchain.base.files import file_sha256, fingerprint, write_atomic
from toolchain.base.home import store_root
from toolchain.interpreter.compilers import Compiler
from toolchain.recipe.model import Recipe

# Installing or removing a package changes one of these, and with it the answers.
_SYSTEM_STATE = (
    "/var/lib/dpkg/status",
    "/var/lib/rpm",
    "/usr/include",
    "/usr/local/include",
    "/usr/local/lib",
)
_USES_FUNCTIONS = Path(__file__).with_name("native") / "libc_functions.c"
_CANNOT_CHANGE_ANSWERS = re.compile(r"-O|-g|-W(?!l,-(L|rpath))|-f(no-)?(omit|optimize|inline)")


def saved_answers(recipe: Recipe, compiler: Compiler, source: Path) -> Path:
    flags = [
        flag for flag in recipe.build.cflags + recipe.build.ldflags if not _CANNOT_CHANGE_ANSWERS.match(flag)
    ]
    options = [option for option in recipe.build.configure if "=" in option or "system" in option]
    state = [os.stat(path).st_mtime for path in _SYSTEM_STATE if os.path.exists(path)]
    key = fingerprint(file_sha256(source / "configure"), compiler.banner, flags, options, state)
    return store_root() / "configure" / key


def seed_answers(saved: Path, compiler: Compiler, source: Path) -> None:
    if saved.is_file() and (text := saved.read_text(errors="replace")).endswith(_seal(saved)):
        answers = text
    else:
        answers = "".join(f"ac_cv_func_{name}=yes\n" for name in _functions_in_libc(compiler, source))
    (source / "config.cache").write_text(answers)


def save_answers(saved: Path, source: Path, work: Path) -> None:
    lines = (source / "config.cache").read_text().splitlines(keepends=True)
    reusable = [line for line in lines if "_cv_env_" not in line and str(work) not in line]
    write_atomic(saved, "".join(reusable) + _seal(saved))


def _seal(saved: Path) -> str:
    return f"# end of {saved.name}\n"


def _functions_in_libc(compiler: Compiler, source: Path) -> list[str]:
    """Those of configure's AC_CHECK_FUNC names that link. It still asks about the others itself."""
    script = (source / "configure").read_text(errors="replace").replace("\\\n", " ")
    listed = re.findall(r'ac_fn_c_check_func "\$LINENO" "(\w+)"', script)
    looped = " ".join(re.findall(r"^\s*for ac_func in ([\w ]+)$", script, re.MULTILINE)).split()
    # glibc defines __stub_NAME for a function that links, and only ever fails.
    macros = compiler.run("-E", "-dM", "-include", "limits.h", "-xc", os.devnull).stdout
    names = sorted({*listed, *looped} - set(re.findall(r"__stub_(?:__)?(\w+)", macros)))
    folder = source.parent
    for _ in range(2):
        (folder / "functions.h").write_text("".join(f"USE({name})\n" for name in names))
        linked = compiler.run(
            "-w", "-fno-builtin", f"-I{folder}", _USES_FUNCTIONS, "-o", folder / "functions"
        )
        if linked.returncode == 0:
            return names
        absent = set(re.findall(r"undefined reference to [`'](\w+)", linked.stderr))
        names = [name for name in names if name not in absent]
    return []
