"""What one failed call led to, as one report, and whose fault that is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from toolchain.checks.error_paths.owners import fault_of, library_of
from toolchain.checks.error_paths.sites import calling_frame
from toolchain.findings.former_ids import as_read_before, frames_before
from toolchain.findings.identity import frame_name, identify, is_own, place
from toolchain.findings.model import Finding, Frame, Injected, Report, Stack
from toolchain.findings.owners import vendored
from toolchain.findings.vocabulary.known import TYPE_CASTER

_CALL_LENGTH = 4  # how far apart two tools may put the address of one call
_MESSAGES = {
    "null-without-exception": "An error was returned to Python with no exception set.",
    "result-with-exception": "A result was returned to Python while an exception was set.",
    "null-argument": "The failed call's NULL was handed on to CPython, which raised SystemError instead.",
    "unreleased-buffer": "A buffer was never released, so its object can be neither freed nor resized.",
    "exit": "The process ended on the spot, and took the interpreter with it.",
    "panic": "Rust code panicked, and `except Exception` does not catch the PanicException that Python gets.",
}
_HINTS = {
    "null-without-exception": "Set an exception where this call fails; for an allocation, return PyErr_NoMemory().",
    "result-with-exception": "Check this call's result, or its helper's. Return the error, or clear it on purpose.",
    "null-argument": "Check this call's result, or its helper's, before it is used.",
    "unreleased-buffer": "Call PyBuffer_Release on the path that this failure takes.",
    "exit": "Raise an exception instead; for an allocation, MemoryError.",
    "panic": "Hand the error on with `?`, instead of `unwrap` or `expect`.",
    "leak": "Release this on the path that the failed call takes.",
    "segv": "Check the call's result before it is used, and let clean-up code allow for what was never made.",
    "uncaught-exception": "Catch it before it reaches Python or a noexcept function, and raise MemoryError.",
}
_WORST_FIRST = ("runtime", "address", "thread", "python", "undefined", "leak")
_SILENT_IN_CPYTHON = re.compile(r"_?PyType_From|PyStructSequence_NewType")

CUT_SHORT = (
    "kept by an earlier call of a test that the failure cut short, which would have gone on to release it"
)


class Failure(msgspec.Struct, frozen=True):
    """A call that was made to fail."""

    injected: Injected
    frames: tuple[Frame, ...]
    ended_test: bool
    checker: Frame | None = None  # the line that had to check its result
    leaks_anyway: frozenset[str] | None = (
        None  # ids, from a test that was cut short there with no call failed
    )

    @property
    def stack(self) -> Stack:
        return Stack(role="injected", label=f"{self.injected.call} was made to fail here", frames=self.frames)


def broken_rule(kind: str, frames: Sequence[Frame] = ()) -> Report:
    role, label = ("access", "") if kind == "panic" else ("allocation", "opened here")
    stacks = (Stack(role=role, label=label, frames=tuple(frames)),) if frames else ()
    return Report(sanitizer="python", kind=kind, message=_MESSAGES[kind], stacks=stacks)


def one_report(symptoms: Sequence[Report], failure: Failure) -> tuple[Report, str | None]:
    """The worst symptom stands for them all. Also gives the reason to set it aside, if there is one."""
    report, reason = _worst(symptoms, failure)
    before = list(map(as_read_before, symptoms)), replace(failure, frames=frames_before(failure.frames))
    former_id = identify(_worst(*before)[0])
    if report.kind == "uncaught-exception" and (library := vendored(calling_frame(failure.frames))):
        # It is not mended in the same place as one that the project's own code throws.
        report = replace(
            report, details={**report.details, "blamed": f"{report.details['blamed']} {library}"}
        )
    if not reason and report.sanitizer != "runtime" and (helper := _unchecked_cast(report, failure)):
        reason = fault_of(library_of(helper), f"an error path of {helper.function}")
    aliases = [former_id] if former_id != identify(report) else []
    return replace(report, aliases=(*report.aliases, *aliases)), reason


def _unchecked_cast(report: Report, failure: Failure) -> Frame | None:
    """In `list[0] = value` pybind11 converts the value, and goes on whether or not that worked."""
    frames = failure.frames
    # The project's own conversion may hand a call's NULL straight back, as pybind11's do.
    if frames and TYPE_CASTER.match(caster := frames[0].function or "") and is_own(frames[0]):
        went_wrong = (frame for stack in report.stacks if stack.role != "injected" for frame in stack.frames)
        frames = () if any(frame.function == caster for frame in went_wrong) else frames[1:]
    helpers = takewhile(lambda frame: not is_own(frame), frames)
    return next((one for one in helpers if one.function == "pybind11::detail::object_or_cast"), None)


def _worst(symptoms: Sequence[Report], failure: Failure) -> tuple[Report, str | None]:
    # UBSan's null check comes just before the crash, so the crash's excuse is its excuse too.
    crashes = [report for report in symptoms if report.sanitizer == "address"]
    judged = [(report, _excuse(report, failure)) for report in crashes or symptoms]
    judged.sort(key=lambda pair: (pair[1] is not None, *_gravity(pair[0])))
    report, reason = judged[0]
    lesser = dict.fromkeys(_in_short(other) for other in symptoms if _in_short(other) != _in_short(report))
    details, owner = dict(report.details), None
    if report.kind == "abrt" and _throws(failure):
        message = "std::bad_alloc was thrown and never caught, which ends the process."
        report = replace(report, sanitizer="python", kind="uncaught-exception", message=message)
        details = {"blamed": frame_name(_entry(failure.frames))}
    elif report.kind == "panic" and reason:  # its id is not to be that of the project's own panic there
        details["blamed"] = reason
    elif report.kind in ("unreleased-buffer", "panic"):
        details["blamed"] = frame_name(calling_frame(report.stacks[0].frames))
    elif report.kind == "leak":
        details["blamed"] = frame_name(_holder(report, failure) or calling_frame(failure.frames))
        owner = None if _resizes(failure) else _same_call(report, failure)
    elif report.sanitizer in {"address", "undefined"} and (careless := _careless_user(report, failure)):
        details["blamed"] = frame_name(careless)
    elif not report.stacks:
        details["blamed"] = frame_name(calling_frame(failure.frames))
        owner = failure.checker if report.kind == "result-with-exception" else None
    if owner and frame_name(owner) != details["blamed"]:
        by_helper = identify(replace(report, injected=failure.injected, details=details))
        report, details["blamed"] = replace(report, aliases=(*report.aliases, by_helper)), frame_name(owner)
    if report.kind in _HINTS:
        details["hint"] = _HINTS[report.kind]
    if lesser and not crashes:
        details["then"] = "; ".join(list(lesser)[:5])
    return replace(
        report, injected=failure.injected, stacks=(*report.stacks, failure.stack), details=details
    ), reason


def at_the_owner(finding: Finding) -> Finding:
    """It is mended in the function that held the block, or ignored the result, and not in a helper of that one."""
    made = finding.stacks[0].frames if finding.kind in ("leak", "result-with-exception") else ()
    owners = (frame for frame in made if is_own(frame) and frame_name(frame) == finding.details.get("blamed"))
    owner = next(owners, None)
    return replace(finding, function=owner.function, file=owner.file, line=owner.line) if owner else finding


def _gravity(report: Report) -> tuple[int, bool, bool, int, str]:
    size = report.bytes or 0
    return (
        _WORST_FIRST.index(report.sanitizer),
        report.kind == "unreleased-buffer",
        not place(report),
        -size,
        report.kind,
    )


def _in_short(report: Report) -> str:
    frame = place(report)
    what = f"{report.kind} of {report.object_type}" if report.object_type else report.kind
    return f"{what} in {frame.function}" if frame and frame.function else what


def _throws(failure: Failure) -> bool:
    return failure.injected.call.startswith("operator new") and "nothrow" not in failure.injected.call


def _resizes(failure: Failure) -> bool:
    """Such a call loses a block that any earlier one made."""
    return "realloc" in failure.injected.call.lower()


def _entry(frames: Sequence[Frame]) -> Frame:
    """The project's function that was called from outside, and should have caught the exception."""
    return calling_frame(frames[::-1])


def _holder(report: Report, failure: Failure) -> Frame | None:
    """The innermost function that was running both in the report's first stack and when the call failed."""
    makers = {frame_name(frame) for stack in report.stacks[:1] for frame in stack.frames if is_own(frame)}
    return next((frame for frame in failure.frames if is_own(frame) and frame_name(frame) in makers), None)


def _same_call(leak: Report, failure: Failure) -> Frame | None:
    """Like `_holder`, but a helper that made the block, and failed when another line called it, did not hold it."""

    def with_callers(frames: Sequence[Frame]) -> list[tuple[Frame, object]]:
        own = [frame for frame in frames if is_own(frame)]
        return list(zip(own, [*((frame.file, frame.line) for frame in own[1:]), None], strict=False))

    made = {
        (frame_name(frame), caller)
        for stack in leak.stacks[:1]
        for frame, caller in with_callers(stack.frames)
    }
    return next(
        (frame for frame, caller in with_callers(failure.frames) if (frame_name(frame), caller) in made), None
    )


def _careless_user(report: Report, failure: Failure) -> Frame | None:
    """The function that went on after the failure, wherever that then crashed. A deallocator answers for itself."""
    holder = _holder(report, failure)
    inner = takewhile(lambda frame: holder and frame.function != holder.function, report.stacks[0].frames)
    frames = list(inner)
    is_in_deallocator = any(map(is_own, frames)) and any(frame.function == "_Py_Dealloc" for frame in frames)
    return None if is_in_deallocator else holder


def folded(reports: Sequence[Report]) -> list[Report]:
    """In the order in which they should lead a finding. One line that throws, or crashes, is one finding."""

    def rank(report: Report) -> tuple[bool, str, int, int]:
        depth = sum(frame.origin == "project" for frame in report.stacks[0].frames)
        site = report.stacks[-1].frames
        lacks_line = not (frame := place(report)) or not frame.line
        return lacks_line, str(report.details.get("blamed")), len(site) - depth, calling_frame(site).line or 0

    leaders: dict[object, Report] = {}
    ordered = sorted(reports, key=rank)
    for index, report in enumerate(ordered):
        if report.kind == "uncaught-exception":
            leader = leaders.setdefault(report.injected, report)
        elif report.sanitizer == "address" and (frame := place(report)):
            leader = leaders.setdefault((report.details.get("blamed"), frame.file, frame.line), report)
            first = leaders.setdefault((report.kind, report.injected), leader)
            leader = leader if frame.line else first  # the runtime may fail to read a C++ inline function
        else:
            continue
        ordered[index] = replace(
            report, kind=leader.kind, details=leader.details, aliases=(*report.aliases, identify(report))
        )
    return ordered


def _excuse(report: Report, failure: Failure) -> str | None:
    if report.sanitizer == "runtime":
        return None
    if report.kind == "panic":
        panicker = next((frame for frame in report.stacks[0].frames if frame.glue or is_own(frame)), None)
        is_glue = panicker and panicker.glue
        return (
            fault_of(library_of(panicker), "it panics when a call of its own fails")
            if panicker and is_glue
            else None
        )
    if report.kind == "null-without-exception" and _SILENT_IN_CPYTHON.match(failure.injected.call):
        return fault_of("CPython", "making a type can fail with no exception set")
    if not _throws(failure) and (culprit := _culprit_inside(report, failure)):
        return (
            f"{culprit} went wrong inside {failure.injected.call}, before the project was told of the failure"
        )
    if helper := _generated_helper(report, failure):
        return fault_of(library_of(helper), f"an error path of {helper.function}")
    return (
        CUT_SHORT if report.kind == "leak" and failure.ended_test and _leaks_anyway(report, failure) else None
    )


def _leaks_anyway(leak: Report, failure: Failure) -> bool:
    if failure.leaks_anyway is not None:
        return identify(leak) in failure.leaks_anyway
    is_lost_memory = not leak.object_type and not _resizes(failure)
    return is_lost_memory and bool(place(leak)) and not _holder(leak, failure)


def _culprit_inside(report: Report, failure: Failure) -> str | None:
    """Whose code went wrong while the failed call was still running, if it is not the project's."""
    # Only an allocation is surely the first at its site, so that no earlier call there made a leaked block.
    if report.kind == "leak" and not (failure.ended_test and failure.injected.cause == "memory"):
        return None
    frames = [frame for stack in report.stacks[:1] for frame in stack.frames if frame.origin != "python"]
    modules = {frame.module for frame in failure.frames}
    origins = {frame.origin for frame in takewhile(lambda frame: frame.module not in modules, frames)}
    callers = [frame for frame in frames if frame.module in modules]
    pairs = zip(callers, failure.frames, strict=False)
    if not callers or any(
        abs((one.offset or 0) - (other.offset or 0)) > _CALL_LENGTH for one, other in pairs
    ):
        return None
    return "a dependency" if "dependency" in origins else "CPython" if "interpreter" in origins else None


def _generated_helper(report: Report, failure: Failure) -> Frame | None:
    """A binding library's or Cython's function that both made the call and had a hand in the fault."""
    helpers, caller = _glue_below(failure.frames)
    if not helpers:
        return None
    # A wrong result has no stack. Such helpers must check their own calls; only cppy leaves that to the project.
    went_unchecked = not report.stacks and library_of(helpers[0]) != "cppy"
    if went_unchecked or (caller is None and not place(report)):
        return helpers[0]
    for stack in report.stacks:
        involved, their_caller = _glue_below(stack.frames)
        names = {frame.function for frame in involved}
        if caller in {their_caller, None} and (shared := [one for one in helpers if one.function in names]):
            return shared[0]
    if report.kind == "abrt" and _glue_below(report.stacks[0].frames)[0]:  # as nanobind does, on purpose
        return helpers[0]
    return None


def _glue_below(frames: Sequence[Frame]) -> tuple[list[Frame], tuple[str | None, int | None] | None]:
    below = takewhile(lambda frame: not is_own(frame) or frame.origin != "project", frames)
    caller = next(((frame.file, frame.line) for frame in frames if frame.origin == "project"), None)
    return [frame for frame in below if frame.glue and frame.function], caller
