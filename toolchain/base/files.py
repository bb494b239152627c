"""Reading files as people save them, and writing them so that a crash loses nothing."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import stat
import sys
from pathlib import Path
from typing import Any

from toolchain.base.errors import ConfigError
from toolchain.base.text import decode

_PACKAGE = Path(__file__).resolve().parent.parent
_DEEPEST_TOML = 100


def shipped(name: str) -> Path:
    """A data folder: inside the wheel when installed, beside the package in a checkout."""
    packaged = _PACKAGE / "data" / name
    return packaged if packaged.is_dir() else _PACKAGE.parent / name


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}", "Check the path and its permissions.") from error


def read_text(path: Path) -> str:
    """A user's text file, without its byte order mark and with plain line ends."""
    return decode(read_bytes(path)).replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    """Decimal numbers come back as text, so that a version typed as 3.10 keeps its zero."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    text = read_text(path)
    try:
        document = tomllib.loads(text, parse_float=str)
        _descend(document, _DEEPEST_TOML)
    except RecursionError:
        raise ConfigError(
            f"{path}: not usable TOML: it is nested too deeply", "Flatten that value."
        ) from None
    except ValueError as error:  # also a number with too many digits
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        # repr shows what an editor does not, such as a no-break space.
        details = f"  | {line[:200]!r}" if line else ""
        raise ConfigError(
            f"{path}: not valid TOML: {error}", "Mend that line; text needs quotes.", details=details
        ) from error
    return document


def _descend(value: object, levels: int) -> None:
    """Dotted keys nest without the parser recursing, but whatever reads the result does."""
    if isinstance(value, dict | list):
        if not levels:
            raise RecursionError
        for item in value.values() if isinstance(value, dict) else value:
            _descend(item, levels - 1)


def table_at(document: dict[str, Any], source: object, *keys: str) -> dict[str, Any]:
    """The table under these keys of a TOML document; an empty one if it is absent."""
    for depth, key in enumerate(keys, 1):
        document = document.get(key, {})
        if not isinstance(document, dict):
            name = ".".join(keys[:depth])
            raise ConfigError(f"{source}: {name} must be a table", f"Write [{name}], with its keys below.")
    return document


def write_atomic(path: Path, content: str | bytes, *, executable: bool = False) -> None:
    """Replace a file in one step, keeping its mode and any symbolic link that leads to it."""
    data = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    if path.exists() and not path.is_file():  # such as /dev/stdout
        path.write_bytes(data)
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    try:
        partial.write_bytes(data)
        if executable:
            partial.chmod(0o755)
        elif target.exists():
            partial.chmod(stat.S_IMODE(target.stat().st_mode))
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        shutil.rmtree(path, ignore_errors=True)


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def fingerprint(*values: object, length: int = 16) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:length]
