"""Another revision of the project, in a folder of the store."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from toolchain.base import git
from toolchain.base.download import Unavailable
from toolchain.base.errors import SetupError
from toolchain.base.files import fingerprint, read_toml, remove_tree, write_atomic
from toolchain.base.home import lock_path, store_root
from toolchain.base.locks import exclusive, in_use
from toolchain.history.repository import Repository
from toolchain.recipe.settings import Settings

_NO_HOOKS = "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0"


@contextmanager
def own_tree(*identity: object) -> Iterator[Path]:
    """The same folder for every revision, so that a build redoes only what differs. Its parent is ours too."""
    name = fingerprint(*identity)
    with (
        in_use(lock_path("store.use")),
        exclusive(lock_path(f"tree-{name}"), "another revision of this project"),
    ):
        (folder := store_root() / "revisions" / name).mkdir(parents=True, exist_ok=True)
        yield folder / "tree"


def check_out(repository: Repository, commit: str, folder: Path) -> None:
    """In a repository that borrows the user's objects. `git worktree` would leave a note in theirs."""
    try:
        _check_out(repository, commit, folder)
    except Unavailable:  # a run that was killed may have left it locked or broken
        remove_tree(folder)
        try:
            _check_out(repository, commit, folder)
        except Unavailable as error:
            raise SetupError(
                f"could not check out {commit[:12]}: {error}",
                "If this clone is partial, fetch the rest with `git fetch --refetch --no-filter`.",
            ) from error


def _check_out(repository: Repository, commit: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    git.git_output(folder, "init", "-q", "--template=", *["--object-format=sha256"] * (len(commit) == 64))
    own = folder / ".git"
    write_atomic(own / "objects/info/alternates", f"{repository.git_path('objects')}\n")
    # Builds take their version from the tags.
    tags = repository.output("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    write_atomic(own / "packed-refs", tags)
    (own / "shallow").unlink(missing_ok=True)
    if (shallow := repository.git_path("shallow")).exists():
        shutil.copyfile(shallow, own / "shallow")
    git.git_output(folder, *_NO_HOOKS, "checkout", "-q", "--force", "--detach", commit)
    git.git_output(folder, "clean", "-q", "-ffdx")
    for entry in git.git(folder, "ls-files", "-z", "--stage").stdout.split("\0"):
        if entry.startswith("160000 "):
            _submodule(repository, entry.split()[1], entry.partition("\t")[2], folder)


def _submodule(parent: Repository, commit: str, name: str, folder: Path) -> None:
    """One that the user has not checked out is not needed for the build."""
    if not (parent.top / name / ".git").exists():
        return
    repository = Repository(parent.top / name, parent.flag)
    if not repository.find_commit(commit):
        raise SetupError(
            f"the submodule {name} lacks its commit {commit[:12]}", f"Run `git fetch origin {commit}` in it."
        )
    _check_out(repository, commit, folder / name)


def carry(source: Path, target: Path, names: Iterable[str]) -> None:
    """Put today's files into another revision."""
    for name in names:
        path = target / name
        # A link in that revision may lead out of our tree.
        for parent in reversed(path.parents):
            if parent.is_relative_to(target) and (parent.is_symlink() or parent.is_file()):
                parent.unlink()
        if (source / name).is_file():
            remove_tree(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source / name, path)


def lend_settings(settings: Settings, project: Path) -> None:
    """A revision from before the project used sanenv gets today's settings, and the files that they name."""
    own = settings.project / "sanenv.toml"
    table = read_toml(own) if own.is_file() else _embedded_settings(settings.project)
    if not table or (project / "sanenv.toml").exists() or _embedded_settings(project):
        return
    import tomlkit

    write_atomic(project / "sanenv.toml", own.read_bytes() if own.is_file() else tomlkit.dumps(table))
    values = settings.values
    paths = map(Path, (values.recipe, *values.suppressions, *(values.requirements or ())))
    names = [
        str(path.relative_to(settings.project)) for path in paths if path.is_relative_to(settings.project)
    ]
    carry(settings.project, project, (name for name in names if not (project / name).exists()))


def _embedded_settings(project: Path) -> dict[str, object]:
    path = project / "pyproject.toml"
    tools = read_toml(path).get("tool") if path.is_file() else None
    table = tools.get("sanenv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else {}
