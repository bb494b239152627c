"""Builds a wheel through any PEP 517 back end, in folders that stay put so that the next build is incremental."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolchain.base.console import Update
from toolchain.base.errors import SetupError
from toolchain.base.files import fingerprint, remove_tree, write_atomic
from toolchain.base.process import Command, run_logged
from toolchain.environment import tree
from toolchain.environment.building.failures import BuildFailed
from toolchain.environment.building.progress import watch_build
from toolchain.environment.compilers.record import BuildRecord
from toolchain.environment.compilers.stack_switching import file_that_switches_stacks
from toolchain.environment.compilers.wrappers import flags_key
from toolchain.environment.dependencies import read_pyproject
from toolchain.environment.model import Workspace
from toolchain.environment.variables import shell_command
from toolchain.environment.venvs.venv import Venv
from toolchain.interpreter import host
from toolchain.interpreter.ccache import ccache_environment, say_statistics

_LEGACY = {"requires": ["setuptools>=40.8.0"], "build-backend": "setuptools.build_meta:__legacy__"}
_ACCELERATOR = Path(__file__).with_name("inside") / "_sanenv_build.py"
_SETUP_REQUIRES = re.compile(rb"setup[-_]requires")
_HAS_BUILD_DIR = ("mesonpy", "scikit_build_core")


def is_package(folder: Path) -> bool:
    pyproject = read_pyproject(folder)
    return (folder / "setup.py").is_file() or "build-system" in pyproject or "project" in pyproject


def _prepare_build(source: Path, venv: Venv, work: Path) -> dict[str, str]:
    """Gives the build's variables."""
    workspace, record = venv.workspace, BuildRecord(work)
    record.create()
    write_atomic(record.switches_stacks, file_that_switches_stacks(source, host.architecture()))
    _install_accelerator(venv)
    # Cargo does not know what the wrappers add.
    flags = flags_key(workspace)
    return {
        **ccache_environment(work, workspace.settings.values.ccache_size),
        "SANENV_BUILD_RECORD": str(record.folder),
        "CARGO_TARGET_DIR": str(work / "cargo" / flags),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(len(os.sched_getaffinity(0))),
        **venv.variables(),
    }


def _install_accelerator(venv: Venv) -> None:
    interpreter = venv.workspace.interpreter
    configuration = interpreter.include / "pyconfig.h"
    has_choice = not (interpreter.plan.stock_python or interpreter.recipe.python.free_threaded)
    allocator = "mimalloc" if has_choice and b"#define WITH_MIMALLOC" in configuration.read_bytes() else ""
    write_atomic(venv.site_packages / _ACCELERATOR.name, _ACCELERATOR.read_bytes())
    start = f"__import__({_ACCELERATOR.stem!r}).start({allocator!r})"
    write_atomic(
        venv.site_packages / "00-sanenv-build.pth",
        f"import os; 'SANENV_BUILD_RECORD' in os.environ and {start}\n",
    )


def run_scripts(venv: Venv, work: Path, update: Update, *scripts: str) -> None:
    """The project's own shell lines, such as before-build."""
    workspace = venv.workspace
    env = {**_prepare_build(workspace.copy, venv, work), "UV_NO_CACHE": "1"}
    for script in filter(None, scripts):
        failure = f"the project's script failed: {script}"
        _run_build(
            shell_command(script), failure, workspace, work, update, env=env, cwd=workspace.project_copy
        )


def _run_build(
    command: Command,
    failure: str,
    workspace: Workspace,
    work: Path,
    update: Update,
    *,
    env: Mapping[str, str],
    cwd: Path,
) -> None:
    limit = workspace.settings.values.build_timeout
    with watch_build(BuildRecord(work), update) as read_line:
        try:
            run_logged(
                command, workspace.log, failure, env=env, cwd=cwd, on_line=read_line, silence_limit=limit
            )
        except SetupError as error:
            if error.message != failure:  # it fell silent, and would again
                raise
            raise BuildFailed(error.message, error.remedy, details=error.details) from error


def _may_ask_for_more(backend: str, source: Path, venv: Venv) -> bool:
    """To answer, setuptools runs setup.py, and so Cython, once more; it can only name `setup_requires`."""
    major = venv.packages().get("setuptools", "").partition(".")[0]
    if not (backend.startswith("setuptools.") and major.isdigit() and int(major) > 70):
        return True
    scripts = (name for name in tree.list_sources(source) if name.endswith((".py", ".cfg")))
    return any(_SETUP_REQUIRES.search(tree.read_unnoticed(source / name)) for name in scripts)


def backend_settings(
    backend: str, config: Mapping[str, str | list[str]], work: Path
) -> dict[str, str | list[str]]:
    # meson-python has two names for the folder, and refuses both at once.
    if backend.startswith(_HAS_BUILD_DIR) and "builddir" not in config:
        return {"build-dir": str(work / "build"), **config}
    return dict(config)


def build_wheel(
    source: Path,
    venv: Venv,
    work: Path,
    update: Update,
    *,
    config: Mapping[str, str | list[str]],
    editable: bool = False,
    pins: Mapping[str, str] | None = None,
) -> Path:
    """`venv` gets the build requirements. It and `work` are kept between builds."""
    from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

    system: dict[str, Any] = {**_LEGACY, **read_pyproject(source).get("build-system", {})}
    backend = system["build-backend"]
    env = _prepare_build(source, venv, work)

    def run_hook(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        variables = {**env, **(extra_environ or {})}
        _run_build(cmd, "the project's build failed", venv.workspace, work, update, env=variables, cwd=source)

    hooks = BuildBackendHookCaller(
        str(source), backend, system.get("backend-path"), run_hook, str(venv.python)
    )

    def call(hook: str, *arguments: object) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the back end's advice to packagers is not about this run
            return getattr(hooks, hook)(*arguments)

    settings = backend_settings(backend, {**venv.workspace.followed.config_settings, **config}, work)
    kind = "editable" if editable else "wheel"
    try:
        ready = venv.path / "build-requirements"
        recipes = [
            path.read_bytes().hex()
            for name in ("pyproject.toml", "setup.py")
            if (path := source / name).exists()
        ]
        wanted = fingerprint(recipes, settings, kind, pins)
        if not ready.exists() or ready.read_text() != wanted:
            update("build requirements", None)
            venv.install(system["requires"], "the build requirements", pins=pins)
            if _may_ask_for_more(backend, source, venv):
                more = call(f"get_requires_for_build_{kind}", settings)
                venv.install(more, "the build requirements", pins=pins)
            write_atomic(ready, wanted)
        update("compile", None)
        remove_tree(work / "wheel")
        (work / "wheel").mkdir()
        name: str = call(f"build_{kind}", str(work / "wheel"), settings)
    except (BackendUnavailable, HookMissing) as error:
        raise SetupError(
            f"the build back end {backend} is missing, or cannot build a {kind}",
            "Check [build-system] in pyproject.toml.",
            details=getattr(error, "traceback", ""),
        ) from error
    say_statistics(work)
    return work / "wheel" / name
