"""`test --since`: only what the work since the merge base adds may fail the run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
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
from toolchain.checks.calls.passes import Script
from toolchain.checks.registry import CHECKS, load_settings
from toolchain.environment import tree
from toolchain.environment.model import Environment
from toolchain.environment.variables import build_settings_from_environment
from toolchain.environment.venvs.probe import probe_version
from toolchain.findings.codec import encode
from toolchain.findings.grouping.merge import BASELINE
from toolchain.findings.model import Finding, Problem, Result
from toolchain.findings.needs import found_by
from toolchain.history import SINCE
from toolchain.history.changes import Changes
from toolchain.history.checkout import check_out, lend_settings, own_tree
from toolchain.history.comparison import compare
from toolchain.jobs.replay import replay, scripts_of
from toolchain.jobs.revisions import arguments_for_revision, flags_for_revision, output_to
from toolchain.jobs.testing import run_tests
from toolchain.recipe.settings import Settings
from toolchain.record.description import Description
from toolchain.run.claiming import claim_folder
from toolchain.verdict.adding import added

_FORMAT = 1  # of the key under which a base's findings.json is kept
_NO_PART_OF_THE_KEY = ("out", "since", "baseline", "durations", "fail-on")
_INVOCATION = ("sanenv", "test")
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
    base = _Base(changes, environment, pytest_args, jobs)
    if not (result.findings or any(one.rule == BASELINE for one in result.suppressed) or base.is_cached):
        return result  # whatever the base has, nothing is new
    whole, tried = base.findings(), Result()
    compared = compare(result, whole, changes, tried)
    # Calls that are made up differ from run to run, so the base's own may have missed an old fault.
    if not _failures(whole) and (made_up := [one for one in compared.findings if one.reproducer]):
        tried = base.shown_by(made_up)
        compared = compare(result, whole, changes, tried)
    if compared.findings and (failures := [*_failures(whole), *_failures(tried)]):
        message = f"The base, {changes.base[:12]}, could not be checked, so these findings may be old: {failures[0]}"
        remedy = f"Its output is in {base.log}. Merge or rebase onto a commit that builds and runs."
        return added(compared, [Problem(code="base-unchecked", message=message, remedy=remedy)])
    return compared


class _Base:
    """Each of its results is kept in the store."""

    def __init__(
        self, changes: Changes, environment: Environment, pytest_args: Sequence[str], jobs: str | None
    ) -> None:
        self.changes, self.settings, self.pytest_args, self.jobs = (
            changes,
            environment.settings,
            pytest_args,
            jobs,
        )
        self.key = _key(changes, environment, pytest_args)
        self.is_cached = _stored(self.key).exists()
        self.log = Path()

    def findings(self) -> Result:
        """Of all its tests, so that they serve every later edit and every shard."""

        def run(base: Settings) -> Result:
            if arguments := arguments_for_revision(self.pytest_args, self.settings.project, base.project):
                with suppress(SanenvError):  # they may select only tests that the branch added
                    if not _failures(result := run_tests(base, _INVOCATION, arguments, self.jobs)):
                        return result
            return run_tests(base, _INVOCATION, (), self.jobs)

        name = self.changes.base[:12]
        if self.is_cached:
            say(f"the findings of {name} are cached")
        return self._result(self.key, f"checking the base, {name}, once", run)

    def shown_by(self, findings: Sequence[Finding]) -> Result:
        scripts: dict[str, list[Script]] = {}
        for finding in findings:
            scripts.setdefault(found_by(finding), []).extend(scripts_of(finding, self.settings.out))

        def run(base: Settings) -> Result:
            description = Description(invocation=_INVOCATION)
            each = [replay(base, description, check, its, ())[0] for check, its in scripts.items()]
            # A script that does not fit the base shows nothing there, and that is no failure.
            return Result(
                findings=tuple(one for result in each for one in (*result.findings, *result.suppressed))
            )

        texts = sorted((script.text, script.driver) for its in scripts.values() for script in its)
        return self._result(fingerprint(self.key, texts), "trying the new findings' scripts on the base", run)

    def _result(self, key: str, title: str, run: Callable[[Settings], Result]) -> Result:
        with suppress(OSError, msgspec.DecodeError):
            result = msgspec.json.decode(_stored(key).read_bytes(), type=Result)
            _stored(key).touch()
            return result
        say(title, fresh_line=True)
        with own_tree(self.settings.project, "base") as folder:
            self.log = folder.with_name("output.txt")
            try:
                with output_to(self.log, with_progress=True):
                    result = run(base) if (base := self._check_out(folder)) else Result()
            except SanenvError as error:
                with self.log.open("a", errors="replace") as log:
                    print(error.details, error.message, error.remedy, file=log, sep="\n")
                return Result(problems=(Problem(code="set-up", message=f"{error.message}."),))
        if not _failures(result):
            write_atomic(_stored(key), encode(result))
        return result

    def _check_out(self, folder: Path) -> Settings | None:
        """None if it has nothing to check."""
        repository = self.changes.repository
        check_out(repository, self.changes.base, folder)
        project = folder / self.settings.project.relative_to(repository.top)
        if not project.is_dir() or _gained_its_native_code(self.settings, folder):
            return None
        lend_settings(self.settings, project)
        return load_settings(
            project, flags_for_revision(self.settings) | {"out": str(folder.with_name("results"))}
        )


def _stored(key: str) -> Path:
    return store_root() / "bases" / f"{key}.json"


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


def _gained_its_native_code(settings: Settings, base: Path) -> bool:
    def has_some(folder: Path) -> bool:
        return any(name.endswith(_NATIVE) for name in tree.list_sources(folder))

    return not has_some(base) and has_some(settings.project)
