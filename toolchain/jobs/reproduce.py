"""`reproduce`: the scripts that show one finding of an earlier run."""

from __future__ import annotations

from toolchain.base.errors import SetupError
from toolchain.jobs.replay import scripts_of
from toolchain.jobs.rerun import Case


def scripts_for(case: Case) -> list[str]:
    """Its own first, then those of its other places."""
    if scripts := scripts_of(case.finding, case.folder):
        return [script.text for script in scripts]
    raise SetupError(f"{case.finding.id} has no script", f"This shows it again: {case.finding.reproduce}")
