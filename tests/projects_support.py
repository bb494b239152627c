"""Real projects, run by the real command line."""

import json
import os
import shutil
import subprocess
import textwrap
import time
from contextlib import suppress
from pathlib import Path

from support import ROOT, SANENV, need, need_clang, obey_ctrl_c, sanenv

FINE = "import planted\ndef test_fine(): planted.fine(1)\n"


def need_recipe(recipe):
    if recipe == "asan-clang" or recipe.startswith("tsan"):
        need_clang()


class Outcome:
    def __init__(self, done, folder):
        self.status, self.stdout, self.stderr = done.returncode, done.stdout, done.stderr
        path = folder / "findings.json"
        self.json = json.loads(path.read_text()) if path.exists() else {}
        self.findings = self.json.get("findings", [])
        self.problems = [problem["code"] for problem in self.json.get("problems", [])]
        self.notes = "\n".join(self.json.get("notes", []))

    def __repr__(self):
        return f"exit {self.status}\n{self.stderr[-3000:]}\n{self.stdout[-6000:]}"

    @property
    def counts(self):
        return {name: count for name, count in self.json["tests"].items() if count}

    def tests_by_function(self):
        return {
            finding["function"] or finding["object_type"]: {
                test.partition("::")[2] for test in finding["tests"]
            }
            for finding in self.findings
        }

    def finding(self, function):
        (found,) = (finding for finding in self.findings if finding["function"] == function)
        return found


class Project:
    def __init__(self, folder, source="planted"):
        self.folder = Path(folder)
        shutil.copytree(
            ROOT / ("" if "/" in source else "tests/projects") / source, folder, dirs_exist_ok=True
        )

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def sanenv(self, *args, **options):
        return Outcome(sanenv(*args, cwd=self.folder, **options), self.folder / ".sanenv/last")

    def test(self, *args, **options):
        return self.sanenv("test", *args, **options)

    def test_code(self, code, *args, pytest_args=(), **options):
        """Run one test file with this code, in which `planted` and the usual modules are imported."""
        header = "import os, signal, subprocess, sys, threading, time, pytest, planted\n"
        self.write("tests/test_case.py", header + textwrap.dedent(code))
        return self.test(*args, "--", "tests/test_case.py", *pytest_args, **options)

    def start(self, *args, env=None):
        return start(*args, env=env, cwd=self.folder)


def start(*args, env=None, cwd=None):
    return subprocess.Popen(
        [*SANENV, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=obey_ctrl_c,
    )


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


def processes_with(marker):
    """Live processes that have this text in their command line or environment."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.fsencode(marker) in (folder / "cmdline").read_bytes() + (folder / "environ").read_bytes():
                found.append(int(folder.name))
    return [pid for pid in found if pid != os.getpid()]


def default_prefix(recipe="asan"):
    done = sanenv("build", "--recipe", recipe)
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def store_with_interpreter(home):
    """A store of the test's own, which starts with a copy of the default interpreter."""
    prefix = default_prefix()
    shutil.copytree(prefix, home / "v1/interpreters" / prefix.name, symlinks=True)
    return {"SANENV_HOME": str(home)}


def store_with_warm_caches(home):
    """An empty store in which CPython really builds, but quickly."""
    need("ccache")
    usual = default_prefix().parent.parent
    for name in ("sources", "configure"):
        if (usual / name).is_dir():
            shutil.copytree(usual / name, home / "v1" / name)
    return {"SANENV_HOME": str(home), "CCACHE_DIR": str(usual / "ccache")}
