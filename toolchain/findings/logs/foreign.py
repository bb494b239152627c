"""Reports of other checkers. sanenv does not read them, but a log that holds one is not clean."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from toolchain.findings.logs.surroundings import is_quoted
from toolchain.findings.model import Problem

_VALGRIND = re.compile(
    r"==(?:[\d:.]{1,20} )?(\d{1,9})== {1,8}(?:(at) 0x[0-9A-F]+: |ERROR SUMMARY: ([\d,]{1,20}) )"
)
# A text that is searched for first, since that is much quicker; then the line, and who writes it.
_OTHERS = [
    (sign, re.compile(pattern), tool)
    for sign, pattern, tool in (
        ("ERROR: libFuzzer", r"==\d{1,9}== ?ERROR: libFuzzer:", "libFuzzer"),
        ("WARNING: Numerical", r"WARNING: NumericalStabilitySanitizer:", "NumericalStabilitySanitizer"),
        ("<kind>", r"<kind>(?:Invalid|Uninit|Syscall|Mismatched|Overlap|Race|Leak_Definitely)", "Valgrind"),
        ("= ERROR SUMMARY", r"========= ERROR SUMMARY: [1-9]", "compute-sanitizer"),
        ("Error #", r"Error #\d{1,9}: (?:UNADDRESSABLE|UNINITIALIZED|INVALID HEAP|LEAK \d)", "Dr. Memory"),
    )
]
# A sanitizer's report often follows these, and then says more.
_LAST_WORDS = [
    (sign, re.compile(pattern), tool)
    for sign, pattern, tool in (
        (
            "(): ",
            r"\b(?:free|malloc|realloc|munmap_chunk)\(\): (?:invalid|corrupted|double|unaligned)",
            "glibc",
        ),
        ("double free or", r"double free or corruption \(", "glibc"),
        (" detected ***", r"\*\*\* (?:stack smashing|buffer overflow) detected \*\*\*", "glibc"),
        ("Fatal Python", r"Fatal Python error: _PyMem_Debug", "CPython's debug allocator"),
    )
]


class ForeignReports:
    def __init__(self) -> None:
        self._lines_read = 0
        self._first: dict[str, tuple[int, str]] = {}
        self._counts: Counter[str] = Counter()
        self._stacks: Counter[str] = Counter()  # of Valgrind, by process
        self._totals: dict[str, int] = {}

    def read(self, lines: Sequence[str]) -> None:
        text = "\n".join(lines)
        wanted = [entry for entry in (*_OTHERS, *_LAST_WORDS) if entry[0] in text]
        valgrind = " at 0x" in text or "ERROR SUMMARY" in text
        if valgrind and _VALGRIND.search(text):
            self._read_valgrind(lines)
        for sign, pattern, tool in wanted:
            for number, line in enumerate(lines if pattern.search(text) else (), self._lines_read + 1):
                if sign in line and (match := pattern.search(line)) and not is_quoted(line, match.start()):
                    self._first.setdefault(tool, (number, line[match.start() :][:120]))
                    self._counts[tool] += 1
        self._lines_read += len(lines)

    def _read_valgrind(self, lines: Sequence[str]) -> None:
        for number, line in enumerate(lines, self._lines_read + 1):
            if match := _VALGRIND.search(line):
                if match[2]:
                    self._stacks[match[1]] += 1
                else:
                    self._totals[match[1]] = int("0" + match[3].replace(",", ""))
                if match[2] or self._totals[match[1]]:
                    self._first.setdefault("Valgrind", (number, line[match.start() :][:120]))

    def problems(self, prefix: str, *, beside_errors: bool) -> Iterator[Problem]:
        # Valgrind's own total decides, since it prints stacks for harmless blocks too. With -q there is none.
        untotalled = sum(count for process, count in self._stacks.items() if process not in self._totals)
        counts = self._counts + Counter({"Valgrind": sum(self._totals.values()) + untotalled})
        for tool, count in counts.items():
            if beside_errors and any(tool == name for _, _, name in _LAST_WORDS):
                continue
            number, text = self._first[tool]
            what = "stack" if tool == "Valgrind" and untotalled else "error"
            yield Problem(
                code="foreign-report",
                message=f"{prefix}{count:,} {what}{'s' * (count != 1)} of {tool}, whose reports sanenv does "
                f"not read, from line {number}: {text}",
                remedy="Read the log there, or run the tests under `sanenv test`.",
                decisive=False,
            )
