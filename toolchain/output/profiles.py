"""What `profile show` prints."""

from __future__ import annotations

from collections.abc import Iterable

from toolchain.base.text import inert_line
from toolchain.jobs.profiles import Explained
from toolchain.output.tables import table
from toolchain.recipe.options import variable_of


def profiles_text(phases: Iterable[Explained]) -> str:
    sections = []
    for explained in phases:
        rows = [
            (f"  {variable_of(option.tool)}", f"{option.name}={option.value}", option.origin, purpose)
            for option, purpose in explained.options
        ]
        sections += [f"{explained.phase} phase", table(rows)]
        if explained.phase == "test":
            resolved = explained.resolved
            switches = {
                "python-frames": resolved.python_frames,
                "fail-import-leaks": resolved.fail_import_leaks,
                "check-runner": resolved.check_runner,
                "timeouts": resolved.timeouts,
            }
            sections += [inert_line(f"  note: {note}") for note in resolved.notes]
            sections.append("  " + ", ".join(f"{name} = {str(on).lower()}" for name, on in switches.items()))
    return "\n".join(filter(None, sections))
