"""Checking out git repositories: one that is to be tested, or further ones that a build needs."""

from __future__ import annotations

import re
from pathlib import Path

from toolchain.base import git
from toolchain.base.console import step
from toolchain.base.download import Unavailable, without_secrets
from toolchain.base.errors import SetupError
from toolchain.base.files import fingerprint, remove_tree, write_atomic
from toolchain.recipe.settings import Repository


def check_out(name: str, spec: Repository, folder: Path) -> None:
    finished = folder / ".git" / "sanenv-checkout"
    wanted = fingerprint(spec.url, spec.ref, spec.submodules, spec.depth)
    if finished.is_file() and finished.read_text() == wanted:
        return
    remove_tree(folder)
    url = Path(spec.url).as_uri() if spec.url.startswith("/") else spec.url
    try:
        with step(f"checking out {name} at {spec.ref}"):
            commit = git.fetch(folder, url, spec.ref, spec.depth)
            git.git_output(folder, "checkout", "-q", commit)
            if commit != spec.ref:
                git.git(folder, "tag", "--", spec.ref, commit)  # for builds that ask `git describe`
            if spec.submodules:
                depth = [f"--depth={spec.depth}"] if spec.depth else []
                _update_submodules(folder, url, *depth, "--", *spec.submodules)
    except Unavailable as error:
        raise SetupError(
            f"could not check out {without_secrets(url)} at {spec.ref}: {error}",
            f"Check url, ref and submodules in repositories.{name}.",
        ) from error
    write_atomic(finished, wanted)


def commit_at(url: str, ref: str) -> str:
    """A name for one commit, which `clone` takes. A commit's own hash needs no network."""
    if re.fullmatch(r"[0-9a-f]{40}", ref):
        return ref
    names = f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", ref
    listing = git.git_output(Path("/"), "ls-remote", "--", url, *names, timeout=60)
    commits = {name: commit for commit, name in map(str.split, listing.splitlines())}
    if found := next((commits[name] for name in names if name in commits), None):
        return found
    if re.fullmatch(r"[0-9a-f]{7,}", ref):
        return ref
    raise Unavailable(f"it has no branch or tag '{ref}'")


def clone(url: str, commit: str, folder: Path) -> None:
    """With its history and tags, from which many builds take their version."""
    git.git_output(
        folder.parent, "ls-remote", "--", url, "HEAD", timeout=15
    )  # git has no time-out for connecting
    git.git_output(folder.parent, "clone", "-q", "--no-checkout", "--", url, folder)
    if git.git(folder, "cat-file", "-e", commit).returncode:  # on no branch, as a pull request is
        git.git_output(folder, "fetch", "-q", "--", "origin", commit)
    git.git_output(folder, "checkout", "-q", "--detach", commit)
    _update_submodules(folder, url)


def _update_submodules(folder: Path, url: str, *arguments: str) -> None:
    # Only a repository that is itself local may name local submodules.
    local = ["-c", "protocol.file.allow=always"] if url.startswith("file:") else []
    git.git_output(
        folder, *local, "submodule", "update", "-q", "--init", "--recursive", "--jobs=4", *arguments
    )
