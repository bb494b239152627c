"""What a build read, and so how much of it an edit calls for again."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from toolchain.base.files import fingerprint, write_atomic
from toolchain.environment import tree
from toolchain.environment.compilers.record import BuildRecord, Event, files_read
from toolchain.environment.model import Workspace

_CANARY = ".sanenv-canary"
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|h\+\+|inc|inl|ipp|tcc|def)$")
_CYTHON = (".pyx", ".pxd", ".pxi")
_SCRIPT = re.compile(r"(\.(py|sh|mk|cmake)|(^|/)((GNU)?[Mm]akefile|CMakeLists\.txt|meson\.build|build\.rs))$")
# A build can look at a file's time, or list a folder, without reading. So only these may go without one.
_LEFT_BY_TOOLS = re.compile(r"(^|/)\.(?!cargo/|gitignore$)|(~|\.(log|sarif|supp|lcov))$|(^|/)sanenv\.\w+$")
_APART = re.compile(r"(^|/)(tests?|testing|docs?|examples?|benchmarks?)/")
_TEST_CODE = re.compile(rf"({_APART.pattern}.*|(^|/)(test_[^/]*|[^/]*_test|conftest))(?<!__init__)\.py$")
_TEXT = (".md", ".rst", ".txt", ".json", ".xml", ".html")


class Rebuild(IntEnum):
    NOTHING = 0
    REPLAY = 1  # only the compiler's and the linker's commands
    INCREMENTAL = 2  # from a fresh copy, but with Meson's or CMake's folder and Cython's output
    CLEAN = 3  # without those; objects whose command and inputs are the same are still used again
    FROM_SCRATCH = 4


class Inputs(msgspec.Struct, frozen=True, kw_only=True):
    """Names are relative to the root of the sources."""

    read: frozenset[str] = frozenset()  # by any program of any build so far
    compiled: frozenset[str] = frozenset()  # by the compiler
    # Read or written by anything but the commands that can be repeated; None if that is not known.
    handled: frozenset[str] | None = None
    outside: tree.Listing = {}  # headers and libraries, by absolute path


def watch_reads(workspace: Workspace, sources: tree.Listing) -> None:
    """Set each file's time of access to zero: whichever program reads it, the kernel will say so."""
    write_atomic(canary := workspace.copy / _CANARY, "x")
    for name in (*sources, _CANARY):
        with suppress(OSError):
            path = f"{workspace.copy}/{name}"
            os.utime(path, ns=(0, os.lstat(path).st_mtime_ns), follow_symlinks=False)
    canary.read_bytes()
    keeps_times = canary.stat().st_atime_ns != 0
    canary.unlink()
    if not keeps_times:  # mounted with noatime, so every file counts as read
        for name in sources:
            with suppress(OSError):
                path = f"{workspace.copy}/{name}"
                os.utime(path, ns=(1, os.lstat(path).st_mtime_ns), follow_symlinks=False)
    # A new header can hide another, though no file that the compiler read has changed.
    headers = fingerprint(sorted(filter(_HEADER.search, sources)))
    write_atomic(BuildRecord(workspace.folder / "work").folder / "headers", headers)


def collect_inputs(workspace: Workspace, sources: tree.Listing, before: Inputs) -> Inputs:
    record = BuildRecord(workspace.folder / "work")
    began = max((time for _, time in _listing([str(record.folder / "headers")]).values()), default=0)
    read, written = set(), set()
    for name in sources:
        path = f"{workspace.copy}/{name}"
        if os.path.islink(path) or not os.path.exists(path) or (found := os.stat(path)).st_atime_ns != 0:
            read.add(name)
        elif found.st_mtime_ns > began:
            written.add(name)
    linked = {path for path in record.linked_in() if not os.path.realpath(path).startswith(_ours(workspace))}
    inputs = Inputs(
        read=before.read | read,
        handled=None if before.handled is None else before.handled | read | written,
        outside=_listing(linked),
    )
    return add_inputs(workspace, inputs, record.compilations())


def add_inputs(workspace: Workspace, inputs: Inputs, compilations: Iterable[Event]) -> Inputs:
    paths, copy, ours = files_read(compilations), f"{workspace.copy.resolve()}/", _ours(workspace)
    compiled = {path.removeprefix(copy) for path in paths if path.startswith(copy)}
    return replace(
        inputs,
        read=inputs.read | compiled,
        compiled=inputs.compiled | compiled,
        outside=inputs.outside | _listing(path for path in paths if not path.startswith(ours)),
    )


def starting_afresh(workspace: Workspace, inputs: Inputs, rebuild: Rebuild) -> Inputs:
    """A clean build shows anew who handles each file, unless Cargo or a script remembers the last one."""
    remembers = workspace.settings.values.before_build or (workspace.folder / "work" / "cargo").exists()
    is_fresh = rebuild is Rebuild.FROM_SCRATCH or (rebuild is Rebuild.CLEAN and not remembers)
    return replace(inputs, handled=frozenset()) if is_fresh else inputs


def _ours(workspace: Workspace) -> tuple[str, str]:
    return f"{workspace.folder.resolve()}/", f"{workspace.interpreter.prefix.resolve()}/"


def _listing(paths: Iterable[str]) -> tree.Listing:
    listing = {}
    for path in paths:
        with suppress(OSError):
            found = os.stat(path)
            listing[path] = found.st_size, max(found.st_mtime_ns, found.st_ctime_ns)
    return listing


def needed_rebuild(
    workspace: Workspace, inputs: Inputs, before: tree.Listing, now: tree.Listing, installed: Collection[str]
) -> Rebuild:
    if _listing(inputs.outside) != inputs.outside:
        return Rebuild.CLEAN
    edits, needed = _Edits(workspace, inputs, before, now, installed), Rebuild.NOTHING
    for name in tree.changes(before, now):
        if (needed := max(needed, edits.needed_for(name))) is Rebuild.CLEAN:
            break
    return needed


def script_texts(workspace: Workspace, inputs: Inputs, installed: Collection[str]) -> bytes:
    """The code of the build itself."""
    values = workspace.settings.values
    names = (name for name in inputs.read if _SCRIPT.search(name))
    scripts = (name for name in names if not tree.is_installed(name, installed))
    texts = [path.read_bytes() for name in scripts if (path := workspace.root / name).is_file()]
    return b"\n".join([*texts, values.before_build.encode(), values.build_command.encode()])


@dataclass
class _Edits:
    """Any edit takes a clean build, unless it is known to need less."""

    workspace: Workspace
    inputs: Inputs
    before: tree.Listing
    now: tree.Listing
    installed: Collection[str]

    def needed_for(self, name: str) -> Rebuild:
        inputs, is_shipped = self.inputs, tree.is_installed(name, self.installed)
        if name not in inputs.read and not is_shipped:
            return Rebuild.NOTHING if self._is_apart(name) else Rebuild.CLEAN
        if name not in self.now or name not in self.before:
            return Rebuild.CLEAN
        if name in inputs.compiled:
            feeds_more = is_shipped or inputs.handled is None or name in inputs.handled
            return Rebuild.CLEAN if feeds_more else Rebuild.REPLAY
        # Timestamps, by which generated files are renewed, miss what a generator includes or imports.
        if name.endswith(".pyx"):
            users = [other for other in self.now if other.endswith(_CYTHON) and other != name]
        elif is_shipped and name.endswith((".py", ".pyi")) and not _was_imported(self.workspace.copy / name):
            scripts = (other for other in inputs.read if other.endswith(".py") and other in self.now)
            users = [other for other in scripts if not tree.is_installed(other, self.installed)]
        else:
            return Rebuild.CLEAN
        word = os.fsencode(os.path.basename(name))
        is_used = any(word in (self.workspace.root / other).read_bytes() for other in users)
        return Rebuild.CLEAN if is_used else Rebuild.INCREMENTAL

    def _is_apart(self, name: str) -> bool:
        is_in_both = name in self.before and name in self.now
        is_aside = bool(
            _TEST_CODE.search(name) or (is_in_both and (_APART.search(name) or name.endswith(".py")))
        )
        if not _LEFT_BY_TOOLS.search(name):
            if not (is_aside or name.endswith(_TEXT)) or not (is_in_both or self._has_unused_folder(name)):
                return False
            pattern = rb"[*%\"']" + re.escape(os.fsencode(Path(name).suffix)) + rb"\b"
            if not is_aside and re.search(pattern, self._scripts):
                return False
        return os.fsencode(os.path.basename(name)) not in self._scripts

    def _has_unused_folder(self, name: str) -> bool:
        """Judged by the files beside it, or beside its folder if that is new."""
        folder = os.path.dirname(name)
        while folder and folder not in self._folders:
            folder = os.path.dirname(folder)
        return not folder or not any(
            other in self.inputs.read or tree.is_installed(other, self.installed)
            for other in self._folders[folder]
        )

    @cached_property
    def _folders(self) -> dict[str, list[str]]:
        folders: dict[str, list[str]] = {}
        for name in self.before:
            folders.setdefault(os.path.dirname(name), []).append(name)
        return folders

    @cached_property
    def _scripts(self) -> bytes:
        return script_texts(self.workspace, self.inputs, self.installed)


def _was_imported(module: Path) -> bool:
    return any(module.parent.glob(f"__pycache__/{module.stem}.*.pyc"))


def forget_objects(workspace: Workspace, changed: Iterable[str]) -> None:
    """Those compiled from a changed file, which a hand-written makefile may not know."""
    paths = {os.path.realpath(workspace.copy / name) for name in changed}
    for event in BuildRecord(workspace.folder / "work").readers_of(paths):
        Path(event.path(event.output)).unlink(missing_ok=True)
