"""What the compilers of a build did and read, as shell/compiler.sh wrote it down."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from toolchain.base.files import remove_tree

_UNUSED_SECONDS = 7 * 86400
_SHA1_COLUMN = 42


class Event(msgspec.Struct, frozen=True):
    kind: str  # started, compiled, reused, read, linked or failed
    seconds: int
    folder: str
    source: str
    output: str
    detail: str  # what a file was built without; the list of what was read; the first error

    def path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.folder, name))

    @property
    def command(self) -> str:
        """The script that repeats a "read" or "linked" event."""
        return f"{self.detail.removesuffix('.read')}.sh"

    def inputs(self) -> set[str]:
        """The sources and headers of a "read" event, as the compiler named them."""
        return {line[_SHA1_COLUMN:] for line in _lines(Path(self.detail))}

    def traced(self) -> Iterator[str | None]:
        """The objects, archives and libraries of a "linked" event; None for one that is gone."""
        for line in dict.fromkeys(_lines(Path(self.detail)) if self.detail else ()):
            # Linkers differ: `lib.a(member.o)`, `(lib.a)member.o`, `-lm (/lib/libm.so)`.
            before, _, within = line.partition(")")[0].partition("(")
            paths = (self.path(name.strip()) for name in (line, before, within))
            yield next(filter(os.path.isfile, paths), None)

    def sha256(self) -> str:
        """Of what a "linked" event made, if it can be repeated."""
        return "".join(_lines(Path(f"{self.detail}.sha256")))[:64] if self.detail else ""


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
        (self.folder / "loaded").unlink(missing_ok=True)
        remove_tree(self.folder / "linked")
        remove_tree(self.folder / "generated")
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

    def compilations(self) -> list[Event]:
        """A "read" event for each command, even if another has since written over its object."""
        return list({event.detail: event for event in self.events() if event.kind == "read"}.values())

    def readers_of(self, paths: Collection[str]) -> list[Event]:
        """The compilations that read one of these real paths."""
        inputs = {event: event.inputs() for event in self.compilations()}
        wanted = {
            folder: {name for name in names if os.path.realpath(os.path.join(folder, name)) in paths}
            for folder, names in _by_folder(inputs).items()
        }
        return [event for event, names in inputs.items() if names & wanted[event.folder]]

    def linked_in(self) -> Iterator[str]:
        """The objects, archives and libraries that went into shared libraries."""
        for event in self.latest("linked"):
            yield from filter(None, event.traced())

    def loaded(self) -> set[str]:
        """The names of the libraries that the build's own Python processes loaded."""
        return set(_lines(self.folder / "loaded"))


def files_read(events: Iterable[Event]) -> set[str]:
    """The real paths of all that these "read" events name."""
    named = _by_folder({event: event.inputs() for event in events})
    return {os.path.realpath(os.path.join(folder, name)) for folder, names in named.items() for name in names}


def _by_folder(inputs: Mapping[Event, set[str]]) -> dict[str, set[str]]:
    """Most headers are read for every object, and are worth looking up only once."""
    folders: dict[str, set[str]] = {}
    for event, names in inputs.items():
        folders.setdefault(event.folder, set()).update(names)
    return folders


def _lines(path: Path) -> list[str]:
    with suppress(FileNotFoundError):
        return os.fsdecode(path.read_bytes()).split("\n")[:-1]
    return []
