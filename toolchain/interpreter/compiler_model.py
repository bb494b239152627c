"""A compiler: what it is, and how to run it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from toolchain.base.errors import SetupError
from toolchain.base.process import Finished, capture
from toolchain.interpreter import host


class Compiler(msgspec.Struct, frozen=True, kw_only=True):
    family: str
    version: str
    banner: str  # the first line of --version, which holds the vendor's revision
    cc: str
    cxx: str
    driver_flags: tuple[str, ...] = ()  # what a fetched compiler needs to see this system
    symbolizer: str | None = None

    def __str__(self) -> str:
        return f"{self.family} {self.version}"

    @property
    def names(self) -> tuple[str, str]:
        """What build systems should call the C and the C++ compiler."""
        return ("gcc", "g++") if self.family == "gcc" else ("clang", "clang++")

    @property
    def major(self) -> int:
        return int(self.version.partition(".")[0])

    def run(self, *args: str | Path, cxx: bool = False, cwd: Path | None = None) -> Finished:
        command = [self.cxx if cxx else self.cc, *self.driver_flags, *args]
        return capture(command, env=host.scrubbed_environment(), cwd=cwd)

    def compile(self, what: str, *args: str | Path, cxx: bool = False) -> None:
        done = self.run(*args, cxx=cxx)
        if done.returncode:
            raise SetupError(f"{self} could not compile {what}", "Run `sanenv doctor`.", details=done.stderr)


def identify(family: str, cc: str, cxx: str, driver_flags: Sequence[str] = ()) -> Compiler | None:
    done = capture([cc, "--version"], env=host.scrubbed_environment(), timeout=60)
    banner = done.stdout.partition("\n")[0]
    version = re.search(r"(?:version|\)) (\d+\.\d+\.\d+)", banner)
    if done.returncode or not version or ("clang" in banner) != (family == "clang"):
        return None
    return Compiler(
        family=family,
        version=version[1],
        banner=banner.partition(" ")[2]
        if family == "gcc"
        else banner,  # gcc starts with the name it was called by
        cc=cc,
        cxx=cxx,
        driver_flags=tuple(driver_flags),
        symbolizer=_symbolizer(cc, version[1]) if family == "clang" else None,
    )


def _symbolizer(cc: str, version: str) -> str | None:
    beside = Path(cc).resolve().with_name("llvm-symbolizer")
    if os.access(beside, os.X_OK):
        return str(beside)
    return host.which(f"llvm-symbolizer-{version.partition('.')[0]}") or host.which("llvm-symbolizer")
