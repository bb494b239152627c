"""What every format says about a finding, in plain words."""

from __future__ import annotations

import re

from toolchain.checks.registry import KINDS
from toolchain.findings import hints, owners, severity
from toolchain.findings.identity import cycle, identify, place
from toolchain.findings.model import Finding, Injected, Report
from toolchain.findings.vocabulary import failures, uninitialised

_MEANINGS = {
    "heap-use-after-free": "Heap memory was used after it was freed.",
    "heap-buffer-overflow": "Memory outside the bounds of a heap block was accessed.",
    "stack-buffer-overflow": "Memory outside the bounds of a local variable was accessed.",
    "stack-buffer-underflow": "Memory before the start of a local variable was accessed.",
    "dynamic-stack-buffer-overflow": "Memory outside an alloca block or variable-length array was accessed.",
    "global-buffer-overflow": "Memory outside the bounds of a global variable was accessed.",
    "stack-use-after-return": "A local variable was used after its function returned.",
    "stack-use-after-scope": "A local variable was used after its scope ended.",
    "container-overflow": "A container was accessed past its size, within its capacity.",
    "use-after-poison": "Memory that the program had marked as off limits was accessed.",
    "double-free": "A heap block was freed twice.",
    "bad-free": "An address that no allocator handed out was freed.",
    "alloc-dealloc-mismatch": "A block was released in a way that does not match its allocation.",
    "new-delete-type-mismatch": "An object was deleted as a type of another size or alignment.",
    "stack-overflow": "The call stack ran out.",
    "segv": "The process crashed on an invalid address.",
    "bus": "The process crashed with a bus error.",
    "fpe": "The process crashed on an arithmetic fault, such as an integer division by zero.",
    "ill": "The process crashed on an illegal instruction or a trap.",
    "abrt": "The process aborted, as after a failed assertion or an uncaught C++ exception.",
    "odr-violation": "Two loaded modules define the same global variable.",
    "negative-size-param": "A memory function was given a negative size.",
    "allocation-size-too-big": "An allocation asked for more than the allocator's maximum.",
    "leak": "Memory was allocated, and nothing points to it any more.",
    "data-race": "Two threads accessed the same memory without synchronisation, and one of them wrote.",
    "lock-order-inversion": "Locks are taken in opposite orders, which can deadlock.",
    "thread-leak": "A thread ended without being joined or detached.",
    "use-of-uninitialized-value": "A value that was never initialised decided what the program did.",
}
_API_MEANINGS = {
    "assertion": "An assertion failed.",
    "allocator-without-gil": "One of Python's allocators was used without the GIL.",
    "wrong-allocator-family": "A block was released by another family of allocators than the one that made it.",
}
_WRAPV = (
    "This shows only because sanenv builds without -fwrapv. The project's usual build gets that flag from "
    "CPython, so the value wraps there; other compilers and build tools do not promise that."
)
_MOST_OTHERS = 3
_LONGEST_CYCLE = 8
_PLAIN_OWNERS = (owners.PROJECT, owners.SANITIZER, owners.UNKNOWN)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def title(finding: Finding) -> str:
    text = finding.kind
    joint = KINDS[finding.kind].before_type if finding.kind in KINDS else "of" * (finding.kind == "leak")
    if finding.object_type and joint:
        text += f" {joint} {finding.object_type}"
    if finding.function:
        text += f" in {finding.function.replace('{lambda}::operator()', '{lambda}')}"
    elif (frame := place(finding)) and frame.module and not frame.file:
        text += f" in {frame.module}"
    return f"{text} if {finding.injected.call} fails" if finding.injected else text


def marked_title(finding: Finding, limit: int) -> str:
    return f"{shorten(title(finding), limit)} ({severity.of(finding).severity})"


def position(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""


def meaning(report: Report) -> str:
    """What this kind of finding is, whatever the instance."""
    if report.sanitizer == "runtime" and report.kind in failures.BY_KIND:
        return failures.BY_KIND[report.kind].meaning
    if report.kind in KINDS:
        return KINDS[report.kind].meaning
    if report.sanitizer == "python":
        return _API_MEANINGS.get(report.kind, f"A rule of Python's C API was broken ({report.kind}).")
    if report.kind.endswith("-param-overlap"):
        return f"The source and destination of {report.kind.partition('-')[0]} overlap."
    if report.kind in _MEANINGS:
        return _MEANINGS[report.kind]
    if report.sanitizer == "undefined":
        return f"The program has undefined behaviour ({report.kind})."
    return f"The {report.sanitizer} sanitizer reported {report.kind}."


def general_hint(report: Report) -> str:
    """Advice that holds for every finding of this kind."""
    return KINDS[report.kind].hint if report.kind in KINDS else hints.general_hint(report)


def hint(report: Report) -> str:
    return hints.hint(report) or general_hint(report)


def sentence(report: Report) -> str:
    """What happened."""
    text = _what_happened(report)
    more = []
    if filler := uninitialised.FILLERS.get(pattern := str(report.details.get("uninitialised"))):
        more.append(f"Uninitialised memory was used: {filler} with {pattern}, and that pattern was found.")
    if site := report.injected:
        more.append(
            f"It happens when {failed_call(site)} fails, which takes {severity.of_report(report).takes}."
        )
    return " ".join([text if text.endswith(".") else f"{text}.", *more]) if more else text


def failed_call(site: Injected) -> str:
    where = position(site.file, site.line)
    return site.call + (f" in {site.function}" if site.function else "") + (f" at {where}" if where else "")


def _what_happened(report: Report) -> str:
    if report.kind == "leak":
        return _leak(report)
    if report.sanitizer == "python":
        return report.message or meaning(report)
    if report.sanitizer == "undefined" and report.message and report.kind not in _MEANINGS:
        return f"Undefined behaviour: {report.message}."
    if report.sanitizer == "runtime":
        return f"{meaning(report)} The log says: {report.message}"
    if report.kind not in _MEANINGS and not report.kind.endswith("-param-overlap"):
        return report.message or meaning(report)
    words = [meaning(report), _access(report)]
    if report.kind.endswith("-mismatch") and (pair := re.search(r"\((.* vs .*)\)", report.message)):
        words.append(f"The pair was {pair[1]}.")
    if "assertion" in report.details:
        words.append(f"It said: {report.details['assertion']}")
    if "incomplete" in report.details:
        words.append(f"The report is incomplete: {report.details['incomplete']}.")
    return " ".join(filter(None, words))


def _access(report: Report) -> str:
    details = report.details
    if "access" not in details:
        return ""
    access, size = str(details["access"]), details.get("size")
    text = f"It was {'an' if access.startswith('a') else 'a'} {access}"
    if isinstance(size, int):
        text += f" of {counted(size, 'byte')}"
    sized = f"{details['region_size']}-byte " if "region_size" in details else ""
    target = (
        f"the {sized}variable '{details['variable']}'"
        if "variable" in details
        else details.get("memory") or (sized and f"the {sized}block")
    )
    distance, side = details.get("distance"), details.get("side")
    if "near_null" in details:
        text += " through a null pointer"
    elif target and side == "inside":
        text += f" at offset {distance} of {target}"
    elif target and isinstance(distance, int):
        text += f", {counted(distance, 'byte') if distance else 'just'} {side} {target}"
    elif target:
        text += f" {'beyond' if report.kind.endswith('flow') else 'in'} {target}"
    if "previous_access" in details:
        text += f", against an earlier {details['previous_access']}"
    return text + "."


def _leak(report: Report) -> str:
    size = f"{counted(report.bytes, 'byte')} in " if report.bytes is not None else ""
    text = f"Leaked {size}{counted(report.count, 'block')}"
    if report.object_type:
        text += f", starting from a Python {report.object_type}"
    held = report.details.get("indirect_bytes")
    if isinstance(held, int) and held == report.bytes:
        text += "; only other leaked blocks point to them, as in a cycle"
    elif isinstance(held, int) and held:
        text += f"; {counted(held, 'byte')} of that only through other leaked blocks"
    if "site" in report.details:
        text += f" (at {report.details['site']})"
    return text + "."


def paragraph(finding: Finding) -> str:
    """A whole finding, for formats that have one text field."""
    rest = [f"{label.capitalize()}: {', '.join(values).rstrip('.')}." for label, values in facts(finding, 3)]
    return " ".join([f"{marked_title(finding, 300)} [{finding.id}].", sentence(finding), *rest])


def other_faults(finding: Finding) -> list[str]:
    """What else was reported of the same bug."""
    others = {identify(variant): variant for variant in reversed(finding.variants if finding.aliases else ())}
    said = (_what_happened(report) for id_, report in reversed(others.items()) if id_ != finding.id)
    news = [text for text in dict.fromkeys(said) if text != _what_happened(finding)][:_MOST_OTHERS]
    return [text.replace(f"{meaning(finding)} It was ", "There was ", 1) for text in news]


def other_places(finding: Finding) -> list[str]:
    """Where the finding's other reports point, with how often."""
    counts: dict[str, int] = {}
    for variant in finding.variants:
        frame = place(variant)
        if frame and frame.file and (frame.file, frame.line) != (finding.file, finding.line):
            where = position(frame.file, frame.line)
            counts[where] = counts.get(where, 0) + variant.count
    noun = "block" if finding.kind == "leak" else "report"
    return [f"{where} ({counted(count, noun)})" for where, count in counts.items()]


def facts(finding: Finding, most_tests: int) -> list[tuple[str, list[str]]]:
    """The labelled lines that follow a finding's stacks."""
    tests = list(finding.tests[:most_tests])
    if len(finding.tests) > most_tests:
        tests.append(f"and {len(finding.tests) - most_tests:,} more")
    rule = f"{finding.rule} ({finding.rule_source})" if finding.rule_source else finding.rule
    sites = dict.fromkeys(variant.injected for variant in finding.variants)
    other_calls = [site for site in sites if site and site != finding.injected]
    unlisted = len(other_calls) - _MOST_OTHERS
    more_calls = [f"and {counted(unlisted, 'more call')}"] if unlisted > 0 else []
    calls = cycle(finding)
    names = [str(frame.function) for frame in (*calls, *calls[:1])]
    takes = severity.of(finding).takes
    rows = [
        ("varied", [str(finding.details.get("varied", ""))]),
        ("takes", [takes if takes not in sentence(finding) else ""]),
        ("owner", [whose if (whose := owners.owner(finding)) not in _PLAIN_OWNERS else ""]),
        ("cycle", [" -> ".join(names if len(names) <= _LONGEST_CYCLE else [*names[:_LONGEST_CYCLE], "..."])]),
        ("source", [str(finding.details.get("source", ""))]),
        ("also", other_faults(finding)),
        ("also at", other_places(finding)),
        ("also if", [f"{failed_call(site)} fails" for site in other_calls[:_MOST_OTHERS]] + more_calls),
        ("remark", [_WRAPV if "only_without_wrapv" in finding.details else ""]),
        ("then", [str(finding.details.get("then", ""))]),
        ("tests", tests),
        ("during", [", ".join(finding.phases)]),
        ("script", [f"{finding.reproducer}, in the results folder" if finding.reproducer else ""]),
        ("rerun", [finding.reproduce or ""]),
        ("rule", [rule or ""]),
        ("reason", [finding.reason or ""]),
        ("remedy" if finding.sanitizer == "runtime" else "hint", [hint(finding)]),
    ]
    return [(label, values) for label, values in rows if any(values)]
