"""Helpers that many test modules share."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SANENV = [sys.executable, "-m", "toolchain"]


def sanenv(*args, env=None, **options):
    """Run the real command line; a traceback is a failure whatever the status."""
    options = {"capture_output": True, "text": True, "timeout": 1200, **options}
    if options["text"]:
        options["errors"] = "replace"  # pytest prints a name that is not UTF-8 as it is
    done = subprocess.run([*SANENV, *map(str, args)], env={**os.environ, **(env or {})}, **options)
    assert "this is a bug in sanenv" not in str(done.stderr), done.stderr
    return done


def obey_ctrl_c():
    """For a child: it would inherit that a shell's background job ignores SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def need(*names):
    """The path of the first of these programs. Without one, a user's run skips and CI fails."""
    for name in names:
        if path := shutil.which(name):
            return path
    message = f"needs {' or '.join(names)}"
    return pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


def need_clang():
    return need("clang-19", "clang")


def in_namespace(flags, script, *args, **options):
    """A script in namespaces of its own; without the right to make one, a user's run skips."""
    command = [need("unshare"), *flags.split(), *([] if os.getuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        need("permission to make namespaces")
    return subprocess.run(
        [*command, "sh", "-ec", script, "sh", *args], capture_output=True, text=True, **options
    )
