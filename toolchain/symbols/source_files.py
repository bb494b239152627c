"""Finds the source file that a frame names, although the log may come from another machine."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path

from toolchain.base.text import decode
from toolchain.findings.model import Frame

MAX_SOURCE = 64 << 20

# A log chooses the paths, and reports get published: nothing but program text is ever read.
_NATIVE = r"[ch]|[ch]pp|[ch]xx|cc|hh|c\+\+|in[cl]|[it]pp|tcc|src|in|rs|pyx|pxd|pxi|cu|cuh|mm?|f|f90|zig"
_NATIVE_FILE = re.compile(rf"\.(?:{_NATIVE})$", re.IGNORECASE)


class SourceFiles:
    def __init__(self, roots: Iterable[str | Path]) -> None:
        self._roots = list(dict.fromkeys(Path(os.path.abspath(root)) for root in (*roots, ".")))
        self._found: dict[tuple[str, str | None], tuple[Path, str | None] | None] = {}
        self._lines: dict[Path, list[str]] = {}

    def find(self, frame: Frame) -> Path | None:
        found = self._locate(frame)
        return found[0] if found else None

    def relative(self, frame: Frame) -> str | None:
        """The file's path inside the project, if it is there."""
        found = self._locate(frame)
        return found[1] if found else None

    def lines(self, path: Path) -> list[str]:
        if path not in self._lines:
            try:
                data = path.read_bytes()
            except OSError:
                data = b""
            self._lines[path] = re.split(r"\r\n|\r|\n", decode(data).rstrip())
        return self._lines[path]

    def excerpt(self, frame: Frame, around: int) -> list[tuple[int, str]]:
        """The frame's line and its neighbours, numbered, without their common indentation."""
        path = self.find(frame)
        if not path or not frame.line or not 0 < frame.line <= len(lines := self.lines(path)):
            return []
        first = max(1, frame.line - around)
        chosen = [line[:400].expandtabs(4).rstrip() for line in lines[first - 1 : frame.line + around]]
        indent = min((len(line) - len(line.lstrip()) for line in chosen if line), default=0)
        return [(first + index, line[indent:]) for index, line in enumerate(chosen)]

    def _locate(self, frame: Frame) -> tuple[Path, str | None] | None:
        if not frame.file:
            return None
        key = (frame.file, frame.function)
        if key not in self._found:
            self._found[key] = self._search(posixpath.normpath(frame.file.replace("\\", "/")), frame)
        return self._found[key]

    def _search(self, file: str, frame: Frame) -> tuple[Path, str | None] | None:
        native = bool(_NATIVE_FILE.search(file))
        if not native and not (frame.origin == "python" and file.endswith(".py")):
            return None
        if file.startswith("/") and _readable(Path(file)):
            inside = self._inside(Path(file))
            if inside:
                return Path(file), inside
        steps = [step for step in file.split("/") if step not in ("", "..")][-30:]
        for start in range(len(steps) if frame.origin in ("project", "python") else 1):
            for root in self._roots:
                path = root.joinpath(*steps[start:])
                by_name_alone = 0 < start == len(steps) - 1
                inside = self._inside(path) if _readable(path) else None
                if inside and (not by_name_alone or self._mentions(path, frame)):
                    return path, inside
        return (Path(file), None) if native and _readable(Path(file)) else None

    def _inside(self, path: Path) -> str | None:
        real = path.resolve()
        roots = (root.resolve() for root in self._roots)
        return next((real.relative_to(root).as_posix() for root in roots if real.is_relative_to(root)), None)

    def _mentions(self, path: Path, frame: Frame) -> bool:
        name = re.split(r"[.:]", frame.function or "")[-1]
        return any(name in line for line in self.lines(path))


def _readable(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size <= MAX_SOURCE
    except (OSError, ValueError):
        return False
