"""The finding that a user means."""

from __future__ import annotations

from toolchain.base.errors import ConfigError
from toolchain.findings.model import Finding, Result

_LONGEST_NUMBER = 3  # more digits are the start of an id


def is_number(wanted: str) -> bool:
    return wanted.isascii() and wanted.isdigit() and len(wanted) <= _LONGEST_NUMBER


def find(result: Result, wanted: str) -> Finding:
    """By its number in the report, its id or an alias, or the start of either."""
    prefix = wanted.strip().lower()
    if is_number(prefix):
        if 0 < int(prefix) <= len(result.findings):
            return result.findings[int(prefix) - 1]
        remedy = f"Its numbers end at {len(result.findings)}; of an id, give at least {_LONGEST_NUMBER + 1} digits."
        raise ConfigError(f"the report has no finding number {prefix}", remedy)
    everything = {found.id: found for found in (*result.set_aside, *result.suppressed, *result.findings)}
    fitting = [found for found in everything.values() if prefix and found.id.startswith(prefix)] or [
        found for found in everything.values() if prefix and any(a.startswith(prefix) for a in found.aliases)
    ]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise ConfigError(
            f"'{wanted}' starts {len(fitting)} ids", "Give more of the id, or the finding's number."
        )
    named = [found for found in everything.values() if found.function == wanted] or result.findings
    choices = ", ".join(f"{found.id} ({found.function or found.kind})" for found in named[:8])
    remedy = f"Ids here: {choices}{', ...' if named[8:] else ''}" if choices else "Name its run with --run."
    raise ConfigError(f"no finding has the id '{wanted}'", remedy)
