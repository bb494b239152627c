"""`sanenv rerun` after a one-line edit, against a full build of Pillow: python benchmarks/edit_loop.py

It plants an overflow in a fresh copy of the sdist, meets it with one test, mends it and reruns. ccache starts empty,
and so never has a hit.
Pillow needs the headers of zlib and libjpeg.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import cpu_seconds

from toolchain.environment.releases.names import find_release
from toolchain.environment.releases.sources import unpack

RELEASE, PYTHON = "pillow==13.0.0", "3.13"
FILE, TEST = "src/libImaging/Negative.c", "Tests/test_imagechops.py::test_invert"
CORRECT, FAULTY = "out[x] = ~in[x];", "out[x] = ~in[x] + (linesize << 31);"
MARK = 0.2


def sanenv(project: Path, status: int, *words: str) -> tuple[float, float, str]:
    """Seconds of wall and CPU time, and the progress that it printed."""
    started, cpu_before = time.monotonic(), cpu_seconds()
    command, env = (
        [sys.executable, "-m", "toolchain", *words],
        {**os.environ, "CCACHE_DIR": str(project.with_name("ccache"))},
    )
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{done.stderr}{done.stdout}sanenv {words[0]} ended with {done.returncode}, not {status}")
    return time.monotonic() - started, cpu_seconds() - cpu_before, done.stderr


def edit(path: Path, old: str, new: str) -> None:
    text = path.read_text()
    if old not in text:
        sys.exit(f"{path} lacks `{old}`")
    path.write_text(text.replace(old, new))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder, "pillow")
        unpack(find_release(RELEASE, PYTHON).source, project)
        edit(project / FILE, CORRECT, FAULTY)
        first_wall, first_cpu, progress = sanenv(project, 1, "test", "--", TEST)
        same_wall, same_cpu, _ = sanenv(project, 1, "rerun", "1")
        edit(project / FILE, FAULTY, CORRECT)
        wall, cpu, _ = sanenv(project, 0, "rerun", "1")
    build = sum(map(float, re.findall(r"building the project: done in ([\d.]+) s", progress)))
    print("| Step | Wall | CPU |\n|---|--:|--:|")
    print(f"| first run, of one test | {first_wall:.1f} s | {first_cpu:.1f} s |")
    print(f"| ... its full build | {build:.1f} s | |")
    print(f"| rerun, nothing changed | {same_wall:.1f} s | {same_cpu:.1f} s |")
    print(f"| rerun after a one-line edit | {wall:.1f} s | {cpu:.1f} s |")
    print(f"\nRerun after the edit takes {wall / build:.2f} of the full build; the mark is {MARK}.")


if __name__ == "__main__":
    main()
