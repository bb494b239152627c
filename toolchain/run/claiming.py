"""Takes a results folder for one run, removing what earlier runs wrote and nothing else."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from toolchain.base.console import warn
from toolchain.base.errors import ConfigError
from toolchain.base.files import fingerprint, write_atomic
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive
from toolchain.probe import protocol
from toolchain.record import description

RESULT = "findings.json"
SCAFFOLDING = (protocol.CONFIG, protocol.ORDERS, protocol.RUN_TABLE, protocol.MISSING_MODULES)
_MARKER = ".sanenv-results"
_FILES = (RESULT, description.FILE, protocol.JOURNAL, "durations.json", "coverage.lcov", *SCAFFOLDING)
_FOLDERS = ("logs", description.PASSES, description.REPRODUCERS)
_MADE = (f"{description.PASSES}/*/*.calls", f"{description.REPRODUCERS}/*_{'[0-9a-f]' * 6}.*py")
_LOGS = ("python.[0-9]*.log", "runtime.[0-9]*", "leak-run.txt", "output.txt")


@contextmanager
def claim_folder(wanted: Path, *, is_default: bool) -> Iterator[Path]:
    """Held until the block ends. From now on it tells of a run that has not begun, and of no older success."""
    folder = wanted.resolve()
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    if is_default and not os.access(nearest, os.W_OK):
        folder = store_root() / "results" / fingerprint(folder)
        warn(f"{nearest} is read-only; results go to {folder}")
    with exclusive(lock_path(f"out-{fingerprint(folder)}"), str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARKER).exists():
            _adopt(folder)
        # The names in it are left out when the folder is copied as part of a project's sources.
        write_atomic(folder / _MARKER, "\n".join((*_FILES, *_FOLDERS)))
        _empty(folder)
        write_atomic(folder / description.FILE, msgspec.json.encode(description.Description(is_set_up=False)))
        yield folder


def _adopt(folder: Path) -> None:
    for name in (*_FILES, *_FOLDERS):
        if (folder / name).exists() and not (name == RESULT and _is_result(folder / name)):
            raise ConfigError(
                f"{folder} already holds '{name}', which is not sanenv's", "Choose another --out."
            )
    if not any(folder.iterdir()):
        write_atomic(folder / ".gitignore", "*\n")


def _is_result(path: Path) -> bool:
    """As `sanenv report -o` writes one."""
    try:
        return {"schema", "findings"} <= msgspec.json.decode(
            path.read_bytes(), type=dict[str, msgspec.Raw]
        ).keys()
    except (OSError, msgspec.DecodeError):
        return False


def _empty(folder: Path) -> None:
    passes = list((folder / description.PASSES).glob(f"*/{description.FILE}"))
    for path in (
        *(folder / name for name in _FILES),
        *(log for name in _LOGS for log in folder.glob(f"logs/{name}")),
        *(made for pattern in _MADE for made in folder.glob(pattern)),
    ):
        path.unlink(missing_ok=True)
    for path in passes:
        _empty(path.parent)
    for path in (*folder.glob(f"{description.PASSES}/*"), *(folder / name for name in _FOLDERS)):
        with suppress(OSError):  # it holds something of the user's
            path.rmdir()
