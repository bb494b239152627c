"""The last frame of a report that was cut off. Half a name or path must not be taken for the project's."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import replace

from toolchain.findings.identity import is_own
from toolchain.findings.logs.frames import parse_frame
from toolchain.findings.model import Frame
from toolchain.findings.vocabulary import known
from toolchain.findings.vocabulary.origin import Context

_WHOLE_END = re.compile(r"(?:[)\]]|:\d+|<null>|\.(?:[ch](?:c|h|pp|xx)?|in[cl]|src|pyx|rs|S))$")
_OPEN_MODULE = re.compile(r"(?<=[\d>)]) \([^()]*$")
_FOREIGN_FOLDERS = (
    "Objects", "Python", "Modules", "Parser", "Programs", "Include", "./Include", "./Modules", "./Programs",
    "/usr/include", "/usr/lib", "/lib", "/lib64", "/rustc", "../sysdeps", "../csu", "../../../../src/libsanitizer",
)  # fmt: skip


def is_cut(text: str) -> bool:
    return not _WHOLE_END.search(text[-10:])


def mended(text: str, has_address: bool, before: Sequence[Frame], context: Context) -> Frame:
    """What is sure about the frame. Unless that shows it to be the project's, it is nobody's."""
    frame = parse_frame(_OPEN_MODULE.sub("", text).removesuffix("...").rstrip(": "), has_address, context)
    if frame.line or not is_own(frame):
        return frame
    path, name = frame.file or frame.raw_module or frame.module or "", frame.function or ""
    if path:
        is_foreign = known.PYTHON_FUNCTION.match(name) or _may_be_foreign(path, before)
    else:
        is_foreign = "::" not in name and not (frame.raw_function or "").startswith("__pyx_")
    bare = replace(frame, file=None, module=None, raw_module=None)
    return replace(bare, origin="system") if is_foreign or not name else bare


def _may_be_foreign(start: str, before: Sequence[Frame]) -> bool:
    paths = [path for frame in before if not is_own(frame) for path in (frame.file, frame.raw_module) if path]
    folders = [f"{folder}/" for folder in (*_FOREIGN_FOLDERS, *map(posixpath.dirname, paths)) if folder]
    return any(folder.startswith(start) or start.startswith(folder) for folder in folders)
