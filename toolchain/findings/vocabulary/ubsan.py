"""UndefinedBehaviorSanitizer's messages. gcc never names the check, so the message has to."""

from __future__ import annotations

import re
from functools import lru_cache

UNKNOWN_CHECK = "undefined-behavior"

_CHECKS = (
    (
        r"unsigned integer overflow|negation of .{1,60} type '(?:unsigned|size_t|uint)",
        "unsigned-integer-overflow",
    ),
    (r"signed integer|negation of |division of .{1,50} by -1", "signed-integer-overflow"),
    (r"division by zero", "integer-divide-by-zero"),
    (r"shift exponent", "shift-exponent"),
    (r"left shift of", "shift-base"),
    (r".{0,40}misaligned address|assumption of \d+ byte alignment", "alignment"),
    (r"null pointer passed as argument", "nonnull-attribute"),
    (r"null pointer returned from", "returns-nonnull-attribute"),
    (
        r"applying (?:non-)?zero offset|pointer index expression|\w+ of unsigned offset",
        "pointer-overflow",
    ),
    (r"(?:load|store|reference|member|constructor|\w*cast|_Nonnull).{0,30} null pointer", "null"),
    (r".{0,80} with insufficient space", "object-size"),
    (r"index -?\d+ out of bounds", "bounds"),
    (r".{0,60} is outside the range of representable", "float-cast-overflow"),
    (r"load of value .{1,50} not a valid value for type '(?:const )?(?:_Bool|bool|BOOL)'", "bool"),
    (r"load of value", "enum"),
    (r"call to function .* through pointer to incorrect", "function"),
    (r".{0,80} which does not point to an object of type", "vptr"),
    (r"variable length array bound", "vla-bound"),
    (r"execution reached (?:an unreachable|a __builtin_unreachable)", "unreachable"),
    (r"execution reached the end of a value-returning", "return"),
    (r"passing zero to|assumption is violated", "builtin"),
    (r"implicit conversion from type", "implicit-conversion"),
    (r"control flow integrity check", "cfi"),
)
_CHECK = re.compile("|".join(f"({pattern})" for pattern, _ in _CHECKS))
# clang's SUMMARY knows what the message leaves open.
_REFINEMENTS = {"integer-divide-by-zero": ("float-divide-by-zero",)}
_POSITION_END = re.compile(r"(?::\d+(?::\d+)?|\(\d+(?:,\d+)?\)|<unknown>|\+0x[0-9a-f]+\)):\s*$")
# pytest's progress marks, glued to the front of a path.
_TEST_PROGRESS = re.compile(
    r"^\.[.sxXFE]*?(?=\.\./|/)|^[sxXFE]+\.[.sxXFE]*?(?=\.\./|/)|^F?\.(?:[.sxXFE]*\.)?(?=\w[^:]*\.\w+[:(])"
)
_SPACED_PATH = re.compile(r"(?<!\S)(?:/|[A-Z]:\\)[^\s:]+(?: [^\s:/.-][^\s:]*){1,4}:\d+(?::\d+)?$")
_OPERATION = re.compile(
    r"\w+ integer overflow: \S+ ([-+*]) |(negation|division) of|null pointer passed as (argument \d+)"
)


def check_name(message: str) -> str | None:
    match = _CHECK.match(message)
    return _CHECKS[match.lastindex - 1][1] if match and match.lastindex else None


def refine(check: str, summary_name: str) -> str:
    if check == UNKNOWN_CHECK or summary_name in _REFINEMENTS.get(check, ()):
        return summary_name
    return check


@lru_cache(maxsize=4096)
def source_before(text: str) -> str | None:
    """The `file:line:column` that ends the text before "runtime error:", without what is glued before it."""
    if not _POSITION_END.search(text[-40:]):
        return None
    text = text.rstrip()[:-1]
    if spaced := _SPACED_PATH.search(text[-300:]):
        return spaced[0]
    word = text.rsplit(None, 1)[-1].lstrip("'\"")
    return word if word.startswith(("./", "../")) else _TEST_PROGRESS.sub("", word, count=1)


def operation(message: str) -> str:
    """What tells two faults of one check in one function apart, whatever the values, types and compiler."""
    match = _OPERATION.match(message)
    # gcc reports `a - 3` as `a + -3`.
    return (match[1] or match[2] or match[3]).replace("-", "+") if match else ""
