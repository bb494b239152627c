"""The kinds of history that can be searched: commits, a project's releases, and those of a dependency."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from toolchain.base.errors import ConfigError
from toolchain.base.files import remove_tree
from toolchain.environment import tree
from toolchain.environment.dependencies.names import normalise, package_in
from toolchain.environment.releases.names import find_release, versions_between
from toolchain.environment.releases.sources import unpack
from toolchain.history.checkout import check_out
from toolchain.history.repository import Repository
from toolchain.jobs.rerun import Case


class Line(ABC):
    noun: str
    good: str
    bad: str
    is_reversed: bool  # the good one is the newer, so the search is for the fix

    @abstractmethod
    def between(self) -> dict[str, list[str]]:
        """Each revision after the older end, up to the newer, with its parents. The oldest comes first."""

    @abstractmethod
    def title(self, revision: str) -> str: ...

    @abstractmethod
    def put(self, revision: str, folder: Path) -> Path:
        """Returns the project's folder in it."""

    def flags(self, revision: str) -> dict[str, Any]:
        return {}

    def has_sources(self) -> bool:
        """Whether `put` gives the code that the finding is in."""
        return True


class Commits(Line):
    noun = "commit"

    def __init__(self, repository: Repository, good: str, bad: str) -> None:
        self.repository = repository
        self.good, self.bad = repository.commit(good), repository.commit(bad)
        base = repository.merge_base(good, bad)
        self.is_reversed = base == self.bad
        self.good = self.good if self.is_reversed else base

    def between(self) -> dict[str, list[str]]:
        ends = f"{self.bad}..{self.good}" if self.is_reversed else f"{self.good}..{self.bad}"
        rows = self.repository.output("rev-list", "--topo-order", "--reverse", "--parents", ends).splitlines()
        return {commit: parents for commit, *parents in map(str.split, rows)}

    def title(self, revision: str) -> str:
        shown = "--no-show-signature", "--date=short", "--abbrev=12", "--format=%h %s (%an, %ad)"
        return self.repository.output("log", "-1", *shown, revision).strip()

    def put(self, revision: str, folder: Path) -> Path:
        check_out(self.repository, revision, folder)
        return folder / self.repository.project.relative_to(self.repository.top)


class Releases(Line):
    noun = "release"

    def __init__(self, case: Case, name: str, good: str, bad: str | None) -> None:
        self.case, self.name = case, name
        self.python = ".".join(case.description.python.split(".")[:2])
        self.good, self.bad = _version(good), _version(bad or case.description.instrumented[name])
        self.is_reversed = Version(self.good) > Version(self.bad)

    def between(self) -> dict[str, list[str]]:
        older, newer = sorted((self.good, self.bad), key=Version)
        versions = [*versions_between(self.name, older, newer, self.python), newer]
        return {version: [before] for before, version in zip([older, *versions], versions, strict=False)}

    def title(self, revision: str) -> str:
        return f"{self.name} {revision}"

    def put(self, revision: str, folder: Path) -> Path:
        source = find_release(f"{self.name}=={revision}", self.python).source
        remove_tree(folder)
        unpack(source, folder)
        return source.package_in(folder)


class DependencyReleases(Releases):
    def put(self, revision: str, folder: Path) -> Path:
        """A copy of the user's project, so that its tests write nothing into the original."""
        project = self.case.project.resolve()
        package = project / self.case.description.flags.get("package-dir", ".")
        root = tree.source_root(project, package)
        remove_tree(folder)
        tree.copy_changes(root, folder, tree.list_sources(root), first=True)
        tree.lend_history(root, folder)
        return folder / project.relative_to(root)

    def flags(self, revision: str) -> dict[str, Any]:
        given = self.case.description.flags.get("instrument", ())
        others = [line for line in given if package_in(line) not in (self.name, None)]
        paths = [
            line for line in given if not package_in(line) and self.name not in normalise(Path(line).name)
        ]
        return {"instrument": [*others, *paths, f"{self.name}=={revision}"]}

    def has_sources(self) -> bool:
        return False


def choose_line(case: Case, good: str, bad: str | None) -> Line:
    """A version means a release only where the run was of one: a stranger may own the project's name on an index."""
    description = case.description
    dependencies = {text.partition(" ")[0] for text in description.libraries.values()} & {
        *description.instrumented
    }
    own = [name for name in description.instrumented if name not in dependencies]
    name, _, version = good.rpartition("==")
    if name and (name := normalise(name)) not in description.instrumented:
        raise ConfigError(
            f"--good: that run did not build {name}", f"It built: {', '.join(description.instrumented)}."
        )
    if not name and _is_version(version):
        name = _package_meant(case, own, dependencies)
    if name:
        kind = DependencyReleases if name in dependencies else Releases
        return kind(case, name, version, bad and bad.rpartition("==")[2])
    repository = Repository(case.project.resolve(), "--good")
    if _is_version(good) and not repository.find_commit(good) and repository.find_commit(f"v{good}"):
        good = f"v{good}"
    return Commits(repository, good, bad or "HEAD")


def _package_meant(case: Case, own: list[str], dependencies: set[str]) -> str:
    """The one whose version a bare number is. There is none if the number may be a tag or a hash."""
    if (named := str(case.finding.details.get("distribution", "")).partition(" ")[0]) in dependencies:
        return named
    is_installed = case.description.libraries.__contains__
    if all(is_installed(case.description.shown(path)) for path in case.description.modules):
        if len(dependencies) > 1:
            raise ConfigError(
                f"--good: the finding may be in any of {', '.join(sorted(dependencies))}",
                "Write NAME==VERSION.",
            )
        return next(iter(dependencies), "")
    is_release = (case.project / "PKG-INFO").is_file() and not (case.project / ".git").exists()
    return own[0] if own and is_release else ""


def _is_version(text: str) -> bool:
    """A long number is more likely the start of a hash."""
    with suppress(InvalidVersion):
        return bool(Version(text)) and ("." in text or len(text) < 4)
    return False


def _version(text: str) -> str:
    try:
        return str(Version(text))
    except InvalidVersion:
        raise ConfigError(f"'{text}' is not a version", "Name a release as in `--good 1.2.0`.") from None
