"""Real builds of CPython. Those in a store of their own borrow the usual store's compiler cache."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from projects_support import (
    default_prefix,
    need_recipe,
    processes_with,
    start,
    store_with_interpreter,
    store_with_warm_caches,
    wait_for,
)
from support import need, sanenv

from toolchain.base.errors import SetupError
from toolchain.checks.registry import load_settings
from toolchain.interpreter import store
from toolchain.interpreter.plan import plan_interpreter
from toolchain.interpreter.selftest import self_test


@pytest.mark.parametrize("recipe", ["asan", "asan-gcc", "asan-clang", "asan-3.14"])
def test_shipped_recipes_build_and_pass_the_self_test(recipe):
    need_recipe(recipe)
    code = "import sysconfig; print(*sysconfig.get_config_vars('prefix', 'WITH_PYMALLOC', 'WITH_FREELISTS'))"
    prefix = default_prefix(recipe)
    assert subprocess.check_output([prefix / "bin/python", "-c", code], text=True).split() == [
        str(prefix),
        "0",
        "None" if recipe == "asan-3.14" else "0",
    ]
    done = sanenv("doctor", "--recipe", recipe)
    assert done.returncode == 0 and "passes its self-test" in done.stdout


def test_the_self_test_refuses_an_interpreter_that_reports_nothing(tmp_path):
    prefix = default_prefix()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(sys.executable)
    (tmp_path / "include").symlink_to(prefix / "include")
    settings = load_settings(tmp_path)
    with pytest.raises(SetupError, match="planted overflow was not reported"):
        self_test(store.interpreter_in(tmp_path, plan_interpreter(settings.load_recipe(), settings)))


def test_killed_builds_leave_nothing_and_two_at_once_make_one(tmp_path):
    """One store goes through all of it, under an awkward path and with a hostile CFLAGS."""
    home = tmp_path / "a b:c,é"
    env = {**store_with_warm_caches(home), "CFLAGS": "-fnonsense", "CC": "false", "LC_ALL": "C"}
    log = home / "v1/logs" / f"{default_prefix().name}.log"
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        log.unlink(missing_ok=True)
        with start("build", env=env) as build:
            wait_for(lambda: log.exists() and b" -c " in log.read_bytes())
            build.send_signal(number)
            assert build.wait() == status
        wait_for(lambda: not processes_with(f"{default_prefix().name}/build"), 10)
        assert not list(home.glob("v1/interpreters/*"))
    builds = [start("build", env=env) for _ in range(2)]
    outputs = [build.communicate() for build in builds]
    assert [build.returncode for build in builds] == [0, 0], outputs
    assert {out for out, _ in outputs} == {f"{next(home.glob('v1/interpreters/*'))}\n"}
    assert sorted("self-test" in err for _, err in outputs) == [False, True]


def test_a_failed_build_shows_the_lines_that_matter(tmp_path):
    (tmp_path / "r.toml").write_text("extend = 'asan'\n[python]\npatches = ['break.diff']")
    (tmp_path / "break.diff").write_text(
        "--- a/Programs/python.c\n+++ b/Programs/python.c\n@@ -0,0 +1 @@\n+#error broken on purpose\n"
    )
    done = sanenv("build", "--recipe", tmp_path / "r.toml", env=store_with_warm_caches(tmp_path / "home"))
    assert done.returncode == 3 and "broken on purpose" in done.stderr, done.stderr
    assert os.path.isfile(done.stderr.rpartition("Full log: ")[2].strip())


def test_a_missing_compiler_is_never_substituted(tmp_path):
    (tmp_path / "r.toml").write_text("extend = 'asan'\n[compiler]\nfamily = 'gcc'\nversion = '99'")
    for command in ("build", "doctor"):
        done = sanenv(command, "--recipe", tmp_path / "r.toml")
        assert done.returncode == 3 and "pins gcc 99" in done.stdout + done.stderr


def test_missing_headers_are_named_before_the_build(tmp_path):
    (tmp_path / "r.toml").write_text("extend = 'asan'\n[build]\ncflags = ['-nostdinc', '-I/']")
    done = sanenv("build", "--recipe", tmp_path / "r.toml", env={"SANENV_HOME": str(tmp_path)})
    assert done.returncode == 3 and "openssl/ssl.h" in done.stderr and "building" not in done.stderr
    assert "libssl-dev" in done.stderr or "openssl-devel" in done.stderr


def test_an_upgraded_compiler_does_not_reuse_the_stored_interpreter(tmp_path):
    env = store_with_interpreter(tmp_path / "home") | {"SANENV_SOURCES": "mirror"}
    assert sanenv("build", env=env).returncode == 0
    for name in ("gcc", "g++"):
        upgraded = f'[ "$1" = --version ] && echo "{name} (upgraded) 12.9.0" || exec {need(name)} "$@"'
        (tmp_path / name).write_text(f"#!/bin/sh\n{upgraded}\n")
        (tmp_path / name).chmod(0o755)
    done = sanenv("build", env=env | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "building CPython 3.13.5 with gcc 12.9.0" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("harm", ["delete", "overwrite", "manifest"])
def test_a_damaged_interpreter_is_noticed_and_pruned(tmp_path, harm):
    env = store_with_interpreter(tmp_path) | {"SANENV_SOURCES": "mirror"}
    (prefix,) = tmp_path.glob("v1/interpreters/*")
    victim = prefix / "lib/python3.13/os.py"
    if harm == "delete":
        shutil.rmtree(prefix / "lib/python3.13/json")
    elif harm == "overwrite":
        victim.write_bytes(b"#" * victim.stat().st_size)
    else:
        (prefix / "sanenv.json").write_text("{")
    done = sanenv("build", env=env)
    assert "damaged" in done.stderr and "building CPython" in done.stderr
    listed = json.loads(sanenv("cache", "list", "--format", "json", env=env).stdout)
    assert [item["broken"] for item in listed if item["kind"] == "interpreter"] == [True]
    sanenv("cache", "prune", env=env)
    assert not prefix.exists()
