"""What `sanenv test` takes in place of a folder: a requirement, an sdist or a git address."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

import msgspec

from toolchain.base.download import Unavailable, without_secrets
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import read_toml
from toolchain.base.home import store_root
from toolchain.base.process import capture, telling_lines
from toolchain.environment.dependencies.names import requirement_in
from toolchain.environment.releases.repositories import commit_at
from toolchain.environment.releases.sources import Source, local_source, source_in_lock

_ARCHIVE = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|zip)$", re.IGNORECASE)
_ADDRESS = re.compile(r"(git\+)?(https?|ssh|git|file)://")
_AS_FOR_SCP = re.compile(r"(?:git\+)?(\w[\w.-]*@\w[\w.-]*:)(?!//)(.+)")


class Release(msgspec.Struct, frozen=True):
    source: Source
    name: str  # leads to the same source another day, and holds no secret
    extras: tuple[str, ...] = ()


def find_release(text: str, python: str) -> Release:
    """`python` is the version that a release from an index must allow."""
    if text.endswith(".whl"):
        raise ConfigError("a wheel cannot be built instrumented", "Give its sdist, or NAME==VERSION.")
    if _ARCHIVE.search(text) and os.path.isfile(text):
        return Release(local_source(Path(text).resolve()), text)
    if _ADDRESS.match(text) or _AS_FOR_SCP.fullmatch(text):
        return _at_address(text)
    requirement = requirement_in(text)
    extras = tuple(sorted(requirement.extras)) if requirement else ()
    suffix = f"[{','.join(extras)}]" if extras else ""
    if requirement and requirement.url and _ADDRESS.match(requirement.url):
        found = _at_address(requirement.url)
        return Release(found.source, f"{requirement.name}{suffix} @ {found.name}", extras)
    if requirement and requirement.specifier:
        source = _on_index(f"{requirement.name}{requirement.specifier}", python)
        return Release(source, source.release.replace("==", f"{suffix}=="), extras)
    if _ARCHIVE.search(text):
        raise ConfigError(f"{text}: no such file", "Check the path.")
    hint = (
        f" For a release, add its version: {text}==1.0, or '{text}>=0' for the newest." if requirement else ""
    )
    raise ConfigError(
        f"{text} is not a folder", f"Name the project's folder; pytest's arguments go after --.{hint}"
    )


def _at_address(text: str) -> Release:
    address, _, fragment = text.partition("#")
    options = {key: values[0] for key, values in parse_qs(fragment).items()}
    subdirectory = options.get("subdirectory", "")
    place = f"#subdirectory={quote(subdirectory)}" if subdirectory else ""
    if address.startswith(("git+", "git:")) or not _ARCHIVE.search(address.partition("?")[0]):
        url, ref = _split_ref(address.removeprefix("git+"))
        public = without_secrets(url) if url.startswith("http") else url
        try:
            commit = commit_at(url, ref or "HEAD")
        except Unavailable as error:
            remedy = "Check the address, which is git+URL[@REF][#subdirectory=FOLDER]."
            raise SetupError(f"could not fetch {public}: {error}", remedy) from error
        return Release(
            Source(url=url, commit=commit, subdirectory=subdirectory), f"git+{public}@{commit}{place}"
        )
    if address.startswith("file:"):
        source = find_release(unquote(urlsplit(address).path), "").source
        return Release(msgspec.structs.replace(source, subdirectory=subdirectory), text)
    source = Source(url=address, digest=options.get("sha256", ""), subdirectory=subdirectory)
    return Release(source, without_secrets(address) + (f"#{fragment}" if fragment else ""))


def _split_ref(address: str) -> tuple[str, str]:
    """An @ before the path belongs to a user's name."""
    parts = _AS_FOR_SCP.fullmatch(address) or re.fullmatch(r"(\w+://[^/]*)(.*)", address, re.DOTALL)
    assert parts is not None
    path, at, ref = parts[2].rpartition("@")
    return (parts[1] + path, ref) if at else (address, "")


def versions_between(name: str, older: str, newer: str, python: str) -> list[str]:
    """Oldest first, without the ends. uv knows the user's indexes, and lists nothing but names the newest that fits."""
    versions: list[str] = []
    with suppress(ConfigError):
        while True:
            with _locked(f"{name}>{older},<{versions[0] if versions else newer}", python) as lock:
                versions.insert(0, read_toml(lock)["packages"][0]["version"])
    return versions


def _on_index(requirement: str, python: str) -> Source:
    with _locked(requirement, python) as lock:
        if source := source_in_lock(lock):
            return source
    raise SetupError(f"{requirement} has only wheels", "Give its repository: sanenv test git+URL@TAG")


@contextmanager
def _locked(requirement: str, python: str) -> Iterator[Path]:
    """A pylock.toml with the newest release that fits."""
    from uv import find_uv_bin

    env = {f"UV_{name}": os.environ.get(f"PIP_{name}", "") for name in ("INDEX_URL", "EXTRA_INDEX_URL")}
    env = {name: value for name, value in env.items() if value} | dict(os.environ)
    env |= {"UV_CACHE_DIR": str(store_root() / "uv"), "UV_PYTHON_DOWNLOADS": "never"}
    with tempfile.TemporaryDirectory() as scratch:
        lock = Path(scratch, "pylock.toml")
        command: list[str | Path] = [find_uv_bin(), "--color=never", "pip", "compile", "-q", "-", "--no-deps"]
        command += ["--python", sys.executable, "--python-version", python, "-o", lock]
        done = capture(command, env=env, cwd=lock.parent, stdin=requirement)
        if (
            done.returncode
            and capture([*command, "--offline"], env=env, cwd=lock.parent, stdin=requirement).returncode
        ):
            details = telling_lines(done.stderr.splitlines())
            if "No solution" in done.stderr:
                remedy = "Check the name and the version. --python chooses another Python."
                raise ConfigError(
                    f"no release for Python {python} matches {requirement}", remedy, details=details
                )
            raise SetupError(
                f"could not look up {requirement}", "Try again, or give its sdist.", details=details
            )
        yield lock
