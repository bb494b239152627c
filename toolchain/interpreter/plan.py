"""Resolves a recipe on this machine, without building."""

from __future__ import annotations

from pathlib import Path

from msgspec.structs import replace

from toolchain.base.console import say_once
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import file_sha256
from toolchain.interpreter import host, stock
from toolchain.interpreter.build import HOOKS
from toolchain.interpreter.compilers import Compiler, find_compiler
from toolchain.interpreter.model import Plan
from toolchain.interpreter.sources import source_identity
from toolchain.recipe import lock
from toolchain.recipe.build_flags import compile_flags, configure_options
from toolchain.recipe.model import Recipe
from toolchain.recipe.settings import Settings
from toolchain.recipe.versions import wanted_version

# Raise this when a change to the build gives another binary from the same inputs.
BUILD_REVISION = 1


def plan_interpreter(recipe: Recipe, settings: Settings) -> Plan:
    compiler = _compiler_for(recipe, settings)
    inputs: dict[str, object] = {
        "revision": BUILD_REVISION,
        "hooks": file_sha256(HOOKS),
        "compiler": f"{compiler.family} {compiler.banner}",
        "architecture": host.architecture(),
        "libc": host.libc(),
    }
    if recipe.python.stock:
        path, version, free_threaded = stock.find_stock_python(settings)
        recipe = replace(recipe, python=replace(recipe.python, version=version, free_threaded=free_threaded))
        inputs |= {"stock": str(path), "python": version, "runtime": recipe.runtime}
        return Plan(recipe=recipe, compiler=compiler, version=version, inputs=inputs, stock_python=path)
    _explain_version(recipe, settings)
    inputs |= {
        "pyenv": recipe.pyenv.commit,
        "python": recipe.python.version,
        "source": source_identity(recipe.python),
        "patches": [file_sha256(Path(patch)) for patch in recipe.python.patches],
        "configure": configure_options(recipe),
        "cflags": compile_flags(recipe, compiler.family),
        "ldflags": list(recipe.build.ldflags),
        "uninstrumented": list(recipe.build.uninstrumented),
    }
    return Plan(recipe=recipe, compiler=compiler, version=recipe.python.version, inputs=inputs)


def _compiler_for(recipe: Recipe, settings: Settings) -> Compiler:
    pin = recipe.compiler
    try:
        return find_compiler(pin, fetch=settings.values.fetch_compiler)
    except SetupError as error:
        if recipe.origins.get("compiler.version") != lock.NAME or settings.values.fetch_compiler:
            raise
        raise ConfigError(
            f"{settings.project / lock.NAME}: the compiler is locked as {pin.family} {pin.version}, which is not here",
            f"{error.remedy}\n  {lock.RELOCK}",
        ) from error


def _explain_version(recipe: Recipe, settings: Settings) -> None:
    version, origin, chosen = (
        recipe.python.version,
        recipe.origins.get("python.version", ""),
        settings.values.python,
    )
    if origin.startswith("requires-python") or (origin == lock.NAME and not settings.values.locked):
        say_once(f"using CPython {version}, because of {origin}")
    if chosen and not wanted_version(chosen):
        say_once(
            f"warning: {settings.python_origin}: '{chosen}' is not a version such as 3.14, and only the recipe "
            f"preload takes a program; using CPython {version}"
        )
