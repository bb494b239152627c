"""The scripts that show one finding of an earlier run, and the facts for a report about it."""

from __future__ import annotations

from typing import NamedTuple

from toolchain.base.console import say
from toolchain.jobs.replay import scripts_of
from toolchain.jobs.reproducing.from_tests import NoScript, script_from_tests
from toolchain.jobs.reproducing.stock import on_stock
from toolchain.jobs.rerun import Case


class Evidence(NamedTuple):
    packages: dict[str, str]  # with their versions
    script: str
    remark: str  # what the script does without sanitizers, or why there is none


def scripts_for(case: Case) -> list[str]:
    """Its own first, then those of its other places."""
    return [script.text for script in scripts_of(case.finding, case.folder)] or [script_from_tests(case)]


def evidence_for(case: Case) -> Evidence:
    name, _, version = str(case.finding.details.get("distribution", "")).partition(" ")
    packages = {name: version} if name else case.description.instrumented
    try:
        script = scripts_for(case)[0]
    except NoScript as error:
        say(error.message)
        return Evidence(packages, "", f"There is no shorter script: {error.reason}.")
    return Evidence(packages, script, on_stock(case, script))
