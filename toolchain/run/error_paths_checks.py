"""The checks that the probe starts for --error-paths, --fail-at and --coverage."""

from __future__ import annotations

import os
from typing import Any

from toolchain.base.errors import ConfigError
from toolchain.environment.model import Environment


def error_path_checks(environment: Environment) -> dict[str, dict[str, Any]]:
    values = environment.settings.values
    checks: dict[str, dict[str, Any]] = {}
    for place in values.fail_at:
        from toolchain.run.error_paths_plan import parse_place

        parse_place(place)
    if values.error_paths or values.deep or values.fail_at:
        if environment.interpreter.recipe.python.stock:
            raise ConfigError(
                "calls cannot be made to fail in a stock interpreter, which has no frame pointers",
                "Choose a recipe that builds one, such as `--recipe asan`.",
            )
        checks["error_paths"] = {}
    if values.coverage:
        # Runs of one project may overlap.
        checks["coverage"] = {
            "counts": str(environment.workspace.folder / "scratch" / f"counts-{os.urandom(8).hex()}")
        }
    return checks
