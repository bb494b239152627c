"""Function names as people read them: C++, Rust and Cython without their decoration."""

from __future__ import annotations

import re
from functools import lru_cache

ANONYMOUS = "(anonymous namespace)"

_LONGEST = 4000
_CLONE = re.compile(
    r"(?:\.(?:part|isra|constprop|cold|lto_priv|llvm|localalias|__uniq|specialized|_omp_fn|omp_outlined\w*)"
    r"(?:\.\d+)?|\.\d+)+$"
)
_TAG = re.compile(r" ?\[(?:clone |abi:)[^\]]{0,80}\]")
_OPERATOR = r"\boperator ?(?:\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[<>]=?|/=?|(?:new|delete) ?\[\])"
_BRACKET = re.compile(rf"{_OPERATOR}|->|[<(\[{{>)\]}}]")
_LAMBDA = re.compile(r"\$_\d+|'lambda\d*'|\{_*\}")
_GROUP = re.compile(r"(?<!operator)\(_*\)?|<_+>?|<>")
_QUALIFIERS = re.compile(r"(?: (?:const|volatile|noexcept|&&?)){1,4}(?=::|$)")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_CRATE_HASH = re.compile(r"(?<=\w)\[[0-9a-f]{8,16}\]")
_RUST_ESCAPE = re.compile(r"\$(?:u([0-7][0-9a-f])|([A-Z]{1,2}))\$")
_RUST_GENERICS = re.compile(r"(?<=\w)(?:::)?<[^<>]*>")
_RUST_NAME = re.compile(r"^<(?!lambda|null)|^_R[INMXY][a-zA-Z]\w*Cs|::h[0-9a-f]{16}$|17h[0-9a-f]{16}E$")
_RUST_SIGNS = {"LT": "<", "GT": ">", "LP": "(", "RP": ")", "RF": "&", "BP": "*", "C": ",", "SP": "@"}
_CYTHON = re.compile(
    r"(?:__pyx_fuse_[\d_]+)?__pyx_(pw|pf|f|gb|getprop|setprop|tp_new|tp_dealloc|tp_traverse|tp_clear)_(\d.*)"
)
_COUNTED = re.compile(r"\d{1,4}")


def mask(text: str) -> str:
    """The text with all that is inside brackets turned to `_`, so that only its outline is left."""
    pieces = []
    depth = done = 0
    for match in _BRACKET.finditer(text):
        sign = match[0]
        if len(sign) > 1:
            continue
        if sign in "<([{":
            depth += 1
            if depth == 1:
                pieces.append(text[done : match.end()])
                done = match.end()
        elif depth:
            depth -= 1
            if not depth:
                pieces.append("_" * (match.start() - done))
                done = match.start()
    pieces.append("_" * (len(text) - done) if depth else text[done:])
    return "".join(pieces)


def is_rust(function: str, file: str | None) -> bool:
    return bool(_RUST_NAME.search(function)) or (file or "").endswith(".rs")


@lru_cache(maxsize=20_000)
def readable(function: str, rust: bool = False) -> str:
    """A name without parameters, template arguments, return type, hash or clone suffix."""
    name = _TAG.sub("", function) if "[" in function else function
    if "." in name:
        name = name[:-200] + _CLONE.sub("", name[-200:])
    if rust:
        name = _rust(name[:_LONGEST])
    elif not name.isidentifier() and not name.startswith(("-[", "+[")):
        name = _cxx(name)
    return (_cython(name[:_LONGEST]) if name.startswith("__pyx_") else name) or function


def _cxx(name: str) -> str:
    name = name.replace("`anonymous namespace'", ANONYMOUS).replace(ANONYMOUS, "\0")
    name = re.sub(r"<lambda_\w+>", "$_0", name)
    outline = _LAMBDA.sub("\1", mask(name))
    outline = _QUALIFIERS.sub("", _GROUP.sub("", outline)).strip()
    head, word, operator = outline.partition("operator")
    if word and re.match(r"\w", operator):  # only part of a longer name
        head, word, operator = outline, "", ""
    outline = head.rpartition(" ")[2].lstrip("*&") + word + operator
    return outline.replace("\0", ANONYMOUS).replace("\1", "{lambda}")


def _rust(name: str) -> str:
    name = _RUST_CRATE_HASH.sub("", _RUST_HASH.sub("", name))
    if "$" in name:
        name = re.sub(r"(^|::)_\$", r"\1$", name).replace("..", "::")
        name = _RUST_ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _RUST_SIGNS.get(m[2], m[0]), name)
    name = re.sub(r"\{closure#\d+\}", "{{closure}}", name)
    name = name.replace("->", "")
    while (shorter := _RUST_GENERICS.sub("", name)) != name:  # innermost first
        name = shorter
    return re.sub(r"^<([\w:]+)>", r"\1", name)


def _cython(name: str) -> str:
    """`__pyx_pw_3pkg_4core_5Table_7rehash` is `pkg.core.Table.rehash`.

    Scopes carry their length. The last number is the function's place in its scope, which edits change.
    """
    match = _CYTHON.fullmatch(name)
    if not match:
        return name
    role, rest = match.groups()
    scopes = []
    while digits := _COUNTED.match(rest):
        end = digits.end() + int(digits[0])
        scope, after = rest[digits.end() : end], rest[end:]
        # `2__init__` is a numbered method, not a scope named `__` or `__i`.
        if len(after) < 2 or after[0] != "_" or not scope.strip("_") or _splits_dunder(scope, after):
            break
        scopes.append(scope)
        rest = after[1:]
    if role == "pw" and len(scopes) > 1 and not rest[0].isdigit() and not rest.startswith("__"):
        rest = f"{scopes.pop()}_{rest}"  # a wrapper always has a number, so that was no length
    last = re.sub(r"^__pyx_fuse_[\d_]*\d", "", rest.lstrip("0123456789"))
    if role == "gb":
        last = last.rstrip("0123456789")
    slot = [role] if role.startswith("tp_") else []
    return ".".join([*scopes, last, *slot]) if last else name


def _splits_dunder(scope: str, after: str) -> bool:
    return scope.startswith("__") and after == "__"


def stable(function: str, rust: bool = False) -> str:
    """The part of a readable name on which compilers agree.

    For a function with internal linkage gcc prints no scope, so only a class is kept: by its capital.
    """
    if rust:
        return function
    *scopes, name = function.split("::")
    internal = ANONYMOUS in scopes or "{lambda}" in scopes
    return f"{scopes[-1]}::{name}" if scopes and not internal and scopes[-1][:1].isupper() else name


def basename(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
