"""From a line of Cython's generated C to the .pyx line that it came from."""

from __future__ import annotations

import bisect
import re
from pathlib import Path

from msgspec.structs import replace

from toolchain.findings.model import Frame
from toolchain.symbols.source_files import SourceFiles

_MARK = re.compile(r'\s*/\* "([^"]+)":(\d{1,9})\s*$')
_WRITTEN = (".pyx", ".pxd", ".pxi", ".py")


class CythonLines:
    def __init__(self, sources: SourceFiles) -> None:
        self._sources = sources
        self._marks: dict[Path, list[tuple[int, str, int]]] = {}

    def map(self, frame: Frame) -> Frame:
        generated = "__pyx_" in (frame.raw_function or frame.function or "") and not frame.glue
        if not generated or not frame.line or not frame.file or frame.file.endswith(_WRITTEN):
            return frame
        path = self._sources.find(frame)
        if path is None:
            return frame
        if path not in self._marks:
            self._marks[path] = [
                (number, match[1], int(match[2]))
                for number, line in enumerate(self._sources.lines(path), 1)
                if '/* "' in line and (match := _MARK.match(line))
            ]
        index = bisect.bisect_right(self._marks[path], frame.line, key=lambda mark: mark[0])
        if not index:
            return frame
        _, file, line = self._marks[path][index - 1]
        if not file.endswith(_WRITTEN):  # Cython's own utility code
            return frame
        mapped = replace(frame, file=file, line=line, column=None, raw_file=frame.raw_file or frame.file)
        # The mark is relative to the package root, which may be `src`.
        beside = (str(folder / file) for folder in path.parents)
        for candidate in (file, *beside):
            if Path(candidate).is_absolute() and not Path(candidate).is_file():
                continue
            if found := self._sources.relative(replace(mapped, file=candidate)):
                return replace(mapped, file=found)
        return mapped
