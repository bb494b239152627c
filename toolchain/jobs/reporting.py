"""What `report` takes from the settings."""

from __future__ import annotations

import os
from pathlib import Path

from msgspec.structs import replace

from toolchain.base.console import say
from toolchain.base.errors import ConfigError
from toolchain.checks.registry import load_settings
from toolchain.findings.model import Result, Severity


def with_fail_on(result: Result, given: Severity | None) -> Result:
    """The flag, then the variable, then what the run was given, then the settings of this folder."""
    is_in_variable = bool(os.environ.get("SANENV_FAIL_ON"))
    if given or not result.findings or (result.fail_on and not is_in_variable):
        return replace(result, fail_on=given or result.fail_on)
    try:
        return replace(result, fail_on=load_settings(Path.cwd()).values.fail_on)
    except ConfigError as error:
        if is_in_variable:
            raise
        say(f"the settings were not read, so every finding fails: {error}")
        return result
