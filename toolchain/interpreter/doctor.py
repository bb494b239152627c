"""Can this machine build an instrumented interpreter, and detect faults with it?"""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from toolchain.base.errors import SanenvError, SetupError
from toolchain.base.home import store_root
from toolchain.base.process import capture
from toolchain.interpreter import host, preflight, store
from toolchain.interpreter.model import Plan
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.pyenv import definition_checksums, export_python_build
from toolchain.interpreter.selftest import explain_failure, self_test
from toolchain.interpreter.sources import fetch_tarball
from toolchain.recipe.settings import Settings

_NEEDED_BYTES = 1 << 30


class Check(msgspec.Struct, frozen=True):
    name: str
    passed: bool
    detail: str
    remedy: str = ""


def examine(settings: Settings) -> Iterator[Check]:
    recipe = settings.load_recipe()
    yield _check("system", _system)
    yield (stored := _check("store", _store))
    try:
        plan = plan_interpreter(recipe, settings)
    except SetupError as error:
        yield Check("compiler", False, error.message, error.remedy)
        return
    yield Check("compiler", True, f"{plan.compiler}, {plan.compiler.cc}")
    ready = store.damage(store.prefix_of(plan.key)) is None
    yield _check("packages", lambda: _packages(plan))
    host.fix_address_layout()
    if ready:
        yield _check("interpreter", lambda: _stored_interpreter(plan))
    elif "leak" in recipe.needs.planted_faults:
        yield _check("detection", lambda: _detection(plan))
    if not ready and not plan.stock_python and stored.passed:
        yield _check("sources", lambda: _sources(plan, settings))
    if not host.which("ccache"):
        yield Check(
            "ccache", True, "absent, so rebuilds are slower", host.install_command([("ccache", "ccache")])
        )


def _check(name: str, examine_one: Callable[[], str]) -> Check:
    try:
        return Check(name, True, examine_one())
    except SanenvError as error:
        return Check(name, False, error.message, error.remedy)


def _system() -> str:
    if sys.platform != "linux" or host.architecture() not in {"x86_64", "aarch64"}:
        raise SetupError(
            "sanenv builds on Linux, x86-64 and aarch64", "Use a container; `sanenv report` works anywhere."
        )
    return f"Linux {host.architecture()}, {host.libc()}, {len(os.sched_getaffinity(0))} cores"


def _store() -> str:
    nearest = next(path for path in (store_root(), *store_root().parents) if os.path.exists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise SetupError(f"{nearest} is not a writable folder", "export SANENV_HOME=/a/writable/folder")
    free = shutil.disk_usage(nearest).free
    if free < _NEEDED_BYTES:
        raise SetupError(f"only {free >> 20} MB are free at {nearest}", "sanenv cache prune --all")
    return f"{store_root()}, {free >> 30} GB free"


def _packages(plan: Plan) -> str:
    preflight.require_machine(plan.recipe, plan.compiler)
    return "build tools, headers and sanitizer runtimes are installed"


def _stored_interpreter(plan: Plan) -> str:
    self_test(store.interpreter_in(store.prefix_of(plan.key), plan))
    return f"CPython {plan.version} is in the store, and passes its self-test"


def _detection(plan: Plan) -> str:
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("native") / "faulty.c", Path(folder, "faulty")
        plan.compiler.compile("a test program", "-g", "-fsanitize=address", source, "-o", program)
        env = host.scrubbed_environment()
        if plan.compiler.symbolizer:
            env["ASAN_SYMBOLIZER_PATH"] = plan.compiler.symbolizer
        for words, fault in (([], "leak"), (["overflow"], "overflow")):
            output = capture([program, *words], env=env).stderr
            if not re.search(rf"{fault}.* main [^\n]*faulty\.c:\d", output, re.DOTALL):
                raise SetupError(f"a planted {fault} was not reported with its line", explain_failure(output))
    return "a planted leak and a planted overflow are reported"


def _sources(plan: Plan, settings: Settings) -> str:
    python = plan.recipe.python
    with tempfile.TemporaryDirectory() as folder:
        plugin = export_python_build(plan.recipe.pyenv, settings.values, Path(folder, "pyenv"))
        if not python.has_own_source:
            fetch_tarball(
                python, python.sha256 or definition_checksums(plugin, python.version), settings.values
            )
    return f"pyenv {plan.recipe.pyenv.commit[:12]} and CPython {python.version} are at hand"
