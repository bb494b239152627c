"""Writes down what a run is asked to do."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from toolchain.base.git import git
from toolchain.base.home import store_root
from toolchain.environment.model import Environment
from toolchain.findings.needs import ASSERTIONS
from toolchain.interpreter import host
from toolchain.interpreter.compiler_model import Compiler
from toolchain.recipe.model import Recipe
from toolchain.recipe.profiles import Resolved
from toolchain.record.description import Description, Request
from toolchain.run.slow_options import slow_options


def describe(
    environment: Environment,
    profile: Resolved,
    request: Request,
    claims: tuple[str, ...],
    *,
    checks_leaks: bool,
) -> Description:
    interpreter, workspace, built = environment.interpreter, environment.workspace, environment.built
    settings, values, recipe = environment.settings, environment.settings.values, interpreter.recipe
    roots = settings.project, workspace.root, workspace.project_copy, workspace.folder / "work" / "build"
    slow = slow_options(settings, request.arguments).notes if request.expects_tests else ()
    applies = {"leak": checks_leaks, "undefined": not built.is_all_rust}
    slow_leaks = slow_leak_check(interpreter.compiler, host.architecture()) if checks_leaks else ()
    return Description(
        **msgspec.structs.asdict(request),
        flags=settings.flags,
        project=str(settings.project),
        root=str(workspace.root),
        workspace=str(workspace.folder.resolve()),
        workspace_alias=str(workspace.folder),
        interpreter=str(interpreter.prefix),
        recipe=recipe.name,
        python=interpreter.plan.version,
        compiler=str(interpreter.compiler),
        symbolizer=interpreter.compiler.symbolizer,
        sanitizers=tuple(name for name in recipe.sanitizers if applies.get(name, True)),
        checks=(*claims, *[ASSERTIONS] * values.assertions),
        wraps_usually=built.wraps_usually,
        packages=built.packages,
        instrumented=built.instrumented,
        libraries=built.libraries,
        commit=_commit(settings.project),
        modules=built.modules,
        names=built.names,
        source_roots=tuple(dict.fromkeys([*(str(root.resolve()) for root in roots), *built.source_roots])),
        notes=(*profile.notes, *built.notes, *slow, *_blind_spots(recipe), *slow_leaks),
        fail_import_leaks=profile.fail_import_leaks,
        timeout=values.timeout if profile.timeouts else 0,
        suppressions=tuple(map(str, (*settings.suppressions, *profile.suppressions))),
        baseline=values.baseline,
    )


def _commit(project: Path) -> str:
    """The store may lie inside a checkout, which says nothing of a release that was unpacked there."""
    folders = (project,) if project.is_relative_to(store_root()) else (project, *project.parents)
    if not shutil.which("git") or not any((folder / ".git").exists() for folder in folders):
        return ""
    flags = ("--porcelain=v2", "--branch", "--no-ahead-behind", "-uno", "--ignore-submodules=dirty")
    status = git(project, "status", *flags, "--", ".", timeout=10).stdout
    head = re.search(r"(?m)^# branch\.oid ([0-9a-f]+)$", status)
    return head[1] + "-dirty" * bool(re.search(r"(?m)^[^#]", status)) if head else ""


def slow_leak_check(compiler: Compiler, architecture: str) -> Iterator[str]:
    """Older runtimes go through the whole address space there, for each check."""
    if architecture == "aarch64" and compiler.family == "gcc" and compiler.major < 14:
        yield f"on aarch64 each leak check of {compiler} may take many seconds; that of gcc 14 is quick"


def _blind_spots(recipe: Recipe) -> Iterator[str]:
    if recipe.python.stock:
        yield (
            "preload: the interpreter is not instrumented, so bad accesses inside the C API go unseen, "
            "and a leaked Python object may lack its native function"
        )
    if not recipe.needs.watches_freed_memory:
        return
    if recipe.python.free_threaded:
        yield "not checked: leaks, and the memory of Python objects (free-threaded builds use mimalloc)"
    elif recipe.python.stock and recipe.python.series < (3, 13):  # from then on, the probe switches them off
        yield (
            "not checked: use after free of floats, tuples, lists and dicts (free lists are on, "
            "and a leak of one may name a neighbouring test)"
        )
