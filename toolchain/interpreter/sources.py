"""CPython's source: from the first place whose bytes match the pin."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolchain.base import git
from toolchain.base.console import warn
from toolchain.base.download import NotThere, Unavailable, download, without_secrets
from toolchain.base.errors import ConfigError, SetupError
from toolchain.base.files import file_sha256, fingerprint
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive
from toolchain.base.process import run_logged
from toolchain.interpreter.apt import apt_archives
from toolchain.interpreter.pyenv import definition_checksums, pyenv_roots
from toolchain.recipe.model import Python, Recipe
from toolchain.recipe.settings import SettingsFile


def source_identity(python: Python) -> str:
    """What stands for the source in the store key."""
    if python.git:
        return f"git {_git_source(python)[1]}"
    if python.checkout:
        folder = Path(python.checkout)
        return f"tree {fingerprint([(name, file_sha256(folder / name)) for name in _checkout_files(folder)])}"
    if python.tarball and not python.sha256:
        return f"sha256 {file_sha256(Path(python.tarball))}"
    return f"sha256 {' '.join(sorted(python.sha256)) or 'as in pyenv'}"


def unpack_source(
    recipe: Recipe, settings: SettingsFile, plugin: Path, destination: Path, log: Path, *, whole: bool = False
) -> None:
    python = recipe.python
    destination.mkdir(parents=True)
    if python.checkout:
        for name in _checkout_files(Path(python.checkout)):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(python.checkout, name), destination / name)
    else:
        if python.git:
            clone, commit = _git_source(python)
            tarball = destination.with_name("source.tar")
            git.git_output(clone, "archive", "--prefix=Python/", "-o", tarball, commit)
        else:
            tarball = fetch_tarball(python, _checksums(recipe, plugin), settings)
        unused = [] if whole or recipe.has_test_modules else ["--exclude=Lib/test/*/*"]
        command = ["tar", "-xf", str(tarball), "--no-same-owner", "--strip-components=1", *unused]
        run_logged(command, log, f"could not unpack {tarball}", cwd=destination)
    _check_version(recipe, destination)
    for patch in python.patches:
        failure, remedy = f"the patch {patch} does not apply", "Make it with `git diff` against this version."
        run_logged(
            ["patch", "-p1", "--batch", "-N", "-i", patch], log, failure, cwd=destination, remedy=remedy
        )


def _check_version(recipe: Recipe, source: Path) -> None:
    header = source / "Include" / "patchlevel.h"
    found = re.search(r'PY_VERSION\s+"(\d+\.\d+)', header.read_text() if header.is_file() else "")
    if not found or not recipe.python.version.startswith(f"{found[1]}."):
        raise ConfigError(
            f"{recipe.files[0]}: python.version is {recipe.python.version}, "
            f"but the source is {f'CPython {found[1]}' if found else 'not CPython'}",
            "Make the two agree.",
        )


def _checksums(recipe: Recipe, plugin: Path) -> Sequence[str]:
    python = recipe.python
    if python.sha256:
        return python.sha256
    if python.tarball:
        return [file_sha256(Path(python.tarball))]
    if checksums := definition_checksums(plugin, python.version):
        return checksums
    raise ConfigError(
        f"{recipe.origins['python.version']}: python.version: the pinned pyenv does not know {python.version}",
        "Correct the version, pin a newer pyenv.commit, or give python.sha256.",
    )


def fetch_tarball(python: Python, checksums: Sequence[str], settings: SettingsFile) -> Path:
    kept = store_root() / "sources" / f"Python-{python.version}-{fingerprint(sorted(checksums))}.tar"
    with exclusive(lock_path(kept.name), f"fetching CPython {python.version}"):
        if kept.exists() and file_sha256(kept) in checksums:
            return kept
        failures = []
        for source, place, names in _places(python, checksums, settings):
            try:
                _take(place, names, checksums, kept)
                return kept
            except Unavailable as error:
                failures.append(f"  {source}: {without_secrets(place)}: {error}")
                if not isinstance(error, NotThere):
                    warn(failures[-1].strip())
    raise SetupError(
        f"no source of CPython {python.version} with the pinned checksum was found in: {', '.join(settings.sources)}",
        f"Put Python-{python.version}.tar.xz in a folder or on a server, and name that in SANENV_MIRRORS. "
        "Or choose another version with --python.",
        details="\n".join(failures),
    )


def _places(
    python: Python, checksums: Sequence[str], settings: SettingsFile
) -> Iterator[tuple[str, str, Sequence[str]]]:
    version, series = python.version, "python{}.{}".format(*python.series)
    names = [f"Python-{version}{suffix}" for suffix in (".tar.xz", ".tgz", ".tar.gz")]
    if python.tarball:
        place, _, name = python.tarball.rpartition("/")
        yield "recipe", place, [name]
    for source in settings.sources:
        if source == "local":
            caches = [
                os.environ.get("PYTHON_BUILD_CACHE_PATH"),
                *(str(root / "cache") for root in pyenv_roots()),
            ]
            yield from ((source, cache, names) for cache in caches if cache)
        elif source == "mirror":
            layouts = [*names, *(f"{version}/{name}" for name in names), *checksums]
            yield from ((source, mirror, layouts) for mirror in settings.mirrors)
        elif source == "upstream":
            release = re.sub(r"[a-z]+\d+$", "", version)
            yield source, f"https://www.python.org/ftp/python/{release}", names[:2]
        else:
            originals = [f"{series}_{version}.orig.tar.{suffix}" for suffix in ("xz", "gz")]
            yield from ((source, f"{archive}pool/main/p/{series}", originals) for archive in apt_archives())


def _take(place: str, names: Sequence[str], checksums: Sequence[str], kept: Path) -> None:
    for name in names:
        if place.startswith(("http://", "https://")):
            try:
                download(f"{place.rstrip('/')}/{name}", kept, checksums)
            except NotThere:
                continue
            return
        path = Path(place.removeprefix("file://"), name)
        if os.path.isfile(path):
            if (digest := file_sha256(path)) not in checksums:
                raise Unavailable(f"wrong checksum: got {digest}")
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, kept)  # a cut copy fails the check at its next use
            return
    raise NotThere("not there")


def _git_source(python: Python) -> tuple[Path, str]:
    clone = store_root() / "sources" / f"cpython-{fingerprint(python.git, python.ref)}"
    with exclusive(lock_path(clone.name), f"fetching CPython {python.ref}"):
        known = (
            git.git(clone, "rev-parse", "FETCH_HEAD^{commit}").stdout.strip()
            if (clone / ".git").is_dir()
            else ""
        )
        if known == python.ref:
            return clone, known
        try:
            commit = git.fetch(clone, python.git, python.ref)
            git.git_output(clone, "update-ref", "refs/pinned", commit)
        except Unavailable as error:
            last = git.git(clone, "--git-dir=.git", "rev-parse", "--verify", "refs/pinned")
            if last.returncode:
                raise SetupError(
                    f"could not fetch {python.ref} from {without_secrets(python.git)}: {error}",
                    "Check python.git and python.ref in the recipe.",
                ) from error
            commit = last.stdout.strip()
            warn(f"{without_secrets(python.git)} is out of reach; using {python.ref} as last fetched")
    return clone, commit


def _checkout_files(folder: Path) -> list[str]:
    if (folder / ".git").exists():
        names = git.git_output(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split(
            "\0"
        )
    else:
        names = [str(path.relative_to(folder)) for path in folder.rglob("*")]
    return sorted(name for name in names if (folder / name).is_file())
