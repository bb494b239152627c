"""From a line of Cython's generated C to the .pyx line and the function that it came from."""

from __future__ import annotations

import bisect
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from toolchain.findings.model import Frame
from toolchain.findings.vocabulary.names import readable
from toolchain.symbols.source_files import SourceFiles

_MARK = re.compile(r'\s*/\* "([^"]+)":(\d{1,9})\s*$')
_WRAPPER = re.compile(r"__pyx_pw_\w+")
_WRITTEN = (".pyx", ".pxd", ".pxi", ".py")


class CythonLines:
    def __init__(self, sources: SourceFiles, frames: Iterable[Frame] = ()) -> None:
        self._sources = sources
        self._marks: dict[Path, list[tuple[int, str, int]]] = {}
        self._names: dict[str, str] = {}
        self._learn_names(" ".join(frame.raw_function or "" for frame in frames))

    def _learn_names(self, text: str) -> None:
        """In `__pyx_pf_4fast_4read_all`, the second 4 is a length or a number. The wrapper's name tells which."""
        names = map(readable, _WRAPPER.findall(text))
        self._names |= {name.replace(".", "_"): name for name in names}

    def map(self, frame: Frame) -> Frame:
        frame = self._with_line(frame)
        if "__pyx_pf_" in (frame.raw_function or "") and frame.function:
            return replace(frame, function=self._names.get(frame.function.replace(".", "_"), frame.function))
        return frame

    def _with_line(self, frame: Frame) -> Frame:
        generated = "__pyx_" in (frame.raw_function or frame.function or "") and not frame.glue
        if not generated or not frame.line or not frame.file or frame.file.endswith(_WRITTEN):
            return frame
        path = self._sources.find(frame)
        if path is None:
            return frame
        if path not in self._marks:
            self._learn_names("\n".join(self._sources.lines(path)))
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
