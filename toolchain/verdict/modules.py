"""The tests must have loaded this run's instrumented build, and no other."""

from __future__ import annotations

import os
from collections.abc import Iterator

from msgspec.structs import replace

from toolchain.findings.model import Module, Problem, Result
from toolchain.record import progress
from toolchain.record.model import LoadedModule, Record, module_name
from toolchain.verdict.adding import added, some
from toolchain.verdict.tests import nothing_ran


def rule(record: Record, result: Result) -> Result:
    loaded = [
        Module(
            path=one.shown, instrumented=one.instrumented, origin="project" if one.is_own else "dependency"
        )
        for one in record.modules
    ]
    linked = sorted({name for one in record.modules if one.is_own for name in one.system_libraries})
    loaded += [Module(path=name, instrumented=False, origin="system") for name in linked]
    return added(replace(result, modules=tuple(loaded)), _objections(record))


def _objections(record: Record) -> Iterator[Problem | str]:
    description = record.description
    own = [module for module in record.modules if module.is_own]
    if not any(module.instrumented for module in own) and _should_have_loaded(record):
        built = some([description.shown(path) for path in description.modules])
        yield Problem(
            code="nothing-instrumented",
            message=f"No instrumented module of the project was loaded; the build made {built}.",
            remedy="Run tests that import it, and see that nothing selects a pure-Python fallback.",
        )
    for module in record.modules:
        if module.is_own and module.is_extension and not module.instrumented:
            yield Problem(
                code="not-instrumented",
                message=f"The project's module {module.shown} was built without the sanitizer.",
                remedy="Make its build use $CC and $CXX, and compile it from source.",
            )
        elif _is_stale(module, record):
            yield Problem(
                code="stale-module",
                message=f"The tests loaded {module.path}, which this run did not build.",
                remedy="Remove that file, or have the tests load the installed module.",
            )
    paths = {module.path for module in own}
    if unused := [description.shown(path) for path in description.modules if path not in paths]:
        yield f"not checked, as no test loaded them: {some(unused)}"
    if bare := [module.shown for module in own if not module.has_lines]:
        yield f"no line numbers in {some(bare)}"


def _should_have_loaded(record: Record) -> bool:
    """Not where nothing was to run, or the runner never got that far, or a module died as it was loaded."""
    runners = [process for process in record.processes.values() if process.runner]
    never_began = nothing_ran(record) and runners and all(one.gave_up is not None for one in runners)
    died_in_it = any(
        frame.origin == "project"
        for seen in record.observations
        if seen.report.sanitizer == "address"
        for stack in seen.report.stacks
        for frame in stack.frames
    )
    died_early = nothing_ran(record) and progress.fatal_collectors(record)
    return not (progress.is_empty_shard(record) or never_began or died_in_it or died_early)


def _is_stale(module: LoadedModule, record: Record) -> bool:
    description, path = record.description, module.path
    if module.is_own or path.startswith(f"{description.workspace}/venv/"):
        return False
    in_tree = path.startswith(description.root + os.sep) and not path.startswith(description.workspace)
    is_built_by_a_test = module.is_fresh and module.instrumented
    is_namesake = module_name(path) in map(module_name, description.modules)
    return is_namesake or (in_tree and module.is_extension and not is_built_by_a_test)
