"""The word before the colon: which runtime knows it, and which reports it can hide."""

from __future__ import annotations

from toolchain.findings.model import Report

ACCEPT = "accept"
"""The type of a rule that names a finding's id. It lives in a comment, so no runtime sees it."""

RUNTIME_NAMES = {"lsan": "LSan", "asan": "ASan", "ubsan": "UBSan", "tsan": "TSan"}
TOOL_NAMES = {**RUNTIME_NAMES, "sanenv": "sanenv"}
SANITIZER_OF_TOOL = {
    "lsan": "leak", "asan": "address", "ubsan": "undefined", "tsan": "thread", "sanenv": "python",
}  # fmt: skip

# Broken rules of the C API, which only sanenv checks. "python" stands for any of them.
API_TYPES = (
    "python",
    "surplus-reference",
    "missing-reference",
    "null-without-exception",
    "result-with-exception",
    "exception-lost",
    "call-with-exception",
    "unreleased-buffer",
    "null-argument",
    "uncaught-exception",
    "exit",
    "assertion",
    "allocator-without-gil",
    "wrong-allocator-family",
)

# A UBSan rule is named after the -fsanitize= flag, which is not always the name in the report.
_UBSAN_FLAG_OF_KIND = {
    "undefined-behavior": "undefined",
    "null-pointer-use": "null",
    "nullptr-with-offset": "pointer-overflow",
    "nullptr-with-nonzero-offset": "pointer-overflow",
    "nullptr-after-nonzero-offset": "pointer-overflow",
    "misaligned-pointer-use": "alignment",
    "alignment-assumption": "alignment",
    "insufficient-object-size": "object-size",
    "invalid-shift-base": "shift-base",
    "invalid-shift-exponent": "shift-exponent",
    "out-of-bounds-index": "bounds",
    "local-out-of-bounds": "local-bounds",
    "unreachable-call": "unreachable",
    "missing-return": "return",
    "non-positive-vla-index": "vla-bound",
    "invalid-bool-load": "bool",
    "invalid-enum-load": "enum",
    "function-type-mismatch": "function",
    "invalid-null-return": "returns-nonnull-attribute",
    "invalid-null-argument": "nonnull-attribute",
    "dynamic-type-mismatch": "vptr",
    "cfi-bad-type": "cfi",
    "builtin": "invalid-builtin-use",
}
_OTHER_UBSAN_TYPES = (
    "signed-integer-overflow",
    "unsigned-integer-overflow",
    "integer-divide-by-zero",
    "float-divide-by-zero",
    "float-cast-overflow",
    "implicit-unsigned-integer-truncation",
    "implicit-signed-integer-truncation",
    "implicit-integer-sign-change",
    "invalid-objc-cast",
    "nullability-arg",
    "nullability-assign",
    "nullability-return",
    "vptr_check",
)
_INTERCEPTOR_TYPES = ("interceptor_via_fun", "interceptor_via_lib", "interceptor_name")
_TSAN_TYPES = ("race", "race_top", "mutex", "thread", "signal", "deadlock", "called_from_lib")

TOOL_OF_TYPE = {
    "leak": "lsan",
    **dict.fromkeys((*_INTERCEPTOR_TYPES, "odr_violation"), "asan"),
    **dict.fromkeys((*_UBSAN_FLAG_OF_KIND.values(), *_OTHER_UBSAN_TYPES), "ubsan"),
    **dict.fromkeys(_TSAN_TYPES, "tsan"),
    **dict.fromkeys(API_TYPES, "sanenv"),
}

# Errors of an interceptor's range check. Those of the allocator, such as a double free, have no rule.
_RANGE_ERRORS = ("-overflow", "-underflow", "-param-overlap", "unknown-crash")


def types_for(report: Report) -> tuple[str, ...]:
    """The types of native rule that the runtime would try on this report, the usual one first."""
    kind = report.kind
    if report.sanitizer == "leak":
        return ("leak",)
    if report.sanitizer == "python":
        own = (kind, "python") if kind in API_TYPES else ("python",)
        return (*own, "leak") if kind == "surplus-reference" else own
    if report.sanitizer == "undefined":
        flag = _UBSAN_FLAG_OF_KIND.get(kind, kind)
        return (flag,) if TOOL_OF_TYPE.get(flag) == "ubsan" else ()
    if report.sanitizer == "thread":
        return _thread_types(kind)
    if report.sanitizer == "address":
        if kind == "odr-violation":
            return ("odr_violation",)
        is_range_error = "use-after-" in kind or kind.endswith(_RANGE_ERRORS)
        if is_range_error and kind not in ("stack-overflow", "calloc-overflow", "reallocarray-overflow"):
            return _INTERCEPTOR_TYPES
    return ()


def _thread_types(kind: str) -> tuple[str, ...]:
    if "race" in kind or "use-after-free" in kind:
        return "race", "race_top", "called_from_lib"
    if "lock-order" in kind or "deadlock" in kind:
        return "deadlock", "called_from_lib"
    if "mutex" in kind:
        return "mutex", "called_from_lib"
    if "signal" in kind:
        return ("signal",)
    return ("thread",) if kind == "thread-leak" else ()
