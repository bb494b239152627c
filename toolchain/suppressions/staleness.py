"""The rules that were written for one finding, which a run has shown to be gone."""

from __future__ import annotations

from collections.abc import Sequence

from toolchain.findings.model import Result
from toolchain.suppressions.evidence import Evidence
from toolchain.suppressions.matching import Matcher
from toolchain.suppressions.model import Rule


def mended(result: Result, rules: Sequence[Rule]) -> list[Rule]:
    """Wider rules are left to `audit`: a hand-made file may hold many that only a bare runtime needs."""
    evidence = Evidence(result)
    narrow = [
        rule
        for rule in rules
        if not rule.is_native or (rule.pattern.startswith("^") and rule.annotation.reason)
        if "stale" not in rule.annotation.allow
        and not evidence.accepted_by(rule)
        and not evidence.doubt(rule)
    ]
    matcher = Matcher(narrow)
    used = {match.rule for seen in evidence.seen for match in matcher.all(seen.report)}
    return [rule for rule in narrow if rule not in used]
