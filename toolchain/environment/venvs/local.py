"""Dependencies on this machine. They are built in a copy, and installed again when they change."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from toolchain.base.files import fingerprint, remove_tree
from toolchain.environment import tree
from toolchain.environment.dependencies import uv_sources
from toolchain.environment.dependencies.names import package_in
from toolchain.environment.model import Workspace

_RELATIVE = re.compile(r"(-e )?(\.\./[^\[;]*?)(\[.*\])?")


def in_copy(path: Path, workspace: Workspace) -> Path:
    """A build leaves files behind, which do not belong in the user's folders."""
    if path.is_relative_to(workspace.root):
        copied = workspace.copy / path.relative_to(workspace.root)
        if copied.exists():
            return copied
    if not path.is_dir():
        return path
    remove_tree(copied := workspace.folder / "local" / path.relative_to("/"))
    tree.copy_changes(path, copied, tree.list_sources(path), first=True)
    tree.lend_history(path, copied)
    return copied


def original(path: Path, workspace: Workspace) -> Path:
    for copy, root in ((workspace.copy, workspace.root), (workspace.folder / "local", Path("/"))):
        if path.resolve().is_relative_to(copy.resolve()):
            return root / path.resolve().relative_to(copy.resolve())
    return path


def divert(lines: Sequence[str], workspace: Workspace) -> tuple[list[str], dict[str, Any]]:
    """The plain lines, and a pyproject.toml for those that the project gives a source of their own."""
    package = workspace.settings.project / workspace.settings.values.package_dir
    plain, sourced, sources = [], [], {}
    for line in lines:
        if (name := package_in(line)) and (found := uv_sources.sources_of(name, package)):
            sourced.append(line)
            sources[name] = [
                one | {"path": str(in_copy(Path(one["path"]), workspace))} if "path" in one else one
                for one in found
            ]
        elif outside := _RELATIVE.fullmatch(line):
            path = in_copy((workspace.settings.project / outside[2]).resolve(), workspace)
            plain.append(f"{outside[1] or ''}{path.as_uri()}{outside[3] or ''}")
        else:
            plain.append(line)
    project = {"name": "sanenv-requirements", "version": "1", "dependencies": sourced}
    uv = {"sources": sources, "index": uv_sources.indexes(package)} if sourced else {}
    return plain, {"project": project, "tool": {"uv": uv}} if sourced else {}


def origin_of(info: Path) -> Path | None:
    """The file or folder that a distribution was installed from."""
    with suppress(OSError, msgspec.DecodeError):
        origin = msgspec.json.decode((info / "direct_url.json").read_bytes())
        if origin["url"].startswith("file:") and "vcs_info" not in origin:
            return Path(unquote(urlsplit(origin["url"]).path))
    return None


def origins(distributions: Iterable[Path], workspace: Workspace) -> Iterator[str]:
    for path in filter(None, map(origin_of, distributions)):
        yield str(original(path, workspace))


def states(paths: Iterable[str], used_at: float = math.inf) -> dict[str, str]:
    """For each, what changes when it does. One that has changed since it was used matches no later state."""
    listings = {path: _listing(Path(path)) for path in paths}
    return {
        path: "" if any(time > used_at for _, time in listing.values()) else fingerprint(listing)
        for path, listing in listings.items()
    }


def _listing(path: Path) -> tree.Listing:
    if path.is_file():
        return {"": (path.stat().st_size, path.stat().st_ctime_ns)}
    return tree.list_sources(path) if path.is_dir() else {}
