"""Rust's standard library is not instrumented, so the linker's script tells TSan of its locks."""

import os
import subprocess
from pathlib import Path

from support import need, need_clang

from toolchain.environment.compilers import wrappers

FLAGS = (
    "--edition=2021 -Zsanitizer=thread -Zexternal-clangrt -Cunsafe-allow-abi-mismatch=sanitizer -Copt-level=1 "
    "-Cdefault-linker-libraries"
)


def test_safe_code_is_quiet_and_an_unsafe_race_is_not(tmp_path):
    clang, linker, program = need_clang(), tmp_path / "linker", tmp_path / "locks"
    wrappers._write_script(
        linker,
        "rust_linker.sh",
        linker=[clang, "-fsanitize=thread"],
        plain=[clang],
        locks=[str(wrappers._RUST_LOCKS)],
    )
    source = Path(__file__).with_name("fixtures") / "locks.rs"
    command = [need("rustc"), *FLAGS.split(), f"-Clinker={linker}", source, "-o", program]
    subprocess.run(command, env=os.environ | {"RUSTC_BOOTSTRAP": "1"}, check=True)

    def reports(*words):
        done = subprocess.run(
            [program, *words], env={"TSAN_OPTIONS": "symbolize=0:exitcode=0"}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr.count("WARNING: ThreadSanitizer: data race")

    assert reports() == 0
    assert reports("racy") == 1
