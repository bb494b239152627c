"""What the working tree has that its merge base has not, uncommitted edits and new files included."""

from __future__ import annotations

import os
import re
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from toolchain.environment import tree
from toolchain.environment.dependencies.pytest_settings import pytest_settings
from toolchain.history.repository import Repository

_HUNK = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_PROSE = re.compile(
    r"\.(md|rst|adoc)$|^docs?/.*\.(txt|png|jpe?g|gif|svg|ico|css|html|pdf)$|^\.github/|^\.git(ignore|lab-ci\.yml)$"
    r"|(^|/)(readme|licen[cs]e|copying|notice|authors|change(s|_?log)|history|news)(\.txt)?$",
    re.IGNORECASE,
)
_MAY_BE_INPUT = re.compile(r"(^|/)(tests?|testing|fixtures|(test_?)?data)/|requirements", re.IGNORECASE)
_LEFT_OVER = re.compile(r"\.(egg|dist)-info/|^dist/|(^|/)\.(pytest|mypy|ruff)_cache/")


class Hunk(NamedTuple):
    removed: range  # line numbers in the base
    added: range


class Changes:
    """Files are named from the top of the repository. White space is no change to a line."""

    def __init__(self, project: Path, ref: str) -> None:
        self.repository = Repository(project, "--since")
        self.ref = ref
        self.base = self.repository.merge_base(ref)
        self.hunks = cache(self._hunks)

    @cached_property
    def files(self) -> list[str]:
        committed = self.repository.names("diff-tree", "-r", "-z", "--name-only", self.base, "HEAD")
        status = self.repository.names("status", "--porcelain", "-z", "-uall", "--no-renames")
        edited = {entry[3:] for entry in status if not entry.startswith("??")}
        untracked = {entry[3:] for entry in status if entry.startswith("??")}
        if untracked:
            untracked &= tree.list_sources(self.repository.top).keys()
        added = (
            name
            for name in untracked
            if (tree.may_be_built(name) or name.endswith(".py")) and not _LEFT_OVER.search(name)
        )
        return sorted({*committed, *edited, *added})

    @cached_property
    def code(self) -> list[str]:
        """The changed files that may change what runs."""
        options = pytest_settings([self.repository.project])[1]
        if re.search("--doctest-glob|markdown|--codeblocks|sybil", str(options.get("addopts", ""))):
            return self.files
        return [name for name in self.files if _MAY_BE_INPUT.search(name) or not _PROSE.search(name)]

    @cached_property
    def renamed(self) -> dict[str, str]:
        """New names, by the old."""
        words = self.repository.names("diff-index", "-z", "-M", "--diff-filter=R", "--name-status", self.base)
        return dict(zip(words[1::3], words[2::3], strict=True))

    def name_of(self, file: str) -> str:
        """A frame names its file from the project's folder or, if it lies outside that, from the top."""
        top = self.repository.top
        name = os.path.relpath(self.repository.project / file, top)
        return name if (top / name).exists() or name in self.renamed else file

    def text_before(self, name: str) -> str | None:
        if not self.repository.has(self.base, name):
            return None
        return self.repository.output("cat-file", "-p", f"{self.base}:{name}")

    def text_now(self, name: str) -> str | None:
        path = self.repository.top / name
        return os.fsdecode(path.read_bytes()) if path.is_file() else None

    def _hunks(self, name: str) -> list[Hunk]:
        if name not in self.files or (text := self.text_now(name)) is None:
            return []
        old = next((old for old, new in self.renamed.items() if new == name), name)
        if not self.repository.has(self.base, old):
            return [Hunk(range(0), range(1, text.count("\n") + 2))]
        plain = "--no-ext-diff", "--no-textconv", "--no-color", "--text", "--inter-hunk-context=0"
        patch = self.repository.output("diff", *plain, "-U0", "-w", f"{self.base}:{old}", "--", name)
        return [Hunk(_lines(*found[:2]), _lines(*found[2:])) for found in _HUNK.findall(patch)]

    def is_added(self, file: str | None, line: int | None) -> bool:
        return bool(file and line and any(line in hunk.added for hunk in self.hunks(self.name_of(file))))

    def place_now(self, file: str, line: int) -> tuple[str, int] | None:
        """Where a line of the base is today. None if it was edited or removed."""
        old = self.name_of(file)
        name = self.renamed.get(old, old)
        hunks = self.hunks(name)
        if any(line in hunk.removed for hunk in hunks):
            return None
        if name in self.files and not (self.repository.top / name).exists():
            return None
        return name, line + sum(
            len(one.added) - len(one.removed) for one in hunks if one.removed.stop <= line
        )


def _lines(start: str, count: str) -> range:
    """For no lines, git names the one before."""
    first = int(start) + (count == "0")
    return range(first, first + int(count or 1))
