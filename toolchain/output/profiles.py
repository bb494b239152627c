"""The options in force, explained."""

from __future__ import annotations

from toolchain.interpreter.compilers import find_compiler
from toolchain.interpreter.runtime_options import check_options, supported_options
from toolchain.output.tables import table
from toolchain.recipe.managed import managed_options
from toolchain.recipe.options import variable_of
from toolchain.recipe.profiles import Option, Phase, purposes, resolve_profiles
from toolchain.recipe.settings import Settings

_PHASES: tuple[Phase, ...] = ("test", "build")


def describe_profiles(settings: Settings) -> str:
    recipe, known = settings.load_recipe(), purposes()
    tools = ("tsan",) if recipe.runtime == "thread" else ("asan", "lsan", "ubsan")
    sections = []
    for phase in _PHASES:
        resolved = resolve_profiles(settings, recipe, phase)
        chosen, described = list(resolved.options), {}
        if own := [option for option in chosen if not option.shipped]:
            compiler = find_compiler(recipe.compiler)
            check_options(own, compiler)
            described = {
                option.name: supported_options(compiler, option.tool)[option.name].description
                for option in own
            }
        if phase == "test":
            for tool, values in managed_options(None, "OUT", leaks=True).items():
                chosen += [
                    Option(tool=tool, name=name, value=value, origin="sanenv")
                    for name, value in values.items()
                ]
        rows = [
            (
                f"  {variable_of(tool)}",
                f"{o.name}={o.value}",
                o.origin,
                known.get(o.name) or described.get(o.name, ""),
            )
            for tool in tools
            for o in chosen
            if o.tool == tool
        ]
        sections += [f"{phase} phase", table(rows)]
        if phase == "test":
            switches = {
                "python-frames": resolved.python_frames,
                "fail-import-leaks": resolved.fail_import_leaks,
                "check-runner": resolved.check_runner,
                "timeouts": resolved.timeouts,
            }
            sections += [f"  note: {note}" for note in resolved.notes]
            sections.append("  " + ", ".join(f"{name} = {str(on).lower()}" for name, on in switches.items()))
    return "\n".join(filter(None, sections))
