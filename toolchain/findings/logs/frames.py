"""The text of one stack frame, after its number and address."""

from __future__ import annotations

import re

from msgspec.structs import replace

from toolchain.findings.model import Frame
from toolchain.findings.vocabulary.names import basename, is_rust, mask, readable
from toolchain.findings.vocabulary.origin import Context, classify

ADDRESSED = re.compile(r"#[ \t]{0,3}(\d{1,6})[ \t]+0x([0-9a-fA-F]{1,16})\b")
# Trackers and editors drop the `#`, or make a link of the number.
MANGLED = re.compile(r"(?<!\w)(\d{1,6})(?:[.:)]|\]\(\S{1,300}\))?[ \t]+0x([0-9a-fA-F]{1,16})(?= +in \S| +\()")
LIKE_A_FRAME = re.compile(r"0x[0-9a-fA-F]{4,16} +in (?!thread )\S|\+0x[0-9a-f]{1,16}\)")
# ThreadSanitizer prints no address. Docker's `#12 3.456` prefix is no frame.
BARE = re.compile(r"#(?<![\w)]#) ?(\d{1,6})[ \t]+(?![\d\s#|])(?!.{0,60} # ?\d+ )")

_CACHED_CHARACTERS = 16 << 20
_DEBUGGER_STYLE = re.compile(r" (?:at \S{1,1000}:\d+|from \S{1,1000}|\(\))$")
_MODULE_END = re.compile(r"\+0x([0-9a-fA-F]{1,16})\)$")
_ARCHITECTURE = re.compile(r":(?:arm64e?|x86_64h?|i386)$")
_POSITION = re.compile(r":(\d{1,9})(?::(\d{1,9}))?$|\((\d{1,9})(?:,(\d{1,9}))?\)$|:\??$")
_PLAIN = re.compile(r"([\w.$:~+]+) ([^(<]+)")
_FUNCTION_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
_MODULE_FIRST = re.compile(r"([^\s(]+)\+0x([0-9a-f]{1,16})(?:\s+(.*))?")
_SOURCE_FIRST = re.compile(r"([^\s(<]+\.\w+:\d+(?::\d+)?)\s+(.+)")
_FILE_NAME = re.compile(r"\.[A-Za-z][\w+]{0,5}$|:\d+$|^\?\?|\.\w+\(_+\)$")
_QUALIFIER = re.compile(r"const|volatile|&&?|\[_*\]|<_*>")
_UNKNOWN = ("", "<null>", "??", "<unknown>", "<null>:0")


class FrameCache:
    """Logs repeat their frames, which differ only in number and address."""

    def __init__(self, context: Context) -> None:
        self.known: dict[str, Frame] = {}
        self._context = context
        self._characters = 0

    def parse(self, text: str, has_address: bool) -> Frame:
        self._characters += len(text) + 200
        if self._characters > _CACHED_CHARACTERS:
            self.known.clear()
            self._characters = 0
        frame = self.known[text] = parse_frame(text, has_address, self._context)
        return frame


def is_sanitizer_style(text: str, has_address: bool) -> bool:
    """Whether a frame outside any report is a sanitizer's, rather than gdb's or a numbered list's."""
    if "+0x" in text and text.endswith(")"):
        return True
    return has_address and text.startswith(" in ") and not _DEBUGGER_STYLE.search(text[-1100:])


def parse_frame(text: str, has_address: bool, context: Context) -> Frame:
    text, _, build_id = text.partition(" (BuildId:")
    text, module, offset = _split_module(text.strip())
    function = source = ""
    if text.startswith("in "):
        function, source = _split_source(text[3:].lstrip())
    elif not module and (match := _MODULE_FIRST.fullmatch(text)):  # a custom stack_trace_format
        module, offset, function = match[1], int(match[2], 16), match[3] or ""
    elif not module and (match := _SOURCE_FIRST.fullmatch(text)):
        source, function = match.groups()
    elif has_address and text.startswith(("/", ".", "(", "<null>")):
        source = text.removeprefix("<null> ")
    elif text not in ("i", "in"):
        function, source = _split_source(text)
    if source.startswith("(") and not module:  # cut off inside the module's name
        module, source = source.strip("()").partition("+0x")[0], ""
    frame = make_frame(function, source, module, offset, context)
    if build_id and not frame.function:
        return replace(frame, build_id=build_id.partition(")")[0].strip())
    return frame


def make_frame(function: str, source: str, module: str, offset: int | None, context: Context) -> Frame:
    file, line, column = split_position(source)
    raw = None if function in _UNKNOWN else _FUNCTION_OFFSET.sub("", function)
    name = readable(raw, is_rust(raw, file)) if raw else None
    short = basename(module)
    frame = Frame(
        function=name,
        file=file,
        line=line,
        column=column,
        module=short or None,
        offset=offset,
        raw_function=raw if raw != name else None,
        raw_module=module if module != short else None,
    )
    return classify(frame, context)


def split_position(source: str) -> tuple[str | None, int | None, int | None]:
    """`file:line:column`, or Visual Studio's `file(line,column)`."""
    line = column = None
    if match := _POSITION.search(source, max(0, len(source) - 22)):
        source = source[: match.start()]
        line, column = int(match[1] or match[3] or 0) or None, int(match[2] or match[4] or 0) or None
    return (None, None, None) if source in _UNKNOWN else (source, line, column)


def _split_module(text: str) -> tuple[str, str, int | None]:
    text = text.removesuffix("(<null>)").rstrip().removesuffix("(<unknown module>)").rstrip()
    match = _MODULE_END.search(text, max(0, len(text) - 21))
    if not match:
        return text, "", None
    start = text.rfind("(")
    for _ in range(8):  # the path may hold brackets of its own
        if start <= 0 or text.count("(", start) >= text.count(")", start):
            break
        start = text.rfind("(", 0, start)
    if start < 0:
        return text, "", None
    module = _ARCHITECTURE.sub("", text[start + 1 : match.start()])
    rest = text[:start].rstrip()
    if module in ("<null>", "<unknown module>"):
        return rest.removesuffix("(<unknown module>)").rstrip(), "", None
    return rest, module, int(match[1], 16)


def _split_source(text: str) -> tuple[str, str]:
    """A function and its file, either of which may hold spaces."""
    if text.endswith(" <null>"):
        return text[:-7], ""
    if (match := _PLAIN.fullmatch(text)) and not match[1].endswith("operator"):
        return match[1], match[2].lstrip()
    words = mask(text).split(" ")
    starts = [0]
    for word in words:
        starts.append(starts[-1] + len(word) + 1)
    path = next(
        (at for at in range(1, len(words)) if _starts_path(words[at], text[starts[at] : starts[at] + 4])), 0
    )
    if not path and len(words) > 1 and _FILE_NAME.search(words[-1]):
        path = len(words) - 1
    if not path:
        return text, ""
    # Plain words before the first slash belong to a relative path with spaces, not to the function.
    if "/" in words[path] and not words[path].startswith(("/", "./", "../")):
        while path > 1 and _is_plain(words[path - 1]) and not words[path - 2].endswith("operator"):
            path -= 1
    return text[: starts[path]].rstrip(), text[starts[path] :]


def _starts_path(word: str, beginning: str) -> bool:
    if word.startswith("("):
        return beginning[1:2] == "/" or beginning[2:4] == ":\\" or beginning == "(lib"
    return ("/" in word or "\\" in word) and "operator/" not in word


def _is_plain(word: str) -> bool:
    return not ("(" in word or "<" in word or "::" in word or _QUALIFIER.fullmatch(word))
