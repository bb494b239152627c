"""What a built wheel needs beside it."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Sequence
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.requirements import Requirement

from toolchain.base.errors import ConfigError, suggest
from toolchain.environment.dependencies.names import normalise, requirement_in


def wheel_name(wheel: Path) -> str:
    return normalise(wheel.name.partition("-")[0])


def extras_named_in(lines: Iterable[str], name: str) -> list[str]:
    """Test dependencies often name the project itself, as in `project[test]`."""
    requirements = filter(None, map(requirement_in, lines))
    return [extra for one in requirements if normalise(one.name) == name for extra in sorted(one.extras)]


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    target = {"python_full_version": python, "python_version": python.rpartition(".")[0], "extra": extra}
    return requirement.marker is None or requirement.marker.evaluate(target)


def _headers(wheel: Path) -> Message:
    with zipfile.ZipFile(wheel) as archive:
        member = next(
            name
            for name in archive.namelist()
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1
        )
        return BytesHeaderParser().parsebytes(archive.read(member))


def extras_of(wheel: Path) -> list[str]:
    return [normalise(extra) for extra in _headers(wheel).get_all("Provides-Extra", [])]


def requirements_of(
    wheel: Path, python: str, extras: Sequence[str], guessed: Sequence[str] = ()
) -> list[str]:
    headers = _headers(wheel)
    offered = extras_of(wheel)
    for extra in extras:
        if normalise(extra) not in offered:
            remedy = suggest(extra, offered) if offered else "It has no extras."
            raise ConfigError(f"test-extras: {wheel_name(wheel)} has no extra '{extra}'", remedy)
    chosen = ["", *map(normalise, extras), *[extra for extra in guessed if extra in offered][:1]]
    lines = []
    for extra in chosen:  # grows when an extra names another
        for text in headers.get_all("Requires-Dist", []):
            requirement = Requirement(text)
            if applies(requirement, python, extra):
                requirement.marker = None
                if normalise(requirement.name) == wheel_name(wheel):
                    chosen += [name for name in map(normalise, requirement.extras) if name not in chosen]
                else:
                    lines.append(str(requirement))
    return list(dict.fromkeys(lines))
