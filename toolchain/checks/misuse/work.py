from __future__ import annotations

from toolchain.base.errors import ConfigError
from toolchain.checks.calls.recording import recorder
from toolchain.checks.calls.work import VariesCalls
from toolchain.checks.misuse import MISUSE, judge, run
from toolchain.environment.model import Environment
from toolchain.recipe.settings import Settings
from toolchain.run.watchers import Watchers


class _Misuse(VariesCalls):
    run = staticmethod(run.misuse)
    judge = staticmethod(judge.rule)

    def claims(self, settings: Settings) -> tuple[str, ...]:
        return (MISUSE.key,) if MISUSE.of(settings) else ()

    def watchers(self, environment: Environment) -> Watchers:
        if not MISUSE.of(environment.settings):
            return {}
        if environment.interpreter.recipe.runtime != "address":
            raise ConfigError(
                "--misuse looks for memory errors, which this recipe does not see",
                "Give it a run of its own, with a recipe such as `--recipe asan`.",
            )
        return recorder(environment)


WORK = _Misuse()
