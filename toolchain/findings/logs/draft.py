"""A report while its lines are still arriving."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec.structs import replace

from toolchain.findings.logs import cut_frames
from toolchain.findings.logs.frames import make_frame, parse_frame, split_position
from toolchain.findings.logs.headers import MAX_MESSAGE, Header
from toolchain.findings.model import Frame, Report, Sanitizer, Stack
from toolchain.findings.vocabulary import ubsan, uninitialised
from toolchain.findings.vocabulary.names import basename
from toolchain.findings.vocabulary.origin import Context

MAX_STACKS = 64

_ACCESS = re.compile(r"(READ|WRITE) of size (\d{1,20}) at |caused by a (READ|WRITE) memory access")
_RACE_ACCESS = re.compile(r"(Previous )?((?i:atomic ))?((?i:read|write)) of size (\d{1,20}) at 0x\w+ by .*")
_REGION = re.compile(
    r"is located (\d{1,20}) bytes (inside of|to the right of|to the left of|after|before|inside) "
    r"(?:(\d{1,20})-byte region|global variable '([^']{0,200})'(?:.{0,600} of size (\d{1,20}))?)"
)
_VARIABLE = re.compile(r"\[(\d{1,20}), (\d{1,20})\) '([^']{0,200})'.{0,30}<== Memory access")
_PLACE = re.compile(
    r"Location is (?:heap block of size (\d{1,20})|global '([^']{0,200})')|\[1\] size=(\d{1,20}) '([^']{0,200})'"
)
_CONSEQUENCES = ("shadow-memory", "check-failed", "fatal-error", "bad-options", "nested-bug")
_SIDES = {"to the right of": "after", "to the left of": "before", "inside of": "inside"}
_LABELS = {
    "free": r"freed by thread .*",
    "allocation": r"(?:previously )?allocated by thread .*|Location is heap block .*"
    r"|Uninitialized value was created by .*",
    "stack_frame": r"(?:Address 0x\w+ )?is located in stack of thread .*",
    "thread_creation": r"Thread T\d+ .{0,120}created by .*",
    "lock": r"Mutex M\d+ (?:previously )?acquired .*",
    "mutex_creation": r"Mutex M\d+ .{0,40}created at:",
    "store": r"Uninitialized value was stored to memory at.*",
    "registration": r"\[[12]\]:$",
    "other": r"As if synchronized via sleep:|Location is file descriptor .*|Signal \d+ handler invoked at:"
    r"|and:$|Memory was marked as uninitialized|Member fields were destroyed",
}
_LABEL = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in _LABELS.items()))
_LABEL_ENDS = (":", " frame", " at", "allocation", "'", "uninitialized", "destroyed")


@lru_cache(maxsize=4096)
def _source_frame(source: str, context: Context) -> Frame:
    return make_frame("", source, "", None, context)


class Draft:
    def __init__(self, header: Header | None, line_number: int, channel: str) -> None:
        self.header = header  # None: the log begins, or resumes, in the middle of a report
        self.first_line = self.last_line = line_number
        self.channel = channel
        self.bound = False  # a second line had the same prefix, so lines with another one are not ours
        self.tests: tuple[str, ...] = ()
        self.details: dict[str, str | int] = {}
        self.stacks: list[tuple[str, str, list[Frame]]] = []
        self.frames: list[Frame] | None = None
        self.number = -1
        self.last_frame = 0, "", False  # its line number, its text, and whether it had an address
        self.expected: tuple[str, str] | None = (header.role if header else "access", "")
        self.summarized = False
        # How many foreign lines may pass before the report is over. UBSan's may have no more lines at all.
        self.patience = 20 if header and header.sanitizer == "undefined" else 500

    def takes(self, number: int) -> bool:
        """Whether a frame with this number can be ours. asan_symbolize.py repeats a number for inlined calls."""
        return self.expected is not None or (self.frames is not None and number >= self.number)

    def awaits(self, number: int, line_number: int) -> bool:
        in_turn = number == self.number + 1 or (number == 0 and self.expected is not None)
        return in_turn and line_number - self.last_line <= 4

    def absorbs(self, failure: Header, line_number: int) -> bool:
        """Whether a failure of the runtime is only more of this report."""
        if self.header is None or self.summarized:
            return False
        if failure.kind == "nested-bug" and self.header.sanitizer not in ("undefined", "leak", "runtime"):
            self.details["incomplete"] = "the process crashed again while reporting"
            return True
        follows = self.header.sanitizer == "runtime" and line_number - self.last_line <= 3 and not self.stacks
        return follows and failure.kind != self.header.kind and failure.kind in _CONSEQUENCES

    def open_stack(self) -> list[Frame]:
        role, label = self.expected or ("other", "")
        self.frames, self.expected = [], None
        if len(self.stacks) < MAX_STACKS:
            self.stacks.append((role, label, self.frames))
        return self.frames

    def read(self, line: str) -> bool:
        """Take what a line between the stacks says; False if it says nothing."""
        if self.summarized and " created by " not in line:  # only a crashed thread's origin comes so late
            return False
        if (" of size " in line or "memory access" in line) and self._read_access(line):
            return True
        found = False
        if "is located" in line and (match := _REGION.search(line)):
            known = self.details.get("distance")
            if not isinstance(known, int) or int(match[1]) < known:  # between two globals, the nearer one
                self.details.update(distance=int(match[1]), side=_SIDES.get(match[2], match[2]))
                self._place(match[3] or match[5], match[4])
            found = True
        elif "<==" in line and (match := _VARIABLE.search(line)):
            self._place(str(int(match[2]) - int(match[1])), match[3])
            found = True
        elif ("Location is" in line or "] size=" in line) and (match := _PLACE.search(line)):
            self._place(match[1] or match[3], match[2] or match[4])
            found = True
        elif "points to the zero page" in line:
            self.details["near_null"] = 1
            found = True
        elif "dereference of a high value address" in line:
            self.details["wild_address"] = 1
            found = True
        elif " = 0x" in line and "wild_address" in self.details:  # the registers, which newer runtimes print
            self._look_for_fill(line)
            found = True
        if line.endswith(_LABEL_ENDS) and (match := _LABEL.search(line[-400:])):
            self.expected = (str(match.lastgroup).replace("_", "-"), match[0][:200].rstrip(":"))
            return True
        return found

    def _read_access(self, line: str) -> bool:
        if match := _ACCESS.search(line):
            self.details.setdefault("access", (match[1] or match[3]).lower())
            if match[2]:
                self.details.setdefault("size", int(match[2]))
        elif match := _RACE_ACCESS.search(line):
            prefix = "previous_" if match[1] else ""
            self.details[f"{prefix}access"] = f"{match[2] or ''}{match[3]}".lower()
            self.details[f"{prefix}size"] = int(match[4])
            self.expected = ("previous-access" if match[1] else "access", match[0][:200].rstrip(": "))
        return match is not None

    def _look_for_fill(self, text: str) -> None:
        if pattern := uninitialised.pattern_in(text):
            self.details["uninitialised"] = pattern

    def _place(self, size: str | None, variable: str | None) -> None:
        if size:
            self.details["region_size"] = int(size)
        if variable:
            self.details["variable"] = variable

    def summarize(self, sanitizer: Sanitizer, kind: str, text: str, context: Context) -> None:
        """Take the SUMMARY line, which can stand in for a lost beginning."""
        self.summarized, self.frames, self.expected = True, None, None
        if self.header is None or not self.header.kind:
            self.header = Header(sanitizer, kind, text[:MAX_MESSAGE], 0)
            named = text.partition(" in ")[2]
            top = [
                frame.raw_function or frame.function for _, _, stack in self.stacks[:1] for frame in stack[:4]
            ]
            if self.stacks and named and named not in top:
                self.stacks[0] = ("other", "", self.stacks[0][2])
        elif sanitizer == "undefined" and kind:
            self.header.kind = ubsan.refine(self.header.kind, kind)
        lost = not self.stacks or self.stacks[0][0] in ("other", "free", "allocation")
        if lost and not self.header.source:
            self._add_summary_frame(text.partition(" ")[2], context)

    def _add_summary_frame(self, text: str, context: Context) -> None:
        place, _, function = text.partition(" in ")
        place = place.partition(" (BuildId")[0].strip()
        if place.endswith(")") and "(" in place:
            frame = parse_frame(f"in {function.strip() or '??'} {place[place.index('(') :]}", True, context)
        elif split_position(place)[1]:
            frame = make_frame(function.strip(), place.rsplit(None, 1)[-1], "", None, context)
        else:
            return
        self.stacks.insert(0, ("access", "", [frame]))

    def mend_last_frame(self, context: Context) -> bool:
        """Whether the report ends in the middle of a frame."""
        line_number, text, addressed = self.last_frame
        if line_number != self.last_line or not self.frames or not cut_frames.is_cut(text):
            return False
        before = [frame for _, _, frames in self.stacks for frame in frames][:-1]
        if before and not any(frame.line or frame.module for frame in before):
            return False  # a format that has only names
        self.frames[-1] = cut_frames.mended(text, addressed, before, context)
        return True

    def report(self, header: Header, context: Context) -> Report:
        if header.source:
            self._add_source(header.source, context)
        if header.sanitizer in ("address", "undefined"):
            self._look_for_fill(header.message)
        return Report(
            sanitizer=header.sanitizer,
            kind=header.kind,
            message=header.message,
            stacks=tuple([Stack(role=role, label=label, frames=tuple(f)) for role, label, f in self.stacks]),
            count=header.count,
            bytes=header.bytes,
            tests=self.tests,
            indirect=header.indirect,
            details=self.details,
        )

    def _add_source(self, source: str, context: Context) -> None:
        """UBSan's own position is exact, and is there even without a stack or debug information."""
        if source.startswith("("):
            if not self.stacks:
                self.stacks.append(("access", "", [parse_frame(source, True, context)]))
            return
        exact = _source_frame(source, context)
        file, line, column = exact.file, exact.line, exact.column
        if not file:
            return
        if not self.stacks:
            self.stacks.append(("access", "", [exact]))
            return
        frames = self.stacks[0][2]
        for index, frame in enumerate(frames):
            if frame.origin == "sanitizer":
                continue
            if frame.file is None and frame.function:
                frames[index] = replace(frame, file=file, line=line, column=column)
            elif frame.file and frame.line != line and basename(frame.file).endswith(basename(file)):
                frames[index] = replace(frame, line=line, column=column)
            elif frame.file is None:
                self.details["source"] = source
            return
