"""What the store holds, and removing what is no longer needed."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from toolchain.base.files import remove_tree
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import if_unused
from toolchain.environment.state import environments_folder, read_state
from toolchain.interpreter import store

_DAY = 86400
# Caches that any run may be reading; they go only while no run is.
_SHARED = (
    "wheels",
    "compilers",
    "sources",
    "ccache",
    "uv",
    "configure",
    "probes",
    "options",
    "logs",
    "results",
    "copies",
    "releases",
    "revisions",
    "bases",
)


class Item(msgspec.Struct, frozen=True, kw_only=True):
    kind: str
    key: str
    description: str
    path: str
    bytes: int
    idle_days: int
    broken: bool = False


def list_items() -> list[Item]:
    return [*_interpreters(), *_environments(), *_leftovers(), *_caches()]


def prune(*, older_than: int, everything: bool, dry_run: bool) -> Iterator[tuple[Item, bool]]:
    """Each item that is due, and whether it was free to be removed."""
    for item in list_items():
        if everything or item.broken or item.idle_days >= older_than:
            name = item.key.partition(".")[0] if item.kind in {"interpreter", "leftover"} else "store"
            with if_unused(lock_path(f"{name}.use")) as unused:
                if unused and not dry_run:
                    (store.discard if item.kind == "interpreter" else remove_tree)(Path(item.path))
            yield item, unused


def _item(kind: str, path: Path, description: str, used: Path, *, broken: bool = False) -> Item:
    size, newest = 0, used.stat().st_mtime if used.exists() else 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                found = os.lstat(os.path.join(folder, name))
                size, newest = size + found.st_size, max(newest, found.st_mtime)
    idle = max(0, int((time.time() - newest) / _DAY))
    return Item(
        kind=kind,
        key=path.name,
        description=description,
        path=str(path),
        bytes=size,
        idle_days=idle,
        broken=broken,
    )


def _interpreters() -> Iterator[Item]:
    for path in sorted(store.interpreters_folder().glob("*")):
        manifest, damage = store.read_manifest(path), store.damage(path)
        what = f"{manifest.recipe}: CPython {manifest.python}, {manifest.compiler}" if manifest else "unknown"
        what += f" (damaged: {damage})" if damage else ""
        yield _item("interpreter", path, what, lock_path(f"{path.name}.use"), broken=bool(damage))


def _environments() -> Iterator[Item]:
    for path in sorted(environments_folder().glob("*")):
        state = read_state(path)
        gone = not os.path.isdir(state.project)
        what = (
            f"{state.recipe}: {state.project}{' (gone)' if gone else ''}" if state.project else "unfinished"
        )
        yield _item("environment", path, what, lock_path(f"{path.name}.use"), broken=gone)


def _leftovers() -> Iterator[Item]:
    for path in sorted(store_root().glob("staging/*")):
        yield _item("leftover", path, "an unfinished build", path, broken=True)


def _caches() -> Iterator[Item]:
    for name in _SHARED:
        if (path := store_root() / name).is_dir():
            yield _item("cache", path, "", lock_path("store.use"))
