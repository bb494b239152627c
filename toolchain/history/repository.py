"""Questions to the user's git repository. Nothing here writes to it, not even to its index."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from toolchain.base import git
from toolchain.base.errors import ConfigError, SetupError

_UNSHALLOW = "git fetch --unshallow"
_IN_CI = "In CI, fetch the whole history: `fetch-depth: 0` on GitHub, `GIT_DEPTH: 0` on GitLab."


class Repository:
    def __init__(self, project: Path, flag: str) -> None:
        """`flag` is the one that messages name."""
        found = git.git(project, "rev-parse", "--show-toplevel")
        if found.returncode:
            raise ConfigError(
                f"{flag}: {project} is not in a git repository", "Run sanenv in a clone of the project."
            )
        self.project, self.flag = project, flag
        self.top = Path(found.stdout.removesuffix("\n")).resolve()

    def output(self, *args: str) -> str:
        quiet = "-c", "diff.autoRefreshIndex=false", "--literal-pathspecs"
        done = git.git(self.top, *quiet, *args)
        if done.returncode:
            raise SetupError(f"git {args[0]} failed in {self.top}", details=done.stderr)
        return done.stdout

    def names(self, *args: str) -> list[str]:
        """The output of a command with -z."""
        return self.output(*args).split("\0")[:-1]

    def git_path(self, name: str) -> Path:
        return self.top / self.output("rev-parse", "--git-path", name).removesuffix("\n")

    def find_commit(self, ref: str) -> str | None:
        """A clone in CI often has a branch only under its remote's name."""
        if not ref.startswith("-"):
            for name in (ref, f"origin/{ref}"):
                if found := git.git(self.top, "rev-parse", "-q", "--verify", f"{name}^{{commit}}").stdout:
                    return found.strip()
        return None

    def commit(self, ref: str) -> str:
        if found := self.find_commit(ref):
            return found
        if ref == "HEAD":
            raise ConfigError(f"{self.flag}: {self.top} has no commit yet", "Commit the project first.")
        fetch = _UNSHALLOW if self.is_shallow() else "git fetch"
        if re.fullmatch(r"\w[\w./-]*", ref) and not re.fullmatch(r"[0-9a-f]{7,}|v?\d[\w.]*", ref):
            branch = ref.removeprefix("origin/")
            fetch += " origin " + shlex.quote(f"+refs/heads/{branch}:refs/remotes/origin/{branch}")
        else:
            fetch += " --tags"
        if self.is_shallow():
            raise ConfigError(
                f"{self.flag}: this clone is shallow, and has no '{ref}'", f"Run `{fetch}`. {_IN_CI}"
            )
        raise ConfigError(
            f"{self.flag}: git knows no commit '{ref}'", f"Check the name, or fetch it with `{fetch}`."
        )

    def is_shallow(self) -> bool:
        return self.output("rev-parse", "--is-shallow-repository").strip() == "true"

    def merge_base(self, ref: str, other: str = "HEAD") -> str:
        if found := git.git(self.top, "merge-base", self.commit(ref), self.commit(other)).stdout:
            return found.strip()
        if self.is_shallow():
            raise ConfigError(
                f"{self.flag}: this clone is shallow, and ends before {other} meets {ref}",
                f"Run `{_UNSHALLOW}`. {_IN_CI}",
            )
        raise ConfigError(
            f"{self.flag}: {ref} and {other} have no commit in common", "Name a branch that this one left."
        )

    def has(self, commit: str, name: str) -> bool:
        return not git.git(self.top, "cat-file", "-e", f"{commit}:{name}").returncode
