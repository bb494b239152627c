"""Keeps a copy of the user's sources, so that no build touches their tree or picks up what is stale in it."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from toolchain.base import git
from toolchain.base.download import Unavailable
from toolchain.base.files import read_text, remove_tree, write_atomic
from toolchain.base.home import store_root

Listing = dict[str, tuple[int, int]]
"""Size and modification time, by relative path."""

_SKIPPED_NAMES = {
    ".git",
    ".hg",
    ".svn",
    ".tox",
    ".nox",
    ".sanenv",
    ".hypothesis",
    "node_modules",
    "__pycache__",
}
_MARKS_OF_OUTPUT = {
    "pyvenv.cfg",
    "conda-meta",
    "CACHEDIR.TAG",
    "CMakeCache.txt",
    "meson-info",
}
# A folder that was given to --out may also hold sources. The marker names what a run wrote, unless it is an old one.
_RESULTS_MARKER = ".sanenv-results"
_FIRST_RESULTS = "findings.json session.json journal.jsonl durations.json probe.marshal plan.json board logs"
_SETUPTOOLS_OUTPUT = re.compile(r"(^|/)build/(lib|lib\..*|temp\..*|bdist\..*|scripts-.*)$|(^|/)_skbuild$")
_COMPILED = re.compile(r"\.(so(\.\d+)*|o|a|lo|pyc|pyd|gch|pch)$")
_BUILD_FILES = ("setup.py", "pyproject.toml", "CMakeLists.txt", "meson.build", "Cargo.toml")
_TEST_CODE = re.compile(r"(^|/)(tests?|testing)/.*\.py$|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$")
_NEVER_BUILT = re.compile(
    r"(^|/)(\.coverage[^/]*|(junit|coverage|report)[^/]*\.(xml|html)|[^/]*\.(log|sarif|supp))$"
)


def source_root(project: Path, package: Path) -> Path:
    """The project, or the whole repository if the build reaches above the project."""
    texts = (path.read_text(errors="replace") for name in _BUILD_FILES if (path := package / name).is_file())
    if not (project / ".git").exists() and any(
        re.search(r"""\.\.[/"']|parent\.parent|parents\[""", text) for text in texts
    ):
        return next((folder for folder in project.parents if (folder / ".git").exists()), project)
    return project


def list_sources(root: Path) -> Listing:
    listing = dict(_walk(root, "", str(store_root())))
    compiled = {name for name in listing if _COMPILED.search(name)}
    for name in compiled - _vendored(root, compiled):
        del listing[name]
    return listing


def _walk(root: Path, folder: str, store: str) -> Iterator[tuple[str, tuple[int, int]]]:
    path = os.path.join(root, folder)
    try:
        entries = list(os.scandir(path))
    except PermissionError:
        return
    if folder and (path.rstrip("/") == store or any(entry.name in _MARKS_OF_OUTPUT for entry in entries)):
        return
    skipped = _SKIPPED_NAMES
    if any(entry.name == _RESULTS_MARKER for entry in entries):
        results = read_text(Path(path, _RESULTS_MARKER)).split() or _FIRST_RESULTS.split()
        skipped = {*skipped, _RESULTS_MARKER, ".gitignore", *results}
    for entry in entries:
        name = folder + entry.name
        if entry.name in skipped:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _SETUPTOOLS_OUTPUT.search(name):
                yield from _walk(root, f"{name}/", store)
        elif entry.is_symlink() and entry.is_dir() and not Path(entry.path).resolve().is_relative_to(root):
            if not root.is_relative_to(Path(entry.path).resolve()) and name.count("/") < 40:
                yield from _walk(root, f"{name}/", store)
        elif entry.is_file() or entry.is_symlink():
            found = entry.stat(follow_symlinks=entry.is_file())
            yield name, (found.st_size, max(found.st_mtime_ns, found.st_ctime_ns))


def _vendored(root: Path, compiled: set[str]) -> set[str]:
    """Compiled libraries that are part of the sources. An extension module never is."""
    libraries = {
        name
        for name in compiled
        if re.search(r"(^|/)lib[^/]*\.(a|so[.\d]*)$", name) and "cpython" not in name
    }
    if libraries and (root / ".git").exists():
        return libraries & set(git.git(root, "ls-files", "-z", "--recurse-submodules").stdout.split("\0"))
    made_here = {os.path.dirname(name) for name in compiled if name.endswith(".o")}
    return {name for name in libraries if os.path.dirname(name) not in made_here}


def changes(before: Listing, after: Listing) -> list[str]:
    if before == after:
        return []
    return [name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]


def may_be_built(name: str) -> bool:
    return not (_TEST_CODE.search(name) or _NEVER_BUILT.search(name))


def is_installed(name: str, installed: Collection[str]) -> bool:
    parts = name.split("/")
    return any("/".join(parts[start:]) in installed for start in range(len(parts)))


def read_unnoticed(path: Path) -> bytes:
    """A file of the copy, which does not thereby count as read by the build."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOATIME), "rb") as stream:
        return stream.read()
    return b""


def copy_changes(root: Path, copy: Path, names: Collection[str], *, first: bool) -> None:
    """A first copy keeps its times, which tell code generators what is current. Later ones must look new."""
    copy.mkdir(parents=True, exist_ok=True)
    for name in sorted(names):
        source, target = root / name, copy / name
        remove_tree(target)
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            with suppress(PermissionError):
                (shutil.copy2 if first else shutil.copy)(source, target)
                target.chmod(target.stat().st_mode | 0o200)
                if target.name in {"pyproject.toml", "uv.toml"}:
                    _allow_any_uv(target)
        elif source.is_symlink():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(os.path.relpath(source.resolve(), source.parent.resolve()))


def _allow_any_uv(path: Path) -> None:
    """`required-version` is about the uv that the project's developers use, and would stop sanenv's own."""
    if b"required-version" not in path.read_bytes():
        return
    import tomlkit

    with suppress(ValueError, AttributeError):  # a broken file is reported by whatever needs it
        document = tomlkit.parse(read_text(path))
        table = document if path.name == "uv.toml" else document.get("tool", {}).get("uv", {})
        if table.pop("required-version", None):
            write_atomic(path, document.as_string())


def copy_afresh(root: Path, copy: Path, names: Collection[str], kept: Collection[Path]) -> None:
    """`kept` are files of the old copy."""
    remove_tree(old := copy.with_name(f"{copy.name}.old"))
    with suppress(FileNotFoundError):
        copy.rename(old)
    copy_changes(root, copy, names, first=True)
    for path in kept:
        path.parent.mkdir(parents=True, exist_ok=True)
        (old / path.relative_to(copy)).replace(path)
    remove_tree(old)


def cython_output(copy: Path, changed: Collection[str]) -> list[Path]:
    """What Cython made, which takes long, from files other than these."""
    stems = {Path(name).stem for name in changed}
    return [
        path
        for path in copy.rglob("*.[ch]*")
        if path.suffix in {".c", ".cpp", ".h"} and not path.is_symlink()
        if path.stem.removesuffix("_api") not in stems
        if read_unnoticed(path).startswith(b"/* Generated by Cython")
    ]


def forget_linked(build: Path) -> None:
    """meson-python changes run paths in place when it makes the wheel, and Ninja would call those files current."""
    for objects in build.rglob("*.so*.p"):  # Meson's folder beside each library that it links
        objects.with_suffix("").unlink(missing_ok=True)


def lend_history(root: Path, copy: Path) -> None:
    """Builds that take their version from git get a repository of their own, which borrows the user's objects."""
    if not (root / ".git").exists() or not shutil.which("git"):
        return
    remove_tree(copy / ".git")
    with suppress(Unavailable):
        git.git_output(copy, "clone", "-q", "--bare", "--shared", "--", root, ".git")
        git.git_output(copy, "config", "core.bare", "false")
        git.git_output(copy, "config", "core.trustctime", "false")  # or `git status` would read every file
        git.git_output(copy, "reset", "-q")
