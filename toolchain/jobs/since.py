"""`test --since`: only what the work since the merge base adds may fail the run."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from toolchain import __version__
from toolchain.base.console import say
from toolchain.base.errors import SanenvError
from toolchain.base.files import fingerprint, write_atomic
from toolchain.base.home import store_root
from toolchain.checks.registry import CHECKS, load_settings
from toolchain.environment import tree
from toolchain.environment.model import Environment
from toolchain.environment.variables import build_settings_from_environment
from toolchain.environment.venvs.probe import probe_version
from toolchain.findings.codec import encode
from toolchain.findings.grouping.merge import BASELINE
from toolchain.findings.model import Problem, Result
from toolchain.history import SINCE
from toolchain.history.changes import Changes
from toolchain.history.checkout import check_out, lend_settings, own_tree
from toolchain.history.comparison import compare
from toolchain.jobs.revisions import arguments_for_revision, flags_for_revision, output_to
from toolchain.jobs.testing import run_tests
from toolchain.recipe.settings import Settings
from toolchain.run.claiming import claim_folder
from toolchain.verdict.adding import added

_FORMAT = 1  # of the key under which a base's findings.json is kept
_NO_PART_OF_THE_KEY = ("out", "since", "baseline", "durations", "fail-on")
_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".rs")


def run_tests_since(
    settings: Settings,
    invocation: Sequence[str],
    pytest_args: Sequence[str],
    jobs: str | None,
    shard: tuple[int, int] | None,
) -> Result:
    try:
        changes = Changes(settings.project, SINCE.of(settings))
        count = len(changes.files)
    except SanenvError:
        with claim_folder(
            settings.out, is_default=not settings.values.out
        ):  # so that no older success stands
            raise
    notes = [
        f"since {changes.base[:12]}, the merge base with {changes.ref}: "
        f"{count or 'no'} {'file' if count == 1 else 'files'} changed"
    ]
    if not changes.code and (plain := _without_deeper_checks(settings)) != settings:
        notes.append("the deeper checks had nothing to try, as no code changed")
        settings = plain
    finish = partial(_judge, changes, notes, pytest_args, jobs)
    return run_tests(settings, invocation, pytest_args, jobs, shard, finish=finish)


def _without_deeper_checks(settings: Settings) -> Settings:
    options = [option for check in CHECKS if check.work.claims(settings) for option in check.options]
    return replace(settings, values=replace(settings.values, **{one.field: one.default for one in options}))


def _judge(
    changes: Changes,
    notes: list[str],
    pytest_args: Sequence[str],
    jobs: str | None,
    result: Result,
    environment: Environment,
) -> Result:
    result = replace(result, notes=(*notes, *result.notes))
    stored = store_root() / "bases" / f"{_key(changes, environment, pytest_args)}.json"
    with suppress(OSError, msgspec.DecodeError):
        base = msgspec.json.decode(stored.read_bytes(), type=Result)
        stored.touch()
        say(f"the findings of {changes.base[:12]} are cached")
        return compare(result, base, changes)
    if not result.findings and not any(one.rule == BASELINE for one in result.suppressed):
        return result  # whatever the base has, nothing is new
    with own_tree(environment.settings.project, "base") as folder:
        log = folder.with_name("output.txt")
        try:
            base = _check_base(changes, environment.settings, pytest_args, jobs, folder, log)
        except SanenvError as error:
            base = Result(problems=(Problem(code="set-up", message=f"{error.message}. {error.remedy}"),))
    if not _failures(base):
        write_atomic(stored, encode(base))
    result = compare(result, base, changes)
    if result.findings and (failures := _failures(base)):
        message = f"The base, {changes.base[:12]}, could not be checked, so these findings may be old: {failures[0]}"
        remedy = f"Its output is in {log}. Merge or rebase onto a commit that builds and runs."
        result = added(result, [Problem(code="base-unchecked", message=message, remedy=remedy)])
    return result


def _failures(base: Result) -> list[str]:
    failed = [finding.message for finding in base.findings if finding.sanitizer == "runtime"]
    return [*(problem.message for problem in base.problems if problem.decisive), *failed]


def _key(changes: Changes, environment: Environment, pytest_args: Sequence[str]) -> str:
    """With the dependencies' versions: a fault that a new release of one brings is not the branch's."""
    values: dict[str, Any] = msgspec.to_builtins(environment.settings.values)
    built = environment.built
    return fingerprint(
        *(_FORMAT, __version__, probe_version(), environment.interpreter.plan.key),
        *(changes.base, environment.settings.project.relative_to(changes.repository.top), list(pytest_args)),
        {key: value for key, value in values.items() if key not in _NO_PART_OF_THE_KEY},
        {name: version for name, version in built.packages.items() if name not in built.own_packages},
        build_settings_from_environment(),
    )


def _check_base(
    changes: Changes,
    settings: Settings,
    pytest_args: Sequence[str],
    jobs: str | None,
    folder: Path,
    log: Path,
) -> Result:
    """All of it, so that the result serves every later edit and every shard."""
    say(f"checking the base, {changes.base[:12]}, once", fresh_line=True)
    check_out(changes.repository, changes.base, folder)
    project = folder / settings.project.relative_to(changes.repository.top)
    if not project.is_dir() or _gained_its_native_code(settings, folder):
        return Result()
    lend_settings(settings, project)
    base = load_settings(project, flags_for_revision(settings) | {"out": str(folder.with_name("results"))})
    arguments = arguments_for_revision(pytest_args, settings.project, project)
    with output_to(log, with_progress=True):
        if arguments:  # they may select only tests that the branch added
            with suppress(SanenvError):
                if not _failures(result := run_tests(base, ["sanenv", "test"], arguments, jobs)):
                    return result
        return run_tests(base, ["sanenv", "test"], (), jobs)


def _gained_its_native_code(settings: Settings, base: Path) -> bool:
    def has_some(folder: Path) -> bool:
        return any(name.endswith(_NATIVE) for name in tree.list_sources(folder))

    return not has_some(base) and has_some(settings.project)
