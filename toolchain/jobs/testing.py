"""The main jobs, from settings to a result: `test`, `run` and `env`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from toolchain.base.errors import ConfigError
from toolchain.base.files import write_atomic
from toolchain.base.process import Command
from toolchain.environment import lockfile
from toolchain.environment.model import Environment
from toolchain.environment.prepare import prepare
from toolchain.environment.variables import clean_variables, shell_command, test_variables
from toolchain.findings.codec import encode
from toolchain.findings.model import Result
from toolchain.interpreter import preflight
from toolchain.interpreter.model import Plan
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.provide import provide
from toolchain.recipe.profiles import Resolved, resolve_profiles
from toolchain.recipe.settings import Settings
from toolchain.run.durations import read_durations, write_durations
from toolchain.run.launch import launch
from toolchain.run.session import Session, claim_folder
from toolchain.run.suite import run_suite

_PYTEST_USAGE_ERROR = 4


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
        from toolchain.interpreter.runtime_options import check_options

        check_options(options, plan.compiler)
    if files := [*settings.suppressions, *profile.suppressions]:
        from toolchain.inputs.suppression_files import load_files

        load_files(files)
    return plan, profile


@contextmanager
def open_environment(plan: Plan, settings: Settings, tools: Sequence[str] = ()) -> Iterator[Environment]:
    with provide(plan, settings.values) as interpreter, prepare(interpreter, settings, tools) as environment:
        yield environment


@contextmanager
def _open_session(settings: Settings, tools: Sequence[str] = (), name: str = "last") -> Iterator[Session]:
    plan, profile = checked_plan(settings)
    out = settings.out if settings.values.out else settings.out.with_name(name)
    # The old result goes first, so that a failure below cannot leave it standing as this run's.
    with (
        claim_folder(out, is_default=not settings.values.out) as folder,
        open_environment(plan, settings, tools) as environment,
    ):
        yield Session(folder, environment, profile)


def run_tests(
    settings: Settings,
    invocation: Sequence[str],
    pytest_args: Sequence[str] = (),
    jobs: str | None = None,
    shard: tuple[int, int] | None = None,
) -> Result:
    values = settings.values
    arguments = [*values.pytest_args, *(["-n", jobs] if jobs else []), *pytest_args]
    tools = ["pytest-xdist"] if any(word.startswith(("-n", "--numprocesses")) for word in arguments) else []
    if values.threads > 1:
        tools.append("pytest-run-parallel")
        arguments.insert(0, f"--parallel-threads={values.threads}")
    selection = {
        "shard": shard,
        "durations": read_durations(settings) if shard else {},
        "has_arguments": bool(pytest_args),
    }
    baseline = _read_baseline(settings)
    with _open_session(settings, tools) as session:
        workspace, built = session.environment.workspace, session.environment.built
        session.begin(invocation=tuple(invocation), shard=shard, expects_tests=not values.test_command)
        scripts_env = (
            clean_variables(workspace, str(workspace.venv / "bin"), testing=True) | session.variables()
        )
        if values.test_command:
            session.plan(**selection)
            _step(
                session,
                [*shell_command(values.test_command), "sanenv", *arguments],
                scripts_env,
                workspace.project_copy,
            )
            status = 0
        else:
            session.record("step")
            cwd = workspace.project_copy if built.in_place else settings.project
            status = run_suite(session, arguments, _variables(session), cwd, **selection)
            session.record("step-ended", status=status)
        if not shard or shard[0] == 1:
            for script in values.native_tests:
                _step(
                    session,
                    shell_command(script),
                    scripts_env,
                    workspace.project_copy,
                    f"native test `{script}`",
                )
        result = _finish(session, baseline)
        if status == _PYTEST_USAGE_ERROR and _rejected_arguments(session):
            raise ConfigError("pytest did not accept its arguments", "See its message above.")
        return result


def run_command(settings: Settings, invocation: Sequence[str], command: Sequence[str]) -> Result:
    baseline = _read_baseline(settings)
    with _open_session(settings) as session:
        session.begin(invocation=tuple(invocation), command=tuple(command), expects_tests=False)
        _step(session, command, _variables(session), Path.cwd())
        return _finish(session, baseline)


def shell_variables(settings: Settings, invocation: Sequence[str]) -> dict[str, str]:
    """Start a session that nobody watches, and return the variables that differ from the caller's."""
    with _open_session(settings, name="env") as session:
        session.begin(supervised=False, invocation=tuple(invocation), expects_tests=False)
        variables = _variables(session)
    # Emptied rather than unset, which CI services cannot do.
    removed = dict.fromkeys(os.environ.keys() - variables.keys(), "")
    always = {"PATH", "VIRTUAL_ENV", "CC", "CXX", *session.variables()}
    return removed | {
        name: value for name, value in variables.items() if name in always or os.environ.get(name) != value
    }


def lock_project(settings: Settings) -> Path:
    """xdist is locked too, so that `-n` works under --locked."""
    tools = ["pytest-xdist", *(["pytest-run-parallel"] if settings.values.threads > 1 else [])]
    with open_environment(checked_plan(settings)[0], settings, tools) as environment:
        return lockfile.write_lock(environment)


def _variables(session: Session) -> dict[str, str]:
    variables = test_variables(session.environment.workspace) | session.variables()
    if session.environment.built.in_place:
        copy = session.environment.workspace.package_copy
        variables["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(copy), str(copy / "src"), variables.get("PYTHONPATH")])
        )
    return variables


def _step(
    session: Session, command: Command, env: Mapping[str, str], cwd: Path, phase: str | None = None
) -> None:
    session.record("step", phase=phase)
    session.record("step-ended", phase=phase, status=launch(session, command, env, cwd))


def _read_baseline(settings: Settings) -> Result | None:
    """Read now: it may be the last run's result, which this run replaces."""
    if not settings.values.baseline:
        return None
    from toolchain.inputs.loading import load_inputs

    return load_inputs([settings.values.baseline])


def _finish(session: Session, baseline: Result | None) -> Result:
    from toolchain.run.collect import collect_folder

    result = collect_folder(session.folder, baseline)
    write_durations(session.folder)
    write_atomic(session.folder / "findings.json", encode(result))
    for scaffolding in ("probe.marshal", "plan.json", "board"):
        (session.folder / scaffolding).unlink(missing_ok=True)
    return result


def _rejected_arguments(session: Session) -> bool:
    """pytest uses the same status for a conftest.py that cannot be imported."""
    from toolchain.run.journal import Journal

    return not any("Conftest" in entry.message for entry in Journal(session.folder).by_event["gave-up"])
