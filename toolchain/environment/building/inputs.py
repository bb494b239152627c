"""What a build read, and so how much of it an edit calls for again."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from enum import IntEnum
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
_METADATA = re.compile(
    r"(?i)(^|/)(readme|licen[cs]e|copying|notice|authors|change(s|log)|history|news)[^/]*$"
)


class Rebuild(IntEnum):
    NOTHING = 0
    REPLAY = 1  # only the compiler's and the linker's commands
    INCREMENTAL = 2  # on top of the last build's generated files
    CLEAN = 3  # from a fresh copy; objects whose command and inputs are the same are still used again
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
    def needed_for(name: str) -> Rebuild:
        is_shipped = tree.is_installed(name, installed)
        if name not in inputs.read and not is_shipped:
            # A build can ask whether a file exists, or list a folder, without reading anything.
            if (name in before and name in now) or not tree.may_be_built(name):
                return Rebuild.NOTHING
            return Rebuild.CLEAN if _HEADER.search(name) or name.endswith(_CYTHON) else Rebuild.INCREMENTAL
        if name not in now:
            return Rebuild.CLEAN
        if name in only_compiled and name in before and not is_shipped:
            return Rebuild.REPLAY
        if name in inputs.compiled or name.endswith(".rs") or _is_metadata(name):
            return Rebuild.INCREMENTAL
        # Timestamps, by which generated files are renewed, miss what a generator includes or imports.
        if name.endswith(".pyx"):
            users = [other for other in now if other.endswith(_CYTHON) and other != name]
        elif is_shipped and name.endswith((".py", ".pyi")) and not _was_imported(workspace.copy / name):
            scripts = (other for other in inputs.read if other.endswith(".py") and other in now)
            users = [other for other in scripts if not tree.is_installed(other, installed)]
        else:
            return Rebuild.CLEAN
        word = os.fsencode(os.path.basename(name))
        is_used = any(word in (workspace.root / other).read_bytes() for other in users)
        return Rebuild.CLEAN if is_used else Rebuild.INCREMENTAL

    if _listing(inputs.outside) != inputs.outside:
        return Rebuild.CLEAN
    only_compiled = inputs.compiled - inputs.handled if inputs.handled is not None else frozenset()
    needed = Rebuild.NOTHING
    for name in tree.changes(before, now):
        if (needed := max(needed, needed_for(name))) is Rebuild.CLEAN:
            break
    return needed


def _is_metadata(name: str) -> bool:
    return bool(_METADATA.search(name)) and os.path.splitext(name)[1] in {"", ".md", ".rst", ".txt"}


def _was_imported(module: Path) -> bool:
    return any(module.parent.glob(f"__pycache__/{module.stem}.*.pyc"))


def forget_objects(workspace: Workspace, changed: Iterable[str]) -> None:
    """Those compiled from a changed file, which a hand-written makefile may not know."""
    paths = {os.path.realpath(workspace.copy / name) for name in changed}
    for event in BuildRecord(workspace.folder / "work").readers_of(paths):
        Path(event.path(event.output)).unlink(missing_ok=True)
