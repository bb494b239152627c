"""Small git repositories."""

import os
import subprocess

from projects_support import Project


def git(folder, *args):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    done = subprocess.run(["git", *identity, *args], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Clone(Project):
    def __init__(self, folder):
        super().__init__(folder, "history")
        self.git("init", "-q", "-b", "main")
        self.first = self.commit("Begin")

    def git(self, *args):
        return git(self.folder, *args)

    def commit(self, subject):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def start_over(self):
        self.git("checkout", "-q", "-f", "-B", "work", self.first)
        self.git("clean", "-q", "-fd")

    def snapshot(self):
        """Every file but sanenv's results, git's own among them."""
        paths = (path for path in self.folder.rglob("*") if path.is_file() and ".sanenv" not in path.parts)
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}
