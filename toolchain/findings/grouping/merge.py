"""Joins the results of shards and runs, and compares a result with a baseline."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from toolchain.findings import needs, severity
from toolchain.findings.grouping.group import accepting_ids, combine, join_same_bugs, parts, worst_first
from toolchain.findings.grouping.totals import merge_coverage, merge_error_paths, merge_varied_calls
from toolchain.findings.identity import place
from toolchain.findings.model import Finding, Problem, Result, RunInfo, Severity, TestCounts

BASELINE = "baseline"


class Ids:
    """Whether a finding is among some others. An alias counts as an id, but two bugs may share an alias."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._ids: set[str] = set()
        self._aliases: set[str] = set()
        for finding in findings:
            self._ids.add(finding.id)
            self._aliases.update(finding.aliases)

    def __contains__(self, finding: Finding) -> bool:
        return finding.id in self._aliases or not self._ids.isdisjoint((finding.id, *finding.aliases))

    def accept(self, finding: Finding) -> bool:
        return finding.id in self._aliases or not self._ids.isdisjoint(accepting_ids(finding))


def merge(results: Sequence[Result]) -> Result:
    if not results:
        return Result(problems=(Problem(code="no-input", message="There was nothing to read."),))
    runs = tuple(run for result in results for run in result.runs)
    findings = _by_id(finding for result in results for finding in result.findings)
    if sum(bool(result.findings) for result in results) > 1:  # alone, a stored result keeps its ids
        findings = join_same_bugs(findings)
    suppressed = _by_id(finding for result in results for finding in result.suppressed)
    present = Ids((*findings, *suppressed))
    # Shards are judged afresh: the one that an earlier merge missed may be here now.
    problems = [problem for result in results for problem in result.problems if problem.code != "shards"]
    return Result(
        findings=findings,
        suppressed=suppressed,
        set_aside=_by_id(finding for result in results for finding in result.set_aside),
        fixed=tuple({f.id: f for result in results for f in result.fixed if f not in present}.values()),
        hangs=tuple(hang for result in results for hang in result.hangs),
        tests=TestCounts(
            **{name: sum(getattr(r.tests, name) for r in results) for name in TestCounts.__struct_fields__}
        ),
        modules=tuple(dict.fromkeys(module for result in results for module in result.modules)),
        problems=tuple(dict.fromkeys([*problems, *_shard_problems(runs)])),
        notes=tuple(dict.fromkeys(note for result in results for note in result.notes)),
        runs=runs,
        rule_files=tuple(dict.fromkeys(name for result in results for name in result.rule_files)),
        mended_rules=_mended_in_all([result for result in results if result.runs or result.findings]),
        left=tuple(dict.fromkeys(left for result in results for left in result.left)),
        error_paths=merge_error_paths([result.error_paths for result in results if result.error_paths]),
        misuse=merge_varied_calls([result.misuse for result in results if result.misuse]),
        fuzz=merge_varied_calls([result.fuzz for result in results if result.fuzz]),
        races=merge_varied_calls([result.races for result in results if result.races]),
        coverage=merge_coverage([result.coverage for result in results if result.coverage]),
        fail_on=_strictest([result.fail_on for result in results if result.runs or result.findings]),
    )


def apply_baseline(result: Result, baseline: Result) -> Result:
    """Only findings that the baseline lacks still fail. A failure of the sanitizer always does."""
    inherited = [finding for finding in baseline.suppressed if finding.rule == BASELINE]
    known = {f.id: f for f in (*inherited, *baseline.findings) if f.sanitizer != "runtime"}
    known_ids = Ids(known.values())
    hidden = [f for f in result.findings if known_ids.accept(f) and f.sanitizer != "runtime"]
    hidden_ids = {finding.id for finding in hidden}
    present = Ids((*result.findings, *result.suppressed, *result.set_aside))
    gone = [finding for finding in known.values() if finding not in present]
    fixed = [finding for finding in gone if _would_show(result, finding)]
    notes = (*result.notes, *_new_places(hidden, list(known.values())))
    if len(fixed) < len(gone):
        unseen = len(gone) - len(fixed)
        notes += (
            f"{unseen} of the baseline's findings did not appear, but this run could not have shown them all",
        )
    return replace(
        result,
        findings=tuple(finding for finding in result.findings if finding.id not in hidden_ids),
        suppressed=(
            *result.suppressed,
            *(replace(f, rule=BASELINE, reason="in the baseline") for f in hidden),
        ),
        fixed=worst_first(replace(finding, rule=None, reason=None) for finding in fixed),
        notes=notes,
    )


def _new_places(hidden: Sequence[Finding], known: Sequence[Finding]) -> Iterator[str]:
    """Lines shift, so only the number of a finding's places shows that it has a new one."""
    for finding in hidden:
        if len(now := _places(finding)) > 1:
            before = {one for earlier in known if Ids([earlier]).accept(finding) for one in _places(earlier)}
            if 0 < len(before) < len(now):
                yield (
                    f"the baseline hides {finding.id}, but has it at only {len(before)} of its {len(now)} places: "
                    f"{', '.join(now)}. `sanenv test --since REF` fails on a new one"
                )


def _places(finding: Finding) -> list[str]:
    spots = (part.injected or place(part) for part in parts(finding))
    lines = {(spot.file, spot.line) for spot in spots if spot and spot.file and spot.line}
    return [f"{file}:{line}" for file, line in sorted(lines)]


def _would_show(result: Result, finding: Finding) -> bool:
    """Absence proves a fix only if the run looked."""
    if any(p.decisive for p in result.problems) or any(f.sanitizer == "runtime" for f in result.findings):
        return False
    if not result.runs:
        return True
    shards = {run.shard for run in result.runs if run.shard}
    whole = all(run.complete for run in result.runs) and all(len(shards) >= total for _, total in shards)
    return whole and any(
        needs.could_show(run, finding.sanitizer, needs.needed(finding)) for run in result.runs
    )


def _strictest(limits: Sequence[Severity | None]) -> Severity | None:
    return max(limits, key=lambda limit: severity.rank(limit or "low"), default=None)


def _mended_in_all(results: Sequence[Result]) -> tuple[str, ...]:
    others = [set(result.mended_rules) for result in results[1:]]
    return tuple(
        rule for first in results[:1] for rule in first.mended_rules if all(rule in o for o in others)
    )


def _by_id(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    same: dict[tuple[str, str | None, str | None], list[Finding]] = {}
    for finding in findings:
        same.setdefault((finding.id, finding.rule, finding.reason), []).append(finding)
    return worst_first(map(combine, same.values()))


def _shard_problems(runs: Sequence[RunInfo]) -> Iterator[Problem]:
    """Each cell of a CI matrix has its own set of shards."""
    cells: dict[tuple[str, str, str], list[tuple[int, int, str]]] = {}
    for run in runs:
        if run.shard:
            cells.setdefault((run.recipe, run.python, run.compiler), []).append((*run.shard, run.suite))
    for (recipe, _, _), shards in cells.items():
        of_recipe = f" of recipe {recipe}" if recipe else ""
        if len({(total, suite) for _, total, suite in shards}) > 1:
            yield Problem(
                code="shards",
                message=f"The shards{of_recipe} come from different test suites or different splits.",
                remedy="Merge only the shards of one commit, run with the same arguments and the same N.",
            )
            continue
        total = shards[0][1]
        seen = Counter(index for index, _, _ in shards)
        if missing := [str(index) for index in range(1, min(total, 10_000) + 1) if index not in seen]:
            yield Problem(
                code="shards",
                message=f"Shard {', '.join(missing[:50])} of {total}{of_recipe} is missing: its tests are unchecked.",
                remedy="Give the results of all shards; see whether a job failed before it saved its own.",
            )
        if doubled := [str(index) for index, times in sorted(seen.items()) if times > 1]:
            yield Problem(
                code="shards",
                message=f"Shard {', '.join(doubled)} of {total}{of_recipe} was given more than once.",
                remedy="Give each shard's result once, and each job its own --shard.",
            )
