"""The throw-away copy of the project's tree in which a further pass runs.

Each file stands at its own absolute path below the copy's root, so relative paths and links keep their meaning, and
lead to copies too.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from toolchain.base import git
from toolchain.base.files import remove_tree
from toolchain.base.home import store_root
from toolchain.environment.tree import lend_history
from toolchain.probe.protocol import COPY_MADE, COPY_TEMPORARY, COPY_VARIABLE

_LEFT_OUT = {".git", ".hg", ".svn", ".tox", ".nox", ".sanenv", "__pycache__", "node_modules"}
_MARKS_OF_TOOLS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}
# What pytest looks for in the folders above the tests.
_FROM_ABOVE = re.compile(
    r"\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini|setup\.(cfg|py)|(conftest|__init__)\.py"
)
_MOST_FROM_OUTSIDE = 500 << 20  # bytes, for each link, argument or repository round the project
_LEAST_FILE_SIZE = 4096
_ABSOLUTE = re.compile(r"(?<![^\s=:,])/[^\s:,]+")


class TreeCopy:
    def __init__(self, folder: Path, temporary: Path, tree: Path) -> None:
        self.folder, self.temporary, self.tree = folder, temporary, tree
        self.root = folder / "root"
        self.too_large: list[str] = []
        self._seen: set[Path] = set()

    def of(self, path: Path | str) -> Path:
        return self.root / os.path.abspath(path).lstrip("/")

    def redirected(self, text: str) -> str:
        """An argument or a variable, with its paths leading to the copy of whatever has one."""
        text = re.sub(rf"(?<![^\s=:,]){re.escape(str(self.tree))}(?![^\s/:,])", self._moved, text)
        return _ABSOLUTE.sub(
            lambda found: self._moved(found) if Path(found[0]) in self._seen else found[0], text
        )

    def _moved(self, found: re.Match[str]) -> str:
        whole = found[0] + re.split(r"[:,]", found.string[found.end() :])[0]
        is_left_out = os.path.lexists(whole) and not os.path.lexists(self.of(whole))
        return found[0] if is_left_out else str(self.of(found[0]))

    def variables(self, given: Mapping[str, str]) -> dict[str, str]:
        own = {"TMPDIR": str(self.temporary), COPY_VARIABLE: str(self.folder)}
        return {name: self.redirected(value) for name, value in given.items()} | own

    def fill(self, arguments: Iterable[str]) -> None:
        self._copy(list(_walk(self.tree)))
        for parent in self.tree.parents:
            with suppress(OSError):
                self._copy([path for path in parent.iterdir() if _FROM_ABOVE.fullmatch(path.name)])
        repository = next((one for one in (self.tree, *self.tree.parents) if (one / ".git").exists()), None)
        if repository and repository != self.tree and shutil.which("git"):
            tracked = git.git(repository, "ls-files", "-z").stdout.split("\0")
            self._copy_from_outside(repository, (repository / name for name in tracked if name))
        for word in arguments:
            named = Path(os.path.abspath(self.tree / word.rpartition("=")[2].partition("::")[0]))
            if os.path.exists(named) and not self.tree.is_relative_to(named):
                self._copy_from_outside(named, _walk(named))
        (self.folder / COPY_MADE).touch()
        if repository and self.of(repository).is_dir():
            lend_history(repository, self.of(repository))

    def _copy_from_outside(self, origin: Path, paths: Iterable[Path]) -> None:
        wanted, size = [], 0
        for path in (path for path in paths if path not in self._seen):
            with suppress(OSError):
                size += max(path.lstat().st_size, _LEAST_FILE_SIZE)
                wanted.append(path)
            if size > _MOST_FROM_OUTSIDE:
                self.too_large.append(str(origin))
                return
        self._copy(wanted)

    def _copy(self, paths: list[Path]) -> None:
        paths = [path for path in paths if path not in self._seen]
        self._seen.update(paths)
        for path in paths:
            target = self.of(path)
            with suppress(FileNotFoundError, PermissionError, FileExistsError):  # as the tests would find it
                target.parent.mkdir(parents=True, exist_ok=True)
                if path.is_symlink():
                    self._link(target, Path(os.path.realpath(path)))
                elif path.is_dir():
                    target.mkdir()
                elif path.is_file():
                    shutil.copy2(path, target)

    def _link(self, link: Path, real: Path) -> None:
        is_device = real.exists() and not (real.is_file() or real.is_dir())
        link.symlink_to(real if is_device else self.of(real))
        if not is_device and not self.tree.is_relative_to(real):
            self._copy_from_outside(real, _walk(real))


def _walk(path: Path) -> Iterator[Path]:
    yield path
    if path.is_dir() and not path.is_symlink():
        with suppress(PermissionError):
            for entry in list(path.iterdir()):
                if entry.name not in _LEFT_OUT and not _is_a_tools(entry):
                    yield from _walk(entry)


def _is_a_tools(path: Path) -> bool:
    return os.path.isdir(path) and (
        path == store_root() or any(os.path.exists(path / mark) for mark in _MARKS_OF_TOOLS)
    )


@contextmanager
def tree_copy(folder: Path, tree: Path, arguments: Iterable[str] = ()) -> Iterator[TreeCopy]:
    """`folder` stays the same from run to run, so that pytest's bytecode is of use again."""
    _remove(folder)
    folder.mkdir(parents=True)
    # Not below `folder`: the path of a socket in it must be short.
    with tempfile.TemporaryDirectory(prefix="sanenv-", ignore_cleanup_errors=True) as temporary:
        try:
            copy = TreeCopy(folder, Path(temporary), tree)
            (folder / COPY_TEMPORARY).symlink_to(temporary)
            copy.fill(arguments)
            yield copy
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    for parent, names, _ in os.walk(folder):  # a test may have taken away the right to
        for name in (name for name in names if not os.path.islink(f"{parent}/{name}")):
            with suppress(OSError):
                os.chmod(f"{parent}/{name}", 0o700)
    remove_tree(folder)
