"""Where the source of a release is, and unpacking it."""

from __future__ import annotations

import zipfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from toolchain.base.download import Unavailable, download, without_secrets
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import file_sha256, fingerprint, read_toml, remove_tree
from toolchain.base.process import capture
from toolchain.environment import tree
from toolchain.environment.releases import repositories


class Source(msgspec.Struct, frozen=True, kw_only=True):
    """A local archive or folder, an archive's address, or a git repository with a commit."""

    path: Path | None = None
    url: str = ""
    digest: str = ""  # of the archive, or of the folder's listing
    commit: str = ""
    subdirectory: str = ""
    release: str = ""  # NAME==VERSION, if an index named it

    @property
    def key(self) -> str:
        return fingerprint(self.path, without_secrets(self.url), self.digest, self.commit, self.subdirectory)

    def package_in(self, folder: Path) -> Path:
        package = folder / self.subdirectory
        if not package.is_dir() or not package.resolve().is_relative_to(folder.resolve()):
            raise ConfigError(
                f"subdirectory: {without_secrets(self.url)} has no folder '{self.subdirectory}'",
                "Name the folder that holds pyproject.toml or setup.py.",
            )
        return package


def local_source(path: Path) -> Source:
    return Source(
        path=path, digest=fingerprint(tree.list_sources(path)) if path.is_dir() else file_sha256(path)
    )


def source_in_lock(lock: Path) -> Source | None:
    """uv knows the user's indexes, and says in a pylock.toml where the source is. None if there are only wheels."""
    package = (read_toml(lock).get("packages") or [{}])[0]
    place = (
        package.get("sdist") or package.get("archive") or package.get("vcs") or package.get("directory") or {}
    )
    url, commit = place.get("url", ""), place.get("commit-id", "")
    if not place or (url or place["path"]).endswith(".whl"):
        return None
    if not commit and ("path" in place or url.startswith("file:")):
        source = local_source(lock.parent / (place.get("path") or unquote(urlsplit(url).path)))
    else:
        source = Source(url=url, digest=place.get("hashes", {}).get("sha256", ""), commit=commit)
    release = f"{package['name']}=={package['version']}" if "sdist" in package else ""
    return msgspec.structs.replace(source, subdirectory=place.get("subdirectory", ""), release=release)


def unpack(source: Source, folder: Path) -> None:
    """Its neighbours `archive` and `unpacked` are used on the way."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    if source.path and source.path.is_dir():
        tree.copy_changes(source.path, folder, tree.list_sources(source.path), first=True)
        tree.lend_history(source.path, folder)
    elif source.path:
        _extract(source.path, folder, str(source.path))
    else:
        try:
            if source.commit:
                repositories.clone(source.url, source.commit, folder)
            else:
                download(
                    source.url, archive := folder.with_name("archive"), list(filter(None, [source.digest]))
                )
                _extract(archive, folder, without_secrets(source.url))
                archive.unlink()
        except Unavailable as error:
            raise SetupError(
                f"could not fetch {without_secrets(source.url)}: {error}", "Check the address, or try again."
            ) from error


def _extract(archive: Path, folder: Path, name: str) -> None:
    remove_tree(unpacked := folder.with_name("unpacked"))
    unpacked.mkdir()
    fault = ""
    if zipfile.is_zipfile(archive):
        try:
            with zipfile.ZipFile(archive) as members:
                members.extractall(unpacked)
        except zipfile.BadZipFile as error:
            fault = str(error)
    else:
        done = capture(["tar", "-xf", archive.resolve(), "--no-same-owner"], cwd=unpacked, timeout=1800)
        fault = done.stderr.strip().partition("\n")[0] or "tar failed" if done.returncode else ""
    if fault:
        raise SetupError(f"could not unpack {name}: {fault}", "Give a whole .tar.gz or .zip of the sources.")
    inside = list(unpacked.iterdir())
    has_one_top = len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink()
    (inside[0] if has_one_top else unpacked).replace(folder)
    remove_tree(unpacked)
