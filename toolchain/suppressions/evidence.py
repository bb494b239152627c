"""What some runs or logs saw, and what they could have seen."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolchain.findings.grouping.group import parts
from toolchain.findings.model import Finding, Report, Result, RunInfo
from toolchain.findings.needs import could_show
from toolchain.suppressions import scope
from toolchain.suppressions.matching import subjects
from toolchain.suppressions.model import Rule
from toolchain.suppressions.pattern import matches
from toolchain.suppressions.rule_types import types_for
from toolchain.suppressions.usage import Use

# A rule that accepts an id without naming the sanitizer may be about any that a default run has.
_USUAL_SANITIZERS = ("address", "leak", "undefined")
_NAMED_PYTHON = re.compile(r"(?:python-?3\.|cpython-3|Python-3\.)(\d+)")


@dataclass(frozen=True, eq=False)
class Seen:
    """One part of a finding, whatever became of it."""

    finding: Finding
    report: Report
    set_aside: bool


@dataclass(frozen=True)
class Evidence:
    result: Result
    runtime_use: Sequence[Use] = ()  # what a bare runtime hid before it wrote the logs
    vouched_complete: bool = False

    @cached_property
    def seen(self) -> list[Seen]:
        result = self.result
        shelves = ((result.findings, False), (result.suppressed, False), (result.set_aside, True))
        return [
            Seen(finding, report, set_aside)
            for findings, set_aside in shelves
            for finding in findings
            if finding.sanitizer != "runtime"
            for report in parts(finding)
        ]

    @cached_property
    def by_id(self) -> dict[str, list[Seen]]:
        shares: dict[str, list[Seen]] = {}
        for seen in self.seen:
            shares.setdefault(seen.finding.id, []).append(seen)
        return shares

    @cached_property
    def by_alias(self) -> dict[str, list[Seen]]:
        shares: dict[str, list[Seen]] = {}
        for seen in self.seen:
            for alias in seen.finding.aliases:
                shares.setdefault(alias, []).append(seen)
        return shares

    def accepted_by(self, rule: Rule) -> list[Seen]:
        return [seen for id_ in rule.ids for seen in (*self.by_id.get(id_, ()), *self.by_alias.get(id_, ()))]

    def ids_matched_by(self, rule: Rule) -> set[str]:
        names = self._ids_by_name.get(rule.type, {})
        return {found for name, ids in names.items() if matches(rule.pattern, name) for found in ids}

    @cached_property
    def _ids_by_name(self) -> dict[str, dict[str, set[str]]]:
        """By rule type. An audit tries a rule for every finding, too many to walk all stacks for each."""
        index: dict[str, dict[str, set[str]]] = {}
        for seen in self.seen:
            for type_ in types_for(seen.report):
                for subject in subjects(seen.report, type_):
                    index.setdefault(type_, {}).setdefault(subject.text, set()).add(seen.finding.id)
        return index

    @property
    def is_empty(self) -> bool:
        return not (self.result.runs or self.seen or self.runtime_use or self.vouched_complete)

    def doubt(self, rule: Rule) -> str:
        """Why this evidence could have missed a need for the rule; empty if it could not."""
        result = self.result
        if rule.type in ("called_from_lib", "vptr_check"):
            return "reports do not show all that this type of rule hides"
        if self._sanitizer_failed:
            return "the sanitizer itself failed"
        if result.problems:
            return f"the run had a problem: {result.problems[0].message}"
        if rule.is_native and rule.sanitizer in self._unsymbolized:
            return "some stacks have no function names"
        if not result.runs:
            return "" if self.vouched_complete else "plain logs do not say what was tested (see --complete)"
        return self._doubt_from_runs(rule)

    def _doubt_from_runs(self, rule: Rule) -> str:
        runs = [run for run in self.result.runs if scope.holds(rule.annotation.scope, [run])]
        if not runs:
            return f"no run is known to have had {scope.describe(rule.annotation.scope)}"
        if named := _NAMED_PYTHON.search(rule.pattern):
            runs = [run for run in runs if f"{run.python}.".startswith(f"3.{named[1]}.")]
            if not runs:
                return f"it names Python 3.{named[1]}, which no run used"
        needed = (rule.sanitizer,) if rule.sanitizer else _USUAL_SANITIZERS
        runs = [run for run in runs if all(could_show(run, name, rule.checks) for name in needed)]
        if not runs:
            return f"no run had the {' and '.join(rule.checks or needed)} check"
        if self.vouched_complete or any(_whole_suites(runs)):
            return ""
        return "no run covered the whole suite" + (": give all shards" if runs[0].shard else "")

    @cached_property
    def _sanitizer_failed(self) -> bool:
        return any(finding.sanitizer == "runtime" for finding in self.result.findings)

    @cached_property
    def _unsymbolized(self) -> set[str]:
        return {seen.report.sanitizer for seen in self.seen if _lacks_names(seen.report)}


def _whole_suites(runs: Sequence[RunInfo]) -> Iterator[bool]:
    shards: dict[tuple[object, ...], set[int]] = {}
    for run in runs:
        if run.complete:
            index, total = run.shard or (1, 1)
            found = shards.setdefault((run.suite, run.recipe, run.python, run.compiler, total), set())
            found.add(index)
            yield len(found) == total


def _lacks_names(report: Report) -> bool:
    own = [frame for stack in report.stacks[:1] for frame in stack.frames if frame.origin == "project"]
    return any(frame.module for frame in own) and not any(frame.function for frame in own)
