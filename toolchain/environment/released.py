"""`--instrument`: builds a dependency from its source, once per toolchain."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from toolchain.base import git
from toolchain.base.console import step
from toolchain.base.download import Unavailable, download, without_secrets
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import file_sha256, fingerprint, read_toml, remove_tree, write_atomic
from toolchain.base.home import lock_path, plain_alias, store_root
from toolchain.base.locks import exclusive
from toolchain.base.process import run_logged
from toolchain.environment import tree
from toolchain.environment.backends import build_wheel
from toolchain.environment.model import Workspace
from toolchain.environment.stand_ins import extension_flags
from toolchain.environment.venv import Venv


class Instrumented(msgspec.Struct, frozen=True):
    wheel: Path
    source: Path  # kept, so that reports can show its lines


def local_state(requirement: str, project: Path) -> object:
    """What changes when a requirement that names a local file or folder does."""
    path = _local_path(requirement, project)
    if path is None:
        return None
    return fingerprint(tree.list_sources(path)) if path.is_dir() else file_sha256(path)


def _local_path(requirement: str, project: Path) -> Path | None:
    text = re.sub(r"^(\S+\s*@\s*)?file://", "", requirement)
    if "/" not in text and not text.endswith((".tar.gz", ".zip")):
        return None
    return next((path.resolve() for path in (Path(text), project / text) if path.exists()), None)


def instrumented_wheel(requirement: str, workspace: Workspace, pins: Mapping[str, str]) -> Instrumented:
    values, project = workspace.settings.values, workspace.settings.project
    path = _local_path(requirement, project)
    release = (
        {"path": path, "state": local_state(requirement, project)}
        if path
        else _resolve(requirement, workspace, pins)
    )
    flags = extension_flags(workspace.interpreter, values)
    key = fingerprint(workspace.interpreter.plan.key, flags, values.environment, release)
    (store_root() / "wheels").mkdir(exist_ok=True)
    folder = plain_alias(store_root() / "wheels") / key
    source, finished = folder / "source", folder / "finished"
    with exclusive(lock_path(key), f"building {requirement}"):
        name, _, digest = finished.read_text().partition(" ") if finished.exists() else ("", "", "")
        wheel = folder / "wheel" / name
        if not wheel.is_file() or file_sha256(wheel) != digest:
            remove_tree(folder)
            with step(
                f"building {without_secrets(requirement) if '://' in requirement else requirement}"
            ) as update:
                _unpack(release, source, workspace)
                venv = Venv(workspace, folder / "venv")
                venv.create()
                wheel = build_wheel(source, venv, folder, update, config={})
                remove_tree(venv.path)
            write_atomic(finished, f"{wheel.name} {file_sha256(wheel)}")
        finished.touch()
    return Instrumented(wheel, source.resolve())


def _resolve(requirement: str, workspace: Workspace, pins: Mapping[str, str]) -> dict[str, Any]:
    """uv knows the user's indexes, and says in a lock file where the source is."""
    if requirement.startswith("-"):
        raise ConfigError(
            f"--instrument: '{requirement}' is not a requirement", "Write NAME or NAME==VERSION."
        )
    wanted, pinned, answer = (workspace.folder / name for name in ("wanted.txt", "pinned.txt", "pylock.toml"))
    write_atomic(wanted, f"{requirement}\n")
    write_atomic(pinned, "".join(f"{name}=={version}\n" for name, version in pins.items()))
    answer.unlink(missing_ok=True)
    venv = Venv(workspace, workspace.venv)
    venv.uv(
        *("pip", "compile", "-q", "--no-deps", "--python", venv.python, wanted, "-c", pinned, "-o", answer),
        failure=f"--instrument: no release matches '{requirement}'",
        remedy="Check the name and the version.",
    )
    packages = read_toml(answer).get("packages") or [{}]
    release: dict[str, Any] = (
        packages[0].get("sdist") or packages[0].get("archive") or packages[0].get("vcs") or {}
    )
    if not release or release.get("url", "").endswith(".whl"):
        raise SetupError(
            f"--instrument: '{requirement}' has no source release", "Give a checkout's path instead."
        )
    if "commit-id" not in release and ("path" in release or release["url"].startswith("file:")):
        path = answer.parent / (release.get("path") or unquote(urlsplit(release["url"]).path))
        return {"path": path, "state": file_sha256(path)}
    return {key: release[key] for key in ("url", "hashes", "commit-id", "subdirectory") if key in release}


def _unpack(release: Mapping[str, Any], source: Path, workspace: Workspace) -> None:
    source.mkdir(parents=True)
    archive = release.get("path")
    try:
        if "commit-id" in release:
            git.git_output(
                source, "checkout", "-q", git.fetch(source, release["url"], release["commit-id"], depth=0)
            )
            git.git_output(source, "submodule", "update", "-q", "--init", "--recursive")
            return
        if archive is None:
            archive = source.with_name("archive.zip" if release["url"].endswith(".zip") else "archive")
            digest = release.get("hashes", {}).get("sha256")
            download(release["url"], archive, [digest] if digest else [])
    except Unavailable as error:
        raise SetupError(
            f"could not fetch {without_secrets(release['url'])}: {error}", "Try again."
        ) from error
    if archive.is_dir():
        tree.copy_changes(archive, source, tree.list_sources(archive), first=True)
        tree.lend_history(archive, source)
    elif archive.suffix == ".zip":
        import zipfile

        with zipfile.ZipFile(archive) as members:
            members.extractall(source.with_name("unzipped"))
        next(source.with_name("unzipped").iterdir()).replace(source)
    else:
        command = ["tar", "-xf", archive.resolve(), "--no-same-owner", "--strip-components=1"]
        run_logged(command, workspace.log, f"could not unpack {archive.name}", cwd=source)
