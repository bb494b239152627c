"""The modules of probe/always that every process of a plain pass starts, with their options."""

from __future__ import annotations

from typing import Any

from toolchain.environment.model import Environment
from toolchain.findings.vocabulary import known
from toolchain.recipe.profiles import Resolved

Watchers = dict[str, dict[str, Any]]


def plain_watchers(environment: Environment, profile: Resolved, of_checks: Watchers) -> Watchers:
    recipe = environment.interpreter.recipe
    sees_objects = recipe.runtime == "address" and not recipe.python.free_threaded
    watchers: Watchers = {
        "liveness": {"sanitizer": recipe.runtime, "object_memory": sees_objects},
        "bad_alloc": {},
    }
    if sees_objects:
        linked = [name for name in environment.built.linked if not known.is_runtime(name)]
        watchers |= {"api_rules": {}, "numpy_arrays": {}, "wheel_stacks": {"linked": linked}}
    watchers |= of_checks
    # Last, so that it sees what the others leave behind.
    if "leak" in recipe.sanitizers and profile.detects_leaks and sees_objects:
        watchers["leaks"] = {}
    return watchers
