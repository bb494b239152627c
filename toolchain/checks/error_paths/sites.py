"""A call site that can be made to fail, as the plan and the verdict both see it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from toolchain.findings.identity import is_own
from toolchain.findings.model import Frame, Injected
from toolchain.symbols.source_files import SourceFiles

# These fail whenever Python code raises, even if the tests only saw them allocate.
_RUNS_PYTHON = re.compile(
    r"_?Py(?:Object_(?:Call|Vectorcall|[GS]etAttr|[GS]etItem|GetIter|Str$|Repr|Format|RichCompare)|Iter_Next)"
)
_DECODES = re.compile(r"PyUnicode_(?:From|Decode)|PyBytes_")
_NEEDS_UTF8 = re.compile(r"PyUnicode_AsUTF8")


def calling_frame(frames: Sequence[Frame]) -> Frame:
    """The line that the project wrote or, for a call that a binding library makes by itself, that library's."""
    own = (frame for frame in frames if is_own(frame))
    glue = (frame for frame in frames if frame.glue)
    return next(own, None) or next(glue, None) or frames[0]


def checking_frame(call: str, frames: Sequence[Frame], sources: SourceFiles) -> Frame:
    """The line that had to check the result: `return call(...)` leaves that to the caller."""
    own = [frame for frame in frames if is_own(frame)] or [calling_frame(frames)]
    for frame in own[:-1]:
        text = "".join(line for _, line in sources.excerpt(frame, 0))
        if not re.match(rf"\s*return\b[\s(]*{re.escape(call)}\s*\(", text):
            return frame
        call = str(frame.function).rpartition("::")[2]
    return own[-1]


def injected_at(call: str, cause: str, frames: Sequence[Frame]) -> Injected:
    frame = calling_frame(frames)
    takes: Literal["exception", "memory", "surrogate", "overflow", "bytes"] = "exception"
    if cause == "value" or _NEEDS_UTF8.match(call):
        takes = "bytes" if _DECODES.match(call) else "surrogate" if "Unicode" in call else "overflow"
    elif cause == "memory" and not _RUNS_PYTHON.match(call):
        takes = "memory"
    return Injected(call=call, function=frame.function, file=frame.file, line=frame.line, cause=takes)
