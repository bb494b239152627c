"""The likely cause of a finding, and what mends it."""

from __future__ import annotations

import re

from toolchain.findings.identity import place
from toolchain.findings.model import Report
from toolchain.findings.vocabulary import failures

_BORROWED = (
    "It was freed when a Python object lost its last reference. Look for a borrowed reference kept without "
    "Py_INCREF, a pointer into the object kept after Py_DECREF, or one Py_DECREF too many."
)
_FAILED_CALL = "A call that failed may have returned NULL: check each result before using it."
_NULL = "Find where this pointer is given its value, and the path on which it stays or becomes NULL."
_HINTS = {
    "container-overflow": "If uninstrumented code also changes this container, the report can be false: "
    "instrument that code too.",
    "allocation-size-too-big": "Look for a negative or overflowed size. If the test expects MemoryError, set "
    "allocator_may_return_null=1.",
    "alloc-dealloc-mismatch": "Pair malloc with free, new with delete, and new[] with delete[].",
    "stack-overflow": "Limit the depth of the recursion, for example with Py_EnterRecursiveCall.",
    "signed-integer-overflow": "Check the range first, or compute in a wider or unsigned type.",
    "alignment": "Copy the bytes with memcpy instead of casting the pointer.",
    "nonnull-attribute": "memcpy and its kin may not be given NULL, even with a length of 0.",
    "data-race": "Without the GIL, shared state needs a lock (a critical section, PyMutex) or atomics.",
    "allocator-without-gil": "Use PyMem_RawMalloc and PyMem_RawFree where the GIL is released.",
    "wrong-allocator-family": "Pair malloc with free, PyMem_Malloc with PyMem_Free, and PyObject_Malloc with "
    "PyObject_Free.",
}
_OBJECT_FREE = re.compile(
    r"_?Py_(?:X?DECREF|Dealloc)|_?PyObject_(?:GC_Del|Free)|(?:sub)?(?:type|object)_dealloc"
)
_OBJECT_NEW = re.compile(r"_?Py(?!Mem_|Object_(?:Malloc|Calloc|Realloc))[A-Z_]")


def general_hint(report: Report) -> str:
    """Advice that holds for every finding of this kind."""
    if report.sanitizer == "runtime" and report.kind in failures.BY_KIND:
        return failures.BY_KIND[report.kind].remedy
    return _HINTS.get(report.kind, "")


def hint(report: Report) -> str:
    """The usual cause or the remedy, where there is one."""
    if "hint" in report.details:
        return str(report.details["hint"])
    if "uninitialised" in report.details:
        return "Give the variable or field a value on every path that leads here."
    if "wild_address" in report.details:
        return "No memory can have that address: the pointer was never initialised, or was overwritten."
    if "incomplete" in report.details:
        return failures.BY_KIND["nested-bug"].remedy
    if report.kind == "leak":
        return _leak_hint(report)
    if report.kind in ("heap-use-after-free", "double-free"):
        return _BORROWED if any(map(_OBJECT_FREE.match, _callees(report, "free"))) else ""
    if "near_null" in report.details:
        return _FAILED_CALL if report.injected else _NULL
    return general_hint(report)


def _leak_hint(report: Report) -> str:
    if (frame := place(report)) and frame.origin == "dependency" and not report.object_type:
        return (
            "A library allocated this, and the stack ends in it for want of frame pointers. If your code does not "
            "own what it returned, accept the finding with `sanenv suppress add`."
        )
    if report.object_type and place(report) is None:
        return (
            "Python code made this object, and native code kept a reference too many. Look for a Py_INCREF, "
            "or a call that returns a new reference, with a missing Py_DECREF in what the test calls."
        )
    if place(report) and (report.object_type or any(map(_OBJECT_NEW.match, _callees(report, "allocation")))):
        return (
            "A new reference was never released: look for a missing Py_DECREF, also on error paths and after "
            "calls that do not steal it (PyList_Append, PyDict_SetItem)."
        )
    if report.reproduce and place(report) is None:
        return "No frame of an extension is here: look for a surplus reference to the object that owns this block."
    if report.stacks and place(report) is None:
        return (
            "No frame of an extension is here. It may be the interpreter's own leak at exit, a surplus "
            "reference, or a stack cut short (set fast_unwind_on_malloc=0)."
        )
    return ""


def _callees(report: Report, role: str) -> list[str]:
    """The functions that run below the first of the project's own, in the stacks with this role."""
    names = []
    for stack in report.stacks:
        for frame in stack.frames if stack.role == role else ():
            if frame.origin in ("project", "python"):
                break
            names.append(frame.function or "")
    return names
