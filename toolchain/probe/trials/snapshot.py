"""Puts the copy of the tree, and the temporary folder, back as they were before a trial."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress

from ..protocol import COPY_MADE, COPY_TEMPORARY


class Snapshot:
    def __init__(self, copy: str) -> None:
        self._root, self._saved, self._folder = f"{copy}/root", f"{copy}/saved", os.getcwd()
        # Not $TMPDIR, which a conftest.py may have pointed at a folder of the user's.
        self._tops = self._root, os.readlink(f"{copy}/{COPY_TEMPORARY}")
        self._listing = dict(self._list())
        self._sources: dict[str, str] = {}  # where a file's content is, or a link leads
        made = os.stat(f"{copy}/{COPY_MADE}").st_ctime_ns
        os.makedirs(self._saved, exist_ok=True)
        for path, found in self._listing.items():
            if stat.S_ISLNK(found.st_mode):
                self._sources[path] = os.readlink(path)
            elif stat.S_ISREG(found.st_mode) and found.st_ctime_ns < made and path.startswith(self._root):
                self._sources[path] = path.removeprefix(self._root)  # the original is as good
            elif stat.S_ISREG(found.st_mode):
                with suppress(OSError):
                    self._sources[path] = shutil.copy2(path, f"{self._saved}/{len(self._sources)}")

    def restore(self) -> None:
        for top in self._tops:
            os.makedirs(top, exist_ok=True)
        now = dict(self._list(opening=True))
        for path, found in reversed(now.items()):
            before = self._listing.get(path)
            if before is None or stat.S_IFMT(before.st_mode) != stat.S_IFMT(found.st_mode):
                (os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink)(path)
        for path, before in self._listing.items():
            if stat.S_ISDIR(before.st_mode):
                if path not in now or now[path].st_mode != before.st_mode:
                    os.makedirs(path, exist_ok=True)
                    os.chmod(path, before.st_mode | stat.S_IRWXU)
            elif path in self._sources and (path not in now or _state(now[path]) != _state(before)):
                self._put_back(path, before)
        os.chdir(self._folder)

    def _put_back(self, path: str, before: os.stat_result) -> None:
        """In place where it can be, since this process may have the file open."""
        is_same_file = os.path.lexists(path) and os.lstat(path).st_ino == before.st_ino
        if stat.S_ISLNK(before.st_mode) or not is_same_file or not os.access(path, os.W_OK):
            with suppress(FileNotFoundError):
                os.unlink(path)
        (os.symlink if stat.S_ISLNK(before.st_mode) else shutil.copy2)(self._sources[path], path)
        self._listing[path] = os.lstat(path)

    def _list(self, *, opening: bool = False) -> Iterator[tuple[str, os.stat_result]]:
        """Each folder comes before what it holds."""
        pending = list(self._tops)
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    yield entry.path, (found := entry.stat(follow_symlinks=False))
                    if stat.S_ISDIR(found.st_mode):
                        pending.append(entry.path)
                        if opening and ~found.st_mode & stat.S_IRWXU:
                            os.chmod(entry.path, found.st_mode | stat.S_IRWXU)


def _state(found: os.stat_result) -> tuple[int, ...]:
    return found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
