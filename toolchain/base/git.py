"""Fetching from git without prompts or endless waits, and without writing to the user's clones."""

from __future__ import annotations

import os
import re
import shutil
import time
from pathlib import Path

from toolchain.base.download import Transient, Unavailable, connection_failure, retrying, without_secrets
from toolchain.base.errors import SetupError
from toolchain.base.process import Finished, capture

_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_BROKEN_OFF = re.compile(r"RPC failed|early EOF|unexpected disconnect|returned error: (5\d\d|429)")
_NOT_CONNECTED = re.compile(
    r"Could not resolve|(Failed|Couldn't|unable) to connect|Connection (reset|refused|closed)|Empty reply|TLS|SSL"
)


def git(folder: Path, *args: str | Path, timeout: float = 1800) -> Finished:
    if not shutil.which("git"):
        raise SetupError("git is not installed", "Install the package named git.")
    env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LANGUAGE": "en"}
    env |= {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "20"}
    return capture(["git", "-c", "safe.directory=*", "-C", folder, *args], env=env, timeout=timeout)


def git_output(folder: Path, *args: str | Path, timeout: float = 1800) -> str:
    started = time.monotonic()
    done = git(folder, *args, timeout=timeout)
    if done.returncode:
        last = (done.stderr.strip().splitlines() or [f"git {args[0]} failed"])[-1]
        reason = " ".join(without_secrets(word) if "://" in word else word for word in last.split())
        if _BROKEN_OFF.search(done.stderr):
            raise Transient(reason)
        raise (
            connection_failure(reason, started) if _NOT_CONNECTED.search(done.stderr) else Unavailable(reason)
        )
    return done.stdout.strip()


def fetch(folder: Path, url: str, ref: str, depth: int = 1) -> str:
    """Fetch one ref into a repository at `folder`, and return its commit."""
    folder.mkdir(parents=True, exist_ok=True)
    git_output(folder, "init", "-q")
    git_output(folder, "config", "remote.origin.url", url)
    # git has no time-out for connecting, so ask something small first.
    retrying(lambda: git_output(folder, "ls-remote", "origin", "HEAD", timeout=15))
    shallow = [f"--depth={depth}"] if depth else []
    retrying(lambda: git_output(folder, "fetch", "-q", *shallow, "--", "origin", ref))
    return git_output(folder, "rev-parse", "FETCH_HEAD^{commit}")
