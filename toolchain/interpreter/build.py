"""Runs python-build with sanenv's flags, in a scrubbed environment."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from toolchain.base.console import Update
from toolchain.base.files import write_atomic
from toolchain.base.process import run_logged
from toolchain.interpreter import autoconf, host
from toolchain.interpreter.ccache import ccache_environment
from toolchain.interpreter.compilers import Compiler, find_launcher
from toolchain.interpreter.openssl import adapt_ssl_module
from toolchain.interpreter.pyenv import export_python_build
from toolchain.interpreter.sources import unpack_source
from toolchain.recipe.build_flags import compile_flags, configure_options
from toolchain.recipe.model import Recipe
from toolchain.recipe.options import variable_of
from toolchain.recipe.settings import SettingsFile

HOOKS = Path(__file__).with_name("native") / "hooks.c"
_SHELL = Path(__file__).with_name("shell")
_TYPICAL_CHECKS, _TYPICAL_OBJECTS = 780, 320


def build_cpython(
    recipe: Recipe, compiler: Compiler, settings: SettingsFile, work: Path, log: Path, update: Update
) -> Path:
    """Build in `work`, whose path must be plain, and return the prefix there."""
    version = recipe.python.version
    source, prefix = work / "build" / f"Python-{version}", work / "prefix"
    update("sources", None)
    plugin = export_python_build(recipe.pyenv, settings, work / "pyenv")
    unpack_source(recipe, settings, plugin, source, log)
    adapt_ssl_module(source)
    _write_stand_ins(recipe, compiler, work)
    answers = autoconf.saved_answers(recipe, compiler, source)
    autoconf.seed_answers(answers, compiler, source)
    cc, cxx = compiler.names
    env = {
        **host.scrubbed_environment(),
        variable_of(recipe.needs.tool): recipe.needs.options_while_building,
        **ccache_environment(work, settings.ccache_size),
        "CCACHE_BASEDIR": str(work),
        "PATH": f"{work / 'bin'}:{host.clean_path()}",
        "TMPDIR": str(work),
        "CC": cc,
        "CXX": cxx,
        "OPT": "-g1" if recipe.python.debug else "-DNDEBUG",
        "MAKE_OPTS": f"-j{len(os.sched_getaffinity(0))}",
        "PYTHON_BUILD_BUILD_PATH": str(source.parent),
        "PYTHON_BUILD_SKIP_HOMEBREW": "1",
        # python-build reads this to learn that it need not add --enable-shared and an absolute run path.
        "CONFIGURE_OPTS": "--disable-shared",
        "SANENV_PACKAGE": source.name,
        "PYTHON_CONFIGURE": str(work / "bin" / "configure"),
    }
    definition = _write_definition(recipe, plugin, work)
    command: list[str | Path] = ["bash", plugin / "bin" / "python-build", "--keep", definition, prefix]
    try:
        failure, limit = f"CPython {version} did not build", settings.build_timeout
        run_logged(command, log, failure, env=env, cwd=work, on_line=_progress(update), silence_limit=limit)
    except BaseException:
        answers.unlink(missing_ok=True)  # in case they were the cause
        raise
    autoconf.save_answers(answers, source, work)
    return prefix


def _write_definition(recipe: Recipe, plugin: Path, work: Path) -> Path:
    """A definition beside pyenv's own, so that pyenv's patches for this release apply."""
    python = recipe.python
    definition = (work if python.has_own_source else plugin / "share" / "python-build") / python.version
    shutil.copyfile(_SHELL / "definition.sh", definition)
    return definition


def _write_stand_ins(recipe: Recipe, compiler: Compiler, work: Path) -> None:
    """The scripts that go first on the build's PATH, and the variables that they read."""
    hooks = work / "hooks.o"
    compiler.compile(HOOKS.name, "-O1", "-fPIC", "-c", HOOKS, "-o", hooks)
    variables: dict[str, Sequence[str]] = {
        "cc": [compiler.cc, *compiler.driver_flags],
        "cxx": [compiler.cxx, *compiler.driver_flags],
        "launcher": find_launcher(recipe.compiler),
        "configure": configure_options(recipe),
        "configure_cflags": recipe.build.cflags,
        "cflags": [*compile_flags(recipe, compiler.family), f"-fdebug-prefix-map={work / 'build'}=/usr/src"],
        "ldflags": recipe.build.ldflags,
        # Only * is special in these.
        "uninstrumented": [
            re.sub(r"[^\w*/.]", r"\\\g<0>", pattern) for pattern in recipe.build.uninstrumented
        ],
        "hooks": [str(hooks)],
        "shared": ["yes"] if recipe.python.shared else [],
        "lasting_tmpdir": [tempfile.gettempdir()],
    }
    assignments = (f"{name}=({shlex.join(words)})\n" for name, words in variables.items())
    write_atomic(work / "bin" / "variables", "".join(assignments))
    scripts = {
        "configure": "configure",
        "link-python": "link-python",
        **dict.fromkeys(compiler.names, "compiler"),
    }
    for name, script in scripts.items():
        write_atomic(work / "bin" / name, (_SHELL / f"{script}.sh").read_bytes(), executable=True)


def _progress(update: Update) -> Callable[[str], None]:
    checks = objects = 0

    def on_line(line: str) -> None:
        nonlocal checks, objects
        if line.startswith("checking "):
            checks += 1
            update("configure", checks / _TYPICAL_CHECKS)
        elif " -c " in line and re.search(r"-o \S+\.o\b", line):
            objects += 1
            update("compile", objects / _TYPICAL_OBJECTS)
        elif line.startswith("Creating directory"):
            update("install", None)

    return on_line
