"""Patterns that match names found in nearly every stack, and so hide bugs that nobody has seen yet."""

from __future__ import annotations

from toolchain.suppressions.model import Rule
from toolchain.suppressions.pattern import matches, matches_everything, may_match_in
from toolchain.suppressions.rule_types import API_TYPES

_PYTHONS = [f"python3.{minor}{abi}" for minor in range(8, 17) for abi in ("", "t")]

_C_ALLOCATORS = """malloc calloc realloc posix_memalign aligned_alloc strdup __interceptor_malloc
    __interceptor_calloc __interceptor_realloc __interceptor_strdup asan_malloc_linux.cpp
    asan_new_delete.cpp"""
_OBJECT_MAKERS = """PyType_GenericAlloc PyType_GenericNew _PyType_AllocNoTrack _PyObject_New _PyObject_NewVar
    _PyObject_GC_New _PyObject_GC_NewVar _PyObject_GC_Malloc _PyObject_GC_Alloc _PyObject_GC_Resize gc_alloc
    PyUnicode_New PyUnicode_FromString PyUnicode_FromStringAndSize PyUnicode_FromFormat unicode_decode_utf8
    _PyUnicodeWriter_Finish _PyUnicodeWriter_PrepareInternal resize_compact PyBytes_FromStringAndSize
    _PyBytes_FromSize _PyBytes_Resize _PyLong_New PyLong_FromLong PyFloat_FromDouble PyList_New PyList_Append
    list_resize PyTuple_New tuple_alloc PyDict_New new_dict new_keys_object dictresize Py_BuildValue
    Objects/obmalloc.c"""
_CALLERS = """_PyEval_EvalFrameDefault _PyEval_EvalFrame _PyEval_Vector PyEval_EvalCode PyObject_Vectorcall
    _PyObject_VectorcallTstate _PyObject_MakeTpCall PyObject_Call _PyObject_Call _PyFunction_Vectorcall
    cfunction_call cfunction_vectorcall_O method_vectorcall pymain_run_python pymain_main Py_RunMain
    Py_BytesMain main _start __libc_start_main __libc_start_call_main start_thread Python/ceval.c"""

_COMMON_NAMES: dict[str, list[str]] = {
    "the C allocator": [
        *_C_ALLOCATORS.split(),
        "operator new(unsigned long)",
        "operator new[](unsigned long)",
    ],
    "the sanitizer's own library": [
        f"/usr/lib/{name}" for name in ("libasan.so.6", "libasan.so.8", "liblsan.so.0", "libclang_rt.asan.so")
    ],
    "Python's allocator": [
        f"{private}Py{family}{action}"
        for private in ("", "_")
        for family in ("Mem_", "Mem_Raw", "Object_")
        for action in ("Malloc", "Calloc", "Realloc")
    ],
    "a function that makes objects for every extension": _OBJECT_MAKERS.split(),
    "a caller of all extension code": _CALLERS.split(),
    "the interpreter as a whole": [
        path
        for python in _PYTHONS
        for prefix in ("/usr", "/usr/local")
        for path in (f"{prefix}/bin/{python}", f"{prefix}/lib/lib{python}.so.1.0")
    ],
    "the C library": ["/lib/x86_64-linux-gnu/libc.so.6", "/lib/aarch64-linux-gnu/libc.so.6"],
    "the folder of all installed packages": [f"/lib/{python}/site-packages/" for python in _PYTHONS],
    "every extension module": [".cpython-", "-x86_64-linux-gnu.so", "-aarch64-linux-gnu.so", ".abi3.so"],
    "a caller of every import": ["import_find_and_load", "PyImport_ImportModuleLevelObject"],
}
_ALL_NAMES = "\n".join(name for names in _COMMON_NAMES.values() for name in names)
# The other types see one frame or one name, so a common caller does not widen them.
_WHOLE_STACK_TYPES = (
    "leak", "race", "mutex", "deadlock", "interceptor_via_fun", "interceptor_via_lib", *API_TYPES,
)  # fmt: skip


def why_catch_all(rule: Rule) -> str:
    """What the rule matches that makes it a catch-all; empty if it is not a known one."""
    if not rule.is_native:
        return ""
    if matches_everything(rule.pattern):
        return "any name"
    if rule.type in _WHOLE_STACK_TYPES and may_match_in(rule.pattern, _ALL_NAMES):
        for what, names in _COMMON_NAMES.items():
            if name := next((name for name in names if matches(rule.pattern, name)), None):
                return f"{what} ({name})"
    return ""
