"""What the compilers of a build did and read, as shell/compiler.sh wrote it down."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from toolchain.base.files import remove_tree

_UNUSED_SECONDS = 7 * 86400


class Event(msgspec.Struct, frozen=True):
    kind: str  # started, compiled, reused, read, linked or failed
    seconds: int
    folder: str
    source: str
    output: str
    detail: str  # what a file was built without; the list of what was read; the first error

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.folder, name))


class BuildRecord:
    """It spans the builds since the last clean one, as the build system's own state does."""

    def __init__(self, work: Path) -> None:
        self.folder = work / "record"
        self.journal = self.folder / "journal"
        self.switches_stacks = self.folder / "switches-stacks"  # names the source file that does, if any

    def create(self) -> None:
        for name in ("objects", "linked"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)

    def forget(self) -> None:
        """Objects that were in use of late stay: each is checked against its inputs before it is used again."""
        self.journal.unlink(missing_ok=True)
        remove_tree(self.folder / "linked")
        for inputs in self.folder.glob("objects/*.read"):
            if inputs.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                for path in inputs.parent.glob(f"{inputs.stem}.*"):
                    path.unlink()

    def events(self) -> list[Event]:
        rows = (line.split("\t") for line in _lines(self.journal))
        return [Event(row[0], int(row[1]), *row[2:]) for row in rows if len(row) == 6 and row[1].isdigit()]

    def latest(self, *kinds: str) -> list[Event]:
        """For each output, the last of its events of these kinds."""
        return list(
            {event.path(event.output): event for event in self.events() if event.kind in kinds}.values()
        )

    def compiled_from(self) -> dict[str, set[str]]:
        """Each object's sources and headers."""
        return {
            event.path(event.output): {
                event.path(line.partition("  ")[2]) for line in _lines(Path(event.detail))
            }
            for event in self.latest("read")
        }

    def linked_in(self) -> Iterator[str]:
        """The objects, archives and libraries that went into shared libraries."""
        for event in self.latest("linked"):
            for line in _lines(Path(event.detail)) if event.detail else ():
                # Linkers differ: `lib.a(member.o)`, `(lib.a)member.o`, `-lm (/lib/libm.so)`.
                before, _, within = line.partition(")")[0].partition("(")
                paths = (event.path(name.strip()) for name in (line, before, within))
                if path := next(filter(os.path.isfile, paths), None):
                    yield path


def _lines(path: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.fsdecode(path.read_bytes()).split("\n")[:-1]
    return []
