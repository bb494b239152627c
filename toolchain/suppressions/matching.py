"""Which rules match a report: the runtimes' own search, done after the fact."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, takewhile
from typing import Literal, NamedTuple

from toolchain.findings.identity import place
from toolchain.findings.model import Frame, Report, Stack
from toolchain.suppressions.model import Rule
from toolchain.suppressions.pattern import PatternIndex
from toolchain.suppressions.rule_types import types_for

Field = Literal["module", "function", "file", "name"]

_INTERCEPTOR_PREFIX = re.compile(r"^(?:_+interceptor_(?:trampoline_)?|__asan_(?=mem)|wrap_)")
# Newer runtimes print `malloc`, but compare patterns with `__interceptor_malloc`.
_LIBC_NAME = re.compile(r"(?!asan_|wrap_)[a-z][a-z0-9_]*(?<!_common)")
_COMPILER_CHECK = re.compile(r"__asan_(?:report|load|store)")


class Subject(NamedTuple):
    """A text that the runtime compares with patterns."""

    text: str
    field: Field
    frame: Frame | None = None


class Match(NamedTuple):
    rule: Rule
    subject: Subject


class Matcher:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._by_type: dict[str, dict[str, list[int]]] = {}
        for number, rule in enumerate(rules):
            self._by_type.setdefault(rule.type, {}).setdefault(rule.pattern, []).append(number)
        self._indexes = {type_: PatternIndex(patterns) for type_, patterns in self._by_type.items()}
        # Thousands of stacks share a few hundred names.
        self._cache: dict[tuple[str, str], list[Rule]] = {}

    def all(self, report: Report) -> Iterator[Match]:
        """Every match, in the runtime's order: the first takes the credit."""
        for type_ in types_for(report):
            if type_ in self._by_type:
                for subject in subjects(report, type_):
                    yield from (Match(rule, subject) for rule in self._matching(type_, subject.text))

    def first(self, report: Report) -> Rule | None:
        return next((match.rule for match in self.all(report)), None)

    def _matching(self, type_: str, text: str) -> list[Rule]:
        if (type_, text) not in self._cache:
            numbers = (
                n for found in self._indexes[type_].matching(text) for n in self._by_type[type_][found]
            )
            self._cache[type_, text] = [self._rules[number] for number in sorted(numbers)]
        return self._cache[type_, text]


def subjects(report: Report, type_: str) -> Iterator[Subject]:
    """What a rule of this type is compared with."""
    frames = _native(report.stacks[0]) if report.stacks else []
    callers = list(dropwhile(_in_sanitizer, frames))
    if report.sanitizer == "python":
        blamed = place(report)
        yield from _of_frames([blamed, *frames] if blamed else frames, "function", "file", "module")
    elif type_ == "leak":
        for frame in frames:
            names = list(_of_frames([frame], "module", "function", "file"))
            yield from names or [Subject("<unknown module>", "module", frame)]
    elif type_ == "odr_violation":
        yield from _global_name(report)
    elif report.sanitizer == "address":
        yield from _of_interceptor(frames, type_)
    elif report.sanitizer == "undefined":
        yield from _of_frames(callers[:1], "module", "function", "file")
    else:
        yield from _of_thread_report(report, type_)


def _of_interceptor(frames: list[Frame], type_: str) -> Iterator[Subject]:
    inside = list(_of_frames(list(takewhile(_in_sanitizer, frames)), "function", "module"))
    if not inside or any(_COMPILER_CHECK.match(subject.text) for subject in inside):
        return  # a fault in instrumented code: ASan has no rule for those
    if type_ == "interceptor_name":
        names = (subject for subject in inside if subject.field == "function")
        yield from (name._replace(text=_INTERCEPTOR_PREFIX.sub("", name.text)) for name in names)
    else:
        yield from _of_frames(frames, "function" if type_ == "interceptor_via_fun" else "module")


def _of_thread_report(report: Report, type_: str) -> Iterator[Subject]:
    for index, stack in enumerate(report.stacks):
        # TSan does not look at where the memory, mutex or thread came from, unless that is the fault.
        if index and (stack.role == "allocation" or "creation" in stack.role):
            continue
        frames = _native(stack)
        if type_ == "called_from_lib":
            if frames and _in_sanitizer(frames[0]):
                yield from _of_frames(list(dropwhile(_in_sanitizer, frames))[:1], "module")
        else:
            yield from _of_frames(frames[:1] if type_ == "race_top" else frames, "function", "file", "module")
    if type_ == "race":
        yield from _global_name(report)


def _native(stack: Stack) -> list[Frame]:
    return [frame for frame in stack.frames if frame.origin != "python"]


def _in_sanitizer(frame: Frame) -> bool:
    return frame.origin == "sanitizer"


def _of_frames(frames: Sequence[Frame], *fields: Field) -> Iterator[Subject]:
    for frame in frames:
        for field in fields:
            if text := getattr(frame, f"raw_{field}") or getattr(frame, field):
                shortened = field == "function" and _in_sanitizer(frame) and _LIBC_NAME.fullmatch(text)
                yield Subject(f"__interceptor_{text}" if shortened else text, field, frame)


def _global_name(report: Report) -> Iterator[Subject]:
    if name := report.details.get("variable"):
        yield Subject(str(name), "name")
