"""The inputs that are kept between runs: FOLDER/v1/TARGET/inputs/SHA1, and the same under crashes/.

A file holds one input and nothing else, as libFuzzer's do. One whose name is not its hash is never read or removed.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha1

VERSION = "v1"
INPUTS, CRASHES = "inputs", "crashes"
LONGEST_INPUT = 1 << 20
_PARTIAL = ".partial-"


def name_of(data: bytes) -> str:
    return sha1(data, usedforsecurity=False).hexdigest()


def _names_in(folder: str) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))
    return []


class Inputs:
    """One folder of them, which other jobs and other runs may be changing."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.sizes: dict[str, int] = {}  # of the sound files, by name
        self.skipped: set[str] = set()

    def refresh(self) -> Inputs:
        names = {name for name in _names_in(self.path) if not name.startswith(_PARTIAL)}
        self.sizes = {name: size for name, size in self.sizes.items() if name in names}
        for name in names - self.sizes.keys() - self.skipped:
            if (data := self.read(name)) is not None:
                self.sizes[name] = len(data)
            elif os.path.lexists(f"{self.path}/{name}"):
                self.skipped.add(name)
        return self

    def read(self, name: str) -> bytes | None:
        with suppress(OSError):
            found = os.lstat(path := f"{self.path}/{name}")
            if stat.S_ISREG(found.st_mode) and found.st_size <= LONGEST_INPUT:
                with open(path, "rb") as stream:
                    data = stream.read()
                return data if name_of(data) == name else None
        return None

    def contents(self) -> list[bytes]:
        """The shortest first."""
        names = sorted(self.sizes, key=lambda name: (self.sizes[name], name))
        return [data for data in map(self.read, names) if data is not None]

    def add(self, data: bytes) -> str:
        """Gives its path. It replaces a damaged file of its name."""
        path = f"{self.path}/{(name := name_of(data))}"
        if name not in self.sizes and not os.path.isdir(path):
            os.makedirs(self.path, exist_ok=True)
            with open(partial := f"{self.path}/{_PARTIAL}{os.getpid()}", "wb") as stream:
                stream.write(data)
            os.replace(partial, path)
            self.sizes[name] = len(data)
            self.skipped.discard(name)
        return path

    def remove(self, name: str) -> None:
        if self.sizes.pop(name, None) is not None:
            with suppress(FileNotFoundError):
                os.unlink(f"{self.path}/{name}")


def inputs_of(corpus: str, target: str, part: str) -> Inputs:
    return Inputs(f"{corpus}/{VERSION}/{target}/{part}").refresh()


def unusable_files(corpus: str) -> Iterator[str]:
    """Paths from the corpus's folder. That of another version is among them."""
    for name in _names_in(corpus):
        if name not in (VERSION, ".gitignore"):
            yield name
    for target in _names_in(f"{corpus}/{VERSION}"):
        if not os.path.isdir(home := f"{corpus}/{VERSION}/{target}"):
            yield f"{VERSION}/{target}"
            continue
        for part in _names_in(home):
            if part in (INPUTS, CRASHES) and os.path.isdir(f"{home}/{part}"):
                skipped = inputs_of(corpus, target, part).skipped
                yield from (f"{VERSION}/{target}/{part}/{name}" for name in sorted(skipped))
            else:
                yield f"{VERSION}/{target}/{part}"
