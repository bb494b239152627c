"""The one step of a CI job: system packages, toolchain, dependencies, and variables for later steps."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import shipped
from toolchain.base.home import store_root
from toolchain.checks.stages import build_flags
from toolchain.ci.config import architecture_named, load_ci_table
from toolchain.ci.handover import Handover, folded
from toolchain.ci.keys import cache_layers, layer_outputs
from toolchain.ci.prefetch import prefetching
from toolchain.ci.system import install_missing
from toolchain.environment.prepare import prepare
from toolchain.environment.state import environments_folder
from toolchain.interpreter import host, store
from toolchain.interpreter.ccache import say_size
from toolchain.interpreter.provide import provide
from toolchain.jobs.opening import checked_plan
from toolchain.jobs.testing import shell_variables
from toolchain.recipe.settings import Settings


class Request(msgspec.Struct, frozen=True, kw_only=True):
    system_packages: bool
    packages: tuple[str, ...]
    stores: tuple[str, ...]  # asked after those of the settings
    architecture: str | None
    stop_after: str | None  # "keys" or "toolchain"
    activate: bool
    invocation: Sequence[str]


def bootstrap(settings: Settings, request: Request, handover: Handover) -> None:
    stores = (*settings.values.stores, *filter(None, request.stores))
    settings = msgspec.structs.replace(
        settings, values=msgspec.structs.replace(settings.values, stores=stores)
    )
    _check_architecture(request.architecture)
    packages = [
        *load_ci_table(settings).packages,
        *load_ci_table(settings, {"packages": request.packages}).packages,
    ]
    logs = store_root() / "logs" / "*.log", environments_folder() / "*" / "build.log"
    handover.outputs({"build-logs": "\n".join(map(str, logs))})
    if request.system_packages or request.packages:
        with folded("System packages"):
            install_missing(settings, packages)
    plan, _ = checked_plan(settings)
    handover.outputs(layer_outputs(cache_layers(plan, settings)))
    handover.variables(_lasting_settings(settings))
    if request.stop_after == "keys":
        return
    overlap = not request.stop_after and store.damage(store.prefix_of(plan.key)) is not None
    with ExitStack() as held:
        with folded("Toolchain"), prefetching(plan, settings) if overlap else nullcontext():
            interpreter = held.enter_context(provide(plan, settings.values))
            handover.outputs({"prefix": str(interpreter.prefix)})
        if request.stop_after == "toolchain":
            return
        with (
            folded("Dependencies and project"),
            prepare(interpreter, settings, build_flags(interpreter, settings)) as environment,
        ):
            handover.outputs({"python": str(environment.python)})
            say_size(settings.values.ccache_size)
        if request.activate:
            handover.variables(shell_variables(settings, request.invocation))


def _check_architecture(expected: str | None) -> None:
    """A job that bears one architecture's name must not pass on another."""
    if expected and architecture_named(expected, "--architecture") != host.architecture():
        raise ConfigError(
            f"this job is for {expected}, but the machine is {host.architecture()}",
            "Correct ci.runners in the settings, and run `sanenv ci init` again.",
        )


def _lasting_settings(settings: Settings) -> dict[str, str]:
    """So that a later `sanenv test` without flags uses what was prepared."""
    values, recipe = settings.values, Path(settings.values.recipe)
    lasting = {
        "SANENV_HOME": str(store_root().parent) if os.environ.get("SANENV_HOME") else "",
        "SANENV_RECIPE": recipe.stem if recipe.parent == shipped("recipes") else str(recipe),
        "SANENV_PYTHON": values.python,
        "SANENV_PROFILE": ",".join(values.profile),
        "SANENV_INSTRUMENT": shlex.join(values.instrument),
        "SANENV_LOCKED": "true" if values.locked else "",
        "SANENV_FETCH_COMPILER": "true" if values.fetch_compiler else "",
    }
    return {name: value for name, value in lasting.items() if value}
