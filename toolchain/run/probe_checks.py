"""The modules of probe/checks that every process of a plain pass starts, with their options."""

from __future__ import annotations

from typing import Any

from toolchain.environment.model import Environment
from toolchain.recipe.profiles import Resolved
from toolchain.run.error_paths_checks import error_path_checks

ProbeChecks = dict[str, dict[str, Any]]


def plain_checks(environment: Environment, profile: Resolved) -> ProbeChecks:
    recipe = environment.interpreter.recipe
    sees_objects = recipe.runtime == "address" and not recipe.python.free_threaded
    checks: ProbeChecks = {
        "liveness": {"sanitizer": recipe.runtime, "object_memory": sees_objects},
        "bad_alloc": {},
    }
    if sees_objects:
        checks |= {"api_rules": {}, "numpy_arrays": {}, "wheel_stacks": {}}
    checks |= error_path_checks(environment)
    # Last, so that it sees what the others leave behind.
    if "leak" in recipe.sanitizers and profile.detects_leaks and sees_objects:
        checks["leaks"] = {}
    return checks
