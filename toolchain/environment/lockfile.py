"""Writes the exact compiler, sources and dependency versions into sanenv.lock, and refuses any others."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from toolchain.base.errors import ConfigError
from toolchain.base.files import write_atomic
from toolchain.environment.model import Built, Environment
from toolchain.interpreter.model import Plan
from toolchain.recipe.lock import NAME as NAME
from toolchain.recipe.lock import RELOCK, LockFile, own_fingerprint, read_lock
from toolchain.recipe.lock import Locked as Locked
from toolchain.recipe.versions import wanted_version

# The machine and sanenv itself decide these, not the recipe.
_NOT_LOCKED = {"revision", "hooks", "architecture", "libc", "stock"}


def _pins_of(plan: Plan) -> dict[str, Any]:
    return {name: value for name, value in plan.inputs.items() if name not in _NOT_LOCKED}


def write_lock(environment: Environment) -> Path:
    import tomlkit

    path, built, plan = environment.settings.project / NAME, environment.built, environment.interpreter.plan
    packages = {name: version for name, version in built.packages.items() if name not in built.own_packages}
    entry = Locked(
        interpreter=_pins_of(plan),
        packages=packages,
        build_packages=built.build_packages,
        own_recipe=own_fingerprint(plan.recipe),
    )
    before, name = read_lock(path.parent), plan.recipe.name
    replaced = {known: old for known, old in before.entries_of(name).items() if old.label == entry.label}
    if wanted_version(environment.settings.values.python) and name not in replaced:
        name = f"{name}@{entry.label}"
    kept = {known: old for known, old in before.recipes.items() if known not in replaced}
    lock = LockFile(recipes=dict(sorted({**kept, name: entry}.items())))
    write_atomic(path, "# Written by `sanenv recipe lock`.\n" + tomlkit.dumps(msgspec.to_builtins(lock)))
    return path


def locked_for(plan: Plan, project: Path) -> Locked:
    """The lock of this recipe, which the plan must match."""
    path = project / NAME
    locked = read_lock(project).entry_for(plan.recipe.name, Locked(interpreter=plan.inputs).label)
    if locked is None:
        raise ConfigError(
            f"{path} has no lock for the recipe {plan.recipe.name}", "Run `sanenv recipe lock`."
        )
    _refuse_drift(path, locked.interpreter, _pins_of(plan))
    return locked


def check_installed(locked: Locked, built: Built, project: Path) -> None:
    packages = {name: version for name, version in built.packages.items() if name not in built.own_packages}
    _refuse_drift(project / NAME, locked.packages, packages)
    _refuse_drift(project / NAME, locked.build_packages, built.build_packages)


def _refuse_drift(path: Path, locked: Mapping[str, Any], found: Mapping[str, Any]) -> None:
    drift = [
        f"{name} is {value}, locked as {locked.get(name, 'absent')}"
        for name, value in found.items()
        if locked.get(name) != value
    ]
    if drift:
        raise ConfigError(f"{path}: {'; '.join(drift)}", RELOCK)
