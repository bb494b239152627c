"""What scripts showed when they ran alone, as reports; and the account that each check gives of its calls."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from toolchain.checks.calls import UNCONTAINED
from toolchain.checks.calls.inside.events import ScriptPlanned, ScriptRan, gist
from toolchain.checks.calls.passes import scripts_pass
from toolchain.findings.grouping.group import combine, worst_first
from toolchain.findings.grouping.merge import Ids
from toolchain.findings.identity import identify, is_own, place
from toolchain.findings.logs.frames import make_frame
from toolchain.findings.model import Finding, Frame, LeftCallable, Problem, Report, Result, Stack, VariedCalls
from toolchain.probe.trials.events import Uncontained
from toolchain.record.model import Observation, Record
from toolchain.record.reading import frame_context, symbolized
from toolchain.verdict.adding import added
from toolchain.verdict.attribution import rerun_line
from toolchain.verdict.excuses import excuse
from toolchain.verdict.passes import machinery_failed

_RUST_CALL = re.compile(r"^ +\d+: (.+)(?:\n +at (.+))?$", re.MULTILINE)
_PRIVATE = re.compile(r"\._[^\W_]|^import _", re.MULTILINE)
_PANICKED_AT = re.compile(r"panicked at (\S+?:\d+(?::\d+)?)")
_OUT_OF_MEMORY = {
    "severity": "low",
    "takes": "running out of memory, as the script asks for over 3 GB at once",
}
_RUNS_ON = "; after the report, the script keeps running"


class Shown(NamedTuple):
    script: ScriptPlanned
    ran: ScriptRan
    reports: list[Report]  # in their order; each has the script as its reproducer


def shown(record: Record, check: str) -> list[Shown]:
    """For each script that ran. What is excused, such as a leak during an import, is left out."""
    own = record.passes.get(scripts_pass(check), Record())
    planned = {script.number: script for script in own.events(ScriptPlanned)}
    by_process: defaultdict[int, list[Observation]] = defaultdict(list)
    for seen in own.observations:
        by_process[seen.process].append(seen)
    result = []
    for ran in sorted(own.events(ScriptRan), key=lambda ran: ran.number):
        script = planned[ran.number]
        reports = [seen.report for seen in by_process[ran.process] if not excuse(seen, own)]
        reports += _python_errors(ran, own)
        result.append(Shown(script, ran, [_labelled(one, script, ran, check, record) for one in reports]))
    return result


def _labelled(report: Report, script: ScriptPlanned, ran: ScriptRan, check: str, record: Record) -> Report:
    varied = script.varied.removesuffix(_RUNS_ON) + _RUNS_ON * (ran.ending == "hung")
    more = {"script": script.text, "varied": varied, "callable": script.callable, **script.details}
    if (
        report.kind == "leak" and not place(report) and "untraversed" not in report.details
    ):  # of an object that the script made
        more["site"] = script.callable
    if ran.ran_out_of_memory:
        more |= _OUT_OF_MEMORY
    if _PRIVATE.search(re.sub(r"'.*?'", "", script.text)):
        more = {"severity": "low", "takes": "a call of a private name"} | more
    return replace(
        report,
        stacks=tuple(map(_without_launcher, report.stacks)),
        tests=script.tests,
        check=check,
        needs=(check,),
        reproducer=script.path,
        reproduce=rerun_line(script.tests[0] if script.tests else None, record, *_flag(check, record)),
        details={**report.details, **{name: text for name, text in more.items() if text}},
    )


def _without_launcher(stack: Stack) -> Stack:
    """The `-c` with which sanenv starts the scripts' runner."""
    is_last = stack.frames[-1:] and (stack.frames[-1].function, stack.frames[-1].file) == (
        "<module>",
        "<string>",
    )
    return replace(stack, frames=stack.frames[:-1]) if is_last else stack


def _flag(check: str, record: Record) -> list[str]:
    value = record.description.flags.get(check)
    is_given = value is None or f"--{check}" in record.description.invocation
    return (
        [] if is_given else [f"--{check}"] if value is True else [f"--{check}", str(value).removesuffix(".0")]
    )


def _python_errors(ran: ScriptRan, own: Record) -> list[Report]:
    if not ran.stack:
        return []
    name, _, message = ran.error.partition(": ")
    is_panic = name != "SystemError"
    frames = (is_panic and _panic_frames(ran.output, own)) or own.stacks[ran.stack].frames
    message = re.sub(r" at 0x\w+", "", message)
    # Two faults of one function differ in their message. A binding library's function stands for many.
    subject = gist(message)
    subject += "" if any(map(is_own, frames)) else f" {ran.entry}"
    return [
        Report(
            sanitizer="python",
            kind="panic" if is_panic else "system-error",
            message=f"{name}: {message}",
            stacks=(Stack(role="access", frames=frames),),
            details={"subject": subject},
        )
    ]


def _panic_frames(output: str, own: Record) -> tuple[Frame, ...]:
    modules = sorted(module.path for module in own.modules if module.is_own)
    context, last = frame_context(set(modules), own.description), output[output.rfind("panicked at ") :]
    calls = _RUST_CALL.findall(last) or [("", source) for source in _PANICKED_AT.findall(last)]
    frames = [
        make_frame(function, source, "".join(modules[:1]), None, context)
        for function, source in calls
        if source
    ]
    report = Report(sanitizer="python", kind="", stacks=(Stack(role="access", frames=tuple(frames)),))
    return symbolized([report], context, own.description)[0].stacks[0].frames


def with_findings(record: Record, result: Result, findings: Iterable[Finding]) -> Result:
    """One with a `reason` is set aside. What the plain pass or an earlier check found is not repeated."""
    known, seen = (
        Ids([*result.findings, *result.set_aside]),
        {identify(one.report) for one in record.observations},
    )
    new = [one for one in findings if one not in known and one.id not in seen]
    earlier, found = list(result.findings), []
    for one in (one for one in new if not one.reason):
        same = [other for other in earlier if _is_shown_by(other, one)]
        earlier = [other for other in earlier if other not in same]
        found.append(combine([one, *same]))
    return replace(
        result,
        findings=worst_first([*earlier, *found]),
        set_aside=(*result.set_aside, *(one for one in new if one.reason)),
    )


def _is_shown_by(earlier: Finding, scripted: Finding) -> bool:
    """A crash after a call was made to fail, where a script has now found the argument that makes it fail."""
    failed = earlier.injected
    return (
        failed is not None
        and failed.cause != "memory"
        and failed.function == scripted.function
        and (earlier.kind, earlier.file, earlier.line) == (scripted.kind, scripted.file, scripted.line)
    )


def accounted(
    result: Result, check: str, callables: int, tried: int, calls: int, left: Mapping[str, str]
) -> Result:
    """`callables` counts those that the check applies to, the left ones among them."""
    named = tuple(LeftCallable(callable=name, reason=reason) for name, reason in sorted(left.items()))
    result = replace(
        result, **{check: VariedCalls(callables=callables, tried=tried, calls=calls, left=named)}
    )
    if not callables:
        return added(
            result, [f"--{check} had nothing to try: the tests made no native call that it applies to"]
        )
    if tried or any(problem.code == "uncontained" for problem in result.problems):
        return result
    message = (
        f"--{check} could try none of the {callables:,} callables: {'; '.join(sorted(set(left.values())))}."
    )
    return added(
        result,
        [Problem(code="no-call-varied", message=message, remedy="Run tests that call them.", decisive=False)],
    )


def mishaps(record: Record) -> Iterator[Problem | str]:
    """Of containment and of scripts, in every pass."""
    for name, own in record.passes.items():
        refusals = list(own.events(Uncontained))
        for one in refusals:
            yield (
                f"made-up calls ran without full containment: {one.reason}"
                if one.went_on
                else Problem(
                    code="uncontained",
                    message=f"No call was made up, since it could not be contained: {one.reason}.",
                    remedy="It takes Linux 5.13 or later with Landlock enabled, and Docker 23 or later. "
                    f"In a throw-away container or machine, add --{UNCONTAINED.key}.",
                )
            )
        ran = list(own.events(ScriptRan))
        if len(ran) < sum(1 for _ in own.events(ScriptPlanned)) and all(one.went_on for one in refusals):
            yield machinery_failed(name, "ended before each script had run.")
        for reason in {one.leaks_unchecked for one in ran} - {""}:
            yield machinery_failed(name, f"could not check for leaks: {reason}.")
