"""What every format says about the run as a whole."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from toolchain.base.errors import Exit
from toolchain.checks.registry import CHECKS
from toolchain.findings import severity
from toolchain.findings.model import Finding, Left, Module, Problem, Result, RunInfo, TestCounts, VariedCalls
from toolchain.output.wording import counted, sentence, title

_MOST_LISTED = 8
_AT_LEAST = {"high": "high", "medium": "high or medium", "low": "of any severity"}


def verdict(result: Result) -> str:
    code = result.exit_code
    found = counted(len(result.findings), "finding")
    if code == Exit.UNCHECKED:
        return f"Could not check{f': {found} so far' if result.findings else ''} (exit 3)"
    if len(result.failing) < len(result.findings):
        failing = f"{len(result.failing):,}" if result.failing else "none"
        found += f", {failing} of them {_AT_LEAST[result.fail_on or 'low']}"
    if code == Exit.FINDINGS:
        return f"{found} (exit 1)"
    if code == Exit.TESTS_FAILED:
        return f"Tests failed, with {found if result.findings else 'no sanitizer finding'} (exit 4)"
    if result.findings:
        return f"{found} (exit 0)"
    if result.suppressed or result.set_aside:
        return "No findings, apart from those suppressed or set aside (exit 0)"
    return "No findings (exit 0)" if result.runs else "No sanitizer report in the input (exit 0)"


def subjects(result: Result) -> list[str]:
    """What was tested: each project with its version and commit."""
    return list(dict.fromkeys(filter(None, map(_subject, result.runs))))


def _subject(run: RunInfo) -> str:
    names = [f"{name} {version}" for name, version in run.instrumented.items()]
    commit, _, dirty = run.commit.partition("-")
    state = f" at {commit[:12]}{', with uncommitted changes' if dirty else ''}" if commit else ""
    return (", ".join(names) or run.project.rpartition("/")[2]) + state


def overview(result: Result) -> list[tuple[str, str]]:
    """Labelled lines: what ran, what was left out of the verdict, and what was and was not checked."""
    rows = []
    if result.findings:
        rows.append(("found", _listing(Counter(finding.kind for finding in result.findings))))
        rows.append(("severity", _listing(Counter(severity.of(one).severity for one in result.findings))))
    if lesser := len(result.findings) - len(result.failing):
        rows.append(("not failing", f"{counted(lesser, 'finding')} below --fail-on {result.fail_on}"))
    counts = {name: getattr(result.tests, name) for name in TestCounts.__struct_fields__}
    if any(counts.values()):
        rows.append(
            ("tests", ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in counts.items() if n))
        )
    rows += [("status", f"the command ended with status {run.status}") for run in result.runs if run.status]
    rows += [("rules from", ", ".join(result.rule_files))] if result.rule_files else []
    rows += _excused("suppressed", result.suppressed)
    rows += _excused("set aside", result.set_aside)
    rows += [("fixed", f"{title(finding)} [{finding.id}]") for finding in result.fixed]
    rows += _mended(result.mended_rules)
    rows += [*_checked(result), *(row for check in CHECKS for row in check.summary(result))]
    if left := sum(map(len, left_by_reason(result).values())):
        rows.append(("left", f"{left:,} not checked; `sanenv report --left` gives names and reasons"))
    return rows + [("note", note) for note in result.notes]


def left_by_reason(result: Result) -> dict[tuple[str, str], list[str]]:
    """The names of what was not checked, by check and reason."""
    lefts = list(result.left)
    for check in Result.__struct_fields__:
        if isinstance(varied := getattr(result, check), VariedCalls):
            lefts += (Left(check=check, name=one.callable, reason=one.reason) for one in varied.left)
    names: dict[tuple[str, str], list[str]] = {}
    for left in dict.fromkeys(lefts):
        names.setdefault((left.check, left.reason), []).append(left.name)
    return names


def obstacles(result: Result) -> list[Problem]:
    """All that is not a finding and yet keeps a result from being green, for formats that list faults."""
    problems = list(result.problems)
    for hang in result.hangs:
        message = f"{', '.join(hang.tests) or 'A test'} was ended at the time-out. {sentence(hang)}"
        problems.append(Problem(code="hang", message=message))
    if result.tests.failed:
        message = f"{counted(result.tests.failed, 'test')} failed."
        problems.append(Problem(code="tests-failed", message=message, remedy="See the test output."))
    for status in sorted({run.status for run in result.runs if run.status}):
        problems.append(Problem(code="command-failed", message=f"The command ended with status {status}."))
    return problems


def problem_text(problem: Problem) -> str:
    return f"{problem.message} {problem.remedy}".strip()


def _excused(label: str, findings: Iterable[Finding]) -> list[tuple[str, str]]:
    reasons = Counter(
        " - ".join(filter(None, (_rule(finding), finding.reason))) or "no reason given"
        for finding in findings
    )
    rows = [(label, f"{counted(number, 'finding')}: {reason}") for reason, number in reasons.most_common()]
    if len(rows) > _MOST_LISTED + 1:
        rest = sum(number for _, number in reasons.most_common()[_MOST_LISTED:])
        rows[_MOST_LISTED:] = [(label, f"{counted(rest, 'finding')} for other reasons (see --format json)")]
    return rows


def _rule(finding: Finding) -> str | None:
    return "accepted by id" if (finding.rule or "").startswith("accept:") else finding.rule


def _mended(rules: Sequence[str]) -> list[tuple[str, str]]:
    rows = [("mended", rule) for rule in rules[:_MOST_LISTED]]
    if rules:
        rows.append(
            ("prune", f"`sanenv suppress prune` removes {counted(len(rules), 'rule')} no longer needed")
        )
    return rows


def _checked(result: Result) -> list[tuple[str, str]]:
    rows = []
    for run in result.runs:
        tools = ", ".join(filter(None, (run.python and f"Python {run.python}", run.compiler, run.recipe)))
        checked = ", ".join(dict.fromkeys((*run.sanitizers, *run.checks))) or "no sanitizer"
        rows.append(("checked", f"{checked} ({tools})" if tools else checked))
        if run.instrumented:
            rows.append(
                ("built", ", ".join(f"{name} {version}" for name, version in run.instrumented.items()))
            )
        if "address" in run.sanitizers and "leak" not in run.sanitizers:
            rows.append(("not checked", "leaks"))
    if shards := sorted(run.shard for run in result.runs if run.shard):
        rows.append(("shards", ", ".join(f"{index}/{total}" for index, total in shards)))
    for label, instrumented, remark in (
        ("modules", True, "instrumented"),
        ("not checked", False, "not instrumented"),
    ):
        chosen = sorted(
            (m for m in result.modules if m.instrumented == instrumented), key=lambda m: m.origin != "project"
        )
        names = list(dict.fromkeys(map(_module_name, chosen)))
        if names:
            more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
            rows.append((label, f"{', '.join(names[:_MOST_LISTED])}{more} ({remark})"))
    if not result.runs and not result.modules and not result.findings and not result.exit_code:
        rows.append(("not checked", "whether a sanitizer was active: a log cannot show that"))
    return list(dict.fromkeys(rows))


def _module_name(module: Module) -> str:
    """A dependency's path starts at site-packages, and so gives the name under which it is imported."""
    *folders, file = module.path.split("/")
    is_imported = all(map(str.isidentifier, folders)) and (
        module.origin != "project" or not module.instrumented
    )
    return ".".join([*(folders if is_imported else ()), file.partition(".")[0]])


def _listing(kinds: Counter[Any]) -> str:
    return ", ".join(f"{number:,} {kind}" for kind, number in kinds.items())
