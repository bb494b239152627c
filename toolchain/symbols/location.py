"""Where in the repository a finding belongs, for the formats that annotate files."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from toolchain.findings.model import Finding, Frame
from toolchain.symbols.source_files import SourceFiles

_CHECKOUT = re.compile(r"^(?:/home/runner/work|/Users/runner/work|/__w|[A-Z]:/a|/builds)/[^/]+/[^/]+/")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "sanenv.toml")


class Location(NamedTuple):
    path: str
    line: int


def of_frame(frame: Frame, sources: SourceFiles) -> Location | None:
    """A path relative to the repository. A file that is not here keeps its best guess."""
    if not frame.file:
        return None
    line = max(frame.line or 1, 1)
    found = sources.find(frame)
    if found and (inside := sources.relative(frame)):
        return Location(from_repository(found) or inside, line)
    path = _CHECKOUT.sub("", posixpath.normpath(frame.file.replace("\\", "/")))
    path = re.sub(r"^(?:[A-Za-z]:)?/+|^(?:\.\./)+", "", path)
    return Location(path, line) if path not in ("", ".", "..") else None


def of_finding(finding: Finding, sources: SourceFiles) -> Location:
    """Its own line; failing that its Python caller, its test's file, or the project's."""
    own = Frame(function=finding.function, file=finding.file, line=finding.line)
    python = [
        f for stack in finding.stacks for f in stack.frames if f.origin == "python" and sources.relative(f)
    ]
    tests = [
        Frame(file=test.partition("::")[0], origin="python") for test in finding.tests[:1] if "::" in test
    ]
    located = (of_frame(frame, sources) for frame in (own, *python, *tests))
    return next(filter(None, located), None) or of_project()


def of_project() -> Location:
    name = next((name for name in _PROJECT_FILES if os.path.isfile(name)), _PROJECT_FILES[0])
    return Location(from_repository(Path(name)) or name, 1)


def from_repository(path: Path) -> str | None:
    """The project may be a folder of a larger repository."""
    real = path.resolve()
    top = next((folder for folder in real.parents if os.path.exists(folder / ".git")), None)
    return real.relative_to(top).as_posix() if top else None
