"""What every run begins and ends with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.files import write_atomic
from toolchain.checks import stages
from toolchain.environment import lockfile
from toolchain.environment.model import Environment
from toolchain.environment.prepare import prepare
from toolchain.findings.codec import encode
from toolchain.findings.grouping.merge import apply_baseline
from toolchain.findings.model import Result
from toolchain.inputs.loading import load_inputs
from toolchain.inputs.results_folder import judge_record
from toolchain.inputs.scripts import with_scripts
from toolchain.inputs.suppression_files import load_files
from toolchain.interpreter import preflight
from toolchain.interpreter.model import Plan
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.provide import provide
from toolchain.interpreter.runtime_options import check_options
from toolchain.recipe.profiles import Resolved, resolve_profiles
from toolchain.recipe.settings import Settings
from toolchain.record.description import PASSES, Request
from toolchain.run.claiming import RESULT, SCAFFOLDING, claim_folder
from toolchain.run.durations import write_durations
from toolchain.run.folder import RunFolder
from toolchain.run.watchers import Watchers, plain_watchers

Finish = Callable[[Result, Environment], Result]
"""A command's last word on a result, before it is stored."""


def checked_plan(settings: Settings) -> tuple[Plan, Resolved]:
    """Everything that can be found wrong before the first long step."""
    recipe = settings.load_recipe()
    profile = resolve_profiles(settings, recipe)
    options = [*profile.options, *resolve_profiles(settings, recipe, "build").options]
    plan = plan_interpreter(recipe, settings)
    if settings.values.locked:
        lockfile.locked_for(plan, settings.project)
    preflight.require(preflight.missing_symbolizer(plan.compiler))
    if not all(option.shipped for option in options):
        check_options(options, plan.compiler)
    if files := [*settings.suppressions, *profile.suppressions]:
        load_files(files)
    return plan, profile


@contextmanager
def open_environment(
    plan: Plan, settings: Settings, tools: Sequence[str] = (), command: Sequence[str] = ()
) -> Iterator[Environment]:
    with (
        provide(plan, settings.values) as interpreter,
        prepare(
            interpreter, settings, stages.build_flags(interpreter, settings), tools, command
        ) as environment,
    ):
        yield environment


@contextmanager
def open_run(
    settings: Settings,
    request: Request,
    tools: Sequence[str] = (),
    watching: Callable[[Environment], Watchers] = stages.watchers,
) -> Iterator[RunFolder]:
    out = settings.out.with_name("env") if request.is_shell and not settings.values.out else settings.out
    # The old result goes first, so that a failure below cannot leave it standing as this run's.
    with claim_folder(out, is_default=not settings.values.out) as path:
        plan, profile = checked_plan(settings)
        with open_environment(plan, settings, tools, request.command) as environment:
            watchers = plain_watchers(environment, profile, watching(environment))
            yield RunFolder(path, environment, profile, request, watchers, stages.claims(settings))


def read_baseline(settings: Settings) -> Result | None:
    """Before the run is opened: it may be the last run's result, which this run replaces."""
    if not settings.values.baseline:
        return None
    return load_inputs([settings.values.baseline])


def conclude_run(folder: RunFolder, baseline: Result | None, finish: Finish | None = None) -> Result:
    record = folder.record()
    result = replace(judge_record(record).result, fail_on=folder.environment.settings.values.fail_on)
    result = apply_baseline(result, baseline) if baseline else result
    result = finish(result, folder.environment) if finish else result
    result = with_scripts(result, folder.path)
    write_durations(folder.path, record)
    write_atomic(folder.path / RESULT, encode(result))
    for path in (folder.path, *(folder.path / PASSES / name for name in record.passes)):
        for name in SCAFFOLDING:
            (path / name).unlink(missing_ok=True)
    return result


def lock_project(settings: Settings) -> Path:
    """xdist is locked too, so that `-n` works under --locked."""
    tools = ["pytest-xdist", *(["pytest-run-parallel"] if settings.values.threads > 1 else [])]
    with open_environment(checked_plan(settings)[0], settings, tools) as environment:
        return lockfile.write_lock(environment)
