"""Where a report points, and the id that it shares with every other report of the same bug."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from toolchain.findings.model import Frame, Report, Stack
from toolchain.findings.vocabulary import known, ubsan
from toolchain.findings.vocabulary.names import basename, is_rust, stable

# These say who was there, not who is at fault.
_BYSTANDERS = ("thread-creation", "mutex-creation", "thread")
_LEAST_ROUNDS = 3
_LAMBDA_OF = re.compile(r"([\w:]{1,200})\([^()]{0,300}\)(?: const)?::[<{]lambda")
_MODULE_TAG = re.compile(r"\.(?:cpython-|cp\d|abi3|so\b|pyd|dylib|dll).*")


def is_own(frame: Frame) -> bool:
    return frame.origin in ("project", "dependency") and not frame.glue


def own_frame(stack: Stack) -> Frame | None:
    """The frame of one stack that its reader should look at."""
    found = _first_own([stack])
    return found[1] if found else None


def place(report: Report) -> Frame | None:
    """The frame that gives a finding its function, file and line."""
    found = _in_cycle(report) or _first_own(_suspects(report))
    if found is None:
        return None
    stack, frame = found
    if frame.function or frame.file:
        return frame
    return next((f for f in stack.frames if f.function and f.origin == frame.origin and not f.glue), frame)


def function_at(report: Report, frame: Frame) -> str | None:
    """gcc calls a lambda just `operator()`. The template that it was handed to names the function around it."""
    frames = next((stack.frames for stack in report.stacks if frame in stack.frames), ())
    if frame.function != "operator()" or not frames:
        return frame.function
    callers = frames[frames.index(frame) + 1 :][:12]
    homes = [name for caller in callers for name in _LAMBDA_OF.findall((caller.raw_function or "")[:2000])]
    neighbour = next((c.function for c in callers if c.file == frame.file and not is_lambda(c)), None)
    is_called_back = not neighbour and callers and callers[0].glue  # as a bound function is
    home = next((name for name in homes if is_called_back or stable(name) == stable(neighbour or "")), None)
    return f"{home}::{{lambda}}::operator()" if home else frame.function


def cycle(report: Report) -> list[Frame]:
    """The calls by which a stack overflow went round, one for each function and with callers first.

    Where the stack ran out is chance, so the first is chosen by its name.
    """
    stacks = report.stacks[:1] if report.kind == "stack-overflow" else ()
    frames = [frame for stack in stacks for frame in stack.frames if is_own(frame) and frame.function]
    names = list(map(frame_name, frames))
    counts, half = Counter(names), len(names) // 2
    # A helper may recurse a little at the end, and an entry point at the start.
    round_ = {name for name in set(names[:half]) & set(names[half:]) if counts[name] >= _LEAST_ROUNDS}
    if not round_:
        return []
    usual = {frame_name(frame): frame for frame, _ in reversed(Counter(frames).most_common())}
    first = min(round_, key=lambda name: (usual[name].origin != "project", is_lambda(usual[name]), name))
    start = len(names) - 1 - names[::-1].index(first)
    return [usual[name] for name in dict.fromkeys(names[start::-1]) if name in round_]


def is_lambda(frame: Frame) -> bool:
    return (frame.function or "").endswith(("operator()", "{{closure}}"))


def identify(report: Report, *, by_cycle: bool = True) -> str:
    words = (report.sanitizer, report.kind, *_signature(report, by_cycle))
    words += (str(report.details["bound_as"]),) if "bound_as" in report.details else ()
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


def _in_cycle(report: Report) -> tuple[Stack, Frame] | None:
    frames = cycle(report) if report.kind == "stack-overflow" else ()
    return (report.stacks[0], frames[0]) if frames else None


def _signature(report: Report, by_cycle: bool) -> list[str]:
    if report.injected and "blamed" in report.details:
        return ["injected", str(report.details["blamed"])]
    found = (_in_cycle(report) if by_cycle else None) or _first_own(_suspects(report))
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
