"""Builds the suspects at the versions that are installed. One that cannot be built stays as it is."""

from __future__ import annotations

import zipfile
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from toolchain.base.console import warn
from toolchain.base.errors import SanenvError, SetupError
from toolchain.base.files import write_atomic
from toolchain.environment.releases.instrumented import Instrumented, instrumented_wheel
from toolchain.environment.suspects.choosing import choose_suspects, installed_in
from toolchain.environment.venvs.venv import Venv

_WHERE_TO_LOOK = ("--index-url", "--extra-index-url", "--find-links", "--no-index")


class Suspects(NamedTuple):
    names: tuple[str, ...] = ()
    built: tuple[Instrumented, ...] = ()
    notes: tuple[str, ...] = ()


def instrument_suspects(venv: Venv, own: Collection[str], lines: Sequence[str]) -> Suspects:
    """`lines` are the requirements that were installed."""
    names, built, notes = choose_suspects(venv, own), [], []
    options = [line for line in lines if line.startswith(_WHERE_TO_LOOK)]
    versions, folders = venv.packages(), venv.distributions()
    for name in names:
        release = f"{name} {versions[name]}"
        # In the venv, so that a long build that fails is not repeated after each edit.
        origin, failed = venv.path / "origins" / release, venv.path / "unbuilt" / release
        if not origin.exists():
            write_atomic(origin, _requirement(name, versions[name], folders[name]))
        if not failed.exists():
            try:
                built.append(_native(instrumented_wheel(origin.read_text(), venv.workspace, {}, options)))
                continue
            except SanenvError as error:
                write_atomic(failed, _reason(error))
                warn(f"{release} is run as a wheel: {failed.read_text()}")
        notes.append(
            f"run as a wheel, so that most faults inside are not seen: {release} ({failed.read_text()}; "
            f"`--instrument {name}` tries again)"
        )
    if built:
        venv.install_wheels([one.wheel for one in built])
    return Suspects(names, tuple(built), tuple(notes))


def _requirement(name: str, version: str, info: Path) -> str:
    """One that came from an address is built from that address, and not from an index's release of that name."""
    with suppress(OSError, KeyError, msgspec.DecodeError):
        origin = msgspec.json.decode((info / "direct_url.json").read_bytes(), type=dict[str, Any])
        url, vcs = origin["url"], origin.get("vcs_info")
        folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        return f"{name} @ {vcs['vcs']}+{url}@{vcs['commit_id']}{folder}" if vcs else f"{name} @ {url}{folder}"
    return f"{name}=={version}"


def _native(one: Instrumented) -> Instrumented:
    with zipfile.ZipFile(one.wheel) as wheel:
        if not any(".so" in Path(name).suffixes for name in wheel.namelist()):
            raise SetupError("its source built no native module")
    return one


def _reason(error: SanenvError) -> str:
    if "has no source release" in error.message:
        return "it has no source release"
    return error.message.removeprefix("--instrument: ")


def nothing_to_check(venv: Venv, own: Collection[str], notes: Sequence[str]) -> SetupError | None:
    """For a project without native code of its own, where its dependencies have something to do with that."""
    if venv.workspace.settings.values.dependencies:
        if notes:
            details = "\n".join(f"  {note}" for note in notes)
            return SetupError(
                "no native dependency could be built, so there is nothing to check", details=details
            )
        return SetupError(
            "neither the project nor its dependencies have a native module, so there is nothing to check",
            "List the dependencies in requirements.txt or pyproject.toml.",
        )
    native = [
        f"{name} {one.version}"
        for name, one in installed_in(venv).items()
        if one.libraries and name not in own
    ]
    if not native and (own or venv.workspace.settings.values.build_command):
        return None
    if not native:
        return SetupError(
            f"{venv.workspace.settings.project} has no native module to build, and no native dependency",
            "Run sanenv in the project's folder, set package-dir, or name a package with --instrument.",
        )
    fallback = f" If its own compiler failed, see why in {venv.workspace.log}." if own else ""
    return SetupError(
        f"the project has no native module of its own, but these dependencies have: {', '.join(sorted(native))}",
        f"Add --dependencies to check those that it loads, or --instrument NAME for one.{fallback}",
    )
