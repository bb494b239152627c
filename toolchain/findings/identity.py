"""Where a report points, and the id that it shares with every other report of the same bug."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable

from toolchain.findings.model import Frame, Report, Stack
from toolchain.findings.vocabulary import known, ubsan
from toolchain.findings.vocabulary.names import basename, is_rust, stable

# These say who was there, not who is at fault.
_BYSTANDERS = ("thread-creation", "mutex-creation", "thread")
_MODULE_TAG = re.compile(r"\.(?:cpython-|cp\d|abi3|so\b|pyd|dylib|dll).*")


def is_own(frame: Frame) -> bool:
    return frame.origin in ("project", "dependency") and not frame.glue


def own_frame(stack: Stack) -> Frame | None:
    """The frame of one stack that its reader should look at."""
    found = _first_own([stack])
    return found[1] if found else None


def place(report: Report) -> Frame | None:
    """The frame that gives a finding its function, file and line."""
    found = _first_own(_suspects(report))
    if found is None:
        return None
    stack, frame = found
    if frame.function or frame.file:
        return frame
    return next((f for f in stack.frames if f.function and f.origin == frame.origin and not f.glue), frame)


def identify(report: Report) -> str:
    words = (report.sanitizer, report.kind, *_signature(report))
    return hashlib.sha256("\0".join(words).encode("utf-8", "replace")).hexdigest()[:12]


def lacks_stack(report: Report) -> bool:
    """Whether a file and line are all that is known, as with UBSan's default options."""
    frames = [frame for stack in report.stacks for frame in stack.frames if frame.origin != "python"]
    return len(frames) == 1 and frames[0].function is None and frames[0].line is not None


def is_placeless_leak(report: Report) -> bool:
    """Of an object that the project's native code did not make, so that only its type is known."""
    frames = (frame for stack in report.stacks for frame in stack.frames)
    return (
        report.kind == "leak"
        and bool(report.object_type)
        and "untraversed" not in report.details
        and not any(frame.origin == "project" for frame in frames)
    )


def _suspects(report: Report) -> list[Stack]:
    stacks = [stack for n, stack in enumerate(report.stacks) if not n or stack.role not in _BYSTANDERS]
    if (site := report.injected) and (site.function or site.file):
        # Where no stack has the project's code, the fault lies in how it met the failure.
        caller = Frame(function=site.function, file=site.file, line=site.line)
        stacks.append(Stack(role="injected", frames=(caller,)))
    return stacks


def _first_own(stacks: list[Stack]) -> tuple[Stack, Frame] | None:
    for origin in ("project", "dependency"):
        for stack in stacks:
            for frame in stack.frames:
                if frame.origin == origin and not frame.glue:
                    return stack, frame
    return None


def _signature(report: Report) -> list[str]:
    if report.injected and "blamed" in report.details:
        return ["injected", str(report.details["blamed"])]
    found = _first_own(_suspects(report))
    if report.sanitizer == "runtime":
        return [re.sub(r"0x\w+|\d+", "", report.message)] if report.kind == "check-failed" else []
    if report.kind == "leak":
        if found:
            return [frame_name(found[1]), report.object_type or ""]
        if report.object_type or "site" in report.details:
            return ["", report.object_type or "", str(report.details.get("site", ""))]
        return _foreign(report.stacks[:1])
    if report.sanitizer == "python":
        subject = str(report.details.get("subject", ""))
        if found:
            return [frame_name(found[1]), subject]
        return ["", report.object_type or "", str(report.details.get("site", "")), subject]
    if report.sanitizer == "thread":
        # Either side of a race may come first.
        sides = [stack for stack in report.stacks if stack.role in ("access", "previous-access", "lock")]
        names = {frame_name(frame) for stack in sides if (frame := own_frame(stack))}
        if names or not found:
            return sorted(names or {name for stack in sides for name in _foreign([stack])})
    words = [frame_name(found[1])] if found else _foreign(report.stacks[:1])
    if found and found[0] is not report.stacks[0]:
        words.append(found[0].role)
    if report.sanitizer == "undefined":
        words += [ubsan.operation(report.message), str(report.details.get("rank", ""))]
    if report.kind == "odr-violation":
        words.append(str(report.details.get("variable", "")))
    return words


def frame_name(frame: Frame) -> str:
    # Static functions of one name are common; the file's own name moves with it to any checkout.
    file = basename(frame.raw_file or frame.file or "")
    if frame.function:
        rust = is_rust(frame.raw_function or frame.function, file)
        if "__pyx_" in (
            frame.raw_function or ""
        ):  # where its scopes end is a guess, and its file is generated
            return frame.function.replace(".", "_")
        return f"{stable(frame.function, rust)} {file}"
    return file or f"{_MODULE_TAG.sub('', frame.module or '')}+{frame.offset or 0:x}"


def _foreign(stacks: Iterable[Stack]) -> list[str]:
    """For a stack without any of the project's code: its first frame that says something."""
    frames = [
        frame for stack in stacks for frame in stack.frames if frame.origin not in ("sanitizer", "python")
    ]
    telling = [frame for frame in frames if frame.origin != "system"] or frames
    for frame in telling:
        if frame.function and not (
            known.ALLOCATOR.match(frame.function) or known.PYTHON_INLINE.match(frame.function)
        ):
            return [stable(frame.function)]
    return [frame_name(frame) for frame in telling if frame.file or frame.module][:1]
