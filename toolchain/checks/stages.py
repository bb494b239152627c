"""Takes every registered check through one stage of a run."""

from __future__ import annotations

from functools import partial

from toolchain.checks.registry import CHECKS
from toolchain.checks.work import Work
from toolchain.environment.model import CheckFlags, Environment
from toolchain.findings.model import Finding, Result
from toolchain.findings.needs import found_by, marked
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings
from toolchain.record.model import Record
from toolchain.run.folder import RunFolder
from toolchain.run.pytest_runner import Suite
from toolchain.run.watchers import Watchers
from toolchain.verdict.judge import judge


def claims(settings: Settings) -> tuple[str, ...]:
    return tuple(word for check in CHECKS for word in check.work.claims(settings))


def build_flags(interpreter: Interpreter, settings: Settings) -> CheckFlags:
    each = [check.work.build_flags(interpreter, settings) for check in CHECKS]
    return CheckFlags(*(sum(flags, ()) for flags in zip(*each, strict=True)))


def watchers(environment: Environment) -> Watchers:
    return {name: options for check in CHECKS for name, options in check.work.watchers(environment).items()}


def run_passes(folder: RunFolder, suite: Suite) -> None:
    for check in CHECKS:
        check.work.run(folder, suite)


def judge_with_checks(record: Record) -> Result:
    return judge(record, [partial(_rule, check.name, check.work) for check in CHECKS])


def _rule(name: str, work: Work, record: Record, result: Result) -> Result:
    return marked(work.judge(record, result), name)


def work_of(finding: Finding) -> Work:
    return next((check.work for check in CHECKS if check.name == found_by(finding)), Work())
