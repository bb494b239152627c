from __future__ import annotations

from collections.abc import Iterable, Sequence

from toolchain.base.errors import ConfigError
from toolchain.checks.error_paths import ERROR_PATHS, FAIL_AT, judge, run
from toolchain.checks.error_paths.plan import parse_place
from toolchain.checks.work import Again, Work
from toolchain.environment.model import Environment
from toolchain.findings.grouping.group import parts
from toolchain.findings.model import Finding, Result
from toolchain.findings.needs import needed
from toolchain.recipe.settings import Settings
from toolchain.run.watchers import Watchers


class _ErrorPaths(Work):
    run = staticmethod(run.fail_each_site)
    judge = staticmethod(judge.rule)

    def claims(self, settings: Settings) -> tuple[str, ...]:
        return (ERROR_PATHS.key,) if ERROR_PATHS.of(settings) and not FAIL_AT.of(settings) else ()

    def watchers(self, environment: Environment) -> Watchers:
        places = [parse_place(text) for text in FAIL_AT.of(environment.settings)]
        if not places and not ERROR_PATHS.of(environment.settings):
            return {}
        if environment.interpreter.recipe.python.stock:
            raise ConfigError(
                "calls cannot be made to fail in a stock interpreter, which has no frame pointers",
                "Choose a recipe that builds one, such as `--recipe asan`.",
            )
        return {run.WATCHER: {}}

    def again(self, finding: Finding) -> Sequence[Again]:
        """It was confirmed with its test alone. A fix moves the line, and may move the call to any function."""
        flags = dict.fromkeys(needed(finding), True)
        sites = (report.injected for report in parts(finding) if report.injected)
        places = list(dict.fromkeys(f"{site.file}:{site.function or site.line}" for site in sites))
        return [Again(flags | {FAIL_AT.key: places}, finding.tests), Again(flags, finding.tests)]

    def doubts(self, finding: Finding, now: Result) -> Iterable[str]:
        for left in now.left:
            if left.check == ERROR_PATHS.key and left.reason in judge.MISHAPS:
                yield f"{left.name} was not made to fail: {left.reason}."


WORK = _ErrorPaths()
