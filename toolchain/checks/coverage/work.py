from __future__ import annotations

import os

from toolchain.checks.coverage import COVERAGE, judge, run
from toolchain.checks.work import Work
from toolchain.environment.model import CheckFlags, Environment
from toolchain.interpreter.model import Interpreter
from toolchain.recipe.settings import Settings
from toolchain.run.watchers import Watchers


class _Coverage(Work):
    run = staticmethod(run.measure_coverage)
    judge = staticmethod(judge.rule)

    def build_flags(self, interpreter: Interpreter, settings: Settings) -> CheckFlags:
        if not COVERAGE.of(settings):
            return CheckFlags()
        return CheckFlags(
            compile=("--coverage", "-fprofile-update=atomic"),  # counters that threads share would be races
            # As a module's finaliser, the function that saves its counts can be found whatever the module exports.
            link=("-Wl,-u,__gcov_dump,-fini=__gcov_dump",),
        )

    def watchers(self, environment: Environment) -> Watchers:
        name = f"counts-{os.urandom(8).hex()}"  # runs of one project may overlap
        counts = str(environment.workspace.folder / "scratch" / name)
        return {run.WATCHER: {"counts": counts}} if COVERAGE.of(environment.settings) else {}


WORK = _Coverage()
