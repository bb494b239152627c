from __future__ import annotations

import math
from collections.abc import Iterable

from toolchain.base.errors import ConfigError, SetupError
from toolchain.checks.calls.recording import recorder
from toolchain.checks.calls.work import VariesCalls
from toolchain.checks.fuzz import CALLS, FUZZ, engine, judge, run
from toolchain.environment.model import CheckFlags, Environment
from toolchain.interpreter.compilers import find_compiler
from toolchain.interpreter.doctor import Check
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.loading import load_recipe
from toolchain.recipe.settings import Settings
from toolchain.run.watchers import Watchers


class _Fuzz(VariesCalls):
    run = staticmethod(run.fuzz)
    judge = staticmethod(judge.rule)

    def claims(self, settings: Settings) -> tuple[str, ...]:
        return (FUZZ.key,) if FUZZ.of(settings) else ()

    def examine(self, settings: Settings) -> Iterable[Check]:
        is_on = bool(FUZZ.of(settings))
        try:
            recipe = settings.load_recipe()
            pin = recipe.compiler if recipe.compiler.family == "clang" else load_recipe(FUZZ.recipe).compiler
            engine.library_for(compiler := find_compiler(pin))
        except SetupError as error:
            return [
                Check("fuzzer", not is_on, f"absent, so --fuzz cannot run: {error.message}", error.remedy)
            ]
        return [Check("fuzzer", True, f"the libFuzzer of {compiler} links")]

    def build_flags(self, interpreter: Interpreter, settings: Settings) -> CheckFlags:
        """Also says what stands in the way, before the project is built."""
        if not FUZZ.of(settings):
            return CheckFlags()
        if not 0 < FUZZ.of(settings) < math.inf or CALLS.of(settings) < 0:
            raise ConfigError(
                f"{FUZZ.key} and {CALLS.key} must be numbers above 0", "For a minute, give --fuzz 60."
            )
        if interpreter.compiler.family != "clang" or interpreter.recipe.runtime != "address":
            raise ConfigError(
                f"--fuzz needs clang and AddressSanitizer, which the recipe '{interpreter.recipe.name}' does not give",
                f"Add `--recipe {FUZZ.recipe}`. It takes --python X.Y too.",
            )
        engine.library_for(interpreter.compiler)
        run.corpus_folder(settings)
        return engine.BUILD_FLAGS

    def watchers(self, environment: Environment) -> Watchers:
        return recorder(environment) if FUZZ.of(environment.settings) else {}


WORK = _Fuzz()
