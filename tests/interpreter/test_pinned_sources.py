"""Inputs come only from places whose bytes match the pin. The servers here are on loopback."""

import hashlib
import http.server
import re
import subprocess
import threading
import time

import pytest
from projects_support import default_prefix
from support import need, sanenv

from toolchain.base.errors import SetupError
from toolchain.interpreter.apt import apt_archives
from toolchain.interpreter.host import os_release
from toolchain.interpreter.pyenv import export_python_build
from toolchain.interpreter.sources import fetch_tarball, source_identity, unpack_source
from toolchain.recipe.loading import load_recipe
from toolchain.recipe.model import Pyenv, Python
from toolchain.recipe.settings import SettingsFile

CONTENT = b"the pinned bytes" * 1000
PIN = [hashlib.sha256(CONTENT).hexdigest()]


class Mirror(http.server.BaseHTTPRequestHandler):
    """The first part of the path says how it behaves."""

    def do_GET(self):
        self.server.asked.append(self.path)
        manner = self.path.split("/")[-2]
        if manner == "dropping" and len(self.server.asked) < 3:
            return None
        if "pyenv.git" in self.path:
            return self.serve_git()
        if manner in {"dropping", "python3.13"}:
            manner = "good"
        if manner == "flaky":
            manner = "good" if len(self.server.asked) > 2 else ("cut", "busy")[len(self.server.asked) - 1]
        if manner not in {"good", "lying", "cut", "stalled"}:
            return self.send_error(503 if manner == "busy" else 404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"good": CONTENT, "lying": CONTENT[::-1]}.get(manner, CONTENT[:100]))
        return time.sleep(2 if manner == "stalled" else 0)

    def serve_git(self):
        """A dropped connection, an error, and then a repository without commits."""
        if len(self.server.asked) < 3:
            return self.send_error(503) if len(self.server.asked) == 2 else None
        self.send_response(200)
        self.end_headers()
        return None

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SANENV_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SANENV_NETWORK_TIMEOUT", "0.5")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as running:
        running.asked, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def fetch(*mirrors):
    return fetch_tarball(Python(version="3.13.5"), PIN, SettingsFile(sources=("mirror",), mirrors=mirrors))


@pytest.mark.parametrize(
    ("manner", "reason"),
    [("lying", "wrong checksum"), ("cut", "cut off"), ("stalled", "stalled"), ("empty", "not there")],
)
def test_a_bad_mirror_is_named_and_the_next_is_used(server, tmp_path, manner, reason):
    with pytest.raises(SetupError) as caught:
        fetch(f"{server.url}/{manner}")
    assert reason in caught.value.details
    assert not list((tmp_path / "home/v1/sources").iterdir())
    assert fetch(f"{server.url}/{manner}", f"{server.url}/good").read_bytes() == CONTENT


def test_a_passing_fault_is_retried_and_the_store_keeps_the_result(server):
    kept = fetch(f"{server.url}/flaky")
    assert fetch().read_bytes() == CONTENT and len(server.asked) == 3
    kept.write_bytes(b"rotted")
    assert fetch(f"{server.url}/good").read_bytes() == CONTENT


def test_a_dropped_connection_is_retried(server):
    assert fetch(f"{server.url}/dropping").read_bytes() == CONTENT and len(server.asked) == 3


def test_the_fetch_of_pyenv_is_retried_until_the_server_answers(server, tmp_path):
    settings = SettingsFile(sources=("mirror",), mirrors=(server.url,))
    with pytest.raises(SetupError) as caught:
        export_python_build(Pyenv(commit="0" * 40), settings, tmp_path / "a")
    assert len(server.asked) > 3 and not re.search("503|Empty reply", caught.value.details)


def test_apt_sources_may_name_a_file_of_mirrors(server, tmp_path, monkeypatch):
    need("apt-get")
    mirrors = f"# {server.url}/no\n\n{server.url}/b\n{server.url}/a/\tpriority:1 arch:amd64\n"
    (tmp_path / "mirrors.txt").write_text(mirrors)
    (tmp_path / "sources.list").write_text(
        f"deb mirror+file:{tmp_path}/mirrors.txt {os_release()['VERSION_CODENAME']} main\n"
    )
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::sourcelist "{tmp_path}/sources.list"; Dir::Etc::sourceparts "-"; Dir::Cache "{tmp_path}";'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    assert apt_archives() == [f"{server.url}/a/", f"{server.url}/b/"]
    assert (
        fetch_tarball(Python(version="3.13.5"), PIN, SettingsFile(sources=("distro",))).read_bytes()
        == CONTENT
    )
    assert server.asked == ["/a/pool/main/p/python3.13/python3.13_3.13.5.orig.tar.xz"]


def test_a_proxy_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    fetch("http://127.0.0.2:9/good")
    assert server.asked == ["http://127.0.0.2:9/good/Python-3.13.5.tar.xz"]


def test_a_wrong_checksum_in_a_recipe_builds_nothing(tmp_path):
    default_prefix()
    (tmp_path / "Python-3.13.5.tar.xz").write_bytes(CONTENT)
    env = {
        "SANENV_HOME": str(tmp_path / "home"),
        "SANENV_SOURCES": "local,mirror",
        "SANENV_MIRRORS": str(tmp_path),
    }
    done = sanenv("build", env=env)
    assert (done.returncode, done.stdout) == (3, "") and f"wrong checksum: got {PIN[0]}" in done.stderr
    assert not list(tmp_path.glob("home/v1/interpreters/*"))


def commit(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "x"]):
        subprocess.run([*git, *words], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_pyenv_comes_from_the_pinned_commit_of_a_mirror(server, tmp_path):
    pinned = commit(tmp_path / "pyenv.git", {"plugins/python-build/which": "pinned"})
    commit(tmp_path / "pyenv.git", {"plugins/python-build/which": "later"})
    settings = SettingsFile(sources=("local", "mirror"), mirrors=(str(tmp_path),))
    assert (
        export_python_build(Pyenv(commit=pinned), settings, tmp_path / "a") / "which"
    ).read_text() == "pinned"
    with pytest.raises(SetupError, match="was not found"):
        export_python_build(Pyenv(commit="0" * 40), settings, tmp_path / "b")


@pytest.mark.parametrize(
    "source", ["git = 'cpython'\nref = 'main'", "checkout = 'cpython'", "tarball = 'c.tar'"]
)
def test_other_sources_are_patched_and_keyed_by_content(server, tmp_path, source):
    def publish(text):
        commit(
            tmp_path / "cpython",
            {"Include/patchlevel.h": '#define PY_VERSION "3.13.5+"', "a": "old\n", "b": text},
        )
        subprocess.run(["tar", "-cf", "c.tar", "--exclude=.git", "cpython"], cwd=tmp_path, check=True)

    publish("one")
    (tmp_path / "fix.diff").write_text("--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n")
    (tmp_path / "r.toml").write_text(f"extend = 'asan'\n[python]\npatches = ['fix.diff']\n{source}")
    recipe = load_recipe("r.toml", tmp_path)
    before = source_identity(recipe.python)
    unpack_source(recipe, SettingsFile(sources=()), tmp_path, tmp_path / "out", tmp_path / "log")
    assert ((tmp_path / "out/a").read_text(), (tmp_path / "cpython/a").read_text()) == ("new\n", "old\n")
    publish("two")
    assert source_identity(recipe.python) != before
