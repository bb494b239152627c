"""The options in force in each phase, with their purposes."""

from __future__ import annotations

from dataclasses import dataclass

from toolchain.interpreter.compilers import find_compiler
from toolchain.interpreter.runtime_options import check_options, supported_options
from toolchain.recipe.managed import managed_options
from toolchain.recipe.profiles import Option, Phase, Resolved, purposes, resolve_profiles
from toolchain.recipe.settings import Settings


@dataclass(frozen=True)
class Explained:
    phase: Phase
    resolved: Resolved
    options: list[tuple[Option, str]]  # each with its purpose, by tool


def explain_profiles(settings: Settings) -> list[Explained]:
    return [_explain(settings, "test"), _explain(settings, "build")]


def _explain(settings: Settings, phase: Phase) -> Explained:
    recipe = settings.load_recipe()
    resolved = resolve_profiles(settings, recipe, phase)
    chosen, known = list(resolved.options), purposes()
    if own := [option for option in chosen if not option.shipped]:
        compiler = find_compiler(recipe.compiler)
        check_options(own, compiler)
        known = {o.name: supported_options(compiler, o.tool)[o.name].description for o in own} | known
    if phase == "test":
        for tool, values in managed_options(None, "OUT", leaks=True).items():
            chosen += [Option(tool=tool, name=name, value=v, origin="sanenv") for name, v in values.items()]
    tools = ("tsan",) if recipe.runtime == "thread" else ("asan", "lsan", "ubsan")
    options = [(o, known.get(o.name, "")) for tool in tools for o in chosen if o.tool == tool]
    return Explained(phase, resolved, options)
