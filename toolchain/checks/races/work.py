from __future__ import annotations

from collections.abc import Sequence

from toolchain.base.errors import ConfigError
from toolchain.checks.calls.recording import recorder
from toolchain.checks.calls.work import VariesCalls
from toolchain.checks.races import RACES, judge, run
from toolchain.checks.registry import CHECKS
from toolchain.checks.work import Again, Work
from toolchain.environment.model import CheckFlags, Environment
from toolchain.findings.model import Finding
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings
from toolchain.run.watchers import Watchers


class _Races(VariesCalls):
    run = staticmethod(run.try_pairs)
    judge = staticmethod(judge.rule)

    def claims(self, settings: Settings) -> tuple[str, ...]:
        return (RACES.key,) if RACES.of(settings) else ()

    def build_flags(self, interpreter: Interpreter, settings: Settings) -> CheckFlags:
        """It needs none. This is the last moment to refuse before the build."""
        if not RACES.of(settings):
            return CheckFlags()
        if others := [
            word for check in CHECKS if check.work is not self for word in check.work.claims(settings)
        ]:
            raise ConfigError(
                f"--races needs a run of its own, under TSan, where --{others[0]} would see little",
                f"Run `sanenv test --races` and `sanenv test --{others[0]}` one after the other.",
            )
        recipe = interpreter.recipe
        if recipe.runtime != "thread" or not recipe.python.free_threaded:
            raise ConfigError(
                f"--races needs TSan and a free-threaded Python, and the recipe '{recipe.name}' does not have both",
                f"Add `--recipe {RACES.recipe}`.",
            )
        return CheckFlags()

    def watchers(self, environment: Environment) -> Watchers:
        return recorder(environment) if RACES.of(environment.settings) else {}

    def again(self, finding: Finding) -> Sequence[Again]:
        return super().again(finding) if finding.reproducer else Work().again(finding)


WORK = _Races()
