import os
import subprocess
from pathlib import Path

import pytest
from support import SANENV, need


@pytest.fixture
def in_container(tmp_path):
    source = Path(__file__).with_name("refuse_personality.c")
    subprocess.run([need("gcc"), source, "-o", tmp_path / "container"], check=True)

    def build(**variables):
        env = {**os.environ, "SANENV_HOME": str(tmp_path / "home"), "SANENV_SOURCES": "mirror", **variables}
        return subprocess.run(
            [tmp_path / "container", *SANENV, "build"], env=env, capture_output=True, text=True
        )

    return build


def test_a_refused_personality_is_the_first_thing_said(in_container):
    said = in_container().stderr
    assert "personality()" in said.splitlines()[0] and "seccomp=unconfined" in said.splitlines()[1]


def test_a_runtime_that_then_cannot_start_stops_the_build_before_it_begins(in_container, tmp_path):
    (tmp_path / "crash.h").write_text("static int crash = (__builtin_trap(), 0);\n")
    (tmp_path / "g++").write_text(f'#!/bin/sh\nexec {need("g++")} -include {tmp_path}/crash.h "$@"\n')
    (tmp_path / "g++").chmod(0o755)
    done = in_container(PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert done.returncode == 3 and "does not start reliably" in done.stderr and "building" not in done.stderr
