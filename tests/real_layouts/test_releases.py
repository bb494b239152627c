"""`sanenv test` on a requirement, an sdist or a git address."""

import functools
import http.server
import json
import shlex
import shutil
import subprocess
import threading
import zipfile

import pytest
from support import sanenv

from toolchain.base.errors import ConfigError, SetupError
from toolchain.jobs.releases import open_project

METADATA = (
    "Metadata-Version: 2.2\nName: tiny\nVersion: {}\nProject-URL: Source, https://github.com/some/tiny\n"
)
SETUP = "from setuptools import *\nsetup(name='tiny', version='1.0', ext_modules=[Extension('tiny', ['../tiny.c'])])"
MODULE = """#include <Python.h>
static PyObject *add(PyObject *self, PyObject *n) { return PyLong_FromLong((int)PyLong_AsLong(n) + 1); }
static PyMethodDef methods[] = {{"add", add, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "tiny", 0, 0, methods};
PyMODINIT_FUNC PyInit_tiny(void) { return PyModuleDef_Init(&module); }
"""
TESTS = "import tiny\ndef test_small(): tiny.add(1)\ndef test_large(): tiny.add(2**31 - 1)\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def git(folder, *args):
    command = ["git", "-C", folder, "-c", "user.name=a", "-c", "user.email=a@localhost", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    git(write(folder, files), "init", "-q", "-b", "main")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "change")
    return git(folder, "rev-parse", "HEAD")


def sdist(folder, version, kind="gztar", tests=True):
    files = {"PKG-INFO": METADATA.format(version), "setup.py": "", **({"test_a.py": ""} if tests else {})}
    write(folder / f"tiny-{version}", files)
    made = shutil.make_archive(str(folder / f"tiny-{version}"), kind, folder, f"tiny-{version}")
    shutil.rmtree(folder / f"tiny-{version}")
    return made


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.setenv("SANENV_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(write(tmp_path / "here", {"notes.txt": ""}))

    def enter(text, **flags):
        with open_project(str(text), flags) as found:
            return found

    return enter


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A package index on loopback, and the paths that it was asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *args):
            asked.append(self.path)

    folder = tmp_path / "index/tiny"
    for version in ("1.0", "1.1", "0.9"):
        if version != "0.9":
            sdist(folder, version)
        with zipfile.ZipFile(folder / f"tiny-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"tiny-{version}.dist-info/METADATA", METADATA.format(version))
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder.parent)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    for name in ("UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_INDEX_URL", url)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    yield url, asked
    server.shutdown()
    server.server_close()


@pytest.mark.quick
def test_a_requirement_is_pinned_and_its_results_stay_here(opened, index, tmp_path):
    settings, name = opened("Tiny[fast]>=1")
    assert (name, settings.values.test_extras) == ("tiny[fast]==1.1", ("fast",))
    assert "Version: 1.1" in (settings.project / "PKG-INFO").read_text()
    assert settings.out == tmp_path / "here/.sanenv/last"
    assert opened(name, out=tmp_path / "out")[0].out == tmp_path / "out"
    with pytest.raises(ConfigError, match="no release"):
        opened("tiny==7")
    with pytest.raises(SetupError, match="only wheels"):
        opened("tiny==0.9")


@pytest.mark.quick
@pytest.mark.parametrize(
    "text", ["tiny", "tiny[fast]", "src/tiny", "notes.txt", "tiny-1.0.tar.gz", "a-1-py3-none-any.whl"]
)
def test_a_mistyped_name_downloads_nothing(opened, index, text):
    with pytest.raises(ConfigError):
        opened(text)
    assert index[1] == []


@pytest.mark.quick
def test_an_address_is_repeated_without_its_secrets_and_its_hash_is_checked(opened, index):
    plain = f"{index[0]}/tiny/tiny-1.0.tar.gz"
    settings, name = opened(plain.replace("//", "//me:secret@") + "?token=secret")
    assert name == plain and (settings.project / "test_a.py").exists()
    with pytest.raises(SetupError, match="wrong checksum"):
        opened(f"{plain}#sha256={'0' * 64}")


@pytest.mark.quick
@pytest.mark.parametrize("kind", ["gztar", "zip"])
def test_an_sdist_is_unpacked_and_one_without_tests_points_to_git(opened, tmp_path, kind):
    assert (opened(sdist(tmp_path, "1.0", kind))[0].project / "test_a.py").exists()
    last = write(tmp_path / "here/.sanenv/last", {"findings.json": "{}", ".sanenv-results": ""})
    with pytest.raises(SetupError, match="holds no tests") as caught:
        opened(sdist(tmp_path, "1.0", kind, tests=False))
    assert "sanenv test git+https://github.com/some/tiny@TAG" in caught.value.remedy
    assert not (last / "findings.json").exists()


@pytest.mark.quick
def test_wrong_settings_withdraw_the_last_result_and_a_mistyped_name_does_not(opened, tmp_path):
    last = write(tmp_path / "here/.sanenv/last", {"findings.json": "{}", ".sanenv-results": ""})
    write(tmp_path / "here", {"sanenv.toml": "no-such-key = 1"})
    for text, stays in (("mistyped", True), (".", False)):
        with pytest.raises(ConfigError):
            opened(text)
        assert (last / "findings.json").exists() == stays


@pytest.mark.quick
def test_a_damaged_archive_is_named(opened, tmp_path):
    with pytest.raises(SetupError, match=r"could not unpack .*cut\.tar\.gz"):
        opened(write(tmp_path, {"cut.tar.gz": "<html>" * 200}) / "cut.tar.gz")


@pytest.mark.quick
def test_git_addresses_lead_to_one_commit(opened, tmp_path):
    repository = tmp_path / "tiny.git"
    first = commit(repository, {"py/setup.py": "first"})
    git(repository, "tag", "-am", "release", "v1")
    second = commit(repository, {"py/setup.py": "second"})
    url = repository.as_uri()
    for text, pinned, content in (
        (f"git+{url}@v1", f"git+{url}@{first}", "first"),
        (f"git+{url}@{first[:9]}", f"git+{url}@{first[:9]}", "first"),
        (url, f"git+{url}@{second}", "second"),
        (f"tiny @ git+{url}@main", f"tiny @ git+{url}@{second}", "second"),
    ):
        settings, name = opened(f"{text}#egg=tiny&subdirectory=py")
        assert (name, (settings.project / "setup.py").read_text()) == (f"{pinned}#subdirectory=py", content)
        assert git(settings.project, "describe").startswith("v1")
    with pytest.raises(SetupError, match="no branch or tag 'v2'"):
        opened(f"git+{url}@v2")
    for folder in ("absent", ".."):
        with pytest.raises(ConfigError, match="subdirectory"):
            opened(f"git+{url}#subdirectory={folder}")


def test_a_repository_is_tested_and_the_line_to_repeat_a_finding_works(tmp_path):
    commit(tmp_path / "tiny", {"tiny.c": MODULE, "py/setup.py": SETUP, "py/test_tiny.py": TESTS})
    address = f"git+{(tmp_path / 'tiny').as_uri()}#subdirectory=py"
    here = write(tmp_path / "here", {"test_mine.py": TESTS})

    def run(*args):
        done = sanenv(*args, cwd=here)
        assert done.returncode == 1, done.stderr + done.stdout
        result = json.loads((here / ".sanenv/last/findings.json").read_text())
        (finding,) = result["findings"]
        assert (finding["function"], finding["line"]) == ("add", 2)
        return result["tests"]["passed"], finding

    passed, finding = run("test", address)
    assert (passed, finding["tests"]) == (2, ["test_tiny.py::test_large"])
    assert run("test", "--instrument", f"tiny @ {address}")[1]["tests"] == ["test_mine.py::test_large"]
    commit(tmp_path / "tiny", {"tiny.c": "later, and broken"})
    assert run(*shlex.split(finding["reproduce"])[1:])[0] == 1


def test_a_release_may_lack_a_module_only_outside_the_tests_of_its_wheels(tmp_path):
    files = {
        "tiny.c": MODULE,
        "py/setup.py": SETUP,
        "py/pyproject.toml": "tool.cibuildwheel.test-command = 'pytest {project}/unit'",
        "py/unit/test_unit.py": "import tiny\ndef test_small(): tiny.add(1)",
        "py/speed/test_speed.py": "import not_shipped",
        "py/speed/test_whole.py": "def test_it(): pass",
        "py/unit/broken.py": "import not_shipped",
    }
    commit(tmp_path / "tiny", files)

    def run(*args):
        address = f"git+{(tmp_path / 'tiny').as_uri()}#subdirectory=py"
        done = sanenv("test", address, "--", *args, cwd=tmp_path)
        return done.returncode, json.loads((tmp_path / ".sanenv/last/findings.json").read_text())

    status, result = run()
    assert (status, result["tests"]["passed"], result["tests"]["skipped"]) == (0, 2, 1)
    assert any("no module not_shipped: speed/test_speed.py" in note for note in result["notes"])
    assert not result["runs"][0].get("complete")
    assert run("speed")[0] == 3
    assert run("-o", "python_files=test_*.py broken.py")[0] == 3
