"""The lines that begin and end a report. Each is searched for, so what stands before it does not matter."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache

from toolchain.findings.logs.surroundings import is_quoted
from toolchain.findings.model import Sanitizer
from toolchain.findings.vocabulary import ubsan
from toolchain.findings.vocabulary.failures import find_failure

MAX_MESSAGE = 500
LEAKS_FOLLOW = "leaks-follow"  # the kind of the line above a list of leak records

TOOLS: dict[str, Sanitizer] = {
    "Address": "address",
    "HWAddress": "address",
    "Leak": "leak",
    "UndefinedBehavior": "undefined",
    "Thread": "thread",
    "Memory": "memory",
}
SUMMARY = re.compile(rf"SUMMARY: ({'|'.join(TOOLS)})Sanitizer: (.*)")
_ERROR = re.compile(rf"(?:==(\d{{1,9}})== ?)?(ERROR|WARNING): ({'|'.join(TOOLS)})Sanitizer(:?) ?(.*)")
_LEAK = re.compile(r"(Direct|Indirect) leak of (\d{1,20}) byte\(s\) in (\d{1,20}) object")
_KIND_WORD = re.compile(r"[A-Za-z_]+(?:-[a-z_]+)+|SEGV|ABRT|BUS|FPE|ILL|TRAP|[A-Z]{3,}(?: SIGNAL)?(?= on )")
_THREAD_PID = re.compile(r" \(pid=(\d+)\).*")
_REGISTERS = re.compile(r" (?:at pc|\(pc) 0x.*")
_PHRASES = (
    ("attempting double-free", "double-free"),
    ("attempting free on address", "bad-free"),
    ("attempting to call malloc_usable_size", "bad-malloc-usable-size"),
    ("attempting to call __sanitizer_get_allocated_size", "bad-get-allocated-size"),
    ("requested allocation size", "allocation-size-too-big"),
    ("allocator is out of memory", "out-of-memory"),
    ("out of memory", "out-of-memory"),
    ("specified RSS limit exceeded", "rss-limit-exceeded"),
    ("calloc parameters overflow", "calloc-overflow"),
    ("reallocarray parameters overflow", "reallocarray-overflow"),
    ("pvalloc parameters overflow", "pvalloc-overflow"),
    ("invalid allocation alignment", "invalid-allocation-alignment"),
    ("invalid alignment requested in aligned_alloc", "invalid-aligned-alloc-alignment"),
    ("invalid alignment requested in posix_memalign", "invalid-posix-memalign-alignment"),
    ("bad parameters to __sanitizer_annotate", "bad-container-annotation"),
    ("crashed on unknown address", "segv"),
    ("data race on vptr", "data-race"),
    ("data race", "data-race"),
)
_PHRASE_STARTS = tuple(phrase for phrase, _ in _PHRASES)


@dataclass(slots=True)
class Header:
    sanitizer: Sanitizer
    kind: str  # empty when the line is cut before it
    message: str
    start: int  # where the report begins in its line
    role: str = "access"  # of the stack that follows
    source: str | None = None  # UBSan's own file:line:column
    count: int = 1
    bytes: int | None = None
    indirect: bool = False
    pid: str | None = None


def kind_of(text: str, sanitizer: Sanitizer) -> str:
    if text.startswith(_PHRASE_STARTS):
        return next(kind for phrase, kind in _PHRASES if text.startswith(phrase))
    if sanitizer == "thread" and text[:1].islower() and " on address" not in text:
        return slug(re.split(r" \(| \S*[:/]", text[:80])[0])
    match = _KIND_WORD.match(text)
    return slug(match[0]) if match else ""


@lru_cache(maxsize=256)
def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z]+", text[:80].lower()))


def parse_header(line: str) -> Header | None:
    if " leak of " in line and (match := _LEAK.search(line)):
        size, blocks, indirect = int(match[2]), int(match[3]), match[1] == "Indirect"
        message = f"{match[1]} leak of {size} byte(s) in {blocks} object(s)"
        return Header("leak", "leak", message, match.start(), "allocation", None, blocks, size, indirect)
    if "runtime error:" in line and (header := _undefined(line)):
        return header
    error = _ERROR.search(line) if "Sanitizer" in line else None
    if error and (header := _error(error)) and header.kind and header.kind != "out-of-memory":
        return header
    if (found := find_failure(line)) and not is_quoted(line, found[1]):
        failure, start = found
        message = line[start : start + MAX_MESSAGE].lstrip("=").rstrip()
        return Header("runtime", failure.kind, message, start)
    return _error(error) if error else None


def _undefined(line: str) -> Header | None:
    before, _, message = line.partition("runtime error:")
    message = message.strip()[:MAX_MESSAGE]
    source, check = ubsan.source_before(before[-1000:]), ubsan.check_name(message)
    if source is None:
        # Go, Lua and prose say "runtime error:" too.
        if not check or not re.search(r" type '|declared to never", message):
            return None
    elif not check and not re.search(
        r"\.(?:[ch](?:c|h|pp|xx|\+\+)?|in[cl]|[it]pp|src|pyx|cu|mm?)[:(]\d", source
    ):
        return None
    start = before.rfind(source) if source else len(before)
    return Header("undefined", check or ubsan.UNKNOWN_CHECK, message, start, source=source)


def _error(match: re.Match[str]) -> Header | None:
    pid, level, tool, colon, text = match.groups()
    sanitizer = TOOLS[tool]
    text = text[:MAX_MESSAGE].rstrip()
    if level == "WARNING" and (sanitizer not in ("thread", "memory") or not colon):
        return None
    if sanitizer == "thread" and level == "WARNING":
        found = _THREAD_PID.search(text)
        if not found and not text.startswith(("data race", "lock-order", "heap-use", "thread leak")):
            return Header(sanitizer, "", text, match.start()) if not text else None
        text, pid = (text[: found.start()], found[1]) if found else (text, None)
    if text.startswith("detected memory leaks"):
        return Header("leak", LEAKS_FOLLOW, text, match.start(), pid=pid) if pid or _ends(match) else None
    kind = kind_of(text, sanitizer)
    if not pid and sanitizer != "thread" and not (kind and ("0x" in text or _ends(match))):
        return None  # a mention, as in `assert "ERROR: AddressSanitizer" not in output`
    if not kind and level == "WARNING" and text:
        return None
    return Header(sanitizer, kind, _REGISTERS.sub("", text), match.start(), pid=pid)


def _ends(match: re.Match[str]) -> bool:
    """Whether the text stands by itself, rather than inside quotes."""
    return not re.search(r"['\"`]", match.string[max(0, match.start() - 1) :])
