"""What workflows need to know about the repository round a project."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from toolchain.base import git
from toolchain.base.errors import ConfigError
from toolchain.environment import tree
from toolchain.environment.dependencies import read_pyproject
from toolchain.recipe.settings import Settings

_VERSION_FROM_GIT = re.compile(r"setuptools[-_]scm|hatch-vcs|versioneer|versioningit|setuptools[-_]git")


class Repository(msgspec.Struct, frozen=True, kw_only=True):
    root: Path
    project: str  # from the root; "." if it is the root
    sources: str  # the folder that the build reads, likewise
    default_branch: str
    has_submodules: bool
    needs_history: bool
    services: tuple[str, ...]  # those that it seems to use

    def relative(self, files: Iterable[str]) -> list[str]:
        """Those of the files that are in the repository."""
        inside = (path for path in map(Path, files) if path.is_relative_to(self.root))
        return sorted({str(path.relative_to(self.root)) for path in inside})


def survey_repository(settings: Settings) -> Repository:
    project = settings.project
    package = (project / settings.values.package_dir).resolve()
    is_project = any((package / name).is_file() for name in ("pyproject.toml", "setup.py", "sanenv.toml"))
    if not (
        is_project
        or settings.values.instrument
        or settings.values.dependencies
        or settings.values.build_command
    ):
        raise ConfigError(f"{package} has no pyproject.toml or setup.py", "Run this in the project's folder.")
    root = next((folder for folder in (project, *project.parents) if (folder / ".git").exists()), project)
    requires = read_pyproject(package).get("build-system", {}).get("requires", [])
    signs = {
        "github": (root / ".github").is_dir(),
        "gitlab": (root / ".gitlab-ci.yml").exists() or "gitlab" in _ask(root, "remote", "get-url", "origin"),
    }
    return Repository(
        root=root,
        project=str(project.relative_to(root)),
        sources=str(tree.source_root(project, package).relative_to(root)),
        default_branch=_default_branch(root),
        has_submodules=(root / ".gitmodules").is_file(),
        needs_history=bool(_VERSION_FROM_GIT.search(str(requires))),
        services=tuple(name for name, seen in signs.items() if seen) or ("github",),
    )


def _default_branch(root: Path) -> str:
    """The current branch is the last guess: workflows are often added on a branch of their own."""
    if remote := _ask(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    usual = (name for name in ("main", "master") if _ask(root, "rev-parse", "--verify", f"refs/heads/{name}"))
    return next(usual, "") or _ask(root, "symbolic-ref", "--short", "HEAD") or "main"


def _ask(root: Path, *question: str) -> str:
    if not (root / ".git").exists() or not shutil.which("git"):
        return ""
    done = git.git(root, *question)
    return "" if done.returncode else done.stdout.strip()
